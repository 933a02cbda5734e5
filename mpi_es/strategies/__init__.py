"""Search strategies behind one ask/tell interface."""

import importlib
from typing import TYPE_CHECKING, Any

from mpi_es.config.fields import setting
from mpi_es.config.values import choice, count, number
from mpi_es.strategies.registry import BUILTIN_STRATEGIES
from mpi_es.strategies.settings import StrategySettings

if TYPE_CHECKING:
    from mpi_es.strategies.ars import ARS as ARS
    from mpi_es.strategies.auto import Auto as Auto
    from mpi_es.strategies.base import Strategy as Strategy
    from mpi_es.strategies.cem import CEM as CEM
    from mpi_es.strategies.cem_full import FullCEM as FullCEM
    from mpi_es.strategies.cmaes import CMAES as CMAES
    from mpi_es.strategies.ga import GA as GA
    from mpi_es.strategies.gaussian import GaussianStrategy as GaussianStrategy
    from mpi_es.strategies.lm_maes import LMMAES as LMMAES
    from mpi_es.strategies.nes import NES as NES
    from mpi_es.strategies.pgpe import PGPE as PGPE
    from mpi_es.strategies.population import Population as Population
    from mpi_es.strategies.ranking import Ranking as Ranking
    from mpi_es.strategies.sep_cmaes import SepCMAES as SepCMAES
    from mpi_es.strategies.snes import SNES as SNES

    STRATEGIES: dict[str, type[Strategy]]

# Imported on first use, so that reading the settings does not import Numba.
_MODULES = {
    "GaussianStrategy": f"{__name__}.gaussian",
    "Population": f"{__name__}.population",
    "Ranking": f"{__name__}.ranking",
    "Strategy": f"{__name__}.base",
    **{path.partition(":")[2]: path.partition(":")[0] for path in BUILTIN_STRATEGIES.values()},
}
__all__ = ["STRATEGIES", "StrategySettings", "choice", "count", "number", "setting"]
__all__ += list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "STRATEGIES":
        from mpi_es.strategies.loading import load_strategy_class

        return {algo: load_strategy_class(algo) for algo in BUILTIN_STRATEGIES}
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
