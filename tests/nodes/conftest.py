"""Each test gets new hosts, with MPICH and then with Open MPI."""

from contextlib import ExitStack

import pytest

from tests.nodes.cluster import Cluster


@pytest.fixture(params=["mpich", "openmpi"])
def cluster(request, tmp_path):
    with ExitStack() as cleanup:
        yield (cluster := Cluster(request.param, tmp_path, cleanup))
    for job in cluster.jobs:
        job.wait_for_exit()
        print(job.output)
