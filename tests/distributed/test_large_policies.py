"""Low-rank runs under real MPI: any rank count, a kill, and nodes whose vectors differ."""

import pytest

from mpi_es import load_run
from tests.distributed.support import assert_bitwise_equal, get_saved_generations

pytestmark = pytest.mark.mpi
SHORT = "--preset none --population 20 --block-size 6 --eval-episodes 2 --final-episodes 2"
CASES = {
    "mlp": "--env CartPole-v1 --hidden 512 512 --smoothing 0.5 --horizon 30",
    "cnn": "--env environments:Square-v0",
    "module": "--env CartPole-v1 --policy examples.recurrent_policy:GRU --horizon 30",
}


@pytest.mark.parametrize("mpi", ["two-nodes"], indirect=True)
def test_three_ranks_and_a_resume_on_two_equal_one_process(mpi, cli):
    flags = *SHORT.split(), *CASES["mlp"].split()
    assert cli(*flags, "--generations", 4, "--out", "direct")[0] == 0
    mpi.start_program(3, *flags, "--generations", 2, "--out", "run").expect_success()
    mpi.start_program(2, "resume", "run", "--generations", 4).expect_success()
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "direct")
    assert not load_run(mpi.directory / "run").history["drifted"].any()


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["default"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_a_killed_run_on_three_ranks_resumes_to_the_result_of_one_process(mpi, cli, name):
    flags, directory = (*SHORT.split(), *CASES[name].split()), mpi.directory / "run"
    job = mpi.start_program(3, *flags, "--generations", 10**6, "--save-every", 0.01, "--out", "run")
    job.wait_until(lambda: get_saved_generations(directory) >= 3)
    job.kill_ranks()
    budget = "--generations", get_saved_generations(directory) + 2
    mpi.start_program(3, "resume", "run", *budget).expect_success()
    assert cli(*flags, *budget, "--out", "direct")[0] == 0
    assert_bitwise_equal(directory, mpi.directory / "direct")


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["two-nodes"], indirect=True)
def test_a_node_whose_mean_drifts_gets_that_of_rank_0(mpi):
    assert mpi.start_driver(3, "train_with_node_drift").expect_success().count("differed") == 1
    assert load_run(mpi.directory / "run").history["drifted"].tolist() == [0, 0, 1, 0]
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "reference")
