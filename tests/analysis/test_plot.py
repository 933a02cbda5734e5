import h5py
import numpy as np
import pytest

from mpi_es import load_run, plot_runs
from mpi_es.analysis.curves import Curve, Point, compute_band


def get_legend_labels(subfigure):
    return [text.get_text().strip() for text in subfigure.legends[0].get_texts()]


def get_dots(axes):
    return [xy for line in axes.lines if line.get_marker() == "o" for xy in line.get_xydata()]


def test_seeds_share_a_curve_and_tasks_have_separate_axes(copy_run):
    cartpole, sphere = plot_runs(
        copy_run("cartpole", "a", algo="nes", sigma=0.1),
        copy_run("cartpole", "b", algo="nes", sigma=0.1, seed=1, out="b", quiet=False, steps=99),
        copy_run("cartpole", "c", algo="nes", sigma=0.2),
        copy_run("cartpole", "d", algo="ga", sigma=0.3),
        copy_run("sphere", "e", algo="cem"),
    ).subfigs
    expected = ["nes, sigma 0.1 (2 runs)", "nes, sigma 0.2 (1 run)", "ga (1 run)"]
    assert (get_legend_labels(cartpole), get_legend_labels(sphere)) == (expected, ["cem", "target"])


def test_user_defined_settings_distinguish_groups(copy_run):
    runs = [copy_run("sphere", str(decay), algo="_mine:Search", decay=decay) for decay in (1, 2)]
    expected = ["_mine:Search, decay 1", "_mine:Search, decay 2", "target"]
    assert get_legend_labels(plot_runs(*runs).subfigs[0]) == expected


def test_minimized_run_has_separate_axes_and_keeps_its_sign(copy_run):
    runs = copy_run("minimized", "a"), copy_run("minimized", "b", minimize=False)
    minimized, _ = plot_runs(*runs).subfigs
    assert minimized.get_suptitle().endswith("minimized")
    assert get_dots(minimized.axes[0])[0][1] == pytest.approx(
        np.linalg.norm(load_run(runs[0]).parameters)
    )


@pytest.mark.parametrize(("x_name", "group_count"), [("steps", 1), ("time", 2)])
def test_rank_count_splits_groups_only_on_time_axis(copy_run, x_name, group_count):
    figure = plot_runs(copy_run("cartpole", "a"), copy_run("cartpole", "b", {"ranks": 8}), x=x_name)
    assert len(get_legend_labels(figure.subfigs[0])) == group_count


def test_ended_run_keeps_its_last_value():
    runs = [([0, 1], [0, 10]), ([0, 2, 3], [0, 8, np.nan]), ([0, 4], [0, 4]), ([], [])]
    band = compute_band([Curve(*np.array(run, float)) for run in runs], 0)
    assert band.x.tolist() == [0, 1, 2, 4] and band.median.tolist() == [0, 4, 8, 8]
    assert band.low.tolist() == [0, 1, 2, 4] and band.high.tolist() == [0, 10, 10, 10]


def test_ended_run_keeps_its_reported_score_rather_than_its_last_evaluation():
    ended = Curve(np.array([0, 1]), np.array([0, 10.0]), result=Point(1, 6.0))
    assert compute_band([ended, Curve(np.array([0, 2]), np.zeros(2))], 0).high.tolist() == [
        0,
        10,
        6,
    ]


def test_single_run_has_error_bars_and_ends_at_reported_score(copy_run):
    with h5py.File(copy_run("cartpole", "run") / "run.h5", "r+") as file:
        file["policy"].attrs.update(score=123.0, standard_error=4.0)
        file["evaluation/standard_error"][:] = 2.0
        file["evaluation/standard_error"][0] = np.nan
        run = load_run(file.filename)
        expected_bars = [
            [(x, y - 2), (x, y + 2)]
            for x, y in zip(
                file["evaluation/env_steps"][1:], file["evaluation/mean_return"][1:], strict=True
            )
        ]
    [axes], steps = plot_runs(run.path).axes, run.attrs["env_steps"]
    evaluation_bars, final_bar = (bars.get_segments() for bars in axes.collections)
    np.testing.assert_allclose(evaluation_bars, expected_bars)
    np.testing.assert_allclose(final_bar, [[(steps, 119), (steps, 127)]])
    np.testing.assert_allclose(get_dots(axes), [(steps, 123)])


