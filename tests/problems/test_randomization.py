"""Domain randomization with --vary."""

import mujoco
import numpy as np
import pytest
from environments import CounterEnv

from mpi_es.errors import UserError
from mpi_es.problems.batch import Task
from mpi_es.seeds import Stream
from mpi_es.tasks.environments import make_environment
from mpi_es.tasks.randomization import ModelScaler, RandomizationSample

NAMES = ("mass", "friction", "damping", "gear", "gravity", "forward_reward_weight", "frame_skip")


def sample_tasks(problem, count):
    return problem.sample_tasks(Stream.DRAWS, 0, count)


def serialize_model(model):
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_each_name_changes_the_task_equally_on_both_back_ends(create_problem, name):
    ranges = {name: (2.0, 3.0) if name != "friction" else (0.01, 0.02)}
    compiled, stepped = (
        create_problem("Hopper-v5", vary=ranges, rollout=r) for r in ("auto", "gymnasium")
    )
    assert compiled.backend_name == "compiled"
    (task,) = sample_tasks(compiled, 1)
    varied = compiled.run_seeds([0], task)
    np.testing.assert_allclose(varied, stepped.run_seeds([0], task), rtol=1e-7)
    assert not np.allclose(varied, compiled.run_seeds([0]), rtol=1e-5)


def test_a_scaled_model_equals_a_compiled_one():
    env = make_environment("Hopper-v5", {})
    spec = mujoco.MjSpec.from_file(env.unwrapped.fullpath)
    for geom in spec.geoms:
        geom.density *= 2
    ModelScaler(env).apply((("mass", 2.0),))
    for field in ("body_mass", "body_inertia", "body_subtreemass", "dof_invweight0"):
        np.testing.assert_allclose(
            getattr(env.unwrapped.model, field), getattr(spec.compile(), field)
        )


@pytest.mark.parametrize("env_id", ["Hopper-v5", "HalfCheetah-v5", "Humanoid-v5"])
def test_the_original_model_is_restored_bitwise(env_id):
    env = make_environment(env_id, {})
    original, scaler = serialize_model(env.unwrapped.model), ModelScaler(env)
    scaler.apply(tuple((name, 1.3) for name in NAMES[:5]))
    assert serialize_model(env.unwrapped.model) != original
    scaler.apply(())
    assert serialize_model(env.unwrapped.model) == original


@pytest.mark.parametrize("names", [NAMES[:5], NAMES[:6]])
def test_the_order_of_samples_does_not_matter(create_problem, rollout, names):
    problem = create_problem(
        "Hopper-v5", vary=dict.fromkeys(names, (0.5, 1.5)), draws=1, rollout=rollout
    )
    tasks = [Task(0), *sample_tasks(problem, 5)]
    forward = [problem.run_seeds([0], task).tolist() for task in tasks]
    assert [problem.run_seeds([0], task).tolist() for task in tasks[::-1]] == forward[::-1]
    assert forward[0] == create_problem("Hopper-v5", rollout=rollout).run_seeds([0]).tolist()


def test_evictions_do_not_leave_the_nominal_model_scaled(create_problem):
    problem = create_problem("Hopper-v5", draws=1)
    expected = problem.run_seeds([0])
    problem.run_seeds([0], Task(0, RandomizationSample(factors=(("mass", 2.0),))))
    for substeps in range(1, 6):
        problem.run_seeds([0], Task(0, fidelity_key=substeps))
    assert np.array_equal(problem.run_seeds([0]), expected)


def test_samples_cover_their_ranges_and_set_the_survival_bonus(create_problem):
    problem = create_problem(
        "Hopper-v5", vary={"frame_skip": (2.0, 4.0), "healthy_reward": (3.0, 5.0)}
    )
    tasks = sample_tasks(problem, 100)
    assert {dict(task.sample.arguments)["frame_skip"] for task in tasks} == {2, 3, 4}
    bonuses = problem.get_survival_bonuses(tasks)
    assert 3 <= bonuses.min() < 3.2 and 4.8 < bonuses.max() <= 5


@pytest.mark.parametrize(
    ("env_id", "ranges", "message"),
    [
        ("Hopper-v5", {"mas": (1.0, 2.0)}, "Did you mean 'mass'"),
        ("Hopper-v5", {"mass": (0.0, 2.0)}, "scales the model"),
        ("Hopper-v5", {"frame_skip": (1.5, 2.0)}, "takes integers"),
        ("Hopper-v5", {"timestep": (1.0, 2.0)}, "Vary frame_skip"),
        ("Swimmer-v5", {"friction": (1.0, 3.0)}, "friction=1:3 has no effect on Swimmer-v5"),
        ("Hopper-v5", {"dof_frictionloss": (1.0, 3.0)}, "no effect"),
        ("Hopper-v5", {"mass": (0.5, 2.0), "viscosity": (2.0, 2.0)}, "viscosity=2:2 has no effect"),
        (CounterEnv, {"gain": (1.0, 2.0), "unused": (1.0, 2.0)}, "unused=1:2 has no effect"),
        ("Acrobot-v1", {"mass": (1.0, 2.0)}, "nothing to vary"),
    ],
)
def test_an_invalid_name_or_range_is_rejected(create_problem, env_id, ranges, message):
    with pytest.raises(UserError, match=message):
        create_problem(env_id, vary=ranges)


def test_a_sample_that_changes_the_spaces_is_rejected(create_problem):
    with pytest.raises(UserError, match="width=6"):
        problem = create_problem(
            "Tetris-v0", vary={"width": (6.0, 6.0)}, bias=False, normalise=False
        )
        problem.run_seeds([0], sample_tasks(problem, 1)[0])


@pytest.mark.parametrize("name", ["viscosity", "density"])
def test_a_scalar_option_is_scaled_and_restored(create_problem, rollout, name):
    problem = create_problem("Swimmer-v5", vary={name: (2.0, 2.0)}, rollout=rollout)
    options = problem.environments[0].env.unwrapped.model.opt
    nominal, nominal_value = problem.run_seeds([0], horizon=20), getattr(options, name)
    assert problem.run_seeds([0], sample_tasks(problem, 1)[0], horizon=20)[0, 0] != nominal[0, 0]
    assert getattr(options, name) == 2 * nominal_value
    assert np.array_equal(problem.run_seeds([0], horizon=20), nominal)


@pytest.mark.parametrize(
    ("env", "env_arg", "ranges"),
    [
        (CounterEnv, {"length": 1500}, {"final_reward": (1.0, 2.0)}),
        ("MountainCar-v0", {}, {"goal_velocity": (0.0, 0.05)}),
        ("MountainCarContinuous-v0", {}, {"goal_velocity": (0.0, 0.05)}),
        (lambda gain=1.0: CounterEnv(gain=1 / gain), {}, {"gain": (0.0, 1.0)}),
        ("Pendulum-v1", {}, {"g": (10.0, 10.0)}),
    ],
)
def test_late_effects_open_ranges_and_nominal_values_are_accepted(
    create_problem, env, env_arg, ranges
):
    [task] = sample_tasks(create_problem(env, env_arg=env_arg, vary=ranges), 1)
    assert dict(task.sample.arguments).keys() == ranges.keys()


def test_eval_rejects_a_name_with_no_effect(cli):
    factory = "environments:make_limited_counter"
    assert (
        cli("--env", factory, "--env-arg", "unused=1", "--generations", 1, "--out", "run")[0] == 0
    )
    exit_code, _, error = cli("eval", "run", "--vary", "unused=1:2")
    assert exit_code != 0 and "has no effect" in error
