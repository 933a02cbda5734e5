"""A config that is resolved for many ranks evaluates on more episodes, and less often."""

import tomllib

import numpy as np
import pytest

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.evaluation.outcome import Evaluation, EvaluationPlan
from mpi_es.evaluation.schedule import EvaluationSchedule, is_large_job
from mpi_es.evaluation.series import EpisodeSeries, EpisodeSource
from mpi_es.planning.planner import resolve_setup
from mpi_es.planning.preset_files import list_presets
from mpi_es.planning.resolver import resolve_settings
from mpi_es.scores import EvaluatedPolicy
from mpi_es.seeds import Stream
from tests.training.support import assert_bitwise_equal

# Each episode has 200 steps, so a generation costs a tenth of a round of whole episodes.
LARGE_JOB = {"env": "Pendulum-v1", "preset": "none", "algo": "ars", "population": 256}
LARGE_JOB |= {"eval_episodes": 32, "horizon": 20, "horizon_growth": 0, "common_seeds": False}


class StopAfter(mpi_es.Callback):
    """Unlike a budget of generations, this adds no curve points."""

    def __init__(self, generation):
        self.generation = generation

    def on_generation(self, record):
        return record["generation"] >= self.generation


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--ranks 15", 4),
        ("--ranks 16", 8),
        ("--ranks 64", 32),
        ("--ranks 256", 32),
        ("--ranks 1024", 32),
        ("--ranks 256 --eval-episodes 4", 4),
        ("--ranks 256 --population 256", 4),
        ("--ranks 256 --env CartPole-v1 CartPole-v0", 16),
    ],
)
def test_the_default_episode_count_follows_the_rank_count(cli, flags, expected):
    task = [] if "--env" in flags else ["--env", "CartPole-v1"]
    output = cli("config", *task, "--preset", "none", "--algo", "ars", *flags.split())[1]
    assert tomllib.loads(output)["eval_episodes"] == expected


def resolve_on_ranks(rank_count, **settings):
    return resolve_setup(parse({"env": "HalfCheetah-v5"} | settings), rank_count).config


def test_ranks_get_equal_shares_of_a_default_population():
    assert resolve_on_ranks(15) == resolve_on_ranks(1)
    assert [resolve_on_ranks(x).population for x in (16, 33, 256)] == [32, 32, 256]


def test_a_raised_population_takes_longer_steps_unless_they_are_specified():
    small, large = resolve_on_ranks(1), resolve_on_ranks(320)
    assert large.population == 16 * small.population
    assert large.horizon_growth == 2 * small.horizon_growth
    for name in ("learning_rate", "max_speed"):
        assert large.strategy_values[name] == 2 * small.strategy_values[name]
    specified = resolve_on_ranks(320, max_speed=0.5, horizon_growth=3)
    assert specified.strategy_values["max_speed"] == 0.5 and specified.horizon_growth == 3
    assert specified.strategy_values["learning_rate"] == 0.25


@pytest.mark.parametrize(("algo", "expected_factor"), [("ars", 2), ("pgpe", 1), ("cmaes", 1)])
def test_a_raised_population_widens_only_a_fixed_sigma(algo, expected_factor):
    small = resolve_on_ranks(1, algo=algo)
    large = resolve_on_ranks(16 * small.population, algo=algo)
    expected = expected_factor * small.strategy_values["sigma"]
    assert large.strategy_values["sigma"] == pytest.approx(expected, rel=1e-3)


def test_an_objective_keeps_its_episode_count(cli):
    output = cli("config", "--ranks", 256, "--objective", "math:fsum", "--dim", 2)[1]
    assert tomllib.loads(output)["eval_episodes"] == 2


@pytest.mark.parametrize("preset", list_presets())
def test_no_preset_is_a_large_job_on_one_rank(preset):
    assert not is_large_job(resolve_settings({"preset": preset, "target": 0}))


@pytest.mark.parametrize(
    ("target", "expected_generations"), [(1e6, [0, 40, 45]), (-200, [0, 15, 30, 45])]
)
def test_the_search_outlasts_the_evaluations(train, target, expected_generations):
    run = train(LARGE_JOB, target=target, steps=10**9, callbacks=[StopAfter(45)])
    np.testing.assert_array_equal(run.evaluation["generation"], expected_generations)


def test_probes_are_charged_for_the_ranks_that_wait():
    def get_probe_cost(eval_episodes):
        settings = LARGE_JOB | {"eval_episodes": eval_episodes, "target": 0}
        config, problem, *_ = resolve_setup(parse(settings)).prepare()
        schedule, probe = EvaluationSchedule(config, problem), create_series(problem, 4, 200)
        evaluation = Evaluation(EvaluationPlan(False, True, False), create_series(problem), probe)
        records = create_series(problem, 256, 20).records.reshape(256, 1, 1)
        population = probe.create_batch(1)
        schedule.record_generation(population, records, evaluation, relative_cost=0.5)
        return schedule.state["probe_cost"]

    assert (get_probe_cost(8), get_probe_cost(32)) == (0.5 * 4 * 200, 0.5 * 256 * 180)


def create_series(problem, episode_count=0, step_count=0):
    policy = EvaluatedPolicy(dict.fromkeys(("parameters", "mean", "scale"), np.zeros(1)), 0)
    series = EpisodeSeries(EpisodeSource(problem, "mean", 0, Stream.EVALUATION, 0), policy)
    records = np.zeros((1, episode_count), series.records.dtype)
    records["steps"] = step_count
    series.append(records)
    return series


def test_a_resumed_large_job_equals_an_uninterrupted_one(train):
    settings = LARGE_JOB | {"target": -200, "steps": 10**9}
    expected = train(settings, callbacks=[StopAfter(20)])
    train(settings, out="part", callbacks=[StopAfter(9)])
    assert_bitwise_equal(mpi_es.resume("part", callbacks=[StopAfter(20)]), expected)
