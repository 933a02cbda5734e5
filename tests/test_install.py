"""The committed package, installed in a clean virtual environment outside the checkout."""

import configparser
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
HOPPER_FLAGS = ("--generations", "3", "--final-episodes", "2")


def read_version_bounds(operator):
    """The version after `operator` in each requirement that has one, by package name."""
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    requirements = map(Requirement, config["options"]["install_requires"].split())
    return {
        requirement.name: bound.version
        for requirement in requirements
        for bound in requirement.specifier
        if bound.operator == operator
    }


@pytest.fixture
def run_in_venv(tmp_path):
    """Clones the repository to `tmp_path`/clone, and runs programs of a new virtual environment."""
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{tmp_path}/venv/bin{os.pathsep}{environment['PATH']}"

    def run_program(name, *arguments, **variables):
        command = [tmp_path / "venv" / "bin" / name, *arguments]
        process = subprocess.run(
            command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_program


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_trains_hopper(tmp_path, run_in_venv, source):
    clone = tmp_path / "clone"
    url = f"git+file://localhost{clone}"  # with an extra, older versions of pip require a host
    if source == "wheel":
        run_in_venv("pip", "wheel", "--no-deps", clone)
        [wheel] = tmp_path.glob("*.whl")
        data_files = [*clone.glob("mpi_es/planning/presets/*.toml"), clone / "mpi_es" / "py.typed"]
        with zipfile.ZipFile(wheel) as archive:
            assert {str(file.relative_to(clone)) for file in data_files} <= set(archive.namelist())
        url = wheel.as_uri()

    run_in_venv("pip", "install", "--no-compile", url)
    assert not (tmp_path / "venv/bin/mpirun").exists()
    missing_library = str(tmp_path / "missing.so")  # as on a machine without MPI
    assert "pip install mpich" in run_in_venv(
        "mpi-es", *HOPPER_FLAGS, MPI4PY_LIBMPI=missing_library
    )
    assert 'preset = "Hopper-v5"' in run_in_venv("mpi-es", "config")

    run_in_venv("pip", "install", "--no-compile", f"mpi_es[mpich] @ {url}")
    output = run_in_venv("mpirun", "-n", "2", "mpi-es", *HOPPER_FLAGS)
    assert "2 on 1 node, MPI: MPICH" in output
    assert "final score" in output


@pytest.mark.slow
def test_lowest_supported_versions_train_resume_and_plot(tmp_path, run_in_venv):
    pins = [f"{name}=={version}" for name, version in read_version_bounds(">=").items()]
    run_in_venv("pip", "install", "--no-compile", f"{tmp_path}/clone[mpich]", *pins)
    output = run_in_venv("mpirun", "-n", "2", "mpi-es", *HOPPER_FLAGS, "--out", "run")
    assert "final score" in output
    run_in_venv("mpi-es", "resume", "run", "--generations", "5")
    summary = run_in_venv("mpi-es", "info", "run")
    assert "5 generations" in summary and "compiled back end" in summary
    run_in_venv("mpi-es", "plot", "run", "--panels", "all", "--log")
    run_in_venv("mpi-es", "export", "run")
