"""Metrics in the run file, callbacks, `info`, `eval` and `plot`."""

import csv
import json

import numpy as np
import pytest

import mpi_es
from mpi_es.analysis.pareto import find_front
from mpi_es.cli.main import main

ENV = "constrained_problems:Throttle"
LIMITS = (-1, 0.25, 1, 2)
ODD_NAME = "a/b_%$"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("front")
    grid = "constraints=" + ",".join(f"energy<={limit}" for limit in LIMITS)
    flags = ["--env", ENV, "--algo", "cmaes", "--generations", "40", "--quiet"]
    flags += ["--metrics", f"{ODD_NAME}:mean", "--grid", grid, "--out", str(directory)]
    assert main(["sweep", *flags]) == 0
    return directory


def find_run(sweep, limit):
    [run] = [x for x in mpi_es.load_sweep(sweep) if x.config["constraints"] == [f"energy<={limit}"]]
    return run


class Recorder(mpi_es.Callback):
    def on_generation(self, record):
        self.generation = record

    def on_evaluation(self, record):
        self.evaluation = record


def test_metrics_reach_callbacks_the_tables_and_tensorboard(tmp_path, monkeypatch):
    tensorboard, tags, recorder = pytest.importorskip("tensorboardX"), set(), Recorder()
    monkeypatch.setattr(tensorboard.SummaryWriter, "add_scalar", lambda _, tag, *x: tags.add(tag))
    settings = {"generations": 3, "tensorboard": True, "out": tmp_path, "quiet": True}
    run = mpi_es.train(env=ENV, metrics=ODD_NAME, callbacks=[recorder], **settings)
    column = "metric_a.b_%$"  # this metric is the reward
    np.testing.assert_allclose(run.evaluation[column], run.evaluation["mean_return"])
    assert run.metrics[ODD_NAME] == pytest.approx(run.score) and run.feasible is None
    assert recorder.evaluation[column] == run.evaluation[column][-1]
    assert recorder.generation[column] == run.history[column][-1]
    assert {f"history/{column}", f"evaluation/{column}"} <= tags


def test_success_is_collected_without_a_request(tmp_path):
    settings = {"algo": "cmaes", "population": 16, "generations": 8, "quiet": True}
    run = mpi_es.train(env=ENV, out=tmp_path / "reported", **settings)
    assert run.metrics == {"is_success": 1.0}
    rates = run.history["metric_is_success"]
    assert ((rates > 0) & (rates < 1)).any()  # an episode without the key has failed
    silent = mpi_es.train(env="environments:CounterEnv", out=tmp_path / "silent", **settings)
    assert silent.metrics == {} and "metric_is_success" not in silent.history


def test_info_shows_metrics_and_feasibility(cli, sweep):
    detail = cli("info", find_run(sweep, 1).folder)[1]
    assert f"energy {find_run(sweep, 1).metrics['energy']:.4g} ± 0" in detail
    assert "feasible: the held-out episodes meet energy<=1" in detail
    assert cli("info", sweep)[1].count("!") == 2  # one run, and the footnote
    rows = list(csv.DictReader(cli("info", sweep, "--csv")[1].splitlines()))
    values = {x["config.constraints"]: (x["feasible"], float(x["metric.energy"])) for x in rows}
    assert values["energy<=2"] == ("True", find_run(sweep, 2).metrics["energy"])
    assert values["energy<=-1"][0] == "False"


def test_the_summary_has_a_column_per_metric(cli, sweep):
    rows = json.loads(cli("info", sweep, "--summary", "--json")[1])
    assert sorted(row["feasible_rate"] for row in rows) == [0, 1, 1, 1]
    assert all(row[f"metric.{ODD_NAME}"] == pytest.approx(row["mean"] / 4) for row in rows)
    table = cli("info", sweep, "--summary", "--latex")[1]
    assert r"a/b\_\%\$" in table and r"energy\textless{}=0.25" in table


def test_eval_reports_the_runs_metrics_or_others(cli, sweep):
    run = find_run(sweep, 1)
    [result] = json.loads(cli("eval", run.folder, "--json", "--episodes", 2)[1])
    assert result["metrics"] == pytest.approx(run.metrics) and result["feasible"]
    output = cli("eval", run.folder, "--metrics", "crashes", "--episodes", 2)[1]
    assert "crashes 0 ± 0" in output and "feasible" not in output


def test_the_front_joins_the_runs_of_all_limits(sweep):
    [axes] = mpi_es.plot_runs(sweep, pareto="energy").subfigs[0].axes
    energies, scores = axes.lines[0].get_data()
    np.testing.assert_allclose(energies, [0, *LIMITS[1:]], rtol=0.1, atol=0.01)
    np.testing.assert_allclose(scores, 2 * np.sqrt(energies), atol=0.1)
    assert axes.get_xlabel() == "energy"


def test_dominated_and_invalid_points_are_not_on_the_front():
    points = np.array([[0, 3], [1, 1], [2, 2], [2, 1], [np.nan, 9], [3, np.nan], [3, 0]])
    assert find_front(points) == [6, 2, 0]


def test_a_metrics_panel_shows_each_limit(sweep):
    all_axes = mpi_es.plot_runs(sweep, panels="metrics").subfigs[0].axes
    [axes] = [x for x in all_axes if x.get_ylabel() == "energy"]
    assert {x.get_ydata()[0] for x in axes.lines if x.get_linestyle() == ":"} == set(LIMITS)


def test_an_unknown_metric_is_reported_once(cli, sweep):
    code, _, error = cli("plot", sweep, "--pareto", "enrgy")
    assert code and error.count("error:") == 1
    assert "no metric 'enrgy'" in error and "energy" in error