def test_panels_show_run_file_values(get_trained_run):
    run, panel_names = load_run(get_trained_run("pair")), ("tasks", "spread", "sigma", "time")
    *curve_axes, time_axes = plot_runs(run.path, x="generation", panels=panel_names).axes
    expected = [run.evaluation["mean_return"], *run.evaluation["task_return"].T]
    expected += [run.history["mean_fitness"], run.history["sigma"]]
    for axes, values in zip(curve_axes, expected, strict=True):
        np.testing.assert_allclose(axes.lines[0].get_ydata(), values)
    task_scores = [get_dots(axes)[0][1] for axes in curve_axes[1:3]]
    np.testing.assert_allclose(task_scores, run.array("policy/returns").mean(axis=1))
    assert sum(bar.get_width() for bar in time_axes.patches) == pytest.approx(1)
    assert "mean over ranks" in time_axes.get_xlabel()


@pytest.mark.parametrize(("name", "signature"), [("a.PNG", b"\x89PNG"), ("a b.pdf", b"%PDF")])
def test_suffix_selects_format(cli, get_trained_run, tmp_path, name, signature):
    assert cli("plot", get_trained_run("sphere"), "--log", "--x", "time", "-o", name)[0] == 0
    assert (tmp_path / name).read_bytes().startswith(signature)


def test_dollar_signs_are_not_parsed_as_mathtext(cli, copy_run, tmp_path):
    copy_run("sphere", "runs/a", objective=r"_mine:$\bad{$", warm_start="_$x^$")
    copy_run("sphere", "runs/b", objective=r"_mine:$\bad{$")
    assert cli("plot", "runs", "-o", "a.svg")[0] == 0  # neither string is valid mathtext
    svg = (tmp_path / "a.svg").read_text()
    assert "_mine:" in svg and "warm_start _" in svg


def test_options_set_size_texts_and_limits(copy_run):
    runs = [copy_run("cartpole", str(i), algo=("nes", "ga")[i % 2], seed=i) for i in range(3)]
    options = {"xlabel": "X", "ylabel": "Y", "xlim": (5, 50), "ylim": (-1, None)}
    figure = plot_runs(runs, size=(6, 3), title="T", labels=["A", "_b"], panels="sigma", **options)
    score_axes, sigma_axes = figure.axes
    assert figure.get_size_inches().tolist() == [6, 3]
    assert (figure.get_suptitle(), figure.subfigs[0].get_suptitle()) == ("T", "")
    assert get_legend_labels(figure.subfigs[0]) == ["A", "_b"]
    assert [(x.get_xlabel(), x.get_ylabel()) for x in figure.axes] == [("X", "Y"), ("X", "σ")]
    assert score_axes.get_xlim() == sigma_axes.get_xlim() == (5, 50)
    assert sigma_axes.get_ylim()[0] > score_axes.get_ylim()[0] == -1
    assert score_axes.get_ylim()[1] > load_run(runs[0]).score


def test_flags_are_literal_text(cli, get_trained_run, tmp_path):
    flags = [x for name in ("title", "xlabel", "ylabel", "labels") for x in (f"--{name}", "$a^$")]
    flags += ["--size", 3, 2.5, "--ylim", "-1e1", "auto", "-o", "a.svg"]
    assert cli("plot", get_trained_run("sphere"), *flags)[0] == 0
    svg = (tmp_path / "a.svg").read_text()
    assert 'width="216pt" height="180pt"' in svg and svg.count("$a^$") == 4


def test_returned_figure_saves_no_type_3_fonts(get_trained_run, tmp_path):
    plot_runs(get_trained_run("sphere")).savefig(tmp_path / "a.pdf")
    assert b"/Type3" not in (tmp_path / "a.pdf").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--size 3", "--size takes a width and a height"),
        ("--size 600 400", "in inches"),
        ("--size 1 1", "Increase --size"),
        ("--xlim 2 1", "--xlim takes a lower and a higher limit"),
        ("--ylim 1 1", "--ylim takes"),
        ("--ylim 0 nan", "--ylim takes"),
        ("--labels a b", "got 2 labels for 1 group of runs"),
        ("--panels sigm", "Did you mean 'sigma'"),
    ],
)
def test_invalid_option_is_rejected(cli, get_trained_run, tmp_path, flags, message):
    exit_code, _, stderr = cli("plot", get_trained_run("sphere"), *flags.split())
    assert exit_code == 2 and message in stderr and not list(tmp_path.iterdir())


def test_unknown_keyword_is_rejected(get_trained_run):
    with pytest.raises(ValueError, match="Did you mean 'xlabel'"):
        plot_runs(get_trained_run("sphere"), x_label="X")
