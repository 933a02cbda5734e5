"""What a subclass of `Strategy` defines. Only `sample` and `update` are required."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.population import Population
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.settings import StrategySettings, Values


class StrategyHooks(ABC):
    """The hooks maximize over all of ℝᵈ, around `state["mean"]` and with a scalar sigma.

    Keep everything that changes in `state`, and draw only from the generator that `sample` is
    given. Checkpoints, resumes and equal results on any number of ranks then follow.
    """

    name: ClassVar[str]  # the class's name, unless it sets one
    Settings: ClassVar[type[StrategySettings]] = StrategySettings
    min_population: ClassVar[int] = 2
    sigma_fraction: ClassVar[float] = 0.25  # the default sigma, relative to the bounds' width
    mirrored = False  # if true, members 2k and 2k + 1 have opposite perturbations
    updates_when_flat = False  # whether `update` is called when all fitnesses are equal
    members_per_seed = 0  # members that share seeds under --no-common-seeds; 0: a mirrored pair

    # `Strategy` sets these before it calls `create_state`.
    dim: int  # excludes the coordinates that equal bounds fix
    population: int
    settings: Any  # an instance of `Settings`
    state: State
    noise: Noise

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name", cls.__name__)

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Floats | Population:
        """Return a (population, dim) matrix or a lazy `Population`, without changing `state`."""

    @abstractmethod
    def update(self, members: Any, ranking: Ranking) -> None:
        """Update `state`. `members` is what `sample` returned; at least one fitness is finite."""

    def create_state(self) -> dict[str, Any]:
        """Return the initial `state` arrays besides the mean. Each restart calls this again."""
        return {}

    def get_variances(self) -> Floats | float:
        """Return the variance, as a scalar or per coordinate. Override this if sigma adapts."""
        return self.settings.sigma**2

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        """Return the defaults that depend on `dim` or on the settings in `overrides`."""
        return {}

    @classmethod  # noqa: B027
    def check_settings(cls, settings: Any) -> None:
        """Raise a UserError for settings that are valid separately but not together."""

    @classmethod
    def memory(cls, dim: int, population: int) -> int:
        """Return the peak bytes per MPI rank. An override's extra parameters name settings.

        The default covers a few vectors and a matrix of members with two temporary copies.
        """
        return 8 * (18 * dim + 16 * population + 3 * dim * population)
