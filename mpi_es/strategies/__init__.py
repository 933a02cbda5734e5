"""Search strategies behind one ask/tell interface."""

import importlib
from typing import TYPE_CHECKING, Any

from mpi_es.config.fields import setting
from mpi_es.config.values import choice, count, number
from mpi_es.strategies.registry import BUILTIN_STRATEGIES
from mpi_es.strategies.settings import StrategySettings

__all__ = [
    "ARS",
    "CEM",
    "CMAES",
    "GA",
    "LMMAES",
    "NES",
    "PGPE",
    "SNES",
    "STRATEGIES",
    "Auto",
    "FullCEM",
    "GaussianStrategy",
    "Population",
    "Ranking",
    "SepCMAES",
    "Strategy",
    "StrategySettings",
    "choice",
    "count",
    "number",
    "setting",
]

if TYPE_CHECKING:
    from mpi_es.strategies.ars import ARS
    from mpi_es.strategies.auto import Auto
    from mpi_es.strategies.base import Strategy
    from mpi_es.strategies.cem import CEM
    from mpi_es.strategies.cem_full import FullCEM
    from mpi_es.strategies.cmaes import CMAES
    from mpi_es.strategies.ga import GA
    from mpi_es.strategies.gaussian import GaussianStrategy
    from mpi_es.strategies.lm_maes import LMMAES
    from mpi_es.strategies.nes import NES
    from mpi_es.strategies.pgpe import PGPE
    from mpi_es.strategies.population import Population
    from mpi_es.strategies.ranking import Ranking
    from mpi_es.strategies.sep_cmaes import SepCMAES
    from mpi_es.strategies.snes import SNES

    STRATEGIES: dict[str, type[Strategy]]

# Imported on first use, so that reading the settings does not import Numba.
_MODULES = {
    "GaussianStrategy": f"{__name__}.gaussian",
    "Population": f"{__name__}.population",
    "Ranking": f"{__name__}.ranking",
    "Strategy": f"{__name__}.base",
    **{path.partition(":")[2]: path.partition(":")[0] for path in BUILTIN_STRATEGIES.values()},
}


def __getattr__(name: str) -> Any:
    if name == "STRATEGIES":
        from mpi_es.strategies.loading import load_strategy_class

        return {algo: load_strategy_class(algo) for algo in BUILTIN_STRATEGIES}
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
