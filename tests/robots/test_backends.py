"""A user's task gives bitwise equal results on both back ends and on any number of ranks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from robot_tasks import QUADRUPED_XML

import mpi_es
from mpi_es.problems.records import METRICS, RETURN, STATUS, STEPS, Status
from mpi_es.tasks.compiled import create_simulator
from mpi_es.tasks.environments import make_environment
from mpi_es.tasks.mujoco.approximate import apply_approximate_physics
from mpi_es.tasks.mujoco.engine import REFRESH_KINEMATICS, REFRESH_NOTHING
from mpi_es.tasks.mujoco.rng import EpisodeRandom, sample_generator_state

EVERY_FEATURE = "robot_tasks:EveryFeature-v0"
QUADRUPED = "examples.quadruped:Quadruped-v0"
DISTURBANCES = {"push_force": 30, "observation_noise": 0.05, "action_delay": 1}


def test_every_feature_is_bitwise_equal_and_leaks_no_state(run_episodes):
    compiled = run_episodes(EVERY_FEATURE, [0, 1, 2, 3, 0])
    assert compiled.tobytes() == run_episodes(EVERY_FEATURE, [0, 1, 2, 3, 0], "gymnasium").tobytes()
    assert list(compiled[0]) == list(compiled[-1])  # the task writes to `args` and to `sim.state`
    assert len(set(compiled[:, RETURN])) == len(set(compiled[:, METRICS + 1])) == 4
    assert compiled[0, METRICS] == 0.5  # the time after 20 steps


@pytest.mark.parametrize("rollout", ["auto", "gymnasium"])
def test_divergence_ends_the_episode_and_is_reported(run_episodes, rollout):
    records = run_episodes(EVERY_FEATURE, [0, 0], rollout, env_arg={"divergence_step": 4})
    assert list(records[:, STATUS]) == [Status.DIVERGED] * 2 and list(records[:, STEPS]) == [4, 4]
    assert np.isnan(records[:, METRICS:]).all()


def test_builtin_task_reports_divergence(run_episodes):
    [record] = run_episodes("Swimmer-v5", [0], env_arg={"reset_noise_scale": 1e11})
    assert record[STATUS] == Status.DIVERGED


@pytest.mark.mpi
@pytest.mark.slow
def test_disturbed_quadruped_is_bitwise_equal_across_ranks_and_backends(program, tmp_path):
    arguments = {"xml_file": QUADRUPED_XML, "max_episode_steps": 55, **DISTURBANCES}
    options = {"population": 6, "generations": 2, "eval_episodes": 1, "final_episodes": 1}
    options["physics"] = "exact"  # only the compiled back end has approximate physics
    runs = [
        mpi_es.train(options, env=QUADRUPED, env_arg=arguments, rollout=x, out=tmp_path / x)
        for x in ("auto", "gymnasium")
    ]
    flags = [f"--{key}={value}" for key, value in options.items()]
    flags += ["--env-arg", *(f"{key}={value}" for key, value in arguments.items())]
    assert "compiled" in program("--env", QUADRUPED, *flags, "--out", "mpi", ranks=3).stdout
    runs.append(mpi_es.load_run(tmp_path / "mpi"))
    assert len({run.history["fitness"].tobytes() for run in runs}) == 1
    assert len({run.arrays("state")["mean"].tobytes() for run in runs}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", DISTURBANCES)
def test_each_disturbance_changes_the_episode(run_episodes, name):
    arguments = {"xml_file": QUADRUPED_XML, "max_episode_steps": 55}
    plain, disturbed = (
        run_episodes(QUADRUPED, [0], env_arg=arguments | extra)[0, RETURN]
        for extra in ({}, {name: DISTURBANCES[name]})
    )
    assert plain != disturbed


@pytest.mark.parametrize(
    ("observe", "expected_level"),
    [
        (lambda sim, args: sim.xpos[1], REFRESH_KINEMATICS),
        (lambda sim, args: sim.qpos, REFRESH_NOTHING),
    ],
)
def test_approximate_physics_refreshes_observed_bodies(register_task, observe, expected_level):
    env = make_environment(register_task(observe=observe, refresh=False), {})
    simulator = apply_approximate_physics(create_simulator(env), env.unwrapped, 1, "euler")
    assert simulator.sim[0].refresh_level == expected_level


def test_approximate_physics_keeps_the_clock(run_episodes):
    [exact], [approximate] = (run_episodes(EVERY_FEATURE, [0], cheap_substeps=n) for n in (0, 2))
    assert list(approximate[METRICS:]) == list(exact[METRICS:])
    assert exact[RETURN] != approximate[RETURN] == pytest.approx(exact[RETURN], rel=0.1)


def create_generator(seed):
    return EpisodeRandom(sample_generator_state(np.random.default_rng(seed)))


def test_generator_matches_the_mrg32k3a_reference_sequence():
    generator = EpisodeRandom(np.full(6, 12345))
    draws = [generator.uniform() for _ in range(3)]
    np.testing.assert_allclose(draws, [0.1270111220, 0.3185275654, 0.3091860156], atol=1e-9)


def test_normal_draws_have_the_requested_moments():
    generator = create_generator(0)
    draws = np.array([generator.normal(3, 2) for _ in range(5000)])
    assert (draws.mean(), draws.std()) == pytest.approx((3, 2), abs=0.1)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(-100, 100), st.integers(1, 4))
def test_integer_draws_cover_exactly_their_range(seed, low, count):
    generator = create_generator(seed)
    assert {generator.integers(low, low + count) for _ in range(60)} == {*range(low, low + count)}
