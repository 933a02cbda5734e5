import argparse
import warnings
from pathlib import Path
from typing import Any

from mpi_es.analysis.output import write_atomically
from mpi_es.analysis.plot_options import PLOT_FIELDS, parse_plot_options
from mpi_es.cli.arguments import RUNS_HELP, add_output_option
from mpi_es.cli.reporting import report_errors, report_output
from mpi_es.errors import UserError

MAX_DPI, MAX_PIXELS = 200, 8000


def add_command(commands: Any) -> None:
    parser = commands.add_parser("plot", description="draw learning curves, with seeds grouped")
    parser.add_argument("runs", metavar="RUN", nargs="+", help=RUNS_HELP)
    add_output_option(parser, ".png, .svg or .pdf (curves.png)")
    for name, field in PLOT_FIELDS.items():
        value_type = field.metadata["value_type"]
        keywords: dict[str, Any] = {"action": "store_true"}
        if value_type.metavar:
            keywords = {"metavar": value_type.metavar, "nargs": "+" if value_type.is_list else None}
        parser.add_argument(f"--{name}", help=field.metadata["help"], **keywords)


def run_command(options: argparse.Namespace) -> int:
    output_path = options.out or Path("curves.png")
    plot_options = parse_plot_options({name: vars(options)[name] for name in PLOT_FIELDS}, "--")
    with write_atomically(output_path, (".png", ".svg", ".pdf")) as temporary_path:
        from mpi_es.analysis.plot import draw_figure, read_curves
        from mpi_es.analysis.sweep import find_run_files, read_runs

        paths = find_run_files(options.runs)
        run_curves, errors = read_runs(paths, lambda run: read_curves(run, plot_options))
        if not run_curves:
            report_errors(errors[:-1])
            raise errors[-1]
        figure = draw_figure(run_curves, plot_options)
        dpi = min(MAX_DPI, MAX_PIXELS / max(figure.get_size_inches()))
        with warnings.catch_warnings():
            if plot_options.size:
                warnings.filterwarnings("error", "constrained_layout not applied")
            try:
                figure.savefig(temporary_path, dpi=dpi)
            except UserWarning:
                raise UserError(
                    "the legend and labels leave no space for the axes. Increase --size, or plot "
                    "fewer runs or --panels."
                ) from None
    report_output(output_path)
    return report_errors(errors)
