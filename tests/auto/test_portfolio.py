"""The searches of a run: how they differ, how they are compared, and how they share the steps."""

import numpy as np
import pytest

import mpi_es
from benchmarks.synthetic import TASKS
from mpi_es.config.parsing import parse
from mpi_es.planning.planner import resolve_setup
from mpi_es.planning.warm_start import create_origin
from mpi_es.policies.policy import Policy
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.records import RETURN, STEPS
from mpi_es.scheduling.factory import create_scheduler
from mpi_es.scheduling.portfolio import create_search
from mpi_es.scheduling.score_curve import MAX_EPISODES, ScoreCurve, count_rungs, get_rung_cost
from mpi_es.seeds import Stream
from mpi_es.strategies.noise import Noise
from tests.training.support import assert_bitwise_equal, format_flags

PENDULUM = {"env": "Pendulum-v1", "preset": "none", "eval_episodes": 1, "final_episodes": 2}
SIDE_BY_SIDE = PENDULUM | {"searches": 4, "doubling_after": 12, "restart_after": 2}


def create_searches(settings):
    config, problem, *_ = resolve_setup(parse(settings)).prepare()
    noise, origin = Noise.create_private(0, problem.dim), create_origin(config, problem)
    return problem, [create_search(config, problem, noise, origin, x) for x in range(8)]


def prepare_scheduler(settings):
    config, problem, *_ = resolve_setup(parse(settings)).prepare()
    noise, origin = Noise.create_private(0, problem.dim), create_origin(config, problem)
    return create_scheduler(config, problem, noise, origin)


def create_curve(scores, initial_score=0.0, generations_per_rung=10):
    curve = ScoreCurve(np.array(initial_score), min_generations=15)
    for rung, score in enumerate(scores, 1):
        curve.add_samples(np.full(2, score), rung, generations_per_rung * rung, length=1)
    return curve


def train_synthetic(name, **settings):
    return mpi_es.train(env=f"{TASKS[name].name}-v0", final_episodes=200, **settings)


def get_step_shares(run):
    steps = np.diff(run.history["env_steps"], prepend=0)
    return np.bincount(run.history["search"], steps) / steps.sum()


def test_the_second_search_has_no_heuristic():
    _, (first, plain, *_) = create_searches({"env": "Hopper-v5", "preset": "none"})
    assert first.config.toll and first.config.horizon and first.fidelity.is_approximate
    assert (plain.config.toll, plain.config.keep_bonus) == (0, 1)
    assert plain.ask(0).horizon >= 1000 and not plain.fidelity.is_approximate
    assert (plain.ask(0).scale == 1).all() and np.ptp(first.ask(0).scale)


@pytest.mark.parametrize(
    "policy",
    [{}, {"policy": "linear"}, {"hidden": [3, 3]}, {"policy": "rnn"}, {"bias": False, "hidden": 4}],
)
def test_every_search_starts_with_zero_outputs_and_its_own_members(policy):
    problem, searches = create_searches(PENDULUM | policy)
    members = {search.ask(0).build(np.arange(2)).tobytes() for search in searches}
    assert len(members) == len(searches)
    for search in searches:
        arrays = search.get_mean_policy(0).arrays
        policy = Policy(problem.policy_model, *map(arrays.get, ("parameters", "mean", "scale")))
        assert not policy(np.array([0.3, -0.9, 2.0], np.float32)).any()


def test_no_search_uses_an_excluded_input():
    _, searches = create_searches(PENDULUM | {"input_weights": [0.5, 0]})
    for search in searches:
        assert (search.ask(0).scale > 0).tolist() == [True, False, False]


def test_rungs_and_their_costs_are_inverse():
    rng = np.random.default_rng(0)
    for first_cost, cost in 10 ** rng.uniform(0, 9, (200, 2)):
        count = count_rungs(cost, first_cost)
        assert cost < get_rung_cost(count, first_cost)
        assert not count or get_rung_cost(count - 1, first_cost) <= cost


@pytest.mark.parametrize(
    ("scores", "generations_per_rung", "has_stalled"),
    [
        ([50, 70, 100], 10, False),
        ([95, 98, 100], 10, True),
        ([95, 98, 100], 5, False),  # too few generations to tell
        ([-10, -20, -30], 10, True),
        ([-700, -600, -500], 10, False),  # it recovers from an initial loss
        ([5, 5, -np.inf], 10, True),
    ],
)
def test_a_stall_is_a_small_part_of_the_total_gain(scores, generations_per_rung, has_stalled):
    for offset, factor in ((0, 1), (-1e4, 1), (3, 1e-3)):
        curve = create_curve(offset + factor * np.array(scores), offset, generations_per_rung)
        assert curve.has_stalled == has_stalled


