"""`info --summary` in each of its formats."""

import csv
import io
import itertools
import json
import math
import shutil
import subprocess

import h5py
import numpy as np
import pytest

import mpi_es
from mpi_es.analysis import latex, seed_table_formats
from mpi_es.analysis.seed_table import SCORE_COLUMNS, Column, SeedTable, create_seed_summary

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SPECIAL_NAMES = [
    r"[a]\input{missing}",
    "*50%_&#$^~{",
    "a--b,,c<<d>|\"e\"''f``!`",
    "é σ 機械 😀 ą\n\n\x1b\udcff",
    "^^5cend{document}",
]


@pytest.fixture
def write_group(copy_run):
    """Copies a run once for each of `scores`, with consecutive seeds."""
    group_indices = itertools.count()

    def write(scores, kind="sphere", **settings):
        group_index = next(group_indices)
        for seed, score in enumerate(scores):
            directory = copy_run(kind, f"runs/{group_index}-{seed}", seed=seed, **settings)
            with h5py.File(directory / "run.h5", "r+") as file:
                file["policy"].attrs["score"] = score

    return write


def read_summary(cli, *arguments):
    exit_code, stdout, stderr = cli("info", *arguments, "--summary")
    assert (exit_code, stderr) == (0, "")
    return stdout


def read_records(cli, *paths):
    return json.loads(read_summary(cli, *paths, "--json"), parse_constant=pytest.fail)


@pytest.mark.parametrize("minimize", [False, True])
def test_probabilities_equal_the_fraction_of_winning_pairs(cli, write_group, minimize):
    groups = [[1, 2, 3, 9], [2, 4, math.nan], [0, 9, 9, 5], [math.nan]]
    for index, scores in enumerate(groups):
        write_group(scores, sigma=index + 1.0, minimize=minimize)
    samples = [np.nan_to_num(np.array(x) * (-1 if minimize else 1), nan=-99) for x in groups]
    records = read_records(cli, "runs")
    for first, second in itertools.permutations(range(4), 2):
        pairs = itertools.product(samples[first], samples[second])
        expected = np.mean([0.5 if a == b else a > b for a, b in pairs])
        assert records[first]["probability_over_row"][str(second + 1)] == pytest.approx(expected)
        if second == 0:
            assert records[first]["probability_of_improvement"] == pytest.approx(expected)
    low, high = records[2]["probability_of_improvement_interval"]
    assert 0 <= low < records[2]["probability_of_improvement"] < high <= 1
    assert records[0]["probability_of_improvement"] is records[3]["iqm_interval"] is None


def test_rows_are_compared_only_within_their_task(cli, write_group):
    for kind, sigma in itertools.product(("sphere", "minimized"), (0.1, 0.2)):
        write_group([sigma if kind == "sphere" else -sigma], kind, sigma=sigma)
    records = read_records(cli, "runs/0-0", "runs/3-0", "runs")
    assert [record["baseline_row"] for record in records] == [None, 1, None, 3]
    assert [record["probability_over_row"] for record in records] == [
        *({"2": 0}, {"1": 1}),
        *({"4": 1}, {"3": 0}),  # the run that was named first is the baseline
    ]


def test_all_formats_show_the_same_values(cli, write_group, tmp_path):
    write_group([-1, -2, -4, -13], algo="cem", population=8)
    write_group([-1.5, 2e9], algo="nes", population=16)
    first, second = read_records(cli, "runs")
    assert (first["mean"], first["median"], first["iqm"]) == (-5, -3, -3)
    assert first["standard_deviation"] == pytest.approx(math.sqrt(30))
    assert mpi_es.load_sweep(tmp_path / "runs").summarize()[1]["iqm"] == second["iqm"]

    rows = list(csv.DictReader(io.StringIO(read_summary(cli, "runs", "--csv"))))
    assert [(x["config.algo"], x["config.population"]) for x in rows] == [
        ("cem", "8"),
        ("nes", "16"),
    ]
    assert [float(rows[0][f"iqm_interval.{x}"]) for x in ("low", "high")] == first["iqm_interval"]
    assert [row["probability_over_row.1"] for row in rows] == ["", "0.875"]

    header, _, row, _ = read_summary(cli, "runs").splitlines()
    assert header.split()[:2] == ["--algo", "seeds"]  # the population follows from algo
    assert " ".join(row.split()) == "nes 2 2 1e+09 1e+09 -1.5 to 2e+09 100% 0.88 0.50 to 1.00"
    expected = r"$1\times10^{9}$ & [$-1.5$, $2\times10^{9}$] & $100\%$ & $0.88$ & [$0.50$, $1.00$]"
    assert expected in read_summary(cli, "runs", "--latex")


def test_single_run_gives_one_row(cli, get_trained_run):
    header, row = read_summary(cli, get_trained_run("cartpole")).splitlines()
    assert "interval" not in header and row.split()[1:3] == ["1", "1"]


def test_additional_column_appears_in_every_format(get_trained_run):
    column = Column("=energy_%", lambda row: 12.5, "energy_%")
    summary = create_seed_summary(mpi_es.load_run(get_trained_run("sphere")))
    table = SeedTable([summary], [*SCORE_COLUMNS, column])
    assert table.create_records()[0]["=energy_%"] == 12.5
    assert next(csv.DictReader(io.StringIO(seed_table_formats.format_csv(table))))["'=energy_%"]
    assert seed_table_formats.format_text(table).endswith("12.5")
    assert r"energy\_\% \\" in seed_table_formats.format_latex(table)


def test_csv_escapes_formulas_in_tasks_and_settings(cli, write_group):
    write_group([-1], objective="=f:g", preset="＋1")
    write_group([-1], preset="@a")
    first, second = csv.DictReader(io.StringIO(read_summary(cli, "runs", "--csv")))
    assert (first["task"], first["config.objective"], first["iqm"]) == ("'=f:g", "'=f:g", "-1.0")
    assert (first["config.preset"], second["config.preset"]) == ("'＋1", "'@a")


def test_latex_without_summary_is_rejected(cli):
    exit_code, _, stderr = cli("info", "runs", "--latex")
    assert exit_code == 2 and "Add --summary" in stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"[a]\b{c}", r"{[}a]\textbackslash{}b\{c\}"),
        ("*5%_&#$^~", r"{*}5\%\_\&\#\$\textasciicircum{}\textasciitilde{}"),
        ("a--1<b", r"a-{\kern0pt}-1\textless{}b"),
        ("e\u0301σ\n", r"\'{e}\textbackslash{}u03c3\textbackslash{}n"),
    ],
)
def test_latex_escapes_special_characters(text, expected):
    assert latex.escape_text(text) == expected


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_table_compiles_with_any_names(cli, write_group, tmp_path):
    for name in SPECIAL_NAMES:
        write_group([math.nan, -1e-9, 3e12], algo=name, **{name: 1})
    write_group([1], algo=SPECIAL_NAMES[0], **{SPECIAL_NAMES[0]: SPECIAL_NAMES[1]})
    (tmp_path / "table.tex").write_text(read_summary(cli, "runs", "--latex"), "ascii")
    document = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")
