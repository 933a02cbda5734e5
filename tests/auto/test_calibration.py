"""The settings that `auto` chooses, and the strategies that replace it."""

import tomllib
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es.config.parsing import parse
from mpi_es.errors import UserError
from mpi_es.planning.measurement import compute_statistics
from mpi_es.planning.planner import resolve_setup

SIGNALS = "auto_tasks:Signals-v0"


def resolve_config(rank_count=1, **values):
    setup = resolve_setup(parse(values), rank_count)
    with closing(setup.problem):
        return setup.config


def test_statistics_of_known_signals():
    rng, steps = np.random.default_rng(0), np.arange(5000)
    sine, noise = np.sin(0.1 * steps), rng.normal(size=len(steps))
    observations = np.stack([sine, -3 * sine, noise, np.full(len(steps), 7.0)], axis=1)
    statistics = compute_statistics([observations], [0.0])
    assert statistics.is_varying.tolist() == [True, True, True, False]
    assert statistics.roughness == pytest.approx([0.1, 0.1, 2**0.5, 0], rel=0.02)
    assert statistics.redundancy == pytest.approx([2, 2, 1, 1], rel=0.02)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 99), st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_statistics_do_not_depend_on_units(seed, scale, offset):
    episodes = list(np.random.default_rng(seed).normal(size=(3, 20, 4)).cumsum(axis=1))
    expected = compute_statistics(episodes, [0.0])
    actual = compute_statistics([scale * (x + offset) for x in episodes], [0.0])
    assert actual.roughness == pytest.approx(expected.roughness)
    assert actual.redundancy == pytest.approx(expected.redundancy)


def test_rough_and_constant_inputs_get_small_weights():
    sine, noise, constant = resolve_config(env=SIGNALS).input_weights
    assert sine > 5 * noise > 0 and constant == noise


@pytest.mark.parametrize("fault", [{"noise": np.inf}, {"noise": np.nan}, {"error_rate": 0.7}])
def test_calibration_tolerates_invalid_inputs_and_errors(fault):
    config = resolve_config(env=SIGNALS, env_arg={"bonus": 5} | fault)
    assert config.toll and config.input_weights[0] == max(config.input_weights)


def test_horizon_follows_the_time_scale_of_the_inputs():
    fast, slow, slowest = (
        resolve_config(env=SIGNALS, env_arg={"frequency": x, "noise": 0}).horizon
        for x in (1, 0.25, 0.1)
    )
    assert slow == pytest.approx(4 * fast, rel=0.1)
    assert slowest == 0  # longer than an episode


@pytest.mark.parametrize(("bonus", "has_toll"), [(0, False), (5, True)])
def test_toll_needs_a_survival_bonus(bonus, has_toll):
    assert (resolve_config(env=SIGNALS, env_arg={"bonus": bonus}).toll > 0) == has_toll


def test_sigma_compensates_for_the_scale_of_the_inputs():
    small, large = (resolve_config(env=SIGNALS, input_weights=[x, x], bias=False) for x in (0.1, 1))
    assert small.sigma == pytest.approx(10 * large.sigma, rel=0.1)


def test_approximate_physics_needs_a_saving():
    substeps = {
        env: resolve_config(env=env, preset="none").cheap_substeps
        for env in ("Hopper-v5", "HalfCheetah-v5", "CartPole-v1")
    }
    assert substeps == {"Hopper-v5": 1, "HalfCheetah-v5": 0, "CartPole-v1": 0}
    assert not resolve_config(env="Hopper-v5", preset="none", physics="exact").refine_after


def test_specified_settings_are_kept():
    specified = {"policy": "linear", "population": 10, "sigma": 0.3, "horizon": 50, "toll": 0.0}
    specified |= {"smoothing": 0.0, "common_seeds": True, "restart_after": 0, "keep_bonus": 1.0}
    values = resolve_config(env=SIGNALS, env_arg={"bonus": 5}, **specified).to_dict()
    assert values["algo"] == "auto" and values | specified == values
    assert (values["doubling_after"], values["sigma_range"], values["horizon_growth"]) == (0, 1, 0)


def test_settings_do_not_depend_on_the_seed():
    first, second = (resolve_config(env=SIGNALS, seed=seed).to_dict() for seed in (1, 2))
    assert first | {"seed": 2} == second


def test_many_ranks_raise_only_the_counts_and_the_growth_of_the_horizon():
    alone, raised = (
        resolve_config(env=SIGNALS).to_dict(),
        resolve_config(256, env=SIGNALS).to_dict(),
    )
    counts = {"population": 64, "searches": 4, "eval_episodes": 32}
    assert alone | counts | {"horizon_growth": 1.414} == raised != alone


def test_a_preset_keeps_its_heuristics():
    config = resolve_config(env="Hopper-v5", algo="auto")
    assert (config.algo, config.toll, config.target) == ("auto", 0.65, 3120)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"objective": "objectives:sphere", "dim": 3, "algo": "auto"}, "cmaes"),
        ({"env": SIGNALS, "learning_rate": 0.1}, "nes"),
        ({"env": SIGNALS, "restarts": 2}, "nes"),
        ({"env": SIGNALS, "sigma": [0.1, 0.2, 0.3, 0.4]}, "nes"),
        ({"env": SIGNALS, "hidden": [1024, 1024], "algo": "auto"}, "nes"),
        ({"preset": "Tetris-10x10", "algo": "auto"}, "nes"),
    ],
)
def test_delegation(values, expected):
    assert resolve_config(**values).algo == expected


def test_explicit_auto_rejects_a_setting_that_it_lacks():
    with pytest.raises(UserError, match="auto has no setting 'learning_rate'"):
        resolve_config(env=SIGNALS, algo="auto", learning_rate=0.1)
    with pytest.raises(UserError, match=r"--restarts is 1, .* Use --restart-after"):
        resolve_config(env=SIGNALS, algo="auto", restarts=1)


def test_run_reports_its_choices_and_its_config_repeats_it(cli, tmp_path):
    _, output, _ = cli("--env", SIGNALS, "--generations", 2, "--final-episodes", 1, "--out", "a")
    (tmp_path / "a.toml").write_text(text := cli("config", "a")[1])
    values = tomllib.loads(text)
    assert f"auto chose --hidden {values['hidden'][0]} --input-weights from" in output
    assert f"--sigma {values['sigma']:g} " in output
    assert cli("config", "--config", "a.toml")[1] == text
