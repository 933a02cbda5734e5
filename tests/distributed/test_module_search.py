"""Runs with `--module` under real MPI."""

import pytest

from tests.distributed.support import assert_bitwise_equal

pytestmark = [pytest.mark.mpi, pytest.mark.parametrize("mpi", ["default"], indirect=True)]
OBJECTIVE = "--objective", "module_objectives:compute_likelihood", "--vectorized"


def test_three_ranks_and_a_resume_on_two_equal_one_process(mpi, cli):
    flags = *OBJECTIVE, "--module", "module_objectives:LanguageModel", "--final-episodes", 3
    flags += "--population", 14, "--block-size", 3
    assert cli(*flags, "--generations", 4, "--out", "direct")[0] == 0
    mpi.start_program(3, *flags, "--generations", 2, "--out", "run").expect_success()
    mpi.start_program(2, "resume", "run", "--generations", 4).expect_success()
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "direct")


def test_a_module_that_fits_only_fewer_ranks_gets_one_message(mpi, program):
    flags = *OBJECTIVE, "--module", "module_objectives:create_large_frozen"
    done = program(*flags, ranks=3, env={"SLURM_MEM_PER_NODE": "10000"}, check=False)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.count("or fewer ranks per node") == 1
