from contextlib import closing

import gymnasium
import numpy as np
import pytest
from robot_tasks import QUADRUPED_XML, get_height, get_joint_state

import mpi_es
from mpi_es.config.schema import Config
from mpi_es.policies.normaliser import create_moments
from mpi_es.problems.batch import Batch
from mpi_es.problems.factory import create_problem


@pytest.fixture
def register_task():
    """Registers a task, by default on the test quadruped, and returns its id."""

    def register(xml_file=QUADRUPED_XML, observe=get_joint_state, reward=get_height, **options):
        gymnasium.registry.pop("Robot-v0", None)
        options = {"reset_noise_scale": 0, "max_episode_steps": 20} | options
        mpi_es.register_mujoco("Robot-v0", xml_file, observe, reward, **options)
        return "Robot-v0"

    yield register
    gymnasium.registry.pop("Robot-v0", None)


@pytest.fixture
def make_env(register_task):
    """Like `register_task`, and returns the unwrapped environment after a reset."""

    def make(*arguments, **options):
        env = gymnasium.make(register_task(*arguments, **options)).unwrapped
        env.reset(seed=0)
        return env

    return make


@pytest.fixture
def edit_model(tmp_path):
    """Writes the test quadruped with text replacements, and returns its path."""

    def edit(*replacements):
        with open(QUADRUPED_XML) as file:
            text = file.read()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "edited.xml").write_text(text)
        return tmp_path / "edited.xml"

    return edit


@pytest.fixture
def run_episodes():
    """The records of one random policy on `seeds`, at the lowest fidelity that is configured."""

    def run(env_id, seeds, rollout="auto", **settings):
        config = Config(env=(env_id,), rollout=rollout, **settings)
        with closing(create_problem(config, collects_descriptors=True)) as problem:
            notes = problem.prepare()
            assert (problem.backend_name == "compiled") == (rollout == "auto"), notes
            parameters = np.random.default_rng(0).normal(0, 0.05, (1, problem.dim))
            size, tasks = problem.observation_size, problem.get_tasks(problem.fidelity_levels[0])
            seeds = np.reshape(seeds, (1, 1, -1))
            batch = Batch(lambda _: parameters, tasks, seeds, np.zeros(size), np.ones(size))
            return problem.run_episodes(batch, 0, seeds.size, create_moments(size), lambda: None)

    return run
