"""The compiled game against a cell-by-cell reference implementation and the published score."""

import copy
from itertools import count, pairwise

import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es.errors import UserError
from mpi_es.tasks.tetris import game, screen
from mpi_es.tasks.tetris.env import TetrisEnv, create_simulator
from mpi_es.tasks.tetris.features import FEATURE_SETS

DELLACHERIE = np.array([-1.0, 1, -1, -1, -4, -1])
CELLS = [  # (x, y) of I, O, T, S, Z, J and L, with y upwards
    {(0, 0), (1, 0), (2, 0), (3, 0)},
    {(0, 0), (1, 0), (0, 1), (1, 1)},
    {(0, 0), (1, 0), (2, 0), (1, 1)},
    {(0, 0), (1, 0), (1, 1), (2, 1)},
    {(1, 0), (2, 0), (0, 1), (1, 1)},
    {(0, 0), (1, 0), (2, 0), (0, 1)},
    {(0, 0), (1, 0), (2, 0), (2, 1)},
]


class ReferenceBoard:
    """The reference implementation: a board is the set of its full cells."""

    def __init__(self, width, height, full=()):
        self.width, self.height, self.full = width, height, set(full)

    def list_moves(self, piece):
        shape, orientations = CELLS[piece], []
        while shape not in orientations:
            orientations.append(shape)
            right = max(x for x, _ in shape)
            for left in range(self.width - right):
                yield {(x + left, y + self.height) for x, y in shape}
            shape = {(y, right - x) for x, y in shape}

    def apply_move(self, cells):
        """The next board, or None if the piece ends above the board."""
        while all(y > 0 and (x, y - 1) not in self.full for x, y in cells):
            cells = {(x, y - 1) for x, y in cells}
        rows = [y for _, y in cells]
        if max(rows) >= self.height:
            return None
        full = self.full | cells
        lines = {y for y in rows if all((x, y) in full for x in range(self.width))}
        remaining = {(x, y - sum(line < y for line in lines)) for x, y in full if y not in lines}
        next_boards = ReferenceBoard(self.width, self.height, remaining)
        next_boards.lines = len(lines)
        next_boards.landing = (min(rows) + max(rows)) / 2
        next_boards.eroded = len(lines) * sum(y in lines for y in rows)
        return next_boards

    def is_filled(self, x, y):
        return (x, y) in self.full or x in (-1, self.width) or y == -1

    def features(self, name):
        xs, ys, is_filled = range(self.width), range(self.height), self.is_filled
        heights = [max((y + 1 for y in ys if is_filled(x, y)), default=0) for x in xs]
        steps = [b - a for a, b in pairwise(heights)]
        holes = [(x, y) for x in xs for y in range(heights[x]) if not is_filled(x, y)]
        if name == "bertsekas":
            return [1, *heights, *map(abs, steps), max(heights), len(holes)]
        flanked = [(x, y) for x in xs for y in ys if is_filled(x - 1, y) and is_filled(x + 1, y)]
        dellacherie_features = [
            self.landing,
            self.eroded,
            sum(is_filled(x - 1, y) != is_filled(x, y) for x in range(self.width + 1) for y in ys),
            sum(is_filled(x, y - 1) != is_filled(x, y) for x in xs for y in range(self.height + 1)),
            len(holes),
            sum(next(d for d in count() if is_filled(x, y - d)) for x, y in flanked),
        ]
        if name == "dellacherie":
            return dellacherie_features
        covering = {(x, y) for x, hole in holes for y in ys[hole:] if is_filled(x, y)}
        return [
            *dellacherie_features,
            len(covering),
            len({y for _, y in holes}),
            len(set(steps) & {-2, -1, 0, 1, 2}),
        ]


def check_observation(env, grid, obs):
    """Returns the board that each move leaves."""
    boards = [grid.apply_move(cells) for cells in grid.list_moves(env.piece)]
    expected = np.zeros(env.observation_space.shape)
    for move, board in enumerate(boards):
        if board:
            expected[:, move] = [*board.features(env.features), 1]
    np.testing.assert_array_equal(obs, expected)
    assert obs in env.observation_space
    return boards


def get_filled_cells(env):
    board = env.game.board
    return {(x, y) for x in range(env.width) for y in range(env.height) if board[x] >> y & 1}


