"""Objectives that move the files of the run `./run` while it trains."""

import contextlib
import itertools
import os

from objectives import sphere

CALL_COUNTER = itertools.count(1)


def move_run_file(x):
    return _rename_after_first_generations("run/run.h5", "moved.h5", x)


def rename_run_directory(x):
    return _rename_after_first_generations("run", "renamed", x)


def _rename_after_first_generations(source, destination, x):
    if next(CALL_COUNTER) >= 40 and not os.path.exists(destination):
        with contextlib.suppress(FileNotFoundError):  # another rank was first
            os.rename(source, destination)
    return sphere(x)
