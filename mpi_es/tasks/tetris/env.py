"""Tetris-v0: an observation describes every move, and an action selects one."""

from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from mpi_es.arrays import Floats
from mpi_es.errors import UserError, make_unknown_name_error
from mpi_es.jit import kernel
from mpi_es.tasks.simulator import Simulator
from mpi_es.tasks.tetris import game
from mpi_es.tasks.tetris.features import FEATURE_SETS, count_features
from mpi_es.tasks.tetris.screen import Screen

_begin, _step = kernel(game.begin), kernel(game.step)


class TetrisEnv(gym.Env):
    """Column m of an observation holds the features of the board after move m.

    Its last row is 1 for the moves that exist and stay inside the board. Any other move ends the
    game, as does a piece with no such move. The reward is the number of lines cleared.
    """

    metadata = {  # noqa: RUF012 (Gymnasium declares it as an instance variable)
        "render_modes": ["rgb_array"],
        "render_fps": 10,
        "scores_moves": True,
        "ends_by_itself": True,
    }

    def __init__(
        self,
        width: int = 10,
        height: int = 20,
        features: str = "bertsekas",
        render_mode: str | None = None,
    ) -> None:
        self.width = _validate_size("width", width, game.WIDTHS)
        self.height = _validate_size("height", height, game.HEIGHTS)
        if features not in FEATURE_SETS:
            raise make_unknown_name_error("Tetris feature set", str(features), FEATURE_SETS)
        if render_mode not in (None, "rgb_array"):
            raise make_unknown_name_error("Tetris render mode", str(render_mode), ["rgb_array"])
        self.features, self.render_mode = features, render_mode
        self.game = game.create_game(self.width, self.height, FEATURE_SETS.index(features))
        self._screen = Screen(self.width, self.height) if render_mode else None

        move_count = len(self.game.lines)
        self._obs = np.zeros((count_features(self.game.feature_set, self.width) + 1, move_count))
        high = np.full_like(self._obs, self.width * self.height**2)  # bounds the wells feature
        high[-1] = 1
        self.observation_space = gym.spaces.Box(np.zeros_like(high), high, dtype=np.float64)
        self.action_space = gym.spaces.Discrete(move_count)

    @property
    def piece(self) -> int:
        """The current piece: 0 to 6 for I, O, T, S, Z, J and L."""
        return int(self.game.sequence[game.PIECE])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        _begin(self.game, game.sample_start(self.np_random), self._obs.ravel())
        if self._screen:
            self._screen.clear()
        return self._obs.copy(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            max_action = len(self.game.lines) - 1
            raise UserError(
                f"a Tetris action is an integer from 0 to {max_action}, not {action!r}."
            )
        if self._screen and self._obs[-1, action]:
            self._screen.apply_move(self.piece, int(action))
        reward, terminated = _step(self.game, np.array([action], np.float64), self._obs.ravel())
        return self._obs.copy(), reward, terminated, False, {}

    def render(self) -> Any:
        return self._screen.draw(self.piece) if self._screen else None


def create_simulator(env: TetrisEnv) -> Simulator:
    def sample_start(seed: int) -> Floats:
        return game.sample_start(seeding.np_random(int(seed))[0])

    sim = game.create_game(env.width, env.height, env.game.feature_set)
    arguments = frozenset({"width", "height", "features"})
    return Simulator("tetris", sim, sample_start, game.begin, game.step, arguments)


def _validate_size(name: str, value: Any, allowed: range) -> int:
    if not isinstance(value, Integral) or value not in allowed:
        limits = f"from {allowed[0]} to {allowed[-1]}"
        raise UserError(f"the Tetris {name} must be an integer {limits}, not {value!r}.")
    return int(value)
