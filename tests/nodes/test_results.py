"""Jobs on three hosts with unequal rank counts give the results of one process."""

import pytest

from mpi_es import load_run
from tests.distributed.support import SPHERE_FLAGS, assert_bitwise_equal

pytestmark = pytest.mark.nodes
SHORT_RUN = "--env CartPole-v1 --preset none --generations 3 --eval-episodes 2 --final-episodes 3"
POLICIES = {
    "small": "--algo pgpe --population 22",
    "low-rank": "--hidden 720 720 --population 28 --block-size 4 --horizon 30",
}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_run_is_bitwise_equal_to_one_process(cluster, cli, policy):
    flags = f"{SHORT_RUN} {POLICIES[policy]}".split()
    assert cli(*flags, "--out", "direct")[0] == 0
    assert "--stall-timeout" not in cluster.start_program(*flags, "--out", "run").expect_success()
    run = load_run(cluster.directory / "run")
    assert (run.attrs["ranks"], run.attrs["nodes"]) == (6, 3)
    assert bool(run.config.get("perturbation_rank")) == (policy == "low-rank")
    assert not run.history["drifted"].any()
    assert_bitwise_equal(cluster.directory / "run", cluster.directory / "direct")


def test_a_sweep_is_bitwise_equal_to_one_process(cluster, cli):
    """The second of the three groups spans two hosts."""
    arguments = ("sweep", *SPHERE_FLAGS, "--generations", 20, "--grid", "seed=0..2")
    assert cli(*arguments, "--out", "direct")[0] == 0
    assert "3 finished" in cluster.start_program(*arguments, "--out", "sweep").expect_success()
    names = [f"seed={seed}" for seed in range(3)]
    assert [load_run(cluster.directory / "sweep" / x).attrs["nodes"] for x in names] == [1, 2, 1]
    for name in names:
        assert_bitwise_equal(
            cluster.directory / "sweep" / name, cluster.directory / "direct" / name
        )


def test_only_the_first_host_needs_the_output_directory(cluster, cli):
    path = cluster.scratch_directory / "run"
    cluster.start_program(*SPHERE_FLAGS, "--generations", 3, "--out", path).expect_success()
    cluster.start_program("resume", path, "--generations", 6).expect_success()
    assert " over " in cluster.start_program("eval", path).expect_success()
    listings = [x.run_script(f"ls '{cluster.scratch_directory}'") for x in cluster.hosts.values()]
    assert listings == ["run\n", "", ""]
    cluster.hosts["alpha"].run_script(f"cp -r '{path}' '{cluster.directory}'")
    assert cli(*SPHERE_FLAGS, "--generations", 6, "--out", "direct")[0] == 0
    assert_bitwise_equal(cluster.directory / "run", cluster.directory / "direct")


def test_a_sweep_rejects_a_node_local_output_directory(cluster):
    path = cluster.scratch_directory / "sweep"
    cluster.hosts["beta"].run_script(f"mkdir '{path}'")  # the same name is not enough
    arguments = ("sweep", *SPHERE_FLAGS, "--grid", "seed=0..2", "--out", path)
    job = cluster.start_program(*arguments, rank_counts=(1, 1, 1))
    assert job.wait_for_exit() == 2, job.output
    assert job.output.count("error: rank 1 on beta and rank 2 on gamma cannot write") == 1
    assert not any(
        host.run_script(f"find '{path.parent}' -type f") for host in cluster.hosts.values()
    )
