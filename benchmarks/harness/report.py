"""Generate the tables and figures of docs/results.md from the result files."""

import re

from benchmarks.harness import ROOT, Fields
from benchmarks.harness.results import Result, get_path, read_results
from benchmarks.harness.runner import import_benchmark, list_benchmarks

PAGE = ROOT / "docs" / "results.md"
SECTION = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)


def list_rows(results: list[Result]) -> list[Fields]:
    return [result.case | result.values for result in results]


def format_section(name: str, results: list[Result]) -> str:
    """Return a benchmark's table, followed by its command, machines and commits."""
    command = f"`python -m benchmarks run {name}`"
    if not results:
        return f"This benchmark has no current result. {command} measures it."
    table = import_benchmark(name).format_table(list_rows(results))
    machines = "; ".join(sorted({result.machine for result in results}))
    commits = ", ".join(sorted({result.commit for result in results}))
    return f"{table}\n\nCommand: {command}. Machine: {machines}. Measured at: {commits}."


def update_sections(page_text: str) -> str:
    """Return `page_text` with a generated section between each pair of markers."""

    def replace_section(match: re.Match[str]) -> str:
        begin_marker, name, end_marker = match.groups()
        return f"{begin_marker}{format_section(name, read_results(get_path(name)))}\n{end_marker}"

    return SECTION.sub(replace_section, page_text)


def write_report() -> None:
    PAGE.write_text(update_sections(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    for name in list_benchmarks():
        benchmark, rows = import_benchmark(name), list_rows(read_results(get_path(name)))
        if rows and hasattr(benchmark, "draw_figure"):
            benchmark.draw_figure(rows, PAGE.with_name(f"{name}.png"))
