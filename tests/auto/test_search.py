"""The search of `auto`: its update rule, horizon and turns, and their reproducibility."""

from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.config.schema import Config
from mpi_es.evaluation.outcome import Findings
from mpi_es.planning.planner import resolve_setup
from mpi_es.planning.warm_start import create_origin
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.records import RETURN, name_columns
from mpi_es.scheduling.factory import create_scheduler
from mpi_es.search.fidelity import MAX_MISMATCHES
from mpi_es.search.horizon import Horizon
from mpi_es.seeds import Stream
from mpi_es.strategies import Auto
from mpi_es.strategies.noise import Noise
from tests.training.support import assert_bitwise_equal, format_flags

SIGNALS = "auto_tasks:Signals-v0"
# Turns, doublings and whitening within a few generations.
TURNS = {"env": "Pendulum-v1", "preset": "none", "restart_after": 2, "doubling_after": 4}
TURNS |= {"whiten_after": 2}
TURNS |= {"horizon": 20, "horizon_growth": 1, "eval_episodes": 1, "final_episodes": 2}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_scheduler_for(settings):
    config, problem, *_ = resolve_setup(parse(settings)).prepare()
    noise, origin = Noise.create_private(0, problem.dim), create_origin(config, problem)
    return create_scheduler(config, problem, noise, origin)


def get_mean_lengths(run):
    steps, fitness = run.history["env_steps"], run.history["fitness"]
    return np.diff(steps, prepend=0) / np.isfinite(fitness).sum(axis=1)


def test_population_doubles_at_growing_intervals():
    search, sizes = Auto(np.zeros(3), population=4, doubling_after=2), []
    for _ in range(15):
        sizes.append(len(members := search.ask()))
        search.tell(members[:].sum(axis=1))
    assert sizes == [4] * 2 + [8] * 4 + [16] * 8 + [32]


def test_sigma_decays_at_each_doubling_and_not_at_a_resume():
    search, resumed = (Auto(np.zeros(3), sigma=1, doubling_after=2) for _ in range(2))
    for _ in range(7):
        search.tell(search.ask()[:].sum(axis=1))
    resumed.load_state(search.state)
    assert search.spread == resumed.spread == pytest.approx(0.75**2)


def test_only_the_leading_searchs_time_slices_lengthen():
    scheduler = create_scheduler_for({"env": SIGNALS, "restart_after": 3})
    slices = []
    for _ in range(33):
        slices.append(scheduler.is_candidate_running)
        scheduler.evaluated_search.stagnation.state["stagnant_generations"][()] = 99
        scheduler.reschedule(best_score=0)
    assert [len(list(group)) for _, group in groupby(slices)] == [3, 3, 3, 3, 6, 3, 9, 3]


@pytest.mark.parametrize(
    ("reward", "best_score", "factor"), [(1, 120, 1), (1, 90, 1.5), (-1, 0, 1.5)]
)
def test_horizon_grows_on_stagnation_unless_the_reward_is_sustained(reward, best_score, factor):
    problem = SimpleNamespace(step_limit=100, search_step_limit=None)
    horizon = Horizon(Config(horizon=10, horizon_growth=1), problem, is_adaptive=True)
    horizon.adapt(name_columns(np.array([[10.0 * reward, 10, 0]])), False, advances_age=False)
    horizon.grow_after_stagnation(best_score)
    assert horizon.get_length() == 10 * factor


@pytest.mark.parametrize(("algo", "expected_key"), [("auto", 2), ("nes", 1)])
def test_without_a_target_a_record_on_approximate_physics_must_hold_on_exact(algo, expected_key):
    scheduler = create_scheduler_for({"env": "Hopper-v5", "algo": algo, "steps": 1})
    samples = np.array([1010.0]), np.array([950.0])
    for _ in range(MAX_MISMATCHES):
        scheduler.apply_findings(Findings(name_columns(np.zeros((1, 3))), samples, 1000, False))
    assert scheduler.evaluated_search.fidelity.level.key == expected_key


