"""A vector environment that takes seeds gives one result on any rank count, and after a kill."""

import pytest

from tests.distributed.support import (
    NO_GENERATION_LIMIT,
    assert_bitwise_equal,
    get_saved_generations,
)

pytestmark = pytest.mark.mpi
SLOW_CASES = [
    "--env vector_environments:create_wrapped --env-arg mode=Disabled --metrics tilt:max",
    "--env examples.torch_simulator:Quadrotors --hidden 40 40 --perturbation-rank 1",
    "--env jax_simulator:create_points --algo nes",
    "--env ale_py:ALE/Pong-v5 --rollout vector --env-arg max_num_frames_per_episode=400 "
    "--population 6 --block-size 2 --eval-episodes 2 --final-episodes 2",
]


@pytest.mark.parametrize("mpi", ["default"], indirect=True)
@pytest.mark.parametrize(
    "flags",
    [
        "--env CartPole-v1 --rollout vector --preset none",
        *(pytest.param(flags, marks=pytest.mark.slow) for flags in SLOW_CASES),
    ],
)
def test_three_ranks_and_a_kill_give_the_result_of_one_rank(mpi, flags, cli):
    flags = "--population", 40, "--block-size", 12, *flags.split()
    job = mpi.start_program(3, *flags, *NO_GENERATION_LIMIT, "--save-every", 0.01, "--out", "run")
    job.wait_until(lambda: get_saved_generations(mpi.directory / "run") > 1)
    job.kill_ranks()
    limit = "--generations", get_saved_generations(mpi.directory / "run") + 2
    mpi.start_program(3, "resume", "run", *limit).expect_success()
    assert cli(*flags, *limit, "--out", mpi.directory / "direct")[0] == 0
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "direct")
