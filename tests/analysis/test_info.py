import csv
import io
import json
import math

import h5py
import pytest

from mpi_es import formats, load_run


def parse_strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_single_run_shows_held_out_score_per_task(cli, get_trained_run):
    run = load_run(get_trained_run("pair"))
    exit_code, stdout, _ = cli("info", run.path)
    assert (
        exit_code == 0
        and "finished (generations)" in stdout
        and "over 2 held-out episodes" in stdout
    )
    for task, returns in zip(run.tasks, run.array("policy/returns"), strict=True):
        assert f"{task}: {formats.format_score(returns.mean())}" in stdout


def test_time_to_target_requires_reached_target(cli, get_trained_run):
    reached, other = parse_strict_json(
        cli("info", get_trained_run("sphere"), get_trained_run("cartpole"), "--json")[1]
    )
    assert reached["env_steps_to_target"] == 8 * reached["generations"]
    assert 0 < reached["seconds_to_target"] < reached["wall_seconds_to_target"]
    assert other["env_steps_to_target"] is None
    duration = formats.format_duration(reached["wall_seconds_to_target"])
    expected = f"-2.5, reached after {duration} and {reached['env_steps_to_target']} steps"
    assert expected in cli("info", get_trained_run("sphere"))[1]


def test_sweep_lists_each_run_once_with_differing_settings(cli, copy_run):
    for seed in (10, 2):
        copy_run("cartpole", f"a sweep/deep/seed{seed}", seed=seed, sigma=1 / seed, out=str(seed))
    heading, *rows = cli("info", "a sweep", "a sweep/deep/seed2/run.h5")[1].splitlines()
    assert [word for word in heading.split() if word.startswith("--")] == ["--sigma", "--seed"]
    assert [row.split()[:3] for row in rows] == [["seed2", "0.5", "2"], ["seed10", "0.1", "10"]]


@pytest.mark.parametrize("command", ["info", "plot"])
def test_damaged_file_does_not_hide_other_runs(cli, copy_run, command):
    copy_run("cartpole", "runs/good")
    bad = copy_run("cartpole", "runs/bad") / "run.h5"
    bad.write_bytes(bad.read_bytes()[:5000])
    exit_code, stdout, stderr = cli(command, "runs", "missing")
    assert exit_code == 2 and ("good" if command == "info" else "wrote curves.png") in stdout
    assert "bad/run.h5 is damaged" in stderr and "no run at missing" in stderr


def test_csv_escapes_formulas_but_not_negative_numbers(cli, copy_run):
    run = copy_run("sphere", "=cmd()", preset='@a,"b"', target=-1.5)
    copy_run("sphere", "plain")
    row, _ = csv.DictReader(io.StringIO(cli("info", "=cmd()", "plain", "--csv")[1]))
    assert (row["run"], row["config.preset"]) == ("'=cmd()", '\'@a,"b"')
    assert float(row["score"]) == load_run(run).score < 0 and row["config.target"] == "-1.5"


@pytest.mark.parametrize("others", [[], ["plain"], ["missing\x1b[2J"]])
def test_control_characters_are_escaped(cli, copy_run, others):
    run = copy_run("sphere", "é\x1b[2J", {"notes": json.dumps(["\x1b[31m"])})
    copy_run("sphere", "plain")
    _, stdout, stderr = cli("info", run.name, *others)
    assert "\x1b" not in stdout + stderr and r"é\x1b[2J" in stdout


def test_minimized_objective_keeps_its_sign_and_shows_best_point(cli, get_trained_run):
    run = load_run(get_trained_run("minimized"))
    lines = {line[:10].strip(): line[10:] for line in cli("info", run.path)[1].splitlines()}
    best_point = [float(word) for word in lines["best x"].split()]
    assert lines["task"].endswith("minimized")
    assert best_point == pytest.approx(run.parameters, rel=1e-5)
    assert float(lines["score"].split()[0]) == pytest.approx(math.hypot(*best_point), rel=1e-3)


def test_long_best_point_is_omitted(cli, copy_run):
    assert "best x" not in cli("info", copy_run("sphere", "run", dim=1000))[1]


def test_per_coordinate_sigma_and_user_defined_settings_are_shown(cli, copy_run):
    for name, decay in (("a", 0.5), ("b", 0.25)):
        copy_run("sphere", name, algo="custom:Search", sigma=[0.1, 2.0, 3.0], step_decay=decay)
    assert "custom:Search, population 8, sigma 0.1 2.0 3.0, step_decay 0.5" in cli("info", "a")[1]
    assert cli("info", "a", "b")[1].split()[:2] == ["run", "--step-decay"]


def test_skipped_and_truncated_episodes_are_counted(cli, copy_run):
    with h5py.File(copy_run("cartpole", "a") / "run.h5", "r+") as file:
        file["history/failed"][:], file["history/timed_out"][0] = 2, 1
        file["policy"].attrs["truncated"] = 4
    detail, table = cli("info", "a")[1], cli("info", "a", copy_run("cartpole", "b"))[1]
    assert "6 episodes raised an error" in detail and "1 episode timed out" in detail
    assert "4 episodes truncated" in detail and "truncated at the step limit" in table
    assert not {"skipped", "truncated"} & set(cli("info", "b")[1].split())


def copy_with_score(copy_run, name, score, attrs=(), **settings):
    with h5py.File(copy_run("sphere", f"runs/{name}", attrs, **settings) / "run.h5", "r+") as file:
        file["policy"].attrs["score"] = score


def read_seed_table(cli):
    return [line.split() for line in cli("info", "runs")[1].split("\n\n")[1].splitlines()]


@pytest.mark.parametrize(
    ("minimize", "expected_median", "expected_mean"), [(False, "2", "2.333"), (True, "4", "5")]
)
def test_seed_without_score_counts_as_worst(
    cli, copy_run, minimize, expected_median, expected_mean
):
    for seed, score in enumerate([1, 2, 4, 9]):
        reason = "target" if seed < 3 else "generations"
        copy_with_score(
            copy_run, seed, score, {"stop_reason": reason}, seed=seed, minimize=minimize
        )
    failure = {"status": "failed", "stop_reason": "RuntimeError"}
    copy_with_score(copy_run, "failed", math.nan, failure, seed=9, minimize=minimize)
    row = read_seed_table(cli)[1]
    assert row[:4] == ["5", "4", expected_median, expected_mean] and row[-1] == "60%"
    assert ("inf" if minimize else "-inf") in row[4:7]


def test_groups_differ_in_budget_and_count_each_seed_once(cli, copy_run):
    for name, seed, steps in (("a", 0, 100), ("b", 1, 100), ("c", 1, 100), ("d", 0, 200)):
        copy_with_score(copy_run, name, 1 + seed, seed=seed, steps=steps, target=None, out=name)
    heading, *rows = read_seed_table(cli)
    assert heading[:2] == ["--steps", "seeds"]
    assert [" ".join(row) for row in rows] == ["100 2 2 1.5 1.5 1 to 2 -", "200 1 1 1 1 - -"]
