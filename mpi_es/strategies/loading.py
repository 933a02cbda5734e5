"""Imports the class that an `algo` value denotes."""

from mpi_es.errors import UserError
from mpi_es.references import load_object
from mpi_es.strategies.auto import Auto
from mpi_es.strategies.base import Strategy
from mpi_es.strategies.registry import BUILTIN_STRATEGIES


def load_strategy_class(algo: str) -> type[Strategy]:
    strategy_class = load_object(BUILTIN_STRATEGIES.get(algo, algo), "algo")
    if not (isinstance(strategy_class, type) and issubclass(strategy_class, Strategy)):
        raise UserError(f"algo {algo} is not a subclass of mpi_es.strategies.Strategy. Pass one.")
    if missing := sorted(strategy_class.__abstractmethods__):
        raise UserError(f"algo {algo} is abstract. Define its methods: {', '.join(missing)}.")
    return strategy_class


def is_auto(algo: str) -> bool:
    """Return whether a run of `algo` gets a calibration and candidate searches."""
    return issubclass(load_strategy_class(algo), Auto)
