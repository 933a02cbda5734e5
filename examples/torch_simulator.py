"""A batched simulator in PyTorch: planar quadrotors that must fly to the origin and hover there.

python -m mpi_es --env examples.torch_simulator:Quadrotors --generations 100
"""

import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

TIME_STEP, GRAVITY, TORQUE_GAIN, DRAG = 0.04, 9.81, 8.0, 1.0


class Quadrotors(VectorEnv):
    """The state is (x, y, angle) and their velocities. An action is the thrust of both rotors."""

    def __init__(self, num_envs: int, max_episode_steps: int = 200) -> None:
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = spaces.Box(-torch.inf, torch.inf, (7,))
        self.single_action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._generator = torch.Generator()

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self._generator.manual_seed(seed)
        self._state, self._step_count = self._sample_states(), 0
        return self._observe(), {}

    def step(self, actions):
        position, velocity = self._state.split(3, dim=1)
        left, right = actions.unbind(1)
        thrust, angle = GRAVITY * (1 + (left + right) / 2), position[:, 2]
        forces = -thrust * angle.sin(), thrust * angle.cos() - GRAVITY, TORQUE_GAIN * (right - left)
        velocity = velocity + TIME_STEP * (torch.stack(forces, dim=1) - DRAG * velocity)
        position = position + TIME_STEP * velocity
        self._state, self._step_count = torch.cat((position, velocity), 1), self._step_count + 1
        distance = position[:, :2].norm(dim=1)
        info = {"distance": distance}
        if is_over := self._step_count == self.max_episode_steps:
            self._state, self._step_count = self._sample_states(), 0
            info = {"final_info": info}
        truncations = torch.full((self.num_envs,), is_over)
        return (
            self._observe(),
            torch.exp(-distance),
            torch.zeros_like(truncations),
            truncations,
            info,
        )

    def _sample_states(self):
        noise = torch.rand(self.num_envs, 6, generator=self._generator) * 2 - 1
        return noise * torch.tensor([2.0, 2.0, 0.5, 0.5, 0.5, 0.5])

    def _observe(self):
        angle = self._state[:, 2:3]
        return torch.cat((self._state[:, :2], angle.sin(), angle.cos(), self._state[:, 3:]), dim=1)
