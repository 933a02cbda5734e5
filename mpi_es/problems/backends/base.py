"""The interface of a rollout back end."""

from collections.abc import Callable, Generator
from typing import NamedTuple, Protocol

from mpi_es.arrays import Floats, Ints
from mpi_es.problems.metrics import InfoSizes
from mpi_es.problems.records import Status, StepLimit

NO_LIMIT = 2**62

POLL_SECONDS = 0.01  # also the signal latency, since compiled code does not run signal handlers
Poll = Callable[[], None]  # called every POLL_SECONDS; raises to cancel the episodes
# Yields when it has written an observation, and then reads the action. At its end, it writes the
# episode's return, step count, status and metrics to a record.
SteppedEpisode = Generator[None, None, None]


class Episodes(NamedTuple):
    parameters: Floats  # one row per member
    rows: Ints  # each episode's row in `parameters`
    seeds: Ints
    mean: Floats  # of the normaliser
    scale: Floats
    horizon: int  # ends an episode before the environment does
    moments: Ints  # accumulates the observations' moments, unless it is empty
    horizon_status: int = Status.COMPLETED.value  # of an episode that `horizon` ends


class RolloutBackend(Protocol):
    """Its records have the columns of the `MetricLayout` that it was created with."""

    def run_episodes(self, episodes: Episodes, poll: Poll) -> Floats:
        """One record per episode."""
        ...

    def step_episode(
        self, seed: int, limit: StepLimit, observation: Floats, action: Floats, record: Floats
    ) -> SteppedEpisode:
        """One episode whose actions the caller computes."""
        ...

    def find_info_sizes(self, episodes: Episodes) -> InfoSizes:
        """Return the numeric entries that the steps of `episodes` have in their `info`."""
        ...
