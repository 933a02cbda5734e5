"""A black-box function as a `Problem`: each evaluated point is an episode of one step."""

import inspect
import reprlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.problems.backends.base import Poll
from mpi_es.problems.backends.info import (
    convert_to_numbers,
    measure_info_sizes,
    read_objective_mapping,
)
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.metrics import (
    NO_METRICS,
    SUCCESS_KEY,
    InfoSizes,
    MetricLayout,
    create_layout,
    list_requested_names,
)
from mpi_es.problems.records import METRICS, RETURN, STEPS
from mpi_es.problems.trials import STARTUP_ERROR_NOTE, TIMEOUT_MARGIN_SECONDS, raise_after
from mpi_es.references import load_object
from mpi_es.strategies.space import SearchSpace, require_length

MAX_BLOCK_ROWS, MAX_BLOCK_VALUES = 1024, 2**18  # per call of a vectorized function
MAX_TRIAL_CALLS = 32


class ObjectiveProblem(Problem):
    def __init__(self, config: Config) -> None:
        assert config.objective and config.dim
        self._config, self.names, self.dim = config, [config.objective], config.dim
        self._space = SearchSpace(self.dim, config.bounds, config.integers)
        self._start = config.start
        if config.start:
            require_length("start", config.start, self.dim)
            self._space.require_inside(np.broadcast_to(config.start, self.dim), "start")
        self._function, self._takes_seed = _bind_arguments(config.objective, config.objective_arg)
        self._sign = -1.0 if config.minimize else 1.0
        # BLAS rounds a row according to the matrix's shape, so blocks must not depend on the ranks.
        # The executor starts every range at a multiple of `preferred_batch_size`.
        self._is_vectorized = config.vectorized
        if config.vectorized:
            self.preferred_batch_size = max(1, min(MAX_BLOCK_ROWS, MAX_BLOCK_VALUES // self.dim))

    def create_initial_parameters(self, rng: np.random.Generator) -> Floats:
        if self._start:
            return self._space.project(np.full(self.dim, self._start))
        return self._space.get_default_start()

    def prepare(self) -> list[str]:
        rng = np.random.default_rng(0)

        def call_near_start(attempt: int) -> Any:
            start = self.create_initial_parameters(rng)
            point = self._space.project(start + attempt * rng.normal(0, 0.1, self.dim))
            x, seed = (
                (point[None], np.array([attempt])) if self._is_vectorized else (point, attempt)
            )
            return self._function(x, seed=seed) if self._takes_seed else self._function(x)

        self.metric_layout = find_metric_layout(self._config, call_near_start)
        return []

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        parameters, rows = batch.build_parameters(start_index, stop_index)
        # `take` copies, so the function may modify its argument. Members are already feasible;
        # the projection covers other points, such as a moving average with rounding error.
        points = self._space.project(parameters.take(rows, axis=0))
        seeds = batch.seeds.ravel()[start_index:stop_index]
        evaluate = self._evaluate_blocks if self._is_vectorized else self._evaluate_rows
        records = np.zeros((len(points), self.record_size))
        records[:, STEPS] = 1
        records[:, RETURN] = self._sign * evaluate(points, seeds, records[:, METRICS:])
        return records

    def _evaluate_rows(self, points: Floats, seeds: Ints, metrics: Floats) -> Floats:
        function, values = self._function, np.empty(len(points))
        has_metrics = bool(metrics.size)
        for index, (x, seed) in enumerate(zip(points, seeds.tolist(), strict=True)):
            value = function(x, seed=seed) if self._takes_seed else function(x)
            if has_metrics or not isinstance(value, float):
                row = metrics[index : index + 1]
                value = read_objective_mapping(value, self.metric_layout, row, self.names[0])
            values[index] = value if isinstance(value, float) else self._convert_result(value, x)[0]
        return values

    def _evaluate_blocks(self, points: Floats, seeds: Ints, metrics: Floats) -> Floats:
        function, values = self._function, np.empty(len(points))
        for start_index in range(0, len(points), self.preferred_batch_size):
            block = slice(start_index, start_index + self.preferred_batch_size)
            x = points[block]
            result = function(x, seed=seeds[block].copy()) if self._takes_seed else function(x)
            result = read_objective_mapping(
                result, self.metric_layout, metrics[block], self.names[0]
            )
            values[block] = self._convert_result(result, x)
        return values

    def _convert_result(self, result: Any, x: Floats) -> Floats:
        """The function's `result` for a point or a matrix `x`, as one number per point."""
        count = len(x) if x.ndim == 2 else 1
        expected = f"one number per row, shape ({count},)" if x.ndim == 2 else "one number"
        return convert_values(result, count, self.names[0], f"x of shape {x.shape}", expected)


def convert_values(result: Any, count: int, name: str, inputs: str, expected: str) -> Floats:
    """Return the objective's `result` as `count` numbers. The texts describe its call."""
    shape = None
    with suppress(TypeError, ValueError, OverflowError):
        array = np.asarray(result)
        if array.size == count and (count == 1 or array.shape[0] == count):
            if array.dtype.kind in "biuf":
                return array.ravel()
            if array.dtype.kind == "O":  # such as a Fraction; None raises TypeError
                return np.array([float(value) for value in array.flat])
        elif array.ndim:
            shape = array.shape
    actual = f"an array of shape {shape}" if shape else reprlib.repr(result)
    raise UserError(f"the objective {name} returned {actual} for {inputs}. Return {expected}.")


def find_metric_layout(config: Config, call_function: Callable[[int], Any]) -> MetricLayout:
    """Repeat `call_function(attempt)` until it returns a mapping or a finite value."""
    if not (names := list_requested_names(config)):
        return NO_METRICS
    sizes: InfoSizes = {}
    timeout = config.episode_timeout and config.episode_timeout + TIMEOUT_MARGIN_SECONDS
    for attempt in range(MAX_TRIAL_CALLS):
        try:
            with raise_after(timeout):
                result = call_function(attempt)
        except Exception as error:
            if config.on_error == "skip":
                continue
            error.add_note(STARTUP_ERROR_NOTE)
            raise
        values = convert_to_numbers(result)
        if values is None or np.isfinite(values).all():
            sizes = measure_info_sizes(result)
            break
    layout = create_layout(names, sizes, f"the result of {config.objective}")
    return layout.add_success() if sizes.get(SUCCESS_KEY) == 1 else layout


def _bind_arguments(name: str, arguments: dict[str, Any]) -> tuple[Callable[..., Any], bool]:
    """The function with its keyword arguments, and whether it also takes each episode's seed."""
    function = load_object(name, "objective")
    try:
        takes_seed = "seed" in inspect.signature(function).parameters and "seed" not in arguments
        if not hasattr(function, "__wrapped__"):  # a decorator may supply arguments
            inspect.signature(function).bind(
                None, **arguments | {"seed": 0} if takes_seed else arguments
            )
    except ValueError:  # some built-in functions have no signature
        takes_seed = False
    except TypeError as error:
        raise UserError(
            f"the objective {name} cannot be called with x and the arguments {list(arguments)}: "
            f"{error}. Correct --objective-arg."
        ) from None
    return partial(function, **arguments) if arguments else function, takes_seed
