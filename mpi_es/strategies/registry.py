"""The short names of the built-in strategies, and the class that an `algo` value denotes."""

from typing import TYPE_CHECKING

from mpi_es.errors import UserError
from mpi_es.references import load_object

if TYPE_CHECKING:
    from mpi_es.strategies.base import Strategy

# Held as strings, so that parsing a config imports no strategy and thus no Numba.
BUILTIN_STRATEGIES = {
    "auto": "mpi_es.strategies.auto:Auto",
    "nes": "mpi_es.strategies.nes:NES",
    "ars": "mpi_es.strategies.ars:ARS",
    "pgpe": "mpi_es.strategies.pgpe:PGPE",
    "snes": "mpi_es.strategies.snes:SNES",
    "cem": "mpi_es.strategies.cem:CEM",
    "cem-full": "mpi_es.strategies.cem_full:FullCEM",
    "cmaes": "mpi_es.strategies.cmaes:CMAES",
    "sep-cmaes": "mpi_es.strategies.sep_cmaes:SepCMAES",
    "lm-maes": "mpi_es.strategies.lm_maes:LMMAES",
    "ga": "mpi_es.strategies.ga:GA",
}


def load_strategy_class(algo: str) -> "type[Strategy]":
    from mpi_es.strategies.base import Strategy

    strategy_class = load_object(BUILTIN_STRATEGIES.get(algo, algo), "algo")
    if not (isinstance(strategy_class, type) and issubclass(strategy_class, Strategy)):
        raise UserError(f"algo {algo} is not a subclass of mpi_es.strategies.Strategy. Pass one.")
    if missing := sorted(strategy_class.__abstractmethods__):
        raise UserError(f"algo {algo} is abstract. Define its methods: {', '.join(missing)}.")
    return strategy_class
