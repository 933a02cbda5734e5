"""The search of `auto`: its update rule and horizon, and their reproducibility."""

from types import SimpleNamespace

import numpy as np
import pytest

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.config.schema import Config
from mpi_es.evaluation.outcome import Findings
from mpi_es.planning.planner import resolve_setup
from mpi_es.planning.warm_start import create_origin
from mpi_es.problems.records import name_columns
from mpi_es.scheduling.factory import create_scheduler
from mpi_es.search.fidelity import MAX_MISMATCHES
from mpi_es.search.horizon import Horizon
from mpi_es.strategies import Auto
from mpi_es.strategies.noise import Noise
from tests.training.support import assert_bitwise_equal, format_flags

SIGNALS = "auto_tasks:Signals-v0"
# Time slices, doublings and whitening within a few generations.
TIME_SLICES = {"env": "Pendulum-v1", "preset": "none", "restart_after": 2, "doubling_after": 4}
TIME_SLICES |= {"whiten_after": 2}
TIME_SLICES |= {"horizon": 20, "horizon_growth": 1, "eval_episodes": 1, "final_episodes": 2}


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


@pytest.mark.parametrize(("reward", "score", "factor"), [(1, 120, 1), (1, 90, 1.5), (-1, 0, 1.5)])
def test_horizon_grows_on_a_stall_unless_the_reward_is_sustained(reward, score, factor):
    problem = SimpleNamespace(step_limit=100, search_step_limit=None)
    horizon = Horizon(Config(horizon=10, horizon_growth=1), problem)
    horizon.adapt(10, name_columns(np.array([[10.0 * reward, 10, 0]])), is_flat=False)
    assert horizon.relax(age=0, score=score, episode_length=100) == (factor > 1)
    assert horizon.get_length(age=0) == 10 * factor


@pytest.mark.parametrize(("algo", "expected_key"), [("auto", 2), ("nes", 1)])
def test_without_a_target_a_record_on_approximate_physics_must_hold_on_exact(algo, expected_key):
    scheduler = create_scheduler_for({"env": "Hopper-v5", "algo": algo, "steps": 1})
    samples = np.array([1010.0]), np.array([950.0])
    for _ in range(MAX_MISMATCHES):
        scheduler.apply_findings(Findings(name_columns(np.zeros((1, 3))), samples, 1000, False))
    assert scheduler.evaluated_search.fidelity.level.key == expected_key


def test_annealing_shortens_steps_more_than_it_lowers_sigma():
    plain, annealed = (Auto(np.zeros(3), sigma=1, sigma_range=2) for _ in range(2))
    for _ in range(5):
        annealed.anneal()
    for search in (plain, annealed):
        search.tell(search.ask()[:].sum(axis=1))
    assert annealed.spread == 0.5
    np.testing.assert_allclose(annealed.mean, plain.mean / 4)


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


def test_flat_fitness_is_reported_when_returns_depend_on_the_seed(capsys):
    arguments = {"length": 3, "first_rewarded_step": 9, "seed_reward": 1}
    mpi_es.train(env=SIGNALS, env_arg=arguments, generations=12)
    assert "every member has the fitness of its seed" in capsys.readouterr().out


def test_specified_horizon_is_fixed():
    settings = {"env": SIGNALS, "env_arg": {"first_rewarded_step": 150}, "final_episodes": 1}
    run = mpi_es.train(**settings, horizon=30, generations=4, eval_every=10**6, searches=4)
    assert (get_mean_lengths(run) == 30).all()


@pytest.mark.slow
def test_learns_a_nonlinear_policy():
    settings = {"episodes": 4, "sigma": 0.05}  # with the calibrated ones, few seeds pass
    run = mpi_es.train(settings, env="auto_tasks:Parabola-v0", generations=300, final_episodes=200)
    assert run.score > -4 / 45 / 3


def test_resume_in_any_time_slice_is_bitwise_equal():
    expected = mpi_es.train(TIME_SLICES, generations=60, out="whole")
    searches = expected.history["restarts"]
    assert (np.diff(searches) < 0).any() and expected.history["fitness"].shape[1] > 16
    mpi_es.train(TIME_SLICES, generations=3, out="parts")
    for generation in range(6, 61, 6):
        actual = mpi_es.resume("parts", generations=generation)
    for group, name in (("history", "fitness"), ("history", "restarts"), ("state", "mean")):
        np.testing.assert_array_equal(actual.arrays(group)[name], expected.arrays(group)[name])


@pytest.mark.mpi
def test_is_bitwise_equal_on_three_ranks(program):
    program(*format_flags(TIME_SLICES), "--generations", 60, "--out", "three", ranks=3)
    assert_bitwise_equal(mpi_es.load_run("three"), mpi_es.train(TIME_SLICES, generations=60))


@pytest.mark.mpi
def test_ranks_share_one_measurement(program):
    program("--env", "auto_tasks:ProcessDependent-v0", "--generations", 2, "--out", "run", ranks=3)
    assert not mpi_es.load_run("run").history["drifted"].any()


@pytest.mark.parametrize(
    "settings",
    [
        TIME_SLICES | {"generations": 6},
        {"env": "Walker2d-v5", "generations": 1, "final_episodes": 1},
    ],
    ids=["time slices", "budget table"],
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
