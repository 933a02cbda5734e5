import argparse
from typing import Any

from mpi_es.analysis.text import format_json
from mpi_es.cli.arguments import RUNS_HELP
from mpi_es.cli.reporting import report_errors
from mpi_es.errors import UserError


def add_command(commands: Any) -> None:
    parser = commands.add_parser("info", description="show a run in detail, or a sweep as a table")
    parser.add_argument("runs", metavar="RUN", nargs="+", help=RUNS_HELP)
    parser.add_argument("--summary", action="store_true", help="print statistics over seeds")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="one row per run, or the summary")
    formats.add_argument("--json", action="store_true", help="every detail, or the summary")
    formats.add_argument("--latex", action="store_true", help="the summary as a LaTeX table")


def run_command(options: argparse.Namespace) -> int:
    from mpi_es.analysis import info
    from mpi_es.analysis.seed_table import create_seed_summary
    from mpi_es.analysis.summary import create_detailed_summary, create_table_summary
    from mpi_es.analysis.sweep import find_run_files, read_runs

    if options.latex and not options.summary:
        raise UserError("--latex formats the table over seeds. Add --summary.")
    paths = find_run_files(options.runs)
    is_detailed = len(paths) == 1 and not options.csv
    summarize = create_detailed_summary if is_detailed or options.json else create_table_summary
    summaries, errors = read_runs(paths, create_seed_summary if options.summary else summarize)
    if options.summary and summaries:
        print(_format_seed_table(summaries, options))
    elif options.json:
        print(format_json(summaries))
    elif summaries and is_detailed:
        info.print_detail(summaries[0])
    elif summaries:
        (info.print_csv if options.csv else info.print_table)(summaries)
    return report_errors(errors)


def _format_seed_table(summaries: list[dict[str, Any]], options: argparse.Namespace) -> str:
    from mpi_es.analysis.seed_table import SeedTable
    from mpi_es.analysis.seed_table_formats import format_csv, format_latex, format_text

    table = SeedTable(summaries)
    if options.json:
        return format_json(table.create_records())
    return (format_csv if options.csv else format_latex if options.latex else format_text)(table)
