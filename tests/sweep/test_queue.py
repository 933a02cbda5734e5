"""The queue that a sweep's groups share through files."""

import copy
import os

from mpi_es.distributed import group_queue


def test_a_regroup_is_noticed_where_the_absence_of_files_is_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(group_queue, "POLL_INTERVAL_SECONDS", -1.0)
    monkeypatch.setattr(group_queue, "REGROUP_DELAY_SECONDS", -1.0)
    queue = group_queue.GroupQueue(tmp_path, length=5, group_count=4)
    remote_queue, initial_paths = copy.copy(queue), set(map(str, tmp_path.rglob("*")))

    def poll_as_nfs_client():
        """The client does not see the files that other clients have created since."""
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", stat_initial_path)
            return remote_queue.should_regroup()

    def stat_initial_path(path, stat=os.stat, **options):
        return stat(path if str(path) in initial_paths else tmp_path / "absent", **options)

    events = [(queue.claim_index(), poll_as_nfs_client()) for _ in range(3)]
    assert events == [(4, False), (5, False), (6, True)]
