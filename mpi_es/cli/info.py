import argparse
from typing import Any

from mpi_es.analysis.text import format_json
from mpi_es.cli.arguments import RUNS_HELP
from mpi_es.cli.reporting import report_errors


def add_command(commands: Any) -> None:
    parser = commands.add_parser("info", description="show a run in detail, or a sweep as a table")
    parser.add_argument("runs", metavar="RUN", nargs="+", help=RUNS_HELP)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print one row per run")
    formats.add_argument("--json", action="store_true", help="print every detail of each run")


def run_command(options: argparse.Namespace) -> int:
    from mpi_es.analysis import info
    from mpi_es.analysis.summary import create_detailed_summary, create_table_summary
    from mpi_es.analysis.sweep import find_run_files, read_runs

    paths = find_run_files(options.runs)
    is_detailed = len(paths) == 1 and not options.csv
    summarize = create_detailed_summary if is_detailed or options.json else create_table_summary
    summaries, errors = read_runs(paths, summarize)
    if options.json:
        print(format_json(summaries))
    elif summaries and is_detailed:
        info.print_detail(summaries[0])
    elif summaries:
        (info.print_csv if options.csv else info.print_table)(summaries)
    return report_errors(errors)
