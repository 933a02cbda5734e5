"""A queue of indices that groups of ranks share through files, so that it needs no coordinator."""

import math
import os
import shutil
import tempfile
import time
from pathlib import Path

QUEUE_PREFIX = ".queue-"
REGROUP_FILE_NAME = "regroup"
POLL_INTERVAL_SECONDS = 0.5
REGROUP_DELAY_SECONDS = 5.0  # a run that is about to end gains nothing from a relaunch


class GroupQueue:
    """A queue that one rank creates and sends to the others. Group i starts with index i."""

    def __init__(self, directory: Path, length: int, group_count: int) -> None:
        self._path = Path(tempfile.mkdtemp(prefix=QUEUE_PREFIX, dir=directory))
        self._length, self._group_count = length, group_count
        self._next_poll_time, self._regroup_time = -math.inf, math.inf
        # NFS caches a file's absence, but checks an existing file's contents whenever it is opened.
        (self._path / REGROUP_FILE_NAME).touch()

    def claim_index(self) -> int:
        """Claim the next index. An index of `length` or more means that the group is idle."""
        index = self._group_count + len(os.listdir(self._path)) - 1  # a lower bound
        while True:
            try:
                (self._path / str(index)).touch(exist_ok=False)  # atomic on NFS too
            except FileExistsError:
                index += 1
            else:
                if index == self._length + (self._group_count - 1) // 2:
                    (self._path / REGROUP_FILE_NAME).write_text("half of the groups are idle")
                return index

    def should_regroup(self) -> bool:
        """Return whether half of the groups have been idle for REGROUP_DELAY_SECONDS."""
        now = time.monotonic()
        if now > self._next_poll_time:
            self._next_poll_time = now + POLL_INTERVAL_SECONDS
            if (self._path / REGROUP_FILE_NAME).read_text():
                self._next_poll_time, self._regroup_time = math.inf, now + REGROUP_DELAY_SECONDS
        return now > self._regroup_time


def remove_queues(directory: Path) -> None:
    for path in directory.glob(f"{QUEUE_PREFIX}*"):
        shutil.rmtree(path, ignore_errors=True)
