"""An invalid model or task gets one `UserError`, and never exits the process."""

import functools
import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from robot_tasks import get_height, write_plate_model

import mpi_es
from mpi_es.errors import UserError
from mpi_es.tasks.compiled import UnsupportedTaskError, create_simulator

OVERFLOW_MEMORY, FATAL_MEMORY = "32K", "64K"  # too little for the constraints; for the solver


def assign_three_values(sim, args):
    sim.state.command = np.zeros(3)


def fill_three_values(sim, args):
    sim.state.command[:] = np.zeros(3)


def write_body_mass(sim, args):
    sim.body_mass[1] = 1


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"keyframe": "hom"}, "unknown keyframe 'hom'. Did you mean 'home'"),
        ({"sensors": ["compass"]}, "unknown sensor 'compass'. Choose from: hip_angle, gyro"),
        ({"bodies": ["torso"]}, "unknown body 'torso'"),
        ({"sites": {"feet": ["imu", "toe"]}}, "unknown site 'toe'"),
        ({"geoms": ["wall"]}, "unknown geom 'wall'"),
        ({"joints": ["elbow"]}, "unknown joint 'elbow'"),
        ({"actuators": ["elbow"]}, "unknown actuator 'elbow'"),
        ({"contacts": {"x": ("trunk", "wall")}}, "in contacts 'wall'"),
        ({"contacts": {"x": ("a", "b", "c")}}, "a pair of names"),
        ({"contacts": [("trunk", "floor")]}, "as a mapping"),
        ({"sites": ["rear_left"], "geoms": ["rear_left"]}, "args.rear_left is declared 2 times"),
        ({"arguments": {"frame_skip": 1}}, "'frame_skip' is reserved"),
        ({"state": {"dtype": 1}}, "'dtype' is reserved"),
        ({"arguments": {"gait": "trot"}}, "argument gait must be a number.*'trot'"),
        ({"state": {"command": None}}, "state command must be a number"),
        ({"state": {"command": [0, 0]}, "reset": assign_three_values}, r"\(2,\).*\(3,\)"),
        ({"state": {"command": [0, 0]}, "reset": fill_three_values}, r"`reset`.*\(3,\).*\(2,\)"),
        (
            {"state": {"commands": 0}, "reset": assign_three_values},
            "'command' is not declared.*commands",
        ),
        ({"before_step": write_body_mass}, "`before_step`.*read-only"),
        ({"reward": lambda sim, args: sim.qpos[99]}, "`reward`.*index 99"),
        ({"reward": lambda sim, args: args.speed}, "'speed' is not declared"),
        ({"reward": lambda sim, args: sim.qpos}, r"scalar, got an array of shape \(15,\)"),
        ({"reward": 1.0}, "reward must be a function"),
        ({"observe": lambda sim, args: sim.xpos}, r"flat NumPy array.*\(10, 3\)"),
        ({"observe": lambda sim, args: np.zeros(1 + sim.step_count)}, "1 values, got 2"),
        ({"descriptor": lambda sim, args: 1.0}, "`descriptor`.*got a float"),
        ({"control": lambda sim, args: np.zeros(3)}, "8 values, got 3"),
        ({"control": print, "action_scale": 0.5}, "action_scale=0.5 and control"),
        ({"action_size": 3}, "action_size=3 needs a control function"),
        ({"action_scale": [1, 2]}, r"action_scale=\[1, 2\].*8 controls"),
        ({"timestep": -1}, "timestep.*-1"),
        ({"frame_skip": 0}, "frame_skip.*0"),
        ({"reset_noise_scale": -1}, "reset_noise_scale.*-1"),
        ({"xml_file": "missing.xml"}, "missing.xml.*does not exist"),
        (
            {"edit_spec": lambda spec: [spec.delete(x) for x in spec.keys + spec.actuators]},
            "no act",
        ),
        ({"edit_spec": lambda spec: spec.add_mesh(file="absent.stl")}, "cannot load.*absent.stl"),
    ],
)
def test_contradictory_definition_is_rejected(make_env, options, pattern):
    with pytest.raises(UserError, match=pattern) as error:
        make_env(**options)
    assert "\n" not in str(error.value)


def test_helper_that_is_not_jitable_runs_only_as_python(register_task, run_episodes):
    def get_constant():
        return 1.0

    env_id = register_task(reward=lambda sim, args: get_constant())
    with pytest.raises(UserError, match=r"(?s)mpi_es\.jitable.*get_constant"):
        run_episodes(env_id, [0])
    assert run_episodes(env_id, [0], "gymnasium")[0, 0] == 20


def test_partial_function_falls_back_to_gymnasium(register_task):
    env = gymnasium.make(register_task(reward=functools.partial(get_height)))
    with pytest.raises(UnsupportedTaskError, match="`reward` is a partial"):
        create_simulator(env)


@pytest.mark.slow
@pytest.mark.parametrize("rollout", ["auto", "gymnasium"])
@pytest.mark.parametrize("env_id", ["robot_tasks:Plate-v0", "HalfCheetah-v5"])
@pytest.mark.parametrize(
    ("memory", "pattern"), [(OVERFLOW_MEMORY, "dropped"), (FATAL_MEMORY, "fatal MuJoCo error")]
)
def test_insufficient_memory_names_the_size_element(
    run_episodes, tmp_path, rollout, env_id, memory, pattern
):
    arguments = {"reset_noise_scale": 0, "max_episode_steps": 20}
    with pytest.raises(UserError, match=f"{pattern}.*<size memory") as error:
        arguments["xml_file"] = write_plate_model(tmp_path, memory)
        run_episodes(env_id, [0], rollout, env_arg=arguments)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
    arguments["xml_file"] = write_plate_model(tmp_path, "1M")
    assert run_episodes(env_id, [0], rollout, env_arg=arguments)[0, 1] == 20


def test_python_bindings_keep_their_error_handler(run_episodes, tmp_path):
    path = write_plate_model(tmp_path, FATAL_MEMORY)
    with pytest.raises(UserError):
        run_episodes("HalfCheetah-v5", [0], env_arg={"xml_file": path, "reset_noise_scale": 0})
    model = mujoco.MjModel.from_xml_path(path)
    with pytest.raises(mujoco.FatalError):
        mujoco.mj_step(model, mujoco.MjData(model), 100)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [None, pytest.param(2, marks=pytest.mark.mpi)])
def test_fatal_error_during_training_leaves_a_checkpoint(program, tmp_path, ranks):
    path = write_plate_model(tmp_path, FATAL_MEMORY)
    flags = "--env robot_tasks:Plate-v0 --population 4 --no-common-seeds --out run --env-arg"
    arguments = f"xml_file={path}", "landing_probability=0.005"
    process = program(*flags.split(), *arguments, ranks=ranks, check=False)
    assert process.returncode and process.stderr.count("fatal MuJoCo error") == 1
    assert "Traceback" not in process.stderr
    run = mpi_es.load_run(tmp_path / "run")
    assert run.attrs["status"] == "failed" and len(run.history["fitness"]) >= 1