def test_update_ignores_an_offset_per_seed_group():
    plain, shifted = Auto(np.zeros(5), population=20), Auto(np.zeros(5), population=20)
    fitness = plain.ask()[:].sum(axis=1)
    shifted.ask()
    plain.tell(fitness)
    shifted.tell(fitness + 100 * (np.arange(20) // 8))
    assert plain.mean.any() and np.array_equal(plain.mean, shifted.mean)


def test_sigma_grows_on_flat_fitness_up_to_its_range():
    search = Auto(np.zeros(3), sigma=0.1, sigma_range=3)
    for _ in range(20):
        search.tell(np.zeros(len(search.ask())))
    assert search.spread == pytest.approx(0.3) and not search.mean.any()


@pytest.mark.parametrize("seed_reward", [0, 1])
def test_horizon_grows_on_flat_fitness(seed_reward):
    settings = {
        "env": SIGNALS,
        "env_arg": {"first_rewarded_step": 150, "seed_reward": seed_reward},
        "final_episodes": 1,
    }
    run = mpi_es.train(**settings, generations=6, eval_every=10**6)
    assert run.config["horizon"] < 120 and get_mean_lengths(run)[-1] > 150
    assert run.history["best_fitness"][-1] > run.history["worst_fitness"][-1]


def test_horizon_outgrows_episodes_that_end_early():
    settings = {"env": SIGNALS, "env_arg": {"length": 60, "bonus": 5}, "final_episodes": 1}
    run = mpi_es.train(**settings, generations=2)
    assert run.config["horizon"] * run.arrays("state")["horizon/factor"] == pytest.approx(180)


def test_horizon_is_constant_while_no_episode_reaches_it():
    run = mpi_es.train(env=SIGNALS, env_arg={"length": 5}, generations=60, restart_after=3)
    state = run.arrays("state")
    assert run.history["restarts"].any() and (state["horizon/age"], state["horizon/factor"]) == (
        0,
        1,
    )


def test_horizon_grows_on_stagnation():
    run = mpi_es.train(TURNS, generations=24)
    assert get_mean_lengths(run)[-1] >= 1.5 * (20 + 23)


def test_flat_fitness_is_reported_when_returns_depend_on_the_seed(capsys):
    arguments = {"length": 3, "first_rewarded_step": 9, "seed_reward": 1}
    mpi_es.train(env=SIGNALS, env_arg=arguments, generations=12)
    assert "every member has the fitness of its seed" in capsys.readouterr().out


def test_specified_horizon_is_fixed():
    settings = {"env": SIGNALS, "env_arg": {"first_rewarded_step": 150}, "final_episodes": 1}
    run = mpi_es.train(**settings, horizon=30, generations=4, eval_every=10**6)
    assert (get_mean_lengths(run) == 30).all()


def test_a_better_incumbent_continues_where_it_stopped():
    settings = {"env": "auto_tasks:Parabola-v0", "doubling_after": 0, "final_episodes": 1}
    run = mpi_es.train(**settings, restart_after=3, generations=80, sigma_range=1000)
    searches, state = run.history["restarts"], run.arrays("state")
    assert (np.diff(searches) < 0).any() and searches.max() >= 2
    # A sigma of 1000 times the usual one makes every third search, from the second, a bad one.
    assert (searches == 1).sum() < (searches == 0).sum()
    assert state["generation"] == (searches == state["counters/restarts"]).sum()


def test_final_policy_is_the_incumbent_during_a_worse_challenger():
    class StopAtChallenger(mpi_es.Callback):
        def on_generation(self, record):
            return record["restarts"] == 1

    settings = {"env": SIGNALS, "env_arg": {"length": 20}, "eval_every": 10**9}
    run = mpi_es.train(**settings, generations=500, callbacks=[StopAtChallenger()])
    assert run.history["restarts"][-1] == 1
    expected = run.arrays("state")["incumbent/decoded_mean"]
    assert np.array_equal(run.policy().parameters, expected)
    assert run.score > -3  # a new search scores about -10


@pytest.mark.slow
def test_learns_a_nonlinear_policy():
    settings = {"episodes": 4, "sigma": 0.05}  # with the calibrated ones, few seeds pass
    run = mpi_es.train(settings, env="auto_tasks:Parabola-v0", generations=300, final_episodes=200)
    assert run.score > -4 / 45 / 3


def test_resume_in_any_turn_is_bitwise_equal():
    expected = mpi_es.train(TURNS, generations=24, out="whole")
    searches = expected.history["restarts"]
    assert (np.diff(searches) < 0).any() and expected.history["fitness"].shape[1] > 16
    mpi_es.train(TURNS, generations=3, out="parts")
    for generation in range(6, 25, 3):
        actual = mpi_es.resume("parts", generations=generation)
    for group, name in (("history", "fitness"), ("history", "restarts"), ("state", "mean")):
        np.testing.assert_array_equal(actual.arrays(group)[name], expected.arrays(group)[name])


def test_a_candidate_does_not_resume_with_the_recovery_state_of_another_search(monkeypatch):
    run_episodes, generation = ControlProblem.run_episodes, [0]

    class CountGenerations(mpi_es.Callback):
        def on_generation(self, record):
            generation[0] = record["generation"]

    def invalidate_two_generations(self, batch, *arguments):
        records = run_episodes(self, batch, *arguments)
        if batch.stream == Stream.SEARCH and generation[0] in (1, 2):
            records[:, RETURN] = np.nan
        return records

    monkeypatch.setattr(ControlProblem, "run_episodes", invalidate_two_generations)
    settings, callbacks = TURNS | {"restart_after": 4}, [CountGenerations()]
    expected = mpi_es.train(settings, generations=12, callbacks=callbacks)
    assert expected.history["restarts"][3] == 0 < expected.history["restarts"].max()
    generation[0] = 0
    actual = mpi_es.train(settings, generations=4, callbacks=callbacks)
    assert "frame/recovery_scale" in actual.arrays("state")
    for generation_count in range(6, 13, 2):
        actual = mpi_es.resume(actual.folder, generations=generation_count, callbacks=callbacks)
    np.testing.assert_array_equal(actual.history["fitness"], expected.history["fitness"])


@pytest.mark.mpi
def test_is_bitwise_equal_on_three_ranks(program):
    program(*format_flags(TURNS), "--generations", 24, "--out", "three", ranks=3)
    assert_bitwise_equal(mpi_es.load_run("three"), mpi_es.train(TURNS, generations=24))


@pytest.mark.mpi
def test_ranks_share_one_measurement(program):
    program("--env", "auto_tasks:ProcessDependent-v0", "--generations", 2, "--out", "run", ranks=3)
    assert not mpi_es.load_run("run").history["drifted"].any()


@pytest.mark.parametrize(
    "settings",
    [TURNS | {"generations": 6}, {"env": "Walker2d-v5", "generations": 1, "final_episodes": 1}],
    ids=["turns", "budget table"],
)
def test_a_sweeps_run_equals_the_same_run_alone(cli, settings):
    flags = format_flags(settings)
    assert cli("sweep", *flags, "--grid", "seed=1,2", "--out", "sweep")[0] == 0
    assert_bitwise_equal(mpi_es.load_run("sweep/seed=2"), mpi_es.train(settings, seed=2))


def test_a_sweep_continues_when_measurements_differ(cli, monkeypatch):
    flags = "--env", "auto_tasks:ProcessDependent-v0", "--generations", 1, "--out", "sweep"
    for process_id, seeds in ((10, "seed=1"), (90, "seed=1,2")):
        monkeypatch.setattr("auto_tasks.getpid", lambda process_id=process_id: process_id)
        assert cli("sweep", *flags, "--grid", seeds)[0] == 0
    first, second = (mpi_es.load_run(f"sweep/seed={seed}").config for seed in (1, 2))
    assert first["horizon"] != second["horizon"]