def test_a_young_search_is_compared_at_its_own_cost():
    leading = create_curve([10, 20, 50, 100])
    assert create_curve([30, 60]).is_promising(leading)
    assert not create_curve([12, 24]).is_promising(leading)


@pytest.mark.parametrize("latest_score", [400, 1100])
def test_a_search_that_stays_at_its_start_is_not_ahead_of_one_that_left_it(latest_score):
    leading = create_curve([300, 350, latest_score], initial_score=1000.0)
    assert not create_curve([1001], initial_score=1000.0).is_promising(leading)
    assert create_curve([1500], initial_score=1000.0).is_promising(leading)


def test_an_improving_first_search_keeps_most_steps():
    assert get_step_shares(train_synthetic("Wide", steps=40_000))[0] > 0.75


def test_candidates_on_cheaper_physics_leave_a_step_budget_to_the_leading_search():
    def get_charge(**criterion):
        scheduler = prepare_scheduler({"env": "Hopper-v5", "preset": "none"} | criterion)
        scheduler.leading_search.fidelity.leave_coarse_levels()
        scheduler._set_running([candidate := scheduler._create_entry(4)])
        scheduler._add_cost(candidate, 100 * candidate.search.fidelity.level.relative_cost)
        return -scheduler.state["scheduler/candidate_budget"]

    assert get_charge(steps=10**6) == 100 > 2 * get_charge(time_limit=60)


@pytest.mark.parametrize(
    ("later_scores", "expected"), [([], (1, True)), ([50], (0, True)), ([130, 140], (1, False))]
)
def test_a_displaced_search_is_kept_until_its_successor_is_as_old(later_scores, expected):
    scheduler = prepare_scheduler(PENDULUM)
    first = scheduler._pool[0]._replace(curve=create_curve([99, 99, 100, 100]))
    scheduler._pool = [first, scheduler._create_entry(1)]
    scheduler._search_counts[1] = 1
    for scores in ([10, 120], [10, 120, *later_scores]):
        index = [entry.number for entry in scheduler._pool].index(1)
        scheduler._pool[index] = scheduler._pool[index]._replace(curve=create_curve(scores))
        scheduler._scored = [scheduler._pool[index]]
        scheduler._select_searches()
    numbers = [entry.number for entry in scheduler._pool]
    assert (numbers[0], 0 in numbers) == expected


@pytest.mark.parametrize(("number", "expected"), [(0, 0.25), (1, 3)])
def test_only_the_first_search_keeps_its_steps_while_young_and_not_improving(number, expected):
    scheduler = prepare_scheduler(PENDULUM)
    curve = create_curve([80, 80, 80], generations_per_rung=2)
    scheduler._pool = [scheduler._create_entry(number)._replace(curve=curve)]
    assert scheduler._compute_candidate_share() == pytest.approx(expected)


def test_a_restored_search_with_flat_fitness_is_not_annealed():
    saved, restored = (prepare_scheduler(PENDULUM).leading_search for _ in range(2))
    saved.is_flat[()] = True
    restored.load_state(saved.state)
    restored.anneal()
    assert restored.strategy.spread == saved.strategy.spread


def test_a_misleading_horizon_gives_way_and_a_plain_search_wins():
    run = train_synthetic("DelayedCost", steps=500_000)
    notes = " ".join(run.attrs["notes"])
    assert "search 0 does not follow its fitness, so its horizon grows" in notes
    assert get_step_shares(run)[0] < 0.5 and run.score > 0.9 * TASKS["DelayedCost"].optimum


def test_a_penalty_that_ends_episodes_gives_way():
    run = train_synthetic("EarlyBonus", steps=100_000, restart_after=0, toll=1)
    assert not run.history["search"].any() and run.arrays("state")["shaping/strength"] < 1
    assert any("--toll and --keep-bonus have less effect" in x for x in run.attrs["notes"])


