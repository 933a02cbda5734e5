"""A block of low-rank members gets the records that each member's own weights get."""

from contextlib import closing

import numpy as np
import pytest

from mpi_es.arrays import copy_to_shared_vector
from mpi_es.config.parsing import parse
from mpi_es.planning.planner import resolve_setup
from mpi_es.policies.normaliser import create_moments
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import STATUS, STEPS
from mpi_es.search.strategy_factory import create_noise_layout
from mpi_es.seeds import Stream
from mpi_es.strategies.low_rank_noise import LowRankPopulation

BLOCK = np.random.default_rng(0).standard_normal(2**19, np.float32)
PENDULUM = {"env": "Pendulum-v1", "env_arg": {"max_episode_steps": 12}}
CASES = {
    "mlp": {"env": "CartPole-v1", "hidden": [40, 35], "perturbation_rank": 2},
    "gymnasium": {
        "env": "CartPole-v1",
        "rollout": "gymnasium",
        "policy": "rnn",
        "hidden": [33],
        "episodes": 2,
    },
    "no-bias": PENDULUM | {"bias": False, "hidden": [34, 36], "vary": "g=2:9", "draws": 2},
    "tasks": {"env": ["environments:CounterEnv", "environments:Target-v0"], "hidden": [3]},
    "cnn": {"env": "environments:Square-v0", "policy": "cnn", "hidden": [33]},
    "module": PENDULUM | {"policy": "torch_modules:create_mlp", "perturbation_rank": 3},
    "tied": PENDULUM | {"policy": "torch_modules:Tied"},
    "gru": {"env": "CartPole-v1", "policy": "examples.recurrent_policy:GRU"},
    "lstm": {"env": "CartPole-v1", "policy": "torch_modules:Lstm"},
    "mujoco": {"env": "InvertedPendulum-v5", "hidden": [5]},
    "box2d": {"env": "LunarLander-v3", "hidden": [5]},
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=pytest.mark.slow) if x in ("mujoco", "box2d") else x for x in CASES],
)
def test_a_block_agrees_with_its_built_members(name):
    setup = resolve_setup(parse({"preset": "none", "perturbation_rank": 1} | CASES[name]))
    with closing(setup.problem) as problem:
        config, _, notes, _ = setup.prepare()
        assert any("one member at a time" in note for note in notes) == (name == "lstm")
        rng, size = np.random.default_rng(1), problem.observation_size
        layout = create_noise_layout(config, problem)
        mean = copy_to_shared_vector(problem.create_initial_parameters(rng))
        offsets, scales = rng.integers(10**5, size=5), rng.normal(0, 0.1, 5)
        members = LowRankPopulation(layout, BLOCK, mean, offsets, scales)
        tasks = problem.sample_tasks(Stream.DRAWS, 0, 2) if config.vary else problem.get_tasks()
        seeds = rng.integers(1000, size=(5, len(tasks), config.episodes))
        normaliser = rng.normal(0, 0.05, size), rng.uniform(0.5, 2, size)
        batch, results = Batch(members.build, tasks, seeds, *normaliser, 25, True), []
        for low_rank in (None, members):
            moments = create_moments(size)
            arguments = batch._replace(low_rank=low_rank), 1, seeds.size, moments, lambda: None
            records, statistics = problem.run_episodes(*arguments), problem.create_normaliser()
            statistics.update(moments)
            results.append((records, statistics.state))
    (expected, expected_state), (actual, actual_state) = results
    assert np.array_equal(actual[:, [STEPS, STATUS]], expected[:, [STEPS, STATUS]])
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
    for key in ("count", "mean", "squares"):
        np.testing.assert_allclose(actual_state[key], expected_state[key], 1e-3, 1e-5)
