"""Bad input gets one message with the fix, and leaves nothing behind."""

import re
import shlex

import pytest

from mpi_es import UserError
from mpi_es.planning.setup import Setup

SPHERE = "--objective objectives:sphere --dim 5 --generations 1"
CARTPOLE = "--env CartPole-v1 --preset none --generations 1"
EXPECTED_ERRORS = {
    "trian": "unknown command 'trian'. Did you mean 'train'",
    "--gen 5": "Did you mean '--generations'",
    "--popluation=4": "Did you mean '--population'",
    "--quiet yes": "'yes' belongs to no flag",
    "--seed": "expected one argument",
    "--env Hoper-v5": "Did you mean 'Hopper-v5'",
    "--env CartPole-v9": "Use CartPole-v1",
    "--env nowhere:Thing-v0": "no module named 'nowhere'.*PYTHONPATH",
    "--algo ppo": "Choose from: auto, nes, .* ga",
    "--algo CMA": "Did you mean 'cmaes'",
    "--preset Hoper-v5": "Did you mean 'Hopper-v5'",
    "--config missing.toml": "cannot read missing.toml",
    "--config ''": "Specify a TOML file",
    "--population 1": "integer from 2",
    "--generations 2.5": "integer from 1",
    "--steps 1,000": "integer from 1",
    "--seed -1": "integer from 0",
    "--sigma 0": "number at least 1e-30",
    "--target nan": "--target takes a number",
    "--time-limit soon": "such as 3600, 90m",
    "--vary mass=2:1": "LOW at most HIGH",
    "--env-arg gravity": "KEY=VALUE",
    "--dim 3": "needs --objective",
    "--policy linear --hidden 4": "Use --policy mlp",
    "--objective objectives:sphere": "needs --dim",
    "--objective objectives:sphre --dim 2": "Did you mean 'sphere'",
    "--objective ./objectives.py:sphere --dim 2": "as `import` would",
    f"{SPHERE} --env CartPole-v1": "cannot be combined with --objective",
    f"{SPHERE} --preset Hopper-v5": "Remove --preset",
    f"{SPHERE} --start 1 2": "start has 2 entries, and dim is 5",
    f"{SPHERE} --sigma 1 2": "sigma has 2 entries, and dim is 5",
    f"{SPHERE} --bounds 1:0": "LOW below HIGH",
    f"{SPHERE} --bounds 0 1": "--bounds takes LOW:HIGH",
    f"{SPHERE} --bounds -1:1 --start 2": r"start\[0\] is 2.0, outside its bounds -1:1",
    f"{SPHERE} --integers 5": "index 5, and dim is 5",
    f"{SPHERE} --integers 0 --smoothing 0.5": "--smoothing 0.5 averages points",
    f"{SPHERE} --objective-arg scale=2": "'scale'.*Correct --objective-arg",
    f"{SPHERE} --dim 1e4 --algo ga --population 1e4 --restarts 9": "GB.*fewer --restarts",
    "--bounds 0:1": "--bounds needs --objective",
    f"{SPHERE} --algo objectives:sphere": "not a subclass of mpi_es.strategies.Strategy",
    f"{SPHERE} --algo black_boxes:Strategy": "abstract.*sample, update",
    f"{SPHERE} --algo black_boxes:ReservedSettingStrategy": "episodes.*reserved name",
    f"{SPHERE} --algo black_boxes:HillClimber --decay 2": "decay takes a number.*at most 1",
    f"{SPHERE} --algo black_boxes:HillClimber --decai 1": "Did you mean '--decay'",
    f"{SPHERE} --algo black_boxes:HillClimber --momentum 0": "HillClimber has no setting",
    f"{SPHERE} --algo nes --population 7": "Use 8",
    f"{SPHERE} --algo ga --momentum 0.5": "ga has no setting 'momentum'",
    f"{SPHERE} --out /dev/null/run": "cannot write in /dev/null/run",
    f"{SPHERE} --dim 1e6": r"needs [\d,.]+ GB.*sep-cmaes or lm-maes",
    f"{SPHERE} --dim 1e6 --algo cem-full": r"needs [\d,.]+ GB.*sep-cmaes or lm-maes",
    f"{SPHERE} --population 1e7 --episodes 1e6": "GB.*fewer --episodes",
    f"{CARTPOLE} --hidden 1e7 1e7": "GB.*fewer parameters",
    f"{CARTPOLE} --env-arg colour=red": "Correct --env-arg",
    f"{CARTPOLE} --cheap-substeps 2": "needs a MuJoCo task",
    f"{CARTPOLE} --warm-start nowhere": "no run at nowhere",
    "--env Pendulum-v1 --env-arg g=9,81": "g takes a number",
    "--env InvertedPendulum-v5 --env-arg frame_skip=0": "Correct --env-arg",
    "--env InvertedPendulum-v5 --vary mas=1:2": "Did you mean 'mass'",
    "resume nowhere": "no run at nowhere",
    "eval nowhere": "no run at nowhere",
    "eval nowhere --episodes 0": "integer from 1",
    "config nowhere --seed 1": "not both",
}


def assert_rejected(result, message):
    code, out, err = result
    assert (code, out) == (2, "")
    assert re.fullmatch(f"error: .*{message}.*\n", err), err


@pytest.mark.parametrize("line", EXPECTED_ERRORS)
def test_invalid_input_is_rejected(cli, tmp_path, line):
    assert_rejected(cli(*shlex.split(line)), EXPECTED_ERRORS[line])
    assert not list(tmp_path.iterdir())


def test_rejected_command_leaves_the_run_unchanged(cli, tmp_path):
    cli(*SPHERE.split(), "--out", "run")
    before = (file := tmp_path / "run" / "run.h5").read_bytes()
    assert_rejected(cli(*SPHERE.split(), "--out", "run"), "already holds a run. Resume it")
    assert_rejected(cli(*SPHERE.split(), "--out", file), "cannot write in")
    assert_rejected(cli("resume", "run", "--sigma", 1), "keeps its --sigma. Use --warm-start")
    assert_rejected(cli("eval", "run", "--env", "CartPole-v1"), "Remove --env")
    assert list(file.parent.iterdir()) == [file]
    assert file.read_bytes() == before


@pytest.mark.parametrize("out", [[], ["--out", "existing/new/run"], ["--out", "existing"]])
def test_late_error_removes_only_newly_created_directories(cli, tmp_path, monkeypatch, out):
    def raise_user_error(self):
        raise UserError("no room")

    monkeypatch.setattr(Setup, "prepare", raise_user_error)
    (tmp_path / "existing").mkdir()
    assert_rejected(cli(*SPHERE.split(), *out), "no room")
    assert list(tmp_path.rglob("*")) == [tmp_path / "existing"]
