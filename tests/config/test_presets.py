"""Defaults < preset < file < flags, with presets that the tests define."""

import pytest

from mpi_es.config.parsing import merge_sources, parse
from mpi_es.planning import preset_files, resolver
from mpi_es.planning.planner import resolve_setup

PRESETS = {
    "Hopper-v5": """
        algo = "ars"
        target = 100
        steps = 5000
        cheap_substeps = 2
        eval_episodes = 7
        confirm_episodes = 7
        final_episodes = 7
        [ars]
        sigma = 0.5
    """,
    "Swimmer-v5": """
        algo = "ars"
        target = 100
        bias = false
        [budget]
        policy = "linear"
        toll = 0.25
        [budget.auto]
        sigma_range = 2
        population = 24
    """,
    "deep": """
        env = "Pendulum-v1"
        policy = "mlp"
        hidden = [5, 5]
        generations = 3
        algo = "nes"
        [nes]
        sigma = 0.7
    """,
}


@pytest.fixture(autouse=True)
def use_test_presets(tmp_path, monkeypatch):
    monkeypatch.setattr(preset_files, "PRESET_DIRECTORY", tmp_path)
    for name, text in PRESETS.items():
        (tmp_path / f"{name}.toml").write_text(text)


def resolve_overrides(**overrides):
    return resolver.resolve_settings(parse(overrides), threshold=42)


def test_later_sources_take_precedence(tmp_path):
    (file := tmp_path / "settings.txt").write_text("confirm_episodes = 8\nfinal_episodes = 8")
    config = resolver.resolve_settings(merge_sources(file, {"final_episodes": "9"}))
    counts = config.episodes, config.eval_episodes, config.confirm_episodes, config.final_episodes
    assert counts == (1, 7, 8, 9)


@pytest.mark.parametrize(
    ("overrides", "expected_criteria"),
    [
        ({}, (None, 5000, 100)),
        ({"generations": 2}, (2, None, None)),
        ({"target": 0}, (None, None, 0)),
        ({"time_limit": 60}, (None, None, None)),
        ({"preset": "None"}, (resolver.DEFAULT_GENERATIONS, None, 42)),
        ({"env": "Hopper-v5 Hopper-v4"}, (None, 5000, None)),
        ({"env": "Walker2d-v5", "preset": "hopper-v5"}, (None, 5000, 42)),
    ],
)
def test_specified_termination_criteria_replace_the_presets(overrides, expected_criteria):
    config = resolve_overrides(**overrides)
    assert (config.generations, config.steps, config.target) == expected_criteria


def test_strategy_table_requires_that_strategy_and_the_preset_policy():
    assert (resolve_overrides().sigma, resolve_overrides(preset="deep").sigma) == (0.5, 0.7)
    assert resolve_overrides(preset="deep", policy="mlp", hidden=[5, 5]).sigma == 0.7
    for other in ({"algo": "cem"}, {"hidden": 4}, {"preset": "deep", "policy": "linear"}):
        assert resolve_overrides(**other).sigma is None


@pytest.mark.parametrize(
    "change",
    [
        {"physics": "exact"},
        {"rollout": "gymnasium"},
        {"env_arg": "frame_skip=2"},
        {"vary": "mass=1:2"},
        {"env": "Walker2d-v5", "preset": "Hopper-v5"},
    ],
)
def test_approximate_physics_requires_the_unmodified_task(change):
    assert (resolve_overrides().cheap_substeps, resolve_overrides(**change).cheap_substeps) == (
        2,
        0,
    )


@pytest.mark.parametrize(
    ("overrides", "shape"),
    [
        ({"hidden": 3}, ("mlp", (3,))),
        ({"policy": "rnn"}, ("rnn", (32,))),
        ({"preset": "deep"}, ("mlp", (5, 5))),
        ({"preset": "deep", "policy": "linear"}, ("linear", ())),
    ],
)
def test_policy_shape(overrides, shape):
    assert (resolve_overrides(**overrides).policy, resolve_overrides(**overrides).hidden) == shape


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ("ars", 0)),
        ({"steps": 9}, ("auto", 0.25)),
        ({"time_limit": 9, "keep_bonus": 0}, ("auto", 0.25)),
        ({"generations": 9, "algo": "auto", "population": 8}, ("auto", 0.25)),
        ({"steps": 9, "whiten_after": 0, "sigma": 0.1}, ("auto", 0.25)),
        ({"steps": 9, "target": 0}, ("ars", 0)),
        ({"steps": 9, "algo": "cem"}, ("cem", 0)),
        ({"steps": 9, "elite": 0.5}, ("ars", 0)),
        ({"steps": 9, "hidden": [600, 600]}, ("nes", 0)),
    ],
)
def test_budget_table_requires_a_budget_and_no_target_or_other_strategy(overrides, expected):
    config = resolve_setup(parse({"env": "Swimmer-v5"} | overrides)).config
    assert (config.algo, config.toll) == expected


def test_calibration_measures_the_policy_of_the_budget_table():
    implied = resolve_setup(parse({"env": "Swimmer-v5", "steps": 9})).config
    assert implied == resolve_setup(parse({"env": "Swimmer-v5", "steps": 9, "algo": "auto"})).config


def test_calibration_keeps_the_budget_table():
    config = resolve_setup(parse({"env": "Swimmer-v5", "steps": 9})).config
    assert (config.algo, config.policy, config.toll) == ("auto", "linear", 0.25)
    assert config.strategy_values["sigma_range"] == 2 and config.strategy_values["whiten_after"]


@pytest.mark.parametrize("setting", [{"population": 8}, {"sigma": 0.1}, {"hidden": 4}])
@pytest.mark.parametrize(("budget", "expected_algo"), [({}, "ars"), ({"steps": 9}, "auto")])
def test_a_setting_that_all_strategies_take_keeps_the_strategy(budget, setting, expected_algo):
    config = resolve_setup(parse({"env": "Swimmer-v5"} | budget | setting)).config
    assert config.algo == expected_algo


def test_only_the_population_of_the_budget_table_is_raised_to_the_rank_count():
    overrides = parse({"env": "Swimmer-v5", "steps": 9, "algo": "auto"})
    assert resolve_setup(overrides).config.population == 24
    assert resolve_setup(overrides, 64).config.population == 64
    assert resolve_setup(overrides | {"population": 24}, 64).config.population == 24


def test_preset_selects_its_environment():
    assert resolve_setup({"preset": "deep"}).config.env == ("Pendulum-v1",)
