"""Rejects a `--vary` name that has no effect on the environment's episodes."""

import functools
import itertools

from mpi_es.errors import UserError
from mpi_es.policies.normaliser import Normaliser, create_moments
from mpi_es.problems.backends.checks import TRIAL_STEPS, create_trial_episodes
from mpi_es.problems.batch import Task
from mpi_es.problems.records import MAX_EPISODE_STEPS, STEPS
from mpi_es.problems.trials import TrialRunner
from mpi_es.tasks.randomization import DomainRandomizer

MAX_POLICY_COUNT = 64
MAX_STEP_COUNT = 20_000  # per compared value; no further episode starts after this many steps


def require_effects(runner: TrialRunner, randomizer: DomainRandomizer) -> None:
    """Compare two values of each name, with the other names at the middle of their ranges."""
    middle = {name: randomizer.get_quantile(name, 0.5) for name in randomizer.ranges}
    for name, (low, high) in randomizer.ranges.items():
        # Training never samples the ends of a continuous range, and they may be invalid.
        values = {randomizer.get_quantile(name, 0.01), randomizer.get_quantile(name, 0.99)}
        if len(values) == 1:
            values.add(randomizer.get_nominal_value(name))
        if len(values) == 1:
            continue  # the nominal value on purpose, as the baseline of a sweep
        tasks = [Task(0, randomizer.create_sample(middle | {name: x})) for x in sorted(values)]
        if runner.run_check(functools.partial(_have_different_episodes, runner, tasks)) is False:
            explanation = (
                "It multiplies model values that are 0 or unused"
                if name in dict(tasks[0].sample.factors)
                else "If it affects only states that they miss, sample it in reset() instead"
            )
            raise UserError(
                f"--vary {name}={low:g}:{high:g} has no effect on {runner.environment.name}: the "
                f"episodes of random policies do not depend on it. {explanation}. "
                f"Remove {name} from --vary."
            )


def _have_different_episodes(runner: TrialRunner, tasks: list[Task], attempt: int) -> bool:
    """Compares the records and observation moments of random policies, until they differ."""
    model, step_count = runner.environment.policy_model, 0
    # Normalised inputs let random policies react to every input, and so reach more states.
    normaliser = Normaliser(model.observation_size)
    # Most names show their effect early, so the first episode is short.
    horizons = itertools.chain([TRIAL_STEPS], itertools.repeat(MAX_EPISODE_STEPS))
    for index, horizon in zip(range(MAX_POLICY_COUNT), horizons, strict=False):
        episodes = create_trial_episodes(model, [attempt * MAX_POLICY_COUNT + index], horizon)
        episodes = episodes._replace(mean=normaliser.state["mean"], scale=normaliser.state["scale"])
        outcomes = []
        for task in tasks:
            moments = create_moments(model.observation_size)
            [record] = runner.run_episodes(task, episodes._replace(moments=moments))
            outcomes.append((record.tobytes(), moments.tobytes()))
        if outcomes[0] != outcomes[1]:
            return True
        step_count += record[STEPS]
        if step_count >= MAX_STEP_COUNT:
            break
        normaliser.update(moments)
    return False
