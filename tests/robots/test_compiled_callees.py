"""Numba features in task functions, whose callees have no machine code of their own."""

import numba
import numpy as np
import pytest

import mpi_es
from mpi_es.jit import kernel


@numba.njit
def get_height(sim):
    return sim.qpos[2] + sim.time


@numba.vectorize
def double(value):
    return 2 * value


@mpi_es.jitable
def require_early_step(step_count, limit):
    if step_count > limit:
        raise ValueError("late step", step_count)


def observe_strided(sim, args):
    return double(sim.qpos).astype(np.float32)[::2]


def reward_height(sim, args):
    require_early_step(sim.step_count, args.limit)
    if sim.step_count == 7:
        print(sim.qpos[:1] * 0 + 42)
    return get_height(sim)


@pytest.mark.slow
def test_user_dispatchers_and_prints_work(register_task, run_episodes, capsys):
    env_id = register_task(observe=observe_strided, reward=reward_height, arguments={"limit": 99})
    records = run_episodes(env_id, [0, 1])
    assert "[42.]" in capsys.readouterr().out
    assert np.array_equal(records, run_episodes(env_id, [0, 1], "gymnasium"))


def test_exception_arguments_reach_python():
    def call_check(values):
        require_early_step(len(values), 2)

    with pytest.raises(ValueError, match="'late step', 3"):
        kernel(call_check)(np.zeros(3))
