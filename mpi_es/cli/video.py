import argparse
from typing import Any

from mpi_es.analysis.output import write_atomically
from mpi_es.cli.arguments import RUN_HELP, add_option, add_output_option
from mpi_es.cli.reporting import report_output
from mpi_es.config.values import count, number, text


def add_command(commands: Any) -> None:
    parser = commands.add_parser("video", description="record an episode of the best policy")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    add_output_option(parser, ".mp4 or .gif (RUN/video.mp4)")
    add_option(parser, "--env", text("ID"), "another environment (the run's first)")
    add_option(parser, "--seed", count(0, 2**32 - 1), "seeds the episode (0)", 0)
    add_option(parser, "--seconds", number(high=1e6, above=0), "maximum length (MP4: 20; GIF: 6)")
    add_option(parser, "--size", count(16, 4096), "longer side in pixels (MP4: 480; GIF: 320)")
    add_option(
        parser, "--camera", text("NAME"), "a MuJoCo camera, follow or free (one that follows)"
    )


def run_command(options: argparse.Namespace) -> None:
    from mpi_es.storage.reader import Run

    run = Run(options.run)
    output_path = options.out or run.folder / "video.mp4"
    with write_atomically(output_path, (".mp4", ".gif")) as temporary_path:
        from mpi_es.analysis.video import record_video

        description = record_video(
            run,
            temporary_path,
            options.env,
            options.seed,
            options.seconds,
            options.size,
            options.camera,
        )
    report_output(output_path, f": {description}")
