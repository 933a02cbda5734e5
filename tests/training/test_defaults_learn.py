"""Every strategy learns with no tuning."""

import gymnasium
import pytest

from mpi_es.strategies import STRATEGIES


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize(
    "env", ["CartPole-v1", pytest.param("InvertedPendulum-v5", marks=pytest.mark.slow)]
)
def test_solves_from_its_own_defaults(train, env, algo):
    run = train(env=env, algo=algo, preset="none")
    assert run.attrs["stop_reason"] == "target"
    assert run.score >= 0.9 * gymnasium.spec(env).reward_threshold
