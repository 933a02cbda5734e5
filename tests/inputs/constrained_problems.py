"""Problems with metrics, whose constrained optima are known."""

import gymnasium
import numpy as np


class Throttle(gymnasium.Env):
    """Under `energy<=1`, the best action is 0.5 in all four steps, with a return of 2."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)
    metadata = {"ends_by_itself": True, "render_modes": []}  # noqa: RUF012
    energy_factor = 1.0

    def __init__(self, noise=0.0, crash_probability=0.0):
        self.noise, self.crash_probability = noise, crash_probability

    def reset(self, *, seed=None, options=None):
        self.step_count, self.samples = 0, np.random.default_rng(seed).random(5).tolist()
        return np.zeros(1), {}

    def step(self, action):
        speed, self.step_count = float(action[0]), self.step_count + 1
        noise = self.noise * (2 * self.samples[self.step_count] - 1)
        info = {"energy": self.energy_factor * speed**2 + noise, "a/b_%$": speed}
        if is_last := self.step_count == 4:
            info["crashes"] = self.samples[0] < self.crash_probability * speed
            info |= {"is_success": True} if speed > 0.25 else {}
        return np.zeros(1), speed + noise, is_last, False, info


def project_on_halfspace(x, noise=0.0, seed=0):
    """Minimized under `total>=2`, the optimum in two dimensions is 2, at (1, 1)."""
    error = noise and np.random.default_rng(seed).normal(0, noise)
    return {"objective": x @ x, "total": x.sum() + error, "x": x}