def load_board(env, grid, seed):
    """Reach `grid` by making it the outcome of the first move."""
    env.reset(seed=seed)
    env.game.next_boards[:, 0] = [
        sum(1 << y for x, y in grid.full if x == i) for i in range(env.width)
    ]
    obs, _, terminated, _, _ = env.step(0)
    return obs, terminated


def select_best_move(obs):
    return int(np.where(obs[-1] == 1, DELLACHERIE @ obs[:6], -np.inf).argmax())


@st.composite
def grids(draw):
    """Uneven stacks with holes, and rows that are full except for one column."""
    width = draw(st.sampled_from([4, 5, 6, 7, 10, 10, 13]))
    height = draw(st.sampled_from([4, 5, 10, 20, 28]))
    stack, empty_column = draw(st.integers(0, height)), draw(st.integers(0, width - 1))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    density = rng.choice([0.2, 0.7, 1, 1], (stack, 1))
    full = rng.random((stack, width)) < density
    full &= np.arange(stack)[:, None] < rng.integers(0, 4 * height, width) + draw(st.integers(0, 9))
    full[full.all(axis=1) | draw(st.booleans()), empty_column] = False
    return ReferenceBoard(width, height, [(x, y) for y, x in np.argwhere(full).tolist()])


@pytest.mark.parametrize("features", FEATURE_SETS)
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(grid=grids(), seed=st.integers(0, 1000))
def test_any_board_matches_the_reference(features, grid, seed):
    env = TetrisEnv(grid.width, grid.height, features)
    obs, terminated = load_board(env, grid, seed)
    boards = check_observation(env, grid, obs)
    assert terminated == (not any(boards))
    for move, board in enumerate(boards):
        if board and board.lines:
            load_board(env, grid, seed)
            assert env.step(move)[1] == board.lines
            assert get_filled_cells(env) == board.full


@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [0, 2], [0, 3], [1, 2, 3]])
def test_a_vertical_i_piece_clears_nonadjacent_lines(rows):
    env = TetrisEnv(10, 10, "dellacherie-thiery")
    grid = ReferenceBoard(
        10, 10, [(x, y) for y in range(5) for x in range(1, 10) if y in rows or x > y + 1]
    )
    seed = next(seed for seed in count() if load_board(env, grid, seed) and env.piece == 0)
    boards = check_observation(env, grid, load_board(env, grid, seed)[0])
    assert env.step(7)[1] == len(rows)
    assert get_filled_cells(env) == boards[7].full


@pytest.mark.parametrize("features", FEATURE_SETS)
@pytest.mark.parametrize(("width", "height"), [(4, 4), (5, 28), (10, 10), (32, 5)])
def test_whole_games_match_the_reference(width, height, features):
    env, grid = TetrisEnv(width, height, features), ReferenceBoard(width, height)
    rng = np.random.default_rng(0)
    obs, _ = env.reset(seed=1)
    terminated = False
    while any(boards := check_observation(env, grid, obs)):
        assert not terminated
        move = rng.choice(np.flatnonzero(obs[-1]))
        obs, reward, terminated, _, _ = env.step(move)
        grid = boards[move]
        assert (reward, get_filled_cells(env)) == (grid.lines, grid.full)
    assert terminated


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_gymnasium_accepts_the_environment(features):
    spec = gym.envs.registration.EnvSpec("Checked-v0", TetrisEnv, kwargs={"features": features})
    check_env(gym.make(spec, render_mode="rgb_array").unwrapped)


def test_a_move_marked_illegal_ends_the_game():
    env = TetrisEnv(height=4)
    obs, _ = env.reset(seed=0)
    while obs[-1, 0]:
        obs = env.step(0)[0]
    assert obs[-1].any()
    assert copy.deepcopy(env).step(0)[1:3] == (0, True)  # ends above the board

    seed = next(seed for seed in count() if env.reset(seed=seed) and env.piece == 1)
    assert env.reset(seed=seed)[0][-1].sum() == 9
    assert env.step(9)[1:3] == (0, True)  # the O piece has no tenth move


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": 3}, "width .* from 4 to 32"),
        ({"width": 33}, "width .* from 4 to 32"),
        ({"height": 29}, "height .* from 4 to 28"),
        ({"height": 10.5}, "integer"),
        ({"height": "tall"}, "integer"),
        ({"features": "delacherie"}, "Did you mean 'dellacherie'"),
        ({"render_mode": "human"}, "rgb_array"),
    ],
)
def test_bad_arguments_are_rejected(arguments, message):
    with pytest.raises(UserError, match=message):
        TetrisEnv(**arguments)


