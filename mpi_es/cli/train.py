import argparse
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mpi_es.cli.flags import add_config_flags, get_specified_settings


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "train",
        description="train a policy (the default; with no flags, Hopper-v5)",
        usage="mpi-es [COMMAND] [FLAG ...]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_config_flags(parser)


def run_command(options: argparse.Namespace) -> None:
    launch_time = estimate_launch_time()
    with skip_garbage_collection():
        from mpi_es.training.api import start_run

    start_run(options.config, get_specified_settings(options), launch_time)


@contextmanager
def skip_garbage_collection() -> Iterator[None]:
    """Disable garbage collection during imports, then freeze their objects, which never die."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def estimate_launch_time() -> float:
    """Estimate the process's monotonic start time, assuming that it has been CPU-bound since."""
    return time.monotonic() - time.thread_time()
