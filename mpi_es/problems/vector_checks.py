"""Start-up trials of a vector environment: how it takes seeds, and whether it resets single rows.

Gymnasium specifies one integer as the seed, but its own classes also take a list, and ale-py takes
an array. With one seed per sub-environment, members can be compared on equal episodes.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from mpi_es.policies.normaliser import create_moments
from mpi_es.problems.backends.checks import TRIAL_STEPS, create_trial_episodes
from mpi_es.problems.backends.vector import VectorEpisodes, VectorTraits, get_first_seed
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.environment import Environment
from mpi_es.problems.records import Status
from mpi_es.problems.trials import TrialRunner
from mpi_es.problems.vector_blocks import run_vector_block

TRIAL_SIZE = 2  # a single seed in a list could pass for an integer
MASK_TRIAL_STEPS = 5  # enough for an observation to differ from that of a reset


def find_vector_traits(runner: TrialRunner) -> VectorTraits:
    return runner.run_check(partial(_run_trials, runner)) or VectorTraits()


def _run_trials(runner: TrialRunner, seed: int) -> VectorTraits:
    with runner.limit_time(episode_count=1):
        resets_rows = _needs_reset_mask(runner.environment, seed)
    for convert_seeds in (np.ndarray.tolist, np.copy):
        traits = VectorTraits(convert_seeds, True, resets_rows)
        with suppress(Exception):  # any error that the seeds did not cause is raised below
            if _is_repeatable(runner, traits, seed):
                return traits
    traits = VectorTraits(get_first_seed, False, resets_rows)
    return traits._replace(is_repeatable=_is_repeatable(runner, traits, seed))


def _is_repeatable(runner: TrialRunner, traits: VectorTraits, seed: int) -> bool:
    """Run the same block twice, and compare its records and its observations' moments."""
    environment = runner.environment
    model, indices = environment.policy_model, np.arange(TRIAL_SIZE)
    trial = create_trial_episodes(model, (seed + indices).tolist(), TRIAL_STEPS)
    seeds, normaliser = trial.seeds.reshape(1, 1, -1), (trial.mean, trial.scale)
    batch = Batch(lambda _: trial.parameters, [Task(0)], seeds, *normaliser, TRIAL_STEPS)

    def run_trial() -> bytes:
        simulator = environment.get_simulator(Task(0), TRIAL_SIZE)
        moments = create_moments(model.observation_size)
        arguments = simulator, traits, batch, indices, moments
        return run_vector_block(environment, *arguments, lambda: None).tobytes() + moments.tobytes()

    with runner.limit_time(episode_count=2):
        return run_trial() == run_trial()


def _needs_reset_mask(environment: Environment, seed: int) -> bool:
    """Return whether finished rows need a reset, and such a reset leaves other rows unchanged."""
    model, simulator = environment.policy_model, environment.get_simulator(Task(0), TRIAL_SIZE)
    if simulator.has_autoreset or simulator.skips_finished_episodes:
        return False
    rows, limit = np.arange(TRIAL_SIZE), (MASK_TRIAL_STEPS, Status.COMPLETED)
    layout = environment.metric_layout
    episodes = VectorEpisodes(simulator, VectorTraits(), model, layout, seed + rows, limit)
    while not episodes.step(rows):
        pass
    observations = np.zeros_like(episodes.observations)
    try:
        model.create_batch_writer(observations)(simulator.reset_rows(rows > 0), rows)
    except Exception:  # an environment without `options` raises a TypeError, for example
        return False
    return np.array_equal(observations[0], episodes.observations[0], equal_nan=True)
