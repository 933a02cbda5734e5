"""Accumulates the time that this launch's rounds and updates would take on other jobs.

Only rank 0 has a model. Its values depend on the clock, so no decision may depend on them.
"""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.distributed.compilation import read_clock
from mpi_es.distributed.round_model import (
    JobLayout,
    Round,
    estimate_round_seconds,
    simulate_episodes,
)

INTERVAL_PER_SIMULATION = 300  # so that simulations take a 300th of the rounds' time
MAX_INTERVAL_FRACTION = 1 / 8  # of the time so far, so that a short run also has samples
# Evaluations are slow to simulate, but a few of them can dominate a large job's time.
EVALUATION_INTERVAL_FACTOR = 1 / 4

Estimator = Callable[[Sequence[JobLayout]], Floats]  # returns the seconds on each layout


class ScalingModel:
    """Simulates each long round, and a sample of the rounds that are too short to afford it.

    One short round is sampled per interval of the short rounds' total time, and represents that
    interval. So each kind of round is sampled in proportion to its time.
    """

    def __init__(self, layouts: Sequence[JobLayout], node_size: int) -> None:
        """`node_size` is the number of ranks that this job has on rank 0's node."""
        self.measured_seconds = self.busy_seconds = 0.0  # the latter is a mean over the ranks
        self._node_size, self._layouts = node_size, list[JobLayout]()
        self._serial_seconds = 0.0  # between rounds; the same on any job
        self._serial_start_time = math.inf  # infinite during start-up
        self._round_seconds = self._interval = self._unsampled_seconds = 0.0
        self.add_layouts(layouts)
        # This loads the kernel during start-up.
        simulate_episodes(np.zeros(1), np.ones(1, np.int64), np.zeros(1), JobLayout(1))

    def add_layouts(self, layouts: Sequence[JobLayout]) -> None:
        """Also model these jobs. Call this before the first round."""
        self._layouts += layouts
        self._node_sizes = np.array([min(x.node_size, x.rank_count) for x in self._layouts])
        self._parallel_seconds = np.zeros(len(self._layouts))
        self._sample_ratios = np.zeros(len(self._layouts))  # modeled ÷ measured, in the last one

    def add_round(self, start_time: float, stop_time: float, busy_seconds: float) -> bool:
        """Take times of `read_clock`. Return whether `simulate_round` must follow."""
        if start_time > self._serial_start_time:
            self._serial_seconds += start_time - self._serial_start_time
            self.measured_seconds += start_time - self._serial_start_time
        self._serial_start_time = stop_time
        self._round_seconds = seconds = stop_time - start_time
        self.measured_seconds += seconds
        # `busy_seconds` can include a compilation, which `seconds` omits.
        self.busy_seconds += busy_seconds if busy_seconds < seconds else seconds
        if seconds < self._interval:
            self._unsampled_seconds += seconds
            return self._unsampled_seconds >= self._interval
        return True

    def simulate_round(self, measured: Round) -> None:
        self._add_sample(lambda layouts: estimate_round_seconds(measured, layouts), 1.0)

    def simulate_rounds(self, estimate_seconds: Estimator) -> None:
        """Replace `simulate_round` after several rounds were passed to `add_round` as one."""
        self._add_sample(estimate_seconds, EVALUATION_INTERVAL_FACTOR)

    def _add_sample(self, estimate_seconds: Estimator, interval_factor: float) -> None:
        start_time, start_cpu_time = read_clock(), time.thread_time()
        represented_seconds = max(self._round_seconds, self._interval)
        if self._round_seconds < self._interval:
            self._unsampled_seconds -= self._interval
        self._sample_ratios = estimate_seconds(self._layouts) / self._round_seconds
        self._parallel_seconds += represented_seconds * self._sample_ratios
        self._interval = min(
            interval_factor * INTERVAL_PER_SIMULATION * (time.thread_time() - start_cpu_time),
            MAX_INTERVAL_FRACTION * self.measured_seconds,
        )
        self._serial_start_time += read_clock() - start_time

    def discard_round(self) -> None:
        """Omit the time of a cancelled round, which would otherwise count as an update."""
        self._serial_start_time = math.inf

    def add_node_work(self, seconds: float, item_count: int) -> None:
        """Take the time of rank 0's share of `item_count` items that a node's ranks divide."""
        if item_count and self._serial_start_time < math.inf:
            item_seconds = seconds / math.ceil(item_count / self._node_size)
            self._parallel_seconds += item_seconds * np.ceil(item_count / self._node_sizes)
            self._serial_start_time += seconds
            self.measured_seconds += seconds

    def get_seconds(self) -> list[float]:
        """Return the modeled time for each layout, in the order in which they were added."""
        unsampled_seconds = self._unsampled_seconds * self._sample_ratios
        return (self._serial_seconds + self._parallel_seconds + unsampled_seconds).tolist()
