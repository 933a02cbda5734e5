"""Checks that an environment's instances can step side by side, as the episodes of a block do.

Bindings of a C library often share one simulator among all instances of a process.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from enum import Enum
from functools import partial

import numpy as np

from mpi_es.errors import UserError
from mpi_es.policies.actions import decode_action_kernel
from mpi_es.problems.backends.checks import TRIAL_STEPS
from mpi_es.problems.batch import Task
from mpi_es.problems.blocks import create_row_environment
from mpi_es.problems.environment import Environment
from mpi_es.problems.records import METRICS, Status
from mpi_es.problems.trials import TrialRunner
from mpi_es.tasks.compiled import UnsupportedTaskError, create_simulator
from mpi_es.tasks.environments import is_factory


class BlockConflict(Enum):
    INTERFERENCE = "cannot run two instances side by side: they share state, or allow only one"
    NONDETERMINISM = "is not deterministic, so its instances cannot be shown to be independent"


def find_block_conflict(runner: TrialRunner) -> BlockConflict | None:
    """Run a trial episode alone, and again while another instance steps in between."""
    environment = runner.environment
    if environment.is_vector:
        return None  # one instance runs the whole block
    with suppress(UnsupportedTaskError):
        if not is_factory(environment.name) and create_simulator(environment.env):
            return None  # a compiled task's state is in its own arrays
    # Closing the second instance may have shut down a simulator that the first one shares.
    with closing(environment):
        return runner.run_check(partial(_compare_trials, runner))


def _compare_trials(runner: TrialRunner, seed: int) -> BlockConflict | None:
    environment = runner.environment
    with runner.limit_time(episode_count=3):
        expected = list(_iterate_trial(environment, seed))
        environment.close()  # a new instance has no state from the first episode
        try:
            with closing(create_row_environment(environment, row=1)) as other:
                trials = _iterate_trial(environment, seed), _repeat_trial(other, seed + 1)
                if [step for step, _ in zip(*trials, strict=False)] == expected:
                    return None
        except UserError:
            raise
        except Exception:
            environment.close()
            list(_iterate_trial(environment, seed + 1))  # raises if the error is the episode's own
            return BlockConflict.INTERFERENCE
        environment.close()
        is_deterministic = list(_iterate_trial(environment, seed)) == expected
    return BlockConflict.INTERFERENCE if is_deterministic else BlockConflict.NONDETERMINISM


def _repeat_trial(environment: Environment, seed: int) -> Iterator[bytes]:
    while True:
        yield from _iterate_trial(environment, seed)


def _iterate_trial(environment: Environment, seed: int) -> Iterator[bytes]:
    """Take random actions. Yield each observation, and then the episode's record."""
    model, rng = environment.policy_model, np.random.default_rng(seed)
    observation, action = np.zeros(model.observation_size), np.zeros(len(model.action_head))
    record = np.zeros(METRICS + environment.metric_layout.size)
    limit = TRIAL_STEPS, Status.COMPLETED
    backend = environment.get_backend(Task(0))
    with closing(backend.step_episode(seed, limit, observation, action, record)) as episode:
        for _ in episode:
            yield observation.tobytes()
            outputs = rng.standard_normal(model.output_count, np.float32)
            decode_action_kernel(model.action_head, outputs, action)
    yield record.tobytes()
