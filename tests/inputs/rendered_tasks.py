"""Environments that render as third parties' do."""

import os

import gymnasium
import mujoco
import numpy as np


class NestedMujocoEnv(gymnasium.Env):
    """Holds a MuJoCo environment without being its wrapper, as a maze task does."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 25}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.robot = gymnasium.make("InvertedPendulum-v5", render_mode=render_mode)
        self.observation_space = self.robot.observation_space
        self.action_space = self.robot.action_space

    def reset(self, *, seed=None, options=None):
        return self.robot.reset(seed=seed)

    def step(self, action):
        return self.robot.step(action)

    def render(self):
        return self.robot.render()

    def close(self):
        self.robot.close()


class OwnRendererEnv(NestedMujocoEnv):
    """`mujoco.Renderer` uses the OpenGL back end that was selected when MuJoCo was imported."""

    def render(self):
        robot = self.robot.unwrapped
        with mujoco.Renderer(robot.model, 32, 32) as renderer:
            renderer.update_scene(robot.data)
            return renderer.render()


class WindowEnv(gymnasium.Wrapper):
    """Draws on a pygame window, and draws nothing under SDL's dummy driver."""

    def __init__(self, is_blank=False):
        super().__init__(gymnasium.make("CartPole-v1"))
        self._is_blank = is_blank

    def render(self):
        import pygame

        pygame.display.init()
        window = pygame.display.set_mode((32, 32))
        if os.environ.get("SDL_VIDEODRIVER") != "dummy" and not self._is_blank:
            pygame.draw.circle(window, "white", (16, 16), 8)
        return np.swapaxes(pygame.surfarray.array3d(window), 0, 1)


def make_window_env(max_episode_steps=None):
    return WindowEnv()


def make_blank_env(max_episode_steps=None):
    return WindowEnv(is_blank=True)


gymnasium.register("NestedRobot-v0", NestedMujocoEnv)
gymnasium.register("OwnRenderer-v0", OwnRendererEnv)
