"""Factors on the observation's entries."""

import numpy as np
import pytest

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.config.values import abbreviate_repeats
from mpi_es.planning.planner import resolve_setup
from tests.training.support import CARTPOLE


@pytest.mark.parametrize("normalise", [True, False])
def test_weights_scale_the_first_entries_and_hide_the_rest(train, normalise):
    state = train(CARTPOLE, input_weights=[2, 0.5], normalise=normalise).arrays("state")
    spread = np.sqrt(state["normaliser/squares"] / state["normaliser/count"]) if normalise else 1
    np.testing.assert_allclose(state["normaliser/scale"] * spread, [2, 0.5, 0, 0])


def test_a_warm_start_keeps_the_weights(train):
    first = train(CARTPOLE, input_weights=[2, 0.5])
    assert train(CARTPOLE, warm_start=first.folder).config["input_weights"] == [2, 0.5]
    with pytest.raises(mpi_es.UserError, match="Leave input_weights unset"):
        train(CARTPOLE, warm_start=first.folder, input_weights=[1])


@pytest.mark.parametrize(
    ("env", "message"), [("CartPole-v1", "has 4"), ("Tetris-v0", "value function")]
)
def test_weights_that_cannot_apply_are_rejected(train, env, message):
    with pytest.raises(mpi_es.UserError, match=message):
        train(env=env, input_weights=[1] * 5)


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"env_arg": "ctrl_cost_weight=0.1"}, True),
        ({"env_arg": "exclude_current_positions_from_observation=false"}, False),
        ({"env": "Hopper-v5", "preset": "Ant-v5"}, False),
        ({"input_weights": "1 1 1"}, False),
        ({"normalise": False}, False),
    ],
)
def test_a_presets_weights_and_step_sizes_go_together(change, kept):
    tuned, config = (resolve_setup(parse({"env": "Ant-v5"} | x)).config for x in ({}, change))
    assert (config.input_weights == tuned.input_weights) is kept
    assert (config.get_strategy_settings() == tuned.get_strategy_settings()) is kept


def test_step_sizes_are_kept_when_weights_only_select_inputs():
    fewer = {"env_arg": "include_cinert_in_observation=false"}
    tuned, config = (resolve_setup(parse({"env": "Humanoid-v5"} | x)).config for x in ({}, fewer))
    assert tuned.input_weights and not config.input_weights
    assert (config.population, config.sigma) == (tuned.population, tuned.sigma)


@pytest.mark.parametrize("text", ["2x0.5 1", "2X.5,1", ["1x0.5", "1×5e-1", 1]])
def test_a_weight_can_be_repeated(text):
    assert parse({"input_weights": text})["input_weights"] == (0.5, 0.5, 1)


@pytest.mark.parametrize(
    ("weights", "short"), [([0.1] * 4 + [1.0] * 3, ["4x0.1", 1, 1, 1]), ([1e-7] * 9, ["9x1e-07"])]
)
def test_long_runs_are_written_as_they_are_read(weights, short):
    assert abbreviate_repeats(weights) == short
    assert parse({"input_weights": short})["input_weights"] == tuple(weights)


@pytest.mark.parametrize("text", ["2x", "0x1", "x1", "0.5x2", "2x-1", "99999999999999x1"])
def test_a_bad_repeat_is_rejected(text):
    with pytest.raises(mpi_es.UserError, match=r"input.weights"):
        parse({"input_weights": text})
