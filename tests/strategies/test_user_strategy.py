"""A strategy that is defined outside the package."""

import sys
from pathlib import Path

import numpy as np
import pytest
from black_boxes import HillClimber

import mpi_es
from mpi_es.errors import UserError
from tests.training.support import assert_bitwise_equal

PROBLEM = ["--objective", "objectives:sphere", "--dim", 3]
ALGO = ["--algo", "black_boxes:HillClimber"]


def test_settings_are_flags_keys_and_keywords_and_survive_a_resume(cli):
    Path("climber.toml").write_text('algo = "black_boxes:HillClimber"\ndecay = 0.9\nelite = 2')
    own_flags = ["--decay", 0.9, "--elite", 3]
    assert cli(*PROBLEM, *ALGO, *own_flags, "--generations", 6, "--out", "flags")[0] == 0
    file_flags = ["--config", "climber.toml", "--elite", 3]
    assert cli(*PROBLEM, *file_flags, "--generations", 6, "--out", "file")[0] == 0
    keywords = {"objective": "objectives:sphere", "dim": 3, "decay": 0.9, "elite": 3}
    mpi_es.train(keywords, algo=HillClimber, generations=2, out="resumed")
    resumed, expected = mpi_es.resume("resumed", generations=6), mpi_es.load_run("flags")
    assert_bitwise_equal(mpi_es.load_run("file"), expected)
    assert np.array_equal(resumed.history["fitness"], expected.history["fitness"])
    assert [resumed.config[key] for key in ("decay", "elite", "population")] == [0.9, 3, 12]
    assert resumed.history["sigma"][-1] == pytest.approx(0.1 * 0.9**5)


def test_reading_a_run_does_not_import_its_strategy(cli, monkeypatch):
    cli(*PROBLEM, *ALGO, "--generations", 2, "--out", "run")
    monkeypatch.setitem(sys.modules, "black_boxes", None)  # importing it now raises
    assert "decay = 0.95" in cli("config", "run")[1]
    for arguments in (["info"], ["eval"], ["--generations", 1, "--warm-start"]):
        assert cli(*arguments, "run")[0] == 0


def test_help_lists_the_settings(cli, capsys):
    with pytest.raises(SystemExit):
        cli(*ALGO, "--help")
    assert "factor on sigma per generation" in capsys.readouterr().out


def test_members_of_the_wrong_shape_are_rejected():
    class TransposedStrategy(HillClimber):
        def sample(self, rng):
            return super().sample(rng).T

    with pytest.raises(UserError, match=r"TransposedStrategy.sample.*\(3, 12\).*\(12, 3\)"):
        TransposedStrategy(np.zeros(3)).ask()


def test_state_that_a_resume_would_lose_is_rejected():
    class UndeclaredStateStrategy(HillClimber):
        def update(self, members, ranking):
            self.state["archive"] = members

    search = UndeclaredStateStrategy(np.zeros(3))
    with pytest.raises(UserError, match=r"\['archive'\].*create_state"):
        search.tell(search.ask()[:].sum(axis=1))
