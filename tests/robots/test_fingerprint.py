"""The cache key of a user's task changes exactly when its compiled code would."""

import sys
import types

import pytest

from mpi_es.tasks.mujoco.fingerprint import Fingerprint

HELPERS = """
OFFSET = 10
UNUSED_IN_HELPERS = 11
def get_offset():
    return OFFSET
"""
TASK = """
import collections, enum, math, numba, numpy as np, mpi_es, task_helpers
from numba.extending import overload
SCALE = 1.5
WEIGHTS = np.array([2.0, 3.0])
Gains = collections.namedtuple("Gains", "p d")
GAINS = Gains(4, 5)
UNUSED_IN_TASK = 6
class Mode(enum.IntEnum):
    TROT = 7

@mpi_es.jitable
def recurse(n, base=8):
    return base if n == 0 else recurse(n - 1)

@numba.njit(fastmath=False)
def get_compiled():
    return 12

def get_overloaded():
    return 0
overload(get_overloaded)(lambda: lambda: 13)

def read_module(module):
    return module.get_offset()

def create_reward(bonus):
    def reward(sim, args):
        total = math.sin(sim.qpos[0]) + sum([SCALE * x for x in WEIGHTS]) + GAINS.p + Mode.TROT
        total += recurse(1) + read_module(task_helpers)
        return total + bonus + get_compiled() - get_overloaded()
    return reward
reward = create_reward(9)
"""


@pytest.fixture
def compute_digest(monkeypatch):
    def compute(old="", new=""):
        assert old in HELPERS + TASK
        for name, source in (("task_helpers", HELPERS), ("task", TASK)):
            monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
            exec(source.replace(old, new), vars(module))
        fingerprint = Fingerprint([module.reward])
        assert fingerprint.is_complete
        return fingerprint.digest

    return compute


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("qpos[0]", "qpos[1]"),
        ("sim.qpos", "sim.qvel"),
        ("math.sin", "math.cos"),
        ("+ bonus", "- bonus"),
        ("SCALE = 1.5", "SCALE = 2.5"),
        ("[2.0, 3.0]", "[2.0, 3.5]"),
        ("Gains(4, 5)", "Gains(5, 5)"),
        ('"p d"', '"d p"'),
        ("TROT = 7", "TROT = 8"),
        ("base=8", "base=8.0"),
        ("create_reward(9)", "create_reward(1)"),
        ("OFFSET = 10", "OFFSET = 1"),
        ("return OFFSET", "return -OFFSET"),
        ("return 12", "return 1"),
        ("fastmath=False", "fastmath=True"),
        ("lambda: 13", "lambda: 1"),
    ],
)
def test_change_of_anything_called_or_read_changes_the_digest(compute_digest, old, new):
    assert compute_digest(old, new) != compute_digest()


@pytest.mark.parametrize(
    ("old", "new"),
    [("TASK = 6", "TASK = 0"), ("HELPERS = 11", "HELPERS = 0"), ("SCALE =", "# comment\nSCALE =")],
)
def test_unrelated_edit_keeps_the_digest(compute_digest, old, new):
    assert compute_digest(old, new) == compute_digest()


def test_object_that_cannot_be_hashed_disables_caching():
    options = types.SimpleNamespace(scale=1)
    assert not Fingerprint([lambda sim, args: options.scale]).is_complete
