import argparse
from typing import Any

from mpi_es.analysis.output import write_atomically
from mpi_es.analysis.text import escape_unprintable
from mpi_es.cli.arguments import RUN_HELP, add_output_option
from mpi_es.cli.reporting import report_output
from mpi_es.storage import EXPORT_SUFFIXES


def add_command(commands: Any) -> None:
    parser = commands.add_parser("export", description="save the best policy for other tools")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    add_output_option(parser, ".npz, .onnx or .safetensors (RUN/policy.npz)")
    parser.add_argument("--policy", metavar="MODULE:FACTORY", help="for your own PyTorch module")


def run_command(options: argparse.Namespace) -> None:
    from mpi_es.analysis.robot_constants import list_robot_notes
    from mpi_es.storage.reader import Run

    run = Run(options.run)
    output_path = options.out or run.folder / "policy.npz"
    with write_atomically(output_path, EXPORT_SUFFIXES) as temporary_path:
        from mpi_es.analysis.export import export_policy

        export_policy(run, temporary_path, options.policy)
    report_output(output_path)
    for note in list_robot_notes(run):
        print(escape_unprintable(f"note: {note}"))
