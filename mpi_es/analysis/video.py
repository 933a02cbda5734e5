"""`video`: one episode of the best policy, in the unmodified environment."""

import importlib.util
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from mpi_es import formats
from mpi_es.analysis.opengl import render_offscreen, require_gl_backend
from mpi_es.config.parsing import parse
from mpi_es.errors import UserError
from mpi_es.policies.policy import Policy
from mpi_es.policies.spaces import require_same_spaces
from mpi_es.references import load_object
from mpi_es.seeds import Stream, draw_episode_seeds
from mpi_es.storage.reader import Run
from mpi_es.tasks.environments import is_factory, is_vector, make_environment, resolve_id

DEFAULT_SECONDS = {".mp4": 20.0, ".gif": 6.0}
DEFAULT_SIZES = {".mp4": 480, ".gif": 320}  # pixels on the longer side
MAX_FRAME_RATES = {".mp4": 30, ".gif": 25}
GIF_COLOR_COUNT = 255  # with fewer, color bands flicker in gradients
MAX_GIF_BYTES = 2**30  # a GIF's frames stay in memory until it is written
INSTALL_HINT = "run `pip install 'imageio[ffmpeg]' pygame-ce`, which is the extra mpi_es[video]"
CAMERA_ARGUMENTS = {"camera_id", "camera_name", "default_camera_config"}


@render_offscreen()
def record_video(
    run: Run,
    path: Path,
    env_id: str | None,
    seed: int,
    seconds: float | None,
    size: int | None,
    camera_name: str | None,
) -> str:
    """Write the video to `path`, and return a description of the episode."""
    policy, suffix = run.policy(run.config.get("policy")), path.suffix
    seconds, size = seconds or DEFAULT_SECONDS[suffix], size or DEFAULT_SIZES[suffix]
    if suffix == ".mp4" and not importlib.util.find_spec("imageio_ffmpeg"):
        raise UserError(f"MP4 needs a package: {INSTALL_HINT}. A .gif does not.")
    if suffix == ".gif" and seconds * MAX_FRAME_RATES[suffix] * size**2 > MAX_GIF_BYTES:
        raise UserError(
            f"a GIF of --seconds {seconds:g} and --size {size} needs too much memory. "
            "Lower one of them, or write an .mp4."
        )
    env_id = resolve_id(env_id) if env_id else run.tasks[0]
    # As in `eval`, the run's arguments apply only to the run's environments.
    arguments = parse(run.config).get("env_arg", {}) if env_id in run.tasks else {}
    rollout = run.config.get("rollout", "auto") if env_id in run.tasks else "auto"
    num_envs = int(is_vector(env_id, rollout))
    with closing(_make_rendering_environment(env_id, arguments, num_envs)) as env:
        require_same_spaces(policy.policy_model, str(run.folder), env, env_id)
        update_camera = _configure_renderer(env, env_id, arguments, size, camera_name)
        step_rate = env.metadata.get("render_fps") or MAX_FRAME_RATES[suffix]
        stride = math.ceil(step_rate / MAX_FRAME_RATES[suffix])  # the video plays in real time
        episode_seed = int(draw_episode_seeds(seed, Stream.HELD_OUT, 0, 1)[0])
        episode = RenderedEpisode(env, policy, episode_seed, update_camera)
        frame_count = math.ceil(seconds * step_rate / stride)
        frames = _check_frames(
            itertools.islice(episode.generate_frames(stride), frame_count), env_id
        )
        write_frames = _write_gif if suffix == ".gif" else _write_mp4
        try:
            write_frames(path, (_resize_frame(frame, size) for frame in frames), step_rate / stride)
        except gymnasium.error.DependencyNotInstalled:
            raise UserError(f"rendering {env_id} needs a package: {INSTALL_HINT}.") from None
    extent = "a whole episode of" if episode.done else "the first"
    steps = formats.format_plural(episode.step_count, "step")
    return f"{env_id}, {extent} {steps}, return {formats.format_score(episode.total_reward)}"


