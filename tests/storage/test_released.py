"""Released run files, each written by the commit in its name."""

import json
import lzma
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import mpi_es
from mpi_es.storage import FORMAT_VERSION

NAMES = ["483db47-pendulum", "ab338ab-hopper", "ab338ab-sphere"]
# history/mean_fitness of generations 5 to 7, when ab338ab itself resumes the file.
CONTINUATIONS = {
    "ab338ab-hopper": [-10.037140404833565, 30.506229832912023, 25.500080880594524],
    "ab338ab-sphere": [-2.1770183857254866, -1.6078231988564575, -1.205224862227204],
}


@pytest.fixture
def load_released_run(tmp_path):
    def load(name):
        compressed = Path(__file__).with_name("released") / f"{name}.h5.xz"
        (tmp_path / "run.h5").write_bytes(lzma.decompress(compressed.read_bytes()))
        return mpi_es.load_run(tmp_path)

    return load


@pytest.mark.parametrize("name", NAMES)
def test_every_dataset_is_readable_and_file_is_unchanged(load_released_run, cli, name):
    run = load_released_run(name)
    before = run.path.read_bytes()
    with h5py.File(run.path) as file:
        assert file.attrs["format_version"] == 1
        for group in ("state", "policy", "history", "evaluation"):
            columns = getattr(run, group) if group in ("history", "evaluation") else {}
            for path, array in (columns or run.arrays(group)).items():
                is_added = path in ("failed", "timed_out", "truncated", "search")
                expected = np.zeros(columns.row_count) if is_added else file[group][path]
                np.testing.assert_array_equal(array, expected)
    assert {"failed", "timed_out"} < set(run.history) and "truncated" in run.evaluation
    for command in ("info", "config", "export", "eval --episodes 2", "plot --panels all"):
        verb, *flags = command.split()
        assert cli(verb, run.folder, *flags)[0] == 0, command
    assert run.path.read_bytes() == before


@pytest.mark.parametrize("name", NAMES)
def test_resume_upgrades_file_and_keeps_its_rows(load_released_run, name):
    run = load_released_run(name)
    history = dict(run.history)
    resumed = mpi_es.resume(run.folder, generations=7, quiet=True)
    assert resumed.attrs["format_version"] == FORMAT_VERSION
    for column, values in history.items():
        np.testing.assert_array_equal(resumed.history[column][: len(values)], values)
    if name in CONTINUATIONS:  # not bitwise, since the CPU type may differ
        np.testing.assert_allclose(resumed.history["mean_fitness"][4:], CONTINUATIONS[name], 1e-6)
    assert resumed.history["failed"].tolist() == resumed.history["timed_out"].tolist() == [0] * 7
    assert resumed.policy_attrs["episodes"] > 0 == resumed.policy_attrs["truncated"]
    with xarray.open_dataset(run.path, group="evaluation") as evaluation:
        assert evaluation["truncated"].dims == ("generation",)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (
            "483db47-pendulum",
            {"env": "InvertedPendulum-v5", "algo": "ars", "population": 4, "cheap_substeps": 1}
            | {"normalise": True},
        ),
        ("ab338ab-sphere", {"objective": "objectives:sphere", "dim": 3}),
    ],
)
def test_newer_settings_get_defaults(load_released_run, tmp_path, name, settings):
    run = load_released_run(name)
    new = mpi_es.train(settings, generations=1, quiet=True, out=tmp_path / "new")
    with h5py.File(run.path) as file:
        newer_names = new.config.keys() - json.loads(file.attrs["config"]).keys()
    assert newer_names and run.config.keys() == new.config.keys()
    assert {x: run.config[x] for x in newer_names} == {x: new.config[x] for x in newer_names}


@pytest.mark.parametrize("name", NAMES)
def test_warm_start_uses_released_policy(load_released_run, tmp_path, name):
    run = load_released_run(name)
    new = mpi_es.train(warm_start=run.folder, generations=1, out=tmp_path / "new", quiet=True)
    np.testing.assert_array_equal(new.array("state/origin/parameters"), run.parameters)


@pytest.mark.parametrize("name", ["0841534-auto-candidate", "0841534-auto-leading"])
def test_auto_keeps_both_of_its_searches(load_released_run, name):
    run = load_released_run(name)
    old, config, generation_count = run.arrays("state"), run.config, run.attrs["generations"]
    assert run.attrs["format_version"] == 2 and "incumbent/mean" in old
    new = mpi_es.resume(run.folder, generations=generation_count).arrays("state")
    has_candidate = "candidate" in name
    old_prefix = "incumbent/" * has_candidate
    for array in ("mean", "sigma", "generation", "normaliser/scale", "whitening/products"):
        np.testing.assert_array_equal(new[array], old[old_prefix + array])
        if has_candidate:
            candidate = new[f"searches/{new['scheduler/pool'][1]}/{array}"]
            np.testing.assert_array_equal(candidate, old[array])
    old_length, new_length = (
        state["horizon/factor"] * (config["horizon"] + config["horizon_growth"] * state[age])
        for state, age in ((old, "horizon/age"), (new, "generation"))
    )
    assert new_length == pytest.approx(old_length)
    resumed = mpi_es.resume(run.folder, generations=generation_count + 40)
    assert resumed.history["restarts"][generation_count] == new["counters/restarts"]
    assert len(set(resumed.history["search"][generation_count:])) > 1


def test_a_resume_drops_a_target_that_was_claimed_from_one_noisy_call(load_released_run):
    released = load_released_run("ab338ab-noisy")  # the objective's expected value is at most 0
    assert released.attrs["stop_reason"] == "target"
    run = mpi_es.resume(released.folder, target=1, generations=150)
    assert run.attrs["stop_reason"] == "generations"
    assert run.policy_attrs["episodes"] == 20 and run.score < 1
