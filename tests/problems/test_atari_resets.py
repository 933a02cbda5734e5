"""Seeded resets without a reload of the ROM give ale-py's own episodes."""

import ale_py
import gymnasium
import numpy as np
import pytest

from mpi_es.tasks.environments import make_environment

FREEWAY = "ALE/Freeway-v5", {"mode": 2, "difficulty": 1, "frameskip": (2, 5)}


def record_episode(env, seed):
    observation, info = env.reset(seed=seed)
    actions = np.random.default_rng(seed).integers(env.action_space.n, size=61)
    steps = [(observation, info), *map(env.step, actions)]
    return [(step[0].tobytes(), *step[1:]) for step in steps]


@pytest.mark.parametrize(("env_id", "arguments"), [("ALE/Pong-v5", {}), FREEWAY])
def test_episodes_are_equal_and_the_rom_is_loaded_once(env_id, arguments, monkeypatch):
    seeds, plain = [5, 2**30, 5], gymnasium.make(env_id, **arguments)
    expected = [record_episode(plain, seed) for seed in seeds]
    env = make_environment(env_id, arguments)
    monkeypatch.delattr(ale_py.roms, "get_rom_path")
    assert [record_episode(env, seed) for seed in seeds] == expected


def create_deterministic_pong():
    env = gymnasium.make("ALE/Pong-v5")
    env.unwrapped.ale.setFloat("repeat_action_probability", 0.0)  # applies at the next load
    return env


def test_the_emulator_settings_of_a_factory_apply():
    from mpi_es.references import create_reference

    env = make_environment(create_reference(create_deterministic_pong), {})
    plain = create_deterministic_pong()
    assert all(record_episode(env, seed) == record_episode(plain, seed) for seed in (1, 2))
