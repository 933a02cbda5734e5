"""Help, progress output and argument handling of the command line."""

import re

import pytest

import mpi_es
from mpi_es import formats, load_run
from mpi_es.config.fields import format_flag
from mpi_es.config.schema import SETTINGS
from tests.training.support import CARTPOLE, SPHERE, format_flags


def test_help_lists_the_commands_without_slow_imports(program):
    process = program("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", process.stderr))
    assert "mpi_es" in imported
    assert not imported & {"mpi4py", "numba", "mujoco", "h5py", "matplotlib"}
    assert all(f"\n  {name} " in process.stdout for name in ("train", "resume", "eval", "config"))


def test_trains_without_an_mpi_library_and_prints_an_install_hint(program, tmp_path):
    environment = {"MPI4PY_LIBMPI": str(tmp_path / "missing.so"), "PYTHONIOENCODING": "ascii"}
    process = program(*format_flags(SPHERE), "--generations", 2, "--out", "läuft", env=environment)
    assert "pip install mpich" in process.stdout
    assert mpi_es.load_run(tmp_path / "läuft").status == "finished"


def test_progress_shows_the_setup_generations_and_final_score(cli):
    code, out, err = cli(*format_flags(CARTPOLE))
    run = mpi_es.load_run(out.split()[-1])
    assert (code, err) == (0, "")
    assert "CartPole-v1, compiled back end" in out
    assert "auto, population 8" in out
    assert re.search(rf"^ +3 +{formats.format_count(run.attrs['env_steps'])} ", out, re.M)
    assert f"final score {formats.format_score(run.score)} ± " in out


def test_alternative_flag_spellings_and_unicode_paths(cli):
    arguments = [
        "--algo",
        "CMA-ES",
        "--final_episodes=2",
        "--generations",
        "1e1",
        "--start",
        "-1e-1",
    ]
    assert cli("train", *format_flags(SPHERE), *arguments, "--quiet", "--out=my runs/é_1") == (
        0,
        "",
        "",
    )
    assert cli("resume", "my runs/é_1/run.h5", "--generations", 11) == (0, "", "")
    assert cli("resume", "my runs/é_1/", "--generations", 12)[0] == 0
    run = mpi_es.load_run("my runs/é_1")
    assert [run.config[key] for key in ("algo", "final_episodes", "start")] == ["cmaes", 2, [-0.1]]
    assert run.history.row_count == 12


def test_a_step_limit_may_have_an_exponent(cli):
    cli(*format_flags(CARTPOLE), "--env-arg", "max-episode-steps=5e0", "--out", "run")
    assert mpi_es.load_run("run").score == 5


def test_help_shows_few_settings_with_defaults_and_help_all_shows_the_rest(cli, capsys):
    entries = {}
    for flag in ("--help", "--help-all"):
        with pytest.raises(SystemExit):
            cli(flag)
        texts = re.split(r"\n  (?=--)", capsys.readouterr().out)[1:]
        entries[flag] = {re.split(r"[ ,\n]", x)[0]: " ".join(x.split()) for x in texts}
    common = entries["--help"].keys() - {"--help-all", "--version"}
    assert 15 <= len(common) <= 25
    assert all("(default: " in entries["--help"][flag] for flag in common)
    assert entries["--help-all"].keys() >= set(map(format_flag, SETTINGS))


def test_the_progress_line_shows_the_best_score(cli):
    flags = "--objective", "objectives:sphere", "--dim", 3, "--generations", 5, "--out", "run"
    lines = cli(*flags)[1].splitlines()
    header, last_row = (next(x for x in lines if x.split()[0] == w) for w in ("generation", "5"))
    assert "best score" in header
    assert float(last_row.split()[3]) == pytest.approx(load_run("run").score, rel=1e-3)
