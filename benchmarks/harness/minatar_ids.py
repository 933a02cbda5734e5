"""Registers MinAtar's environments, which importing that package does not."""

import minatar.gym

minatar.gym.register_envs()
