"""The fraction of held-out episodes that end before the task's step limit."""

import json
import math

import gymnasium
import numpy as np
import pytest

import mpi_es
from mpi_es.formats import format_percentage
from mpi_es.problems.records import Status, compute_early_end_fraction, name_columns


class EndsOnOddSeeds(gymnasium.Env):
    """Its return is the episode's length: 2 steps, or else `even_length`."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), float)

    def __init__(self, even_length=9):
        self._even_length = even_length

    def reset(self, seed=None, options=None):
        self._steps_left = 2 if (seed or 0) % 2 else self._even_length
        return np.zeros(1), {}

    def step(self, action):
        self._steps_left -= 1
        return np.zeros(1), 1.0, not self._steps_left, False, {}


gymnasium.register("EndsOnOddSeeds-v0", EndsOnOddSeeds, max_episode_steps=5)
gymnasium.register("EndsWithoutLimit-v0", EndsOnOddSeeds)


@pytest.mark.parametrize("even_length", [5, 9], ids=["terminates at the limit", "truncated"])
def test_every_report_has_the_fraction(cli, tmp_path, even_length):
    flags = "--env-arg", f"even_length={even_length}", "--generations", 1, "--out", tmp_path / "a"
    log = cli("--env", "EndsOnOddSeeds-v0", "--algo", "nes", *flags)[1]
    run = mpi_es.load_run(tmp_path / "a")
    expected = (run.array("policy/returns") == 2).mean()
    assert 0 < expected == run.policy_attrs["ended_early"] < 1
    for output in (log, cli("info", run.folder)[1]):
        assert f"; {expected:.0%} terminated before the step limit" in output
    assert json.loads(cli("info", run.folder, "--json")[1])[0]["ended_early"] == expected
    [row] = json.loads(cli("eval", run.folder, "--json")[1])
    assert row["ended_early"] == row["returns"].count(2) / 50
    assert (
        f"; {row['ended_early']:.0%} terminated before the step limit" in cli("eval", run.folder)[1]
    )


def test_a_task_without_a_step_limit_has_no_fraction(cli, tmp_path):
    flags = "--algo", "nes", "--generations", 1, "--out", tmp_path / "a"
    status, log, _ = cli("--env", "EndsWithoutLimit-v0", *flags)
    assert status == 0 and "terminated" not in log
    assert math.isnan(mpi_es.load_run(tmp_path / "a").policy_attrs["ended_early"])


def test_each_task_has_its_own_limit_and_skipped_episodes_do_not_count():
    records = np.array([[[0, 3, 0], [0, 5, 0], [np.nan, 0, Status.FAILED]]] * 3)
    assert compute_early_end_fraction(name_columns(records), [5, 9, None]) == 3 / 4


def test_a_rare_early_end_is_not_rounded_away():
    fractions = 0, 0.001, 0.25, 0.999, 1, math.nan
    assert [*map(format_percentage, fractions)] == ["0%", "<1%", "25%", ">99%", "100%", "-"]
