import json
import sys

import gymnasium
import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image

from mpi_es import formats
from mpi_es.analysis.opengl import find_gl_backend
from mpi_es.tasks.environments import make_environment

NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "MUJOCO_GL": ""}


def test_mp4_shows_the_episode_that_eval_scores(cli, get_trained_run, tmp_path):
    run = get_trained_run("cartpole")
    [result] = json.loads(cli("eval", run, "--episodes", 1, "--seed", 3, "--json")[1])
    _, out, _ = cli("video", run, "--seed", 3, "--size", 121, "-o", "a b.mp4")
    steps = int(result["mean_steps"])
    assert f"whole episode of {steps} steps, return {formats.format_score(result['score'])}" in out
    frames = imageio.mimread(tmp_path / "a b.mp4")
    assert len(frames) == 1 + (steps + 1) // 2 and frames[0].shape == (80, 120, 3)


def test_gif_has_the_runs_board_size_and_the_requested_length(cli, get_trained_run, tmp_path):
    assert (
        cli("video", get_trained_run("tetris"), "--seconds", 0.5, "--size", 140, "-o", "a.gif")[0]
        == 0
    )
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.size, gif.n_frames, gif.info["duration"]) == ((140, 120), 5, 100)


def test_mujoco_renders_without_a_display(program, get_trained_run, tmp_path):
    flags = "--seconds", 0.1, "--size", 48, "-o", "a.gif"
    process = program("video", get_trained_run("mujoco"), *flags, env=NO_DISPLAY)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.size == (48, 48) and np.asarray(gif.convert("L")).std() > 5
    assert not process.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags"),
    [("NestedRobot-v0", ()), ("NestedRobot-v0", ("--camera", "follow")), ("OwnRenderer-v0", ())],
)
def test_third_party_mujoco_task_renders_without_a_display(
    program, get_trained_run, tmp_path, name, flags
):
    flags += "--env", f"rendered_tasks:{name}", "--seconds", 0.1, "--size", 48, "-o", "a.gif"
    program("video", get_trained_run("mujoco"), *flags, env=NO_DISPLAY)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.size == (48, 48) and np.asarray(gif.convert("L")).std() > 5


@pytest.mark.parametrize("driver", ["", "dummy"])
def test_pygame_window_is_recorded(cli, copy_run, monkeypatch, tmp_path, driver):
    monkeypatch.setenv("SDL_VIDEODRIVER", driver)
    run = copy_run("cartpole", "run", env=["rendered_tasks:make_window_env"])
    assert cli("video", run, "--seconds", 0.1, "--size", 32, "-o", "a.gif")[0] == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert np.asarray(gif.convert("L")).max() == 255


def test_black_video_is_an_error(cli, copy_run, tmp_path):
    run = copy_run("cartpole", "run", env=["rendered_tasks:make_blank_env"])
    code, _, err = cli("video", run, "--seconds", 0.1, "-o", "a.gif")
    assert code == 2 and "only black frames" in err and not (tmp_path / "a.gif").exists()


def test_only_mujoco_needs_opengl(cli, get_trained_run, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "invalid")
    assert cli("video", get_trained_run("cartpole"), "--seconds", 0.1, "-o", "a.gif")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "camera", "is_visible"),
    [
        ("Hopper-v5", None, True),  # the model's own tracking camera
        ("Hopper-v5", "follow", True),
        ("Hopper-v5", "free", False),
        ("examples.quadruped:Quadruped-v0", None, True),  # no camera, and geoms in a hidden group
    ],
)
def test_camera_keeps_a_distant_robot_in_frame(monkeypatch, name, camera, is_visible):
    monkeypatch.setenv("MUJOCO_GL", find_gl_backend(None))
    from robot_tasks import QUADRUPED_XML

    from mpi_es.analysis.camera import Camera, set_frame_size

    arguments = {"xml_file": QUADRUPED_XML} if "Quadruped" in name else {}
    with make_environment(name, {"render_mode": "rgb_array", **arguments}) as env:
        robot = env.unwrapped
        set_frame_size(robot, 64)
        update_camera = Camera(robot, camera).update
        env.reset(seed=0)
        update_camera()
        robot.set_state(robot.init_qpos + 15 * np.eye(robot.model.nq)[0], robot.init_qvel)
        update_camera()
        red, green, _ = env.render().astype(int).T
    assert red.shape == (64, 64)
    assert (np.count_nonzero(red > green + 10) > 20) == is_visible  # only the robot is brown


def make_cartpole(max_episode_steps):
    return gymnasium.make("CartPole-v1", max_episode_steps=max_episode_steps)


def test_factory_without_a_render_mode_parameter_is_rendered(cli, copy_run, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "video_factories", sys.modules[__name__])
    name = "video_factories:make_cartpole"
    run = copy_run("cartpole", "run", env=[name])
    assert name in cli("video", run, "--seconds", 0.1, "--size", 60, "-o", "a.gif")[1]
    with Image.open(tmp_path / "a.gif") as gif:
        assert np.asarray(gif.convert("L")).std() > 5


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere GLFW needs no display variable")
def test_missing_opengl_error_names_the_package(program, get_trained_run):
    variables = NO_DISPLAY | {"MUJOCO_GL": "glfw"}
    process = program("video", get_trained_run("mujoco"), "-o", "a.gif", env=variables, check=False)
    assert (
        process.returncode == 2
        and "libosmesa6" in process.stderr
        and process.stderr.count("\n") == 1
    )


@pytest.mark.parametrize(("module", "name"), [("pygame", "a.gif"), ("imageio_ffmpeg", "a.mp4")])
def test_missing_extra_error_names_the_extra(
    cli, get_trained_run, monkeypatch, tmp_path, module, name
):
    monkeypatch.setitem(sys.modules, module, None)
    assert "mpi_es[video]" in cli("video", get_trained_run("cartpole"), "-o", name)[2]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "flags", "expected"),
    [
        ("sphere", "", "no policy"),
        ("cartpole", "--env Pendulum-v1", "same spaces"),
        ("cartpole", "--seconds 0", "a number above 0"),
        ("cartpole", "--seconds 1e5", "too much memory"),
        ("cartpole", "--camera follow", "needs a MuJoCo task"),
        ("mujoco", "--camera side", "unknown --camera 'side'. Choose from: follow, free"),
    ],
)
def test_invalid_input_is_rejected(cli, get_trained_run, monkeypatch, kind, flags, expected):
    monkeypatch.setenv("MUJOCO_GL", find_gl_backend(None))
    code, _, err = cli("video", get_trained_run(kind), "-o", "a.gif", *flags.split())
    assert code == 2 and expected in err
