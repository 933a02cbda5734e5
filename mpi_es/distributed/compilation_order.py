"""Lets all ranks start up concurrently, while only one rank of each node compiles.

The ranks make the same sequence of compiler calls, each of which compiles a kernel or loads it. A
rank starts its nth call once its node's first rank has ended its own, and so finds it in the cache.
"""

import itertools
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.compilation import hook_compiler_calls

T = TypeVar("T")
POLL_SECONDS = 0.002


def run_compiling_once_per_node(communicator: Communicator, function: Callable[[], T]) -> T:
    """Run `function` on every rank. One rank's UserError is raised on all."""
    ended_count, call_indices = communicator.allocate_shared_array(1, np.int64), itertools.count()

    def count_call() -> None:
        ended_count[0] += 1

    def wait_for_call() -> None:
        call_index = next(call_indices)
        while ended_count[0] <= call_index:
            communicator.control.poll()
            time.sleep(POLL_SECONDS)

    def run_in_order() -> T:
        if communicator.node_rank:
            with hook_compiler_calls(before=wait_for_call):
                return function()
        try:
            with hook_compiler_calls(after=count_call):
                return function()
        finally:  # an error, or a different sequence of calls, must not block the other ranks
            ended_count[0] = np.iinfo(np.int64).max

    return communicator.run_on_all(run_in_order)
