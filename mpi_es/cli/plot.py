import argparse
from pathlib import Path
from typing import Any

from mpi_es.analysis.output import write_atomically
from mpi_es.cli.arguments import RUNS_HELP, add_option, add_output_option
from mpi_es.cli.reporting import report_errors, report_output
from mpi_es.config.values import choice

PANELS = ("spread", "sigma", "tasks", "time")


def add_command(commands: Any) -> None:
    parser = commands.add_parser("plot", description="draw learning curves, with seeds grouped")
    parser.add_argument("runs", metavar="RUN", nargs="+", help=RUNS_HELP)
    add_output_option(parser, ".png, .svg or .pdf (curves.png)")
    add_option(parser, "--x", choice("steps", "time", "generation"), "the x axis (steps)", "steps")
    add_option(parser, "--panels", choice(*PANELS, "all"), "additional panels", [], nargs="+")
    add_option(
        parser, "--band", choice("quartiles", "range"), "across seeds (quartiles)", "quartiles"
    )
    parser.add_argument("--log", action="store_true", help="scores on a signed logarithmic axis")


def run_command(options: argparse.Namespace) -> int:
    output_path = options.out or Path("curves.png")
    panels = PANELS if "all" in options.panels else options.panels
    with write_atomically(output_path, (".png", ".svg", ".pdf")) as temporary_path:
        from mpi_es.analysis.plot import draw_figure, read_curves, save_figure
        from mpi_es.analysis.sweep import find_run_files, read_runs

        paths = find_run_files(options.runs)
        run_curves, errors = read_runs(paths, lambda run: read_curves(run, options.x, panels))
        if not run_curves:
            report_errors(errors[:-1])
            raise errors[-1]
        figure = draw_figure(run_curves, options.x, panels, options.band, options.log)
        save_figure(figure, temporary_path)
    report_output(output_path)
    return report_errors(errors)
