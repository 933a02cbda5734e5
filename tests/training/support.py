"""Small problems that rely on no preset, and a bitwise comparison of runs."""

import gymnasium
import numpy as np
import pytest

from mpi_es.storage import PHASES
from mpi_es.strategies.registry import BUILTIN_STRATEGIES

SPHERE = {"objective": "objectives:sphere", "dim": 5}
SHORT = {"preset": "none", "population": 8, "generations": 3, "final_episodes": 3}
CARTPOLE = SHORT | {"env": "CartPole-v1"}
PENDULUM = SHORT | {"env": "InvertedPendulum-v5"}
HEURISTICS = {"cheap_substeps": 1, "keep_bonus": 0.5, "horizon": 5, "horizon_growth": 2}
HEURISTICS |= {
    "cheap_integrators": "euler,discrete",
    "toll": 0.5,
    "smoothing": 0.5,
    "input_weights": "2,1,1",
}


def mark_slow(*values):
    """Return parameters that only `make test-slow` runs."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


# The quick tests cover one strategy of each family: adaptive, gradient and covariance.
QUICK_STRATEGIES = ("auto", "nes", "cmaes")
ALL_STRATEGIES = [
    *QUICK_STRATEGIES,
    *mark_slow(*(name for name in BUILTIN_STRATEGIES if name not in QUICK_STRATEGIES)),
]


def format_flags(settings):
    """The command line for a dictionary of single values."""
    return [word for name, value in settings.items() for word in (f"--{name}", value)]


def assert_bitwise_equal(one, other):
    for group in ("state", "policy", "history", "evaluation"):
        actual, expected = one.arrays(group), other.arrays(group)
        assert actual.keys() == expected.keys()
        for name in actual.keys() - {*PHASES, "seconds", "wall_seconds", "task", "drifted"}:
            np.testing.assert_array_equal(actual[name], expected[name], f"{group}/{name}")


def run_plain_episodes(policy, env_id, seeds, **arguments):
    """The returns that a user's own Gymnasium loop gets."""
    env, returns = gymnasium.make(env_id, **arguments), []
    for seed in seeds:
        policy.reset()
        (observation, _), total, ends = env.reset(seed=int(seed)), 0.0, ()
        while not any(ends):
            observation, reward, *ends, _ = env.step(policy(observation))
            total += float(reward)
        returns.append(total)
    return returns
