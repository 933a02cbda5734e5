"""A point on a line that must move to 0, as Gymnasium's vector environment of JAX functions."""

import jax
from gymnasium import spaces
from gymnasium.envs.functional_jax_env import FunctionalJaxVectorEnv
from gymnasium.experimental.functional import FuncEnv


class Point(FuncEnv):
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def initial(self, rng, params=None):
        return jax.random.uniform(rng, (1,), minval=-1, maxval=1)

    def transition(self, state, action, rng, params=None):
        assert isinstance(action, jax.Array)
        return state + 0.1 * action

    def observation(self, state, rng, params=None):
        return state

    def reward(self, state, action, next_state, rng, params=None):
        return -abs(next_state[0])

    def terminal(self, state, rng, params=None):
        return abs(state[0]) > 9


def create_points(num_envs):
    return FunctionalJaxVectorEnv(Point(), num_envs, max_episode_steps=5)
