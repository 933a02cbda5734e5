"""A robot's export drives plain MuJoCo as the task does, with no constant copied by hand."""

import json
import re
from pathlib import Path

import gymnasium
import h5py
import mujoco
import numpy as np
import onnx
import pytest
import safetensors
from robot_tasks import QUADRUPED_XML

import mpi_es

MANUAL = (Path(__file__).parents[2] / "docs" / "robots.md").read_text()
SETTINGS = {"algo": "cem", "population": 4, "generations": 1, "rollout": "gymnasium"}
SETTINGS |= {"eval_episodes": 1, "final_episodes": 1, "preset": "none", "quiet": True}
MAPPING_NAMES = {"action_scale", "action_offset"}


def create_wrapped_pendulum():
    return gymnasium.wrappers.RescaleAction(gymnasium.make("InvertedPendulum-v5"), -1, 1)


@pytest.fixture
def export_task(cli):
    """Trains `env` into the directory `run`, and returns its .npz export and the output."""

    def train_and_export(env, **arguments):
        mpi_es.train(SETTINGS, env=env, env_arg={"max_episode_steps": 3} | arguments, out="run")
        exit_code, stdout, _ = cli("export", "run", "-o", "policy.npz")
        assert exit_code == 0
        return dict(np.load("policy.npz", allow_pickle=False)), stdout

    return train_and_export


@pytest.mark.parametrize("action_scale", [None, np.linspace(0.1, 0.8, 8)])
def test_export_reproduces_the_task_in_plain_mujoco(register_task, export_task, action_scale):
    env_id = register_task(action_scale=action_scale)
    robot, stdout = export_task(env_id, frame_skip=3)
    exec(re.search(r"## Export\n.*?```python\n(.*?)```", MANUAL, re.S)[1], snippet := {})
    env, model = gymnasium.make(env_id, frame_skip=3), mujoco.MjModel.from_xml_path(QUADRUPED_XML)
    data = mujoco.MjData(model)
    data.qpos = robot["default_qpos"]
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(5):
        env.step(action := env.action_space.sample())
        data.ctrl = snippet["compute_controls"](action)
        mujoco.mj_step(model, data, round(snippet["control_period"] / model.opt.timestep))
    np.testing.assert_allclose(data.qpos, env.unwrapped.data.qpos, atol=1e-9)
    assert robot["default_ctrl"].tolist() == [0.7, -1.3] * 4 and "note" not in stdout
    assert robot["joint_names"][7:].tolist() == robot["actuator_names"].tolist()


def test_every_format_has_the_constants_and_needs_no_task_code(cli, export_task):
    robot, _ = export_task("examples.quadruped:Quadruped-v0", xml_file=QUADRUPED_XML)
    assert robot["action_scale"].tolist() == [0.5] * 8 and robot["control_period"] == 0.02
    with h5py.File("run/run.h5", "r+") as file:
        config = json.loads(file.attrs["config"]) | {"env": ["missing_module:Robot-v0"]}
        file.attrs["config"] = json.dumps(config)
    for name in ("a.onnx", "a.safetensors"):
        assert cli("export", "run", "-o", name)[0] == 0
    onnx_metadata = {x.key: x.value for x in onnx.load("a.onnx").metadata_props}
    for metadata in (onnx_metadata, safetensors.safe_open("a.safetensors", "np").metadata()):
        for name in (*MAPPING_NAMES, "control_period", "default_qpos", "ctrl_range", "joint_names"):
            assert json.loads(metadata[name], parse_constant=pytest.fail) == robot[name].tolist()


def test_control_function_has_no_action_mapping(register_task, export_task):
    robot, stdout = export_task(register_task(control=lambda sim, args: sim.action**3))
    assert "control_period" in robot and not MAPPING_NAMES & robot.keys()
    assert "computes its controls in its own code" in stdout


def test_action_wrapper_has_no_action_mapping_or_period(cli):
    mpi_es.train(SETTINGS, env=create_wrapped_pendulum, out="run")
    assert "a wrapper of" in cli("export", "run")[1]
    names = set(np.load("run/policy.npz"))
    assert "default_qpos" in names and not names & {*MAPPING_NAMES, "control_period"}


def test_gymnasium_task_has_constants(export_task):
    robot, _ = export_task("InvertedPendulum-v5")
    assert robot["control_period"] == 0.04 and robot["ctrl_range"].tolist() == [[-3, 3]]
    assert (robot["action_offset"], robot["action_scale"]) == (0, 1)


def test_differing_constants_are_exported_per_environment(register_task, export_task, monkeypatch):
    other_spec = gymnasium.spec(register_task(frame_skip=2))
    monkeypatch.setattr(other_spec, "id", "Other-v0")
    monkeypatch.setattr(other_spec, "name", "Other")
    monkeypatch.setitem(gymnasium.registry, "Other-v0", other_spec)
    robot, stdout = export_task([register_task(frame_skip=4), "Other-v0"])
    assert robot["control_period_0"] == 2 * robot["control_period_1"]
    assert "default_qpos" in robot and "control_period" not in robot
    assert "control_period_0, control_period_1" in stdout


def test_resume_adds_constants_to_an_older_run(cli, export_task):
    export_task("InvertedPendulum-v5")
    with h5py.File("run/run.h5", "r+") as file:
        del file.attrs["robots"]
    assert "`resume run` adds them" in cli("export", "run")[1]
    assert cli("resume", "run")[0] == 0 and "note" not in cli("export", "run")[1]
    assert "control_period" in np.load("run/policy.npz")
