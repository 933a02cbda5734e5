import shutil

import h5py
import numpy as np
import pytest
import xarray

import mpi_es
from mpi_es import UserError, load_policy, load_run


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    out = tmp_path_factory.mktemp("original") / "run"
    problem = {"objective": "objectives:sphere", "dim": 3, "population": 6}
    mpi_es.train(problem | {"generations": 4, "quiet": True, "out": out})
    return out


@pytest.fixture
def path(original_directory, tmp_path):
    return shutil.copytree(original_directory, tmp_path / "a run") / "run.h5"


def test_run_loads_from_directory_or_file(path):
    for run in (load_run(path), load_run(str(path.parent))):
        assert (run.status, run.tasks) == ("finished", ["objectives:sphere"])
        assert run.score == pytest.approx(-np.sum((run.parameters - 1) ** 2))


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_xarray_reads_named_dimensions(path, engine):
    pytest.importorskip({"netcdf4": "netCDF4"}.get(engine, engine))
    with xarray.open_dataset(path, group="history", engine=engine) as history:
        assert dict(history["fitness"].sizes) == {"generation": 4, "member": 6}
        assert history["task_fitness"].sel(task="objectives:sphere").dims == ("generation",)
        table = history.drop_dims(["member", "task"]).to_dataframe()
        np.testing.assert_allclose(table["mean_fitness"], history["fitness"].mean("member"))
    assert table.index.name == "generation" and table.index.tolist() == [1, 2, 3, 4]
    with xarray.open_dataset(path, group="evaluation", engine=engine) as evaluation:
        assert evaluation["task_return"].dims == ("generation", "task")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_run_loads_while_h5py_has_file_open(path, program, mode):
    with h5py.File(path, mode) as file:
        np.testing.assert_array_equal(load_run(path).history["fitness"], file["history/fitness"])
        assert "4 generations" in program("info", path).stdout


def test_loaded_run_keeps_row_count_as_file_grows(path, cli):
    run = load_run(path)
    assert cli("resume", path, "--generations", 7)[0] == 0
    assert (len(run.history["fitness"]), len(load_run(path).history["fitness"])) == (4, 7)


def test_running_status_without_lock_is_reported_as_killed(path):
    with h5py.File(path, "r+") as file:
        file.attrs["status"] = "running"
    assert load_run(path).status == "killed"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.modify("format_version", 99), "Upgrade"),
        (lambda file: file.attrs.modify("config", "{"), "damaged"),
        (lambda file: file.attrs.create("config", 3), "damaged"),
        (lambda file: file.attrs.pop("status"), "damaged"),
        (lambda file: file.pop("history"), "damaged"),
        (lambda file: file.attrs.pop("format_version"), "not a run file: it has no format_version"),
    ],
)
def test_unreadable_file_is_rejected(path, damage, message):
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(UserError, match=message):
        load_run(path)


def test_missing_policy_or_column_is_named(path):
    with pytest.raises(UserError, match="no policy"):
        load_policy(path)
    with pytest.raises(KeyError, match=r"Choose from: .*fitness"):
        load_run(path).history["typo"]


@pytest.mark.parametrize(
    ("method", "name", "message"),
    [
        ("arrays", "typo", "unknown group 'typo'. Choose from: .*policy"),
        ("arrays", "policy/parameters", "unknown group 'policy/parameters'"),
        ("arrays", "", "unknown group ''"),
        ("array", "state/maen", "unknown array 'state/maen'. Did you mean 'state/mean'"),
        ("array", "policy", "unknown array 'policy'"),
    ],
)
def test_unknown_array_or_group_is_named(path, method, name, message):
    with pytest.raises(UserError, match=message):
        getattr(load_run(path), method)(name)


def test_warm_start_from_exported_policy_names_cause(path, cli):
    assert cli("export", path, "--out", "policy.npz")[0] == 0
    exit_code, _, stderr = cli("--warm-start", "policy.npz")
    assert exit_code == 2 and "policy.npz is not a run file: it is an exported policy" in stderr


@pytest.mark.parametrize(
    ("content", "message"), [(b"env = 'Hopper-v5'", "it is not HDF5"), (b"", "incomplete")]
)
def test_file_that_is_not_hdf5_is_rejected(path, content, message):
    path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_run(path)


def test_file_deleted_after_loading_is_not_reported_as_damaged(path):
    run = load_run(path)
    path.unlink()
    with pytest.raises(UserError, match="No such file"):
        run.history["fitness"]


def test_run_loaded_by_relative_path_survives_chdir(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    run = load_run("run.h5")
    monkeypatch.chdir(path.parents[1])
    assert run.history["fitness"].shape == (4, 6) and run.parameters.shape == (3,)
