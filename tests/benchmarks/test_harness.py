"""The benchmarks' runner, result files and report."""

import contextlib
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from benchmarks.harness import create_grid, report, results, runner
from benchmarks.harness.processes import time_command

CASES = create_grid(task=["a", "b"], seed=[1, 2])


def test_the_results_page_matches_the_result_files():
    page = report.PAGE.read_text(encoding="utf-8")
    assert page == report.update_sections(page), "Run `python -m benchmarks report`."


def test_every_benchmark_has_one_section_and_every_result_file_has_a_benchmark():
    sections = report.SECTION.findall(report.PAGE.read_text(encoding="utf-8"))
    assert sorted(name for _, name, _ in sections) == runner.list_benchmarks()
    assert {path.stem for path in results.DIRECTORY.iterdir()} <= {*runner.list_benchmarks()}


@pytest.mark.parametrize("name", runner.list_benchmarks())
def test_stored_results_have_the_fields_of_their_benchmark(name):
    fields = runner.import_benchmark(name).CASES[0].keys()
    for result in results.read_results(results.get_path(name)):
        assert result.case.keys() == fields
        assert result.commit and result.machine


def test_an_edited_table_is_regenerated_and_the_prose_is_kept():
    page = "Before.\n<!-- begin bbob -->\n| edited |\n<!-- end bbob -->\nAfter."
    updated = report.update_sections(page)
    assert "edited" not in updated
    assert updated.startswith("Before.\n<!-- begin bbob -->\n")
    assert updated.endswith("\n<!-- end bbob -->\nAfter.")


def test_a_benchmark_without_results_says_so_in_one_line():
    [line] = report.format_section("bbob", []).splitlines()
    assert "no current result" in line


@pytest.fixture
def measure_cases(tmp_path, monkeypatch):
    """Run a benchmark that is interrupted after `limit` cases, and return the measured cases."""

    def measure(cases, commit="first", machine="small", limit=None):
        measured = []

        def measure_case(case, directory):
            assert not any(directory.iterdir())
            if len(measured) == limit:
                raise KeyboardInterrupt
            measured.append(case)
            return {"score": case["seed"]}

        monkeypatch.setattr(results, "get_commit", lambda: commit)
        monkeypatch.setattr(results, "describe_machine", lambda: machine)
        benchmark = SimpleNamespace(measure_case=measure_case)
        runner.measure_cases(benchmark, cases, tmp_path / "results.jsonl")
        return measured

    return measure


def test_an_interrupted_benchmark_continues_with_its_missing_cases(measure_cases, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        measure_cases(CASES, limit=3)
    assert measure_cases(CASES + CASES) == CASES[3:]
    expected = [(case, {"score": case["seed"]}, "first", "small") for case in CASES]
    assert results.read_results(tmp_path / "results.jsonl") == expected


@pytest.mark.parametrize("change", [{"commit": "second"}, {"machine": "large"}])
def test_results_of_another_commit_or_machine_are_replaced(measure_cases, tmp_path, change):
    measure_cases(CASES)
    assert measure_cases(CASES[:1], **change) == CASES[:1]
    *kept, replaced = results.read_results(tmp_path / "results.jsonl")
    assert [result.case for result in kept] == CASES[1:]
    assert change.items() <= replaced._asdict().items()


def test_cases_are_filtered_and_then_overridden():
    cases = runner.select_cases(CASES, ["task=b", "seed=1"], ["seed=7,8"])
    assert cases == [{"task": "b", "seed": 7}, {"task": "b", "seed": 8}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task=c", "Choose from: a, b"),
        ("method=a", "a field from task, seed"),
        ("task", "Expected FIELD=A,B"),
        ("seed=one", "type int for seed"),
    ],
)
def test_a_bad_selection_is_rejected(text, message):
    with pytest.raises(SystemExit, match=message):
        runner.select_cases(CASES, [text], [])


def test_a_crash_ends_the_benchmark_with_the_output():
    with pytest.raises(SystemExit, match=r"(?s)^42.*exited with code 3"):
        time_command([sys.executable, "-c", "print(6 * 7); raise SystemExit(3)"], timeout=60)


def test_a_timeout_terminates_the_workers_too(tmp_path):
    command = ["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $! >pid; wait"]
    assert time_command(command, timeout=1, cwd=tmp_path).timed_out
    worker_id, deadline = int((tmp_path / "pid").read_text()), time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(worker_id).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
