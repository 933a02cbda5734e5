"""The output of `config`, passed to `--config`, reproduces the run."""

from pathlib import Path

import pytest

import mpi_es
from mpi_es.planning.preset_files import list_presets
from mpi_es.strategies import STRATEGIES
from tests.training.support import (
    ALL_STRATEGIES,
    PENDULUM,
    SPHERE,
    assert_bitwise_equal,
    format_flags,
)

SHORT_RUN = {
    "generations": 2,
    "population": 20,
    "eval_episodes": 1,
    "final_episodes": 1,
    "horizon": 20,
}


def assert_round_trip(cli, *arguments):
    """Leaves the config in resolved.toml."""
    code, printed, err = cli("config", *arguments)
    assert code == 0, err
    Path("resolved.toml").write_text(printed, encoding="utf-8")
    assert cli("config", "--config", "resolved.toml") == (0, printed, "")


def assert_same_run(cli, *arguments):
    assert_round_trip(cli, *arguments)
    assert cli(*arguments, "--out", "flags")[0] == 0
    assert cli("--config", "resolved.toml", "--out", "file")[0] == 0
    assert_bitwise_equal(mpi_es.load_run("flags"), mpi_es.load_run("file"))
    assert cli("config", "flags")[1] == cli("config", "file")[1]


@pytest.mark.parametrize("algo", ALL_STRATEGIES)
def test_printed_config_reproduces_every_strategy(cli, algo):
    assert_same_run(cli, *format_flags(SPHERE), "--algo", algo, "--generations", 3)


def test_printed_config_reproduces_tables_and_lists(cli):
    overrides = {"vary": "mass=0.5:2", "env_arg": "reset_noise_scale=0.05", "hidden": "3,2"}
    assert_same_run(cli, *format_flags(PENDULUM | overrides))


@pytest.mark.mpi
def test_config_for_a_rank_count_is_that_of_such_a_job(cli, program):
    arguments = "--objective", "objectives:sphere", "--dim", 1, "--generations", 1
    program(*arguments, "--out", "job", ranks=5)
    assert cli("config", "--ranks", 5, *arguments)[1] == cli("config", "job")[1]
    assert cli("config", *arguments)[1] != cli("config", "job")[1]


@pytest.mark.parametrize("arguments", [("--ranks", 0), ("--ranks", "many"), ("run", "--ranks", 4)])
def test_config_rejects_a_bad_rank_count(cli, arguments):
    code, _, err = cli("config", *arguments)
    assert code == 2 and ("--ranks" in err or "not both" in err)


@pytest.mark.parametrize("preset", list_presets())
def test_every_preset_round_trips(cli, preset):
    assert_round_trip(cli, "--preset", preset)
    assert f"\n{preset} " in cli("presets")[1]


@pytest.mark.slow
@pytest.mark.parametrize("preset", list_presets())
def test_every_preset_accepts_every_strategy_and_is_reproduced(cli, preset):
    for algo in STRATEGIES:
        for physics in ("auto", "exact"):
            assert_round_trip(cli, "--preset", preset, "--algo", algo, "--physics", physics)
    assert_same_run(cli, "--preset", preset, *format_flags(SHORT_RUN))
