"""Handles an environment whose episodes depend on the earlier episodes of its instance.

A curriculum or a normalising wrapper does that. The search may use such state, but a score must be
that of a new instance.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from mpi_es.policies.normaliser import create_moments
from mpi_es.problems.backends.checks import TRIAL_STEPS, create_trial_episodes
from mpi_es.problems.batch import Task
from mpi_es.problems.blocks import BlockRunner
from mpi_es.problems.environment import Environment
from mpi_es.problems.trials import TrialRunner
from mpi_es.seeds import HELD_OUT_STREAMS, Stream

# Each held-out episode gets a new instance, until creating them has taken this long in total.
REOPENING_SECONDS = 1.0


class InstanceIsolation:
    """Keeps the state of used instances out of the scores."""

    def __init__(self, environments: Sequence[Environment], blocks: BlockRunner) -> None:
        self._environments, self._blocks = environments, blocks
        self._checks: list[EpisodeOrderCheck] = []  # one per environment that is not compiled
        self._last_stream, self._reopening_seconds = Stream.HELD_OUT, 0.0

    def add_check(self, runner: TrialRunner) -> list[str]:
        self._checks.append(EpisodeOrderCheck(runner))
        return self._checks[-1].run_at_startup()

    def separates_episodes(self, stream: Stream) -> bool:
        """Return whether `prepare_episodes` must be called before each episode of `stream`."""
        return bool(self._checks) and stream in HELD_OUT_STREAMS

    def needs_new_instances(self, stream: Stream) -> bool:
        """Return whether each episode of `stream` must run inside `open_new_instances`."""
        return stream != Stream.SEARCH and any(x.needs_new_instances for x in self._checks)

    def prepare_episodes(self, stream: Stream) -> list[str]:
        last_stream, self._last_stream = self._last_stream, stream
        if not self._checks or stream == Stream.SEARCH:
            return []
        notes = []
        if last_stream == Stream.SEARCH:
            notes = [note for check in self._checks for note in check.run()]
        # The check can miss state, such as a curriculum that affects only a trained policy.
        may_reopen = last_stream != stream or self._reopening_seconds < REOPENING_SECONDS
        if stream in HELD_OUT_STREAMS and may_reopen and not self.needs_new_instances(stream):
            start_time = time.monotonic()
            self._blocks.close()
            for environment in self._environments:
                environment.reopen()
            self._reopening_seconds += time.monotonic() - start_time
        return notes

    @contextmanager
    def open_new_instances(self) -> Iterator[list[Environment]]:
        if not all(check.allows_second_instance for check in self._checks):
            for environment in self._environments:
                environment.close()
        with ExitStack() as stack:
            yield [stack.enter_context(closing(x.create_copy())) for x in self._environments]


class EpisodeOrderCheck:
    """Repeats the first trial episode of an instance, and compares the results."""

    def __init__(self, runner: TrialRunner) -> None:
        """The runner's environment is unused, and its policy model has a compiled kernel."""
        self._runner, self._environment = runner, runner.environment
        self._model = runner.environment.policy_model
        self._seed, self._expected = 0, b""  # `_expected` is empty if no check is possible
        self.needs_new_instances, self.allows_second_instance = False, True

    def run_at_startup(self) -> list[str]:
        """Return a note if two episodes with the same seed already differ."""

        def is_repeatable(seed: int) -> bool:
            first, _, repeated = (self._run_trial(self._environment, seed + x) for x in (0, 1, 0))
            self._seed, self._expected = seed, first
            return first == repeated

        if self._runner.run_check(is_repeatable) is not False:
            return []
        return [self._diagnose_difference(self._try_replacement())]

    def run(self) -> list[str]:
        """Return a note the first time that the trial episode has changed."""
        if not self._expected or self._try_trial(self._environment) in (None, self._expected):
            return []
        # A second instance leaves the search's own, and thus its curriculum, intact.
        return [self._diagnose_difference(self._try_second_instance() or self._try_replacement())]

    def _try_replacement(self) -> bytes | None:
        self._environment.close()
        return self._try_trial(self._environment)

    def _try_second_instance(self) -> bytes | None:
        """Return None unless a second instance can open and close while the first one is open."""
        with closing(self._environment.create_copy()) as copy:
            result = self._try_trial(copy)
        return result if self._try_trial(self._environment) else None

    def _diagnose_difference(self, new_instance_result: bytes | None) -> str:
        self.needs_new_instances = new_instance_result == self._expected
        if self.needs_new_instances and not self._try_second_instance():
            self.allows_second_instance = False
        self._expected = b""
        observation = f"{self._environment.name} gave two results for one seed"
        if self.needs_new_instances:
            return (
                f"{observation}: its episodes depend on their order, because an instance keeps "
                "state across resets. Each evaluation episode gets a new instance. The search "
                "depends on the rank count and on resumes, unless reset clears all state"
            )
        return (
            f"{observation}, even in a new instance, so this run is not reproducible. It should "
            "draw random numbers from self.np_random, and keep no global state, which makes "
            "episodes depend on their order"
        )

    def _try_trial(self, environment: Environment) -> bytes | None:
        """Return None after an error, since `--on-error` applies to the run's own episodes."""
        try:
            return self._run_trial(environment, self._seed)
        except (Exception, SystemExit):
            return None

    def _run_trial(self, environment: Environment, seed: int) -> bytes:
        """Return the episode's record and its observations' moments."""
        moments = create_moments(self._model.observation_size)
        episodes = create_trial_episodes(self._model, [seed], TRIAL_STEPS)._replace(moments=moments)
        with self._runner.limit_time(episode_count=1), environment.substitute_model(self._model):
            records = environment.run_episodes(Task(0), episodes, lambda: None)
        return records.tobytes() + moments.tobytes()
