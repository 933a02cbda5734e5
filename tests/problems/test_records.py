"""Step limits, statuses and behavior descriptors."""

import gymnasium
import numpy as np
import pytest
from environments import CounterEnv, make_limited_counter
from gymnasium.envs.classic_control import PendulumEnv

import mpi_es
from mpi_es.errors import UserError
from mpi_es.problems import environment
from mpi_es.problems.batch import Task
from mpi_es.problems.records import METRICS, STATUS, STEPS, Status
from mpi_es.tasks.randomization import RandomizationSample


def test_an_episode_without_a_step_limit_runs_to_its_end(create_problem):
    problem = create_problem(CounterEnv, env_arg={"length": 3000, "final_reward": -6000})
    assert (problem.step_limit, problem.search_step_limit) == (None, 1000)
    assert "has no step limit" in problem.notes[0]
    assert problem.run_seeds([0]).tolist() == [[-3000, 3000, Status.COMPLETED]]
    assert problem.run_seeds([0], horizon=1000).tolist() == [[1000, 1000, Status.COMPLETED]]


def test_an_endless_episode_is_truncated(
    create_problem, register_environment, rollout, monkeypatch
):
    monkeypatch.setattr(environment, "MAX_EPISODE_STEPS", 1200)
    problem = create_problem(register_environment(PendulumEnv), rollout=rollout)
    assert problem.environments[0].is_compiled == (rollout == "auto")
    assert problem.run_seeds([0])[0, STEPS:].tolist() == [1200, Status.TRUNCATED]
    assert problem.run_seeds([0], horizon=5000)[0, STEPS:].tolist() == [1200, Status.TRUNCATED]
    assert problem.run_seeds([0], horizon=50)[0, STEPS:].tolist() == [50, Status.COMPLETED]


def test_termination_in_the_last_allowed_step_is_not_truncation(create_problem, monkeypatch):
    monkeypatch.setattr(environment, "MAX_EPISODE_STEPS", 5)
    assert create_problem(CounterEnv).run_seeds([0]).tolist() == [[5, 5, Status.COMPLETED]]


def test_a_step_limit_or_ends_by_itself_lifts_both_caps(create_problem, monkeypatch):
    monkeypatch.setattr(environment, "MAX_EPISODE_STEPS", 2)
    limited = create_problem(make_limited_counter)
    monkeypatch.setattr(CounterEnv, "metadata", {"ends_by_itself": True})
    for problem, step_count in [(limited, 3), (create_problem(CounterEnv), 5)]:
        assert problem.search_step_limit is None and "step limit" not in str(problem.notes)
        assert problem.run_seeds([0])[0, STEPS:].tolist() == [step_count, Status.COMPLETED]
    assert limited.step_limit == 3


def test_descriptors_come_from_the_last_info_on_request(create_problem):
    assert create_problem(CounterEnv).run_seeds([7]).shape == (1, METRICS)
    problem = create_problem(CounterEnv, collects_descriptors=True)
    assert problem.metric_layout.size == 2
    assert problem.run_seeds([7, 8])[:, METRICS:].tolist() == [[7, 5], [8, 5]]
    assert np.isnan(problem.run_seeds([7], horizon=2)[0, METRICS:]).all()


def test_a_task_without_descriptors_has_no_columns_for_them(create_problem, rollout):
    assert (
        create_problem("CartPole-v1", rollout=rollout, collects_descriptors=True).record_size == 3
    )


def test_both_back_ends_give_the_descriptors_of_a_mujoco_task(create_problem):
    diverging_task = Task(0, RandomizationSample(factors=(("gear", 1e16),)))
    records = []
    for rollout in ("auto", "gymnasium"):
        env_id = "examples.crawler:Crawler-v0"
        problem = create_problem(env_id, rollout=rollout, collects_descriptors=True)
        records.append(problem.run_seeds([0, 1]))
        [diverged] = problem.run_seeds([0], diverging_task)
        assert diverged[STATUS] == Status.DIVERGED and np.isnan(diverged[METRICS:]).all()
    assert records[0][:, METRICS:].any()
    np.testing.assert_allclose(*records)


def test_a_descriptor_that_changes_its_length_is_rejected(create_problem):
    class GrowingDescriptor(gymnasium.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"descriptor": [0.0] * (1 + self.env.seed)}

    with pytest.raises(UserError, match=r"to hold 1 numbers.*got \[0.0, 0.0\]"):
        create_problem(lambda: GrowingDescriptor(CounterEnv()), collects_descriptors=True)


def test_the_reported_score_includes_a_cost_after_step_1000(tmp_path):
    env_arg = {"length": 1200, "final_reward": -2400}
    settings = {"env_arg": env_arg, "population": 2, "generations": 1, "final_episodes": 1}
    run = mpi_es.train(settings, env=CounterEnv, out=tmp_path / "run", quiet=True)
    assert run.score == -1200
