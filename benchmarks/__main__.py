"""Measure a benchmark's missing cases, or generate the tables of docs/results.md."""

import argparse
import os
import signal
import sys
from pathlib import Path

from benchmarks.harness import report, results, runner


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("report", help="write the tables and figures of docs/results.md")
    run = commands.add_parser("run", help="measure the cases that have no current result")
    run.add_argument("benchmark", choices=runner.list_benchmarks())
    fields = {"nargs": "+", "default": [], "metavar": "FIELD=A,B"}
    run.add_argument("--only", **fields, help="select the cases that have one of these values")
    run.add_argument("--set", **fields, help="measure the selected cases with these values")
    run.add_argument("--results", type=Path, default=results.DIRECTORY, metavar="DIRECTORY")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    if options.command == "report":
        report.write_report()
        return
    # SIGTERM raises KeyboardInterrupt, so that the measured process is terminated too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    benchmark = runner.import_benchmark(options.benchmark)
    cases = runner.select_cases(benchmark.CASES, options.only, options.set)
    path = results.get_path(options.benchmark, options.results)
    try:
        runner.measure_cases(benchmark, cases, path)
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command continues with the case that was running.")
    print(report.format_section(options.benchmark, results.read_results(path)))


if __name__ == "__main__":
    os.environ.setdefault("MUJOCO_GL", "disable")  # Or importing dm_control opens a display.
    main()
