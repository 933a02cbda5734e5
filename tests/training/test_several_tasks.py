"""Several environments, and domain randomization."""

import gymnasium
import numpy as np
import pytest

import mpi_es
from tests.training.support import PENDULUM, SHORT


class GoalEnv(gymnasium.Env):
    """One step, whose reward rises near `goal`."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, goal=0.0, weight=1.0):
        self.goal, self.weight = goal, weight

    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {}

    def step(self, action):
        return np.zeros(1), -self.weight * (action[0] - self.goal) ** 2, True, False, {}


@pytest.mark.parametrize(
    ("aggregate", "combine", "best"), [("mean", np.mean, 0.48), ("worst", np.min, 0.4)]
)
def test_the_search_finds_the_best_compromise(train, register, aggregate, combine, best):
    envs = [
        register("Near-v0", GoalEnv),
        register("Far-v0", GoalEnv, kwargs={"goal": 0.6, "weight": 4}),
    ]
    run = train(SHORT, env=envs, aggregate=aggregate, algo="cmaes", generations=60)
    assert run.policy()(np.zeros(1))[0] == pytest.approx(best, abs=0.01)
    by_task = run.evaluation["task_return"]
    assert by_task[0] == pytest.approx([0, -4 * 0.6**2])
    assert run.evaluation["mean_return"] == pytest.approx(combine(by_task, axis=1))
    assert run.score == pytest.approx(combine(run.array("policy/returns").mean(axis=1)))


def test_spaces_that_differ_are_rejected_briefly(train):
    with pytest.raises(mpi_es.UserError, match=r"CartPole-v1 .* Tetris-v0 .* same spaces") as error:
        train(SHORT, env=["CartPole-v1", "Tetris-v0"])
    assert len(str(error.value)) < 500


def test_members_share_samples_and_scores_are_unrandomized(train, register):
    frozen = SHORT | {"sigma": 1e-9, "env": register("Goal-v0", GoalEnv)}
    run = train(frozen, vary="goal=0.5:1", draws=2)
    fitness = run.history["fitness"]
    assert ((fitness >= -1) & (fitness <= -0.25)).all()
    assert np.ptp(fitness, axis=1).max() < 1e-6 < np.abs(np.diff(fitness[:, 0])).min()
    assert run.score == pytest.approx(0, abs=1e-9)


def test_a_varied_model_stays_on_the_compiled_back_end(train):
    light, heavy = (train(PENDULUM, vary={"gravity": (g, g)}, sigma=1e-9) for g in (0.1, 3))
    assert light.attrs["rollout"] == "compiled"
    assert light.history["mean_fitness"][0] > 2 * heavy.history["mean_fitness"][0]
    assert light.evaluation["mean_return"][0] == heavy.evaluation["mean_return"][0]