@pytest.mark.parametrize("action", [-1, 34, 0.5])
def test_actions_outside_the_space_are_rejected(action):
    env = TetrisEnv()
    env.reset(seed=0)
    with pytest.raises(UserError, match="from 0 to 33"):
        env.step(action)


def test_pieces_are_uniform_and_independent():
    get_piece = numba.njit(game.get_piece_at_turn)
    pieces = np.array([[get_piece(key, turn) for turn in range(200)] for key in range(200)])
    for sequence in (pieces, pieces.T):  # from one turn to the next, and from one game to the next
        pairs = np.bincount((7 * sequence[:, ::2] + sequence[:, 1::2]).ravel(), minlength=49)
        assert ((pairs - pairs.mean()) ** 2 / pairs.mean()).sum() < 85  # χ², 48 degrees, p = 0.001


def test_the_rendered_board_matches_the_game_state():
    env = TetrisEnv(8, 10, "dellacherie", "rgb_array")
    cleared_line_count = 0
    for seed in (0, 1):
        obs, _ = env.reset(seed=seed)
        for _ in range(25):
            obs, reward, _, _, _ = env.step(select_best_move(obs))
            frame = env.render()
            centres = frame[
                screen.CELL_PIXELS // 2 :: screen.CELL_PIXELS,
                screen.CELL_PIXELS // 2 :: screen.CELL_PIXELS,
            ]
            is_drawn = (centres[10:0:-1, 1:9] != screen.BOARD_COLOUR).any(axis=2)
            lines = is_drawn.all(axis=1)
            assert lines.sum() == reward
            assert {(x, y) for y, x in np.argwhere(is_drawn[~lines])} == get_filled_cells(env)
            cleared_line_count += reward
    assert cleared_line_count > 10
    assert frame.shape[0] % 16 == frame.shape[1] % 16 == 0


@numba.njit
def run_compiled_game(sim, start, obs):
    action, lines, done = np.zeros(1), 0.0, False
    game.begin(sim, start, obs.ravel())
    while not done:
        best = -np.inf
        for move in range(obs.shape[1]):
            value = 0.0
            for feature in range(6):
                value += DELLACHERIE[feature] * obs[feature, move]
            if obs[-1, move] and value > best:
                best, action[0] = value, move
        reward, done = game.step(sim, action, obs.ravel())
        lines += reward
    return lines


def test_the_simulator_matches_the_environment():
    env = TetrisEnv(10, 6, "dellacherie")
    compiled_task, compiled_obs = create_simulator(env), np.empty(env.observation_space.shape)
    assert (compiled_task.begin, compiled_task.step) == (game.begin, game.step)
    assert numba.typeof(compiled_task.sim) == numba.typeof(create_simulator(TetrisEnv()).sim)
    for seed in range(10):
        obs, lines, done = env.reset(seed=seed)[0], 0, False
        while not done:
            obs, reward, done, _, _ = env.step(select_best_move(obs))
            lines += reward
        assert (
            run_compiled_game(compiled_task.sim, compiled_task.sample_start(seed), compiled_obs)
            == lines
        )
        np.testing.assert_array_equal(compiled_obs, obs)


@pytest.mark.slow
@pytest.mark.parametrize("game_count", [10_000])
def test_dellacheries_weights_reach_the_published_score(game_count):
    env = TetrisEnv(10, 10, "dellacherie")
    compiled_task, obs = create_simulator(env), np.empty(env.observation_space.shape)
    lines = [
        run_compiled_game(compiled_task.sim, compiled_task.sample_start(seed), obs)
        for seed in range(game_count)
    ]
    error = np.hypot(np.std(lines) / np.sqrt(game_count), 35)  # the reference is a sample too
    assert abs(np.mean(lines) - 2410) < 3 * error