class RenderedEpisode:
    def __init__(
        self, env: gymnasium.Env, policy: Policy, seed: int, update_camera: Callable[[], None]
    ) -> None:
        self._env, self._policy, self._seed, self._update_camera = env, policy, seed, update_camera
        self.step_count, self.total_reward, self.done = 0, 0.0, False

    def generate_frames(self, stride: int) -> Iterator[Any]:
        observation, _ = self._env.reset(seed=self._seed)
        self._policy.reset()
        while True:
            if self.done or self.step_count % stride == 0:
                self._update_camera()
                yield self._env.render()
            if self.done:
                return
            observation, reward, *end_flags, _ = self._env.step(self._policy(observation))
            self.step_count += 1
            self.total_reward += np.asarray(reward, float).item()
            self.done = any(end_flags)


def _make_rendering_environment(
    env_id: str, arguments: Mapping[str, Any], num_envs: int
) -> gymnasium.Env:
    with closing(make_environment(env_id, arguments, num_envs)) as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise UserError(f"{env_id} cannot render frames. Give it the render mode 'rgb_array'.")
    if is_factory(env_id) and not _accepts_render_mode(load_object(env_id, "env")):
        env = make_environment(env_id, arguments, num_envs)
        for part in _list_base_environments(env):
            part.render_mode = "rgb_array"
        return env
    return make_environment(env_id, {**arguments, "render_mode": "rgb_array"}, num_envs)


def _list_base_environments(env: gymnasium.Env) -> list[gymnasium.Env]:
    """Return the unwrapped `env`, then the environments that it holds as attributes."""
    attributes = vars(env.unwrapped).values()
    return [x.unwrapped for x in (env, *attributes) if isinstance(x, gymnasium.Env)]


def _accepts_render_mode(factory: Callable[..., Any]) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    return any(x.name == "render_mode" or x.kind is x.VAR_KEYWORD for x in parameters)


def _configure_renderer(
    env: gymnasium.Env, env_id: str, arguments: Mapping[str, Any], size: int, name: str | None
) -> Callable[[], None]:
    """Configure the renderer, and return a function that positions the camera for a frame."""
    robot = next((x for x in _list_base_environments(env) if hasattr(x, "mujoco_renderer")), None)
    if robot is not None:
        require_gl_backend()
        from mpi_es.analysis.camera import Camera, set_frame_size

        set_frame_size(robot, size)
        # A task that holds a robot, such as a maze, has set the camera to show its whole scene.
        if name or (robot is env.unwrapped and CAMERA_ARGUMENTS.isdisjoint(arguments)):
            return Camera(robot, name).update
    elif name:
        raise UserError(
            f"--camera {name} needs a MuJoCo task with Gymnasium's renderer, which {env_id} "
            "is not. Remove it."
        )
    return lambda: None


def _check_frames(frames: Iterator[Any], env_id: str) -> Iterator[Any]:
    is_blank = True
    for frame in frames:
        if frame is None:
            raise UserError(f"render() of {env_id} returns None. It must return an RGB array.")
        is_blank = is_blank and not np.any(frame)
        yield frame
    if is_blank:
        raise UserError(
            f"{env_id} renders only black frames. Check its render() in 'rgb_array' mode."
        )


def _resize_frame(frame: Any, size: int) -> Image.Image:
    image = Image.fromarray(np.asarray(frame, np.uint8)).convert("RGB")
    width, height = (2 * max(1, round(side * size / max(image.size) / 2)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BOX if size < max(image.size) else None)


def _write_gif(path: Path, frames: Iterator[Image.Image], rate: float) -> None:
    first, *rest = (x.quantize(GIF_COLOR_COUNT, Image.Quantize.MAXCOVERAGE) for x in frames)
    first.save(path, save_all=True, append_images=rest, duration=round(1000 / rate, -1), loop=0)


def _write_mp4(path: Path, frames: Iterator[Image.Image], rate: float) -> None:
    import imageio.v2 as imageio

    with imageio.get_writer(path.absolute(), fps=rate, quality=7, macro_block_size=2) as writer:
        for frame in frames:
            writer.append_data(np.asarray(frame))  # type: ignore[attr-defined]
