import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es.config.parsing import parse
from mpi_es.sweep.grid import create_flags, format_run_name, parse_grid

OBJECTIVE_FLAGS = ("--objective", "sweep_inputs:compute_sphere", "--dim", 3, "--generations", 2)


@pytest.mark.parametrize(
    ("specification", "expected_values"),
    [
        ("seed=0..2,7", [0, 1, 2, 7]),
        ("learning-rate=1e-2, 0.5", [0.01, 0.5]),
        ("hidden=[],[32],[64,64],8 4", [(), (32,), (64, 64), (8, 4)]),
        ("normalize=true,false", [True, False]),
        ("env-arg.size=(1,2),[3],a", [{"size": (1, 2)}, {"size": (3,)}, {"size": "a"}]),
        ("vary.mass=0.8:1.2,1:2", [{"mass": (0.8, 1.2)}, {"mass": (1, 2)}]),
    ],
)
def test_axis_values_are_parsed_as_flags(specification, expected_values):
    [axis] = parse_grid([specification], {})
    values = [parse(create_flags([axis], [word]))[axis.setting] for word in axis.words]
    assert values == expected_values


def test_name_does_not_depend_on_axis_order():
    specifications = ["seed=0..9", "hidden=[8,4]", "algo=cmaes", "env_arg.g=9.8"]
    config = {"seed": 3, "hidden": (8, 4), "algo": "cmaes", "env_arg": {"g": 9.8}}
    names = {format_run_name(parse_grid(specifications[::s], {}), config) for s in (1, -1)}
    assert names == {"algo=cmaes,env_arg.g=9.8,hidden=8_4,seed=3"}


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sets(st.text("a/. \0é_"), min_size=2), st.sampled_from(["", "x" * 300]))
def test_names_are_safe_and_distinct(values, prefix):
    axes = parse_grid(["env_arg.path=a"], {})
    names = {format_run_name(axes, {"env_arg": {"path": prefix + value}}) for value in values}
    assert len(names) == len(values)
    assert all(re.fullmatch(r"env_arg[\w.+=,-]{1,200}", name, re.ASCII) for name in names)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["seed"], "takes KEY=V1,V2"),
        (["seed=0,,1"], "no empty value"),
        (["seed=3..1"], "Write 1..3"),
        (["seed=0,-1"], "--seed takes an integer"),
        (["seed=0..4000000000"], "the limit is 10,000"),
        (["seed=0..999", "population=10..99"], "at least 90,000 runs"),
        (["seed=0", "seed=1"], "has seed twice"),
        (["sigma=0.1,1e-1"], "has the run sigma=0.1 twice"),
        (["seed=0,1", "--seed", 2], "--seed is also in --grid"),
        (["sigmaa=1,2"], "Did you mean 'sigma'?"),
        (["sigma=1,-1"], "with sigma=-1: --sigma takes"),
        (["algo=pgpe,cmaes", "--optimizer", "adam"], "with algo=cmaes: "),
        (["algo=cmaes", "population=4,10000000", "--episodes", 10**6], "GB"),
        (["time-limit=1,2"], "applies to the whole sweep"),
        (["objective_arg=1"], "objective_arg.KEY"),
        (["sigma.x=1"], "have keys"),
        (["start=[1,2"], "unbalanced brackets"),
        (["warm_start=missing"], "no run at missing"),
    ],
)
def test_bad_grid_is_rejected_before_any_output(cli, tmp_path, arguments, expected_message):
    exit_code, stdout, stderr = cli("sweep", *OBJECTIVE_FLAGS, "--out", "s", "--grid", *arguments)
    assert (exit_code, stdout, stderr.count("\n")) == (2, "", 1) and expected_message in stderr
    assert not list(tmp_path.iterdir())


def test_output_directory_is_required(cli):
    assert "needs --out" in cli("sweep", *OBJECTIVE_FLAGS, "--grid", "seed=0")[2]