def test_a_linear_result_is_exact_and_can_be_refined():
    run = train_synthetic("Precision", steps=300_000)
    assert run.arrays("state")["counters/restarts"] % 4 == 1 and run.score > 130
    policy, observation = run.policy(), np.array([0.5, -0.2, 0.1])
    midpoint = (policy(observation) + policy(-observation)) / 2
    np.testing.assert_allclose(policy(np.zeros(3)), midpoint, atol=1e-6)
    for algo in ("auto", "pgpe"):
        refined = mpi_es.train(warm_start=run.folder, algo=algo, generations=3)
        assert (refined.history["worst_fitness"] > 0).all()
    with pytest.raises(mpi_es.UserError, match="Use --perturbation-rank 0"):
        mpi_es.train(warm_start=run.folder, algo="nes", perturbation_rank=1, generations=1)


def test_a_candidate_without_valid_fitness_is_replaced(monkeypatch):
    run_episodes = ControlProblem.run_episodes

    def invalidate_whole_episodes(self, batch, *arguments):
        records = run_episodes(self, batch, *arguments)
        if batch.stream == Stream.SEARCH and batch.horizon > 200:
            records[:, RETURN], records[:, STEPS] = np.nan, 1
        return records

    monkeypatch.setattr(ControlProblem, "run_episodes", invalidate_whole_episodes)
    history = mpi_es.train(PENDULUM, horizon=10, horizon_growth=0.01, generations=250).history
    assert (history["search"] == 1).sum() == 10 and len(history["search"]) == 250


def test_a_member_of_any_search_can_be_the_result():
    settings = {"objective": "objectives:sphere", "dim": 4, "start": 3, "sigma": 1}
    for seed in range(3):
        run = mpi_es.train(settings, searches=4, generations=3, seed=seed)
        assert run.score >= run.history["fitness"].max()


def test_a_huge_score_needs_the_most_episodes():
    curve = create_curve([0], initial_score=-1e300)
    curve.add_samples(np.array([1e300, -1e300]), 2, 20, length=1)
    assert curve.count_needed_episodes() == MAX_EPISODES


def test_a_search_does_not_depend_on_the_time_slices_of_others():
    settings = PENDULUM | {"restart_after": 10**6, "generations": 12, "population": 8}
    alone, beside = (mpi_es.train(settings, searches=count).history for count in (1, 3))
    np.testing.assert_array_equal(beside["fitness"][:, :8], alone["fitness"])


def test_searches_of_a_named_strategy_differ_and_are_halved():
    settings = {"objective": "objectives:sphere", "dim": 4, "start": 3, "algo": "nes"}
    run = mpi_es.train(settings, population=4, searches=4, generations=302)
    sizes = np.isfinite(run.history["fitness"]).sum(axis=1)
    assert sizes.tolist() == [16] * 100 + [8] * 200 + [4] * 2
    assert len(set(run.history["fitness"][0])) == 16


def test_a_search_with_longer_episodes_seldom_delays_the_others():
    history = mpi_es.train(SIDE_BY_SIDE, horizon=20, horizon_growth=0.1, generations=11).history
    mean_lengths = np.diff(history["env_steps"]) / np.isfinite(history["fitness"][1:]).sum(axis=1)
    assert (mean_lengths < 25).all()


def test_candidates_fill_a_generation_once_the_searches_take_turns():
    settings = SIDE_BY_SIDE | {"doubling_after": 2, "population": 8, "horizon": 0}
    history = mpi_es.train(settings, generations=30).history
    has_fixed_population = history["search"] % 4 > 0
    sizes = np.isfinite(history["fitness"]).sum(axis=1)[6:][has_fixed_population[6:]]
    assert len(sizes) and sizes.min() >= 24


@pytest.mark.parametrize(("ranks", "expected"), [(1, (1, 16)), (64, (1, 64)), (256, (4, 64))])
def test_the_search_count_follows_the_rank_count(ranks, expected):
    config = resolve_setup(parse(PENDULUM), ranks).config
    assert (config.searches, config.population) == expected
    assert resolve_setup(parse(config.to_dict()), 1024).config == config


@pytest.mark.mpi
def test_side_by_side_searches_are_bitwise_equal_on_three_ranks_and_after_resumes(program):
    expected = mpi_es.train(SIDE_BY_SIDE, generations=48)
    program(*format_flags(SIDE_BY_SIDE), "--generations", 48, "--out", "three", ranks=3)
    assert_bitwise_equal(mpi_es.load_run("three"), expected)
    actual = mpi_es.train(SIDE_BY_SIDE, generations=6)
    for generation_count in range(12, 49, 6):
        actual = mpi_es.resume(actual.folder, generations=generation_count)
    np.testing.assert_array_equal(actual.history["fitness"], expected.history["fitness"])
    np.testing.assert_equal(actual.arrays("state"), expected.arrays("state"))
