"""Metrics in an episode's record, on each back end."""

import gymnasium
import numpy as np
import pytest
from environments import CounterEnv

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.errors import UserError
from mpi_es.policies.policy import Policy
from mpi_es.problems.blocks import IdenticalMembers
from mpi_es.problems.records import METRICS, STATUS, Status

EVERY_FEATURE = "robot_tasks:EveryFeature-v0"
REDUCE = {"sum": np.sum, "mean": np.mean, "last": lambda values: values[-1], "max": np.max}


class SparseInfo(gymnasium.Wrapper):
    def step(self, action):
        step = self.env.step(action)
        index = self.env.step_count
        info = {"index": index, "pair": np.array([index, -index]), "label": "text"}
        info |= {"even": np.float32(index)} if index % 2 == 0 else {}
        return *step[:4], info | ({"is_success": True} if step[2] else {})


def make_sparse_info():
    return SparseInfo(CounterEnv())


def run_plain_loop(problem, seed):
    env = gymnasium.make(problem.names[0])
    policy = Policy(problem.policy_model, problem.parameters, *problem.normaliser)
    (observation, _), infos, is_done = env.reset(seed=seed), [], False
    while not is_done:
        observation, _, terminated, truncated, info = env.step(policy(observation))
        infos.append(info)
        is_done = terminated or truncated
    return infos


@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize(
    ("env_id", "key"), [("Hopper-v5", "x_velocity"), (EVERY_FEATURE, "height")]
)
def test_metrics_equal_those_of_a_plain_loop(create_problem, rollout, is_batched, env_id, key):
    names = tuple(f"{key}:{reduction}" for reduction in REDUCE)
    problem = create_problem(env_id, rollout=rollout, metrics=names)
    assert problem.environments[0].is_compiled == (rollout == "auto"), problem.notes
    assert problem.metric_layout.names[:4] == [key, *names[1:]]
    members = IdenticalMembers(
        problem.parameters.astype(np.float32), problem.policy_model.tensor_shapes
    )
    records = problem.run_seeds([3, 4], low_rank=members if is_batched else None)
    for seed, record in zip([3, 4], records, strict=True):
        values = [info[key] for info in run_plain_loop(problem, seed)]
        expected = [reduce(values) for reduce in REDUCE.values()]
        np.testing.assert_allclose(record[METRICS:], expected, rtol=1e-3 if is_batched else 1e-12)


def test_a_diverged_step_does_not_count(create_problem, rollout):
    settings = {"metrics": ("step:last", "step:mean"), "env_arg": {"divergence_step": 4}}
    [record] = create_problem(EVERY_FEATURE, rollout=rollout, **settings).run_seeds([0])
    assert record[STATUS] == Status.DIVERGED and record[METRICS:].tolist() == [3, 2]


def test_only_the_steps_that_have_a_key_count(create_problem):
    names = ("even", "even:mean", "even:last", "pair:max", "is_success")
    problem = create_problem(make_sparse_info, metrics=names)
    assert problem.metric_layout.names == [*names[:3], "pair[0]", "pair[1]", "is_success"]
    assert problem.run_seeds([0])[0, METRICS:].tolist() == [6, 3, 4, 5, -1, 1]
    without_even = problem.run_seeds([0], horizon=1)[0, METRICS:]
    np.testing.assert_equal(without_even, [0, np.nan, np.nan, 1, -1, 0])


def test_a_constraint_implies_its_metric(create_problem):
    constraints = ("index<=3", "pair[1]>=-2", "even:max<=1")
    problem = create_problem(make_sparse_info, metrics=("index:mean",), constraints=constraints)
    reductions = {metric.key: metric.reduction for metric in problem.metric_layout.metrics}
    assert reductions == {"index": "mean", "pair": "sum", "even": "max", "is_success": "last"}


def test_a_compiled_task_has_a_success_column_only_if_it_reports_one(create_problem):
    assert create_problem("CartPole-v1").metric_layout.names == []
    assert create_problem(EVERY_FEATURE).metric_layout.names == ["is_success"]


@pytest.mark.parametrize("name", ["indx", "label", "pair[2]"])
def test_an_unknown_name_lists_the_names_seen(create_problem, name):
    with pytest.raises(UserError, match=r"seen: index, pair \(2 values\), even, is_success\."):
        create_problem(make_sparse_info, metrics=(name,))


def test_named_metrics_serve_as_descriptors():
    with mpi_es.open_problem(env=make_sparse_info, metrics=["index:last", "even"]) as problem:
        assert problem.evaluate([problem.initial_parameters]).descriptors.tolist() == [[5, 6]]


def return_mapping(x):
    return {"objective": x.sum(axis=-1), "twice": 2 * x, "first": x[..., 0], "label": "text"}


@pytest.mark.parametrize("vectorized", [False, True])
def test_an_objective_returns_its_metrics_in_a_mapping(vectorized):
    settings = {"objective": return_mapping, "dim": 2, "vectorized": vectorized}
    points = [[1, 2], [3, 4], [5, 6]]
    with mpi_es.open_problem(metrics=["first", "twice"], **settings) as problem:
        results = problem.evaluate(points)
    assert results.returns.tolist() == [3, 7, 11]
    assert results.descriptors.tolist() == [[1, 2, 4], [3, 6, 8], [5, 10, 12]]
    with mpi_es.open_problem(**settings) as problem:
        assert problem.evaluate(points).returns.tolist() == [3, 7, 11]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (return_mapping, r"no metric 'cost'. Names seen: objective, twice \(2 values\), first\."),
        (lambda x: 1.0, "Names seen: none"),
        (lambda x: {"cost": 1.0}, "Add its value under the key 'objective'"),
        (lambda x: {"objective": 1, "cost": x[: 1 + int(x[0])]}, r"'cost' as numbers of shape"),
    ],
)
def test_an_objective_with_bad_metrics_gets_one_message(function, message):
    settings = {"objective": function, "dim": 2, "metrics": "cost"}
    with pytest.raises(UserError, match=message), mpi_es.open_problem(**settings) as problem:
        problem.evaluate([[1, 1]])


def test_values_are_stored_in_one_spelling():
    values = {"metrics": "a:MEAN, b c", "constraints": [" a <= 1e3", "b:max>=-0.5,a<=1000.0"]}
    assert parse(values) == {
        "metrics": ("a:mean", "b c"),
        "constraints": ("a<=1000", "b:max>=-0.5"),
    }


@pytest.mark.parametrize("text", ["a<1", "a=1", "a<=", "<=1", "a<=b", "0<=a<=1", "a<=nan", "a"])
def test_a_malformed_constraint_is_rejected(text):
    with pytest.raises(UserError, match="--constraints takes 'NAME<=X' or 'NAME>=X'"):
        parse({"constraints": text})
