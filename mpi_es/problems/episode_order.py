"""Detects an environment whose episodes depend on the earlier episodes of its instance.

A curriculum or a normalising wrapper does that. The search may use such state, but a score must be
that of a new instance.
"""

from contextlib import closing

from mpi_es.policies.normaliser import create_moments
from mpi_es.problems.backends.checks import TRIAL_STEPS, create_trial_episodes
from mpi_es.problems.batch import Task
from mpi_es.problems.environment import Environment
from mpi_es.problems.trials import TrialRunner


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
