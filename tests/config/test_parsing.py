"""Parsing of keys, values and files."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es import UserError
from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import merge_sources, parse
from mpi_es.config.schema import SETTINGS

SEEDED = settings(derandomize=True, deadline=None, max_examples=200)
TEXT = '# größer, σ\nalgo = "CMA-ES"\nsteps = 1e6\ntime-limit = "90m"\nout = "läufe/a b"\n'
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("01.e-=:,khé[( ")
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.text("ab-"), SCALARS)


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("algo", ["CMA-ES", "cma_es", "CMAES"], "cmaes"),
        ("algo", ["Sep-CMA-ES", "sep_cmaes"], "sep-cmaes"),
        ("steps", ["1.1e6", 1.1e6, "1_100_000", "1.1M", "1100k", np.int64(1100000)], 1100000),
        ("hidden", ["8,4", "8 4", ["8", "4"], np.array([8, 4])], (8, 4)),
        ("bias", ["no", "False", "off", 0, False], False),
        ("time_limit", [5400, "90m", "1h30m", "1.5 hours", "90:00", "1:30:00", "0-1:30"], 5400),
        ("vary", ["mass=0.5:2", {"mass": [0.5, 2]}, {"mass": "0.5:2"}], {"mass": (0.5, 2)}),
        ("sigma", ["0.5", [0.5], np.array(0.5)], 0.5),
        ("sigma", ["2x0.5 1", np.array([0.5, 0.5, 1])], (0.5, 0.5, 1)),
        ("bounds", ["0:", "0:inf", (0, None), [[0, np.inf]], np.array([0, 1e300])], ((0, np.inf),)),
        ("bounds", ["2x-1:1", ["-1:1", "-1:1"], np.array([[-1, 1], [-1, 1]])], ((-1, 1), (-1, 1))),
        ("integers", ["0,1", range(2), np.arange(2)], (0, 1)),
        ("algo", ["mpi_es.strategies.ga:GA"], "ga"),
        (
            "env_arg",
            [["a-b=True", "c=[1,inf]", "d=x.xml"]],
            {"a_b": True, "c": (1, np.inf), "d": "x.xml"},
        ),
    ],
)
def test_spellings_of_a_value(name, spellings, expected):
    for spelling in spellings:
        assert parse({name: spelling}) == {name: expected}


def test_spellings_of_a_key():
    values = {"Learning-Rate": 1, "normalize": False, "optimiser": "SGD"}
    assert parse(values) == {"learning_rate": 1, "normalise": False, "optimizer": "sgd"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_file_encodings_and_line_endings(tmp_path, encoding, newline):
    file = tmp_path / "my séttings.toml"
    file.write_text(TEXT, encoding=encoding, newline=newline)
    expected = {"algo": "cmaes", "steps": 10**6, "time_limit": 5400, "out": "läufe/a b"}
    assert merge_sources(file, {}) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"populaton = 4", "unknown setting 'populaton'. Did you mean 'population'?"),
        (b"[training]\nseed = 1", "top level"),
        (b"", "holds no settings"),
        (b"env = Hopper-v5", "not valid TOML"),
        (b"seed = true", "seed takes an integer"),
        (b"eval_episodes = 1\neval-episodes = 2", "set twice"),
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_fix(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.toml.*{re.escape(message)}"):
        merge_sources(tmp_path / "bad.toml", {})


def test_blank_key_is_rejected():
    with pytest.raises(UserError, match="KEY=VALUE"):
        parse({"env_arg": " =1"})


def test_tables_merge_key_by_key():
    merged = merge_sources({"env_arg": {"a": 1, "b": 2}}, {"env_arg": ["b=3"]})
    assert merged == {"env_arg": {"a": 1, "b": 3}}


@SEEDED
@given(VALUES)
def test_any_value_is_rejected_or_round_trips_through_json(value):
    for name in SETTINGS:
        try:
            stored = json.dumps(parse({name: value}))
        except UserError as error:
            assert format_flag(name) in str(error)
        else:
            assert json.dumps(parse(json.loads(stored))) == stored
