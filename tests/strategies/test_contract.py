"""What the training loop relies on, for every strategy."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mpi_es.errors import UserError
from mpi_es.strategies import STRATEGIES
from mpi_es.strategies.noise import Noise
from tests.strategies.support import get_state_bytes


def compute_concave(x):
    return -(((x - 1) ** 2) @ np.linspace(1, 4, x.shape[-1]))


def run_generations(search, generations):
    for _ in range(generations):
        search.tell(compute_concave(np.asarray(search.ask())))
    return search


def test_maximizes_a_concave_function(algo, create_strategy):
    search = run_generations(create_strategy(algo, 8), 150)
    assert compute_concave(search.mean) > 0.005 * compute_concave(np.zeros(8))


def test_is_reproducible_from_its_seed(algo):
    original, repeated, other = (
        run_generations(STRATEGIES[algo]([0, 0, 0], seed=s), 3) for s in (0, 0, 1)
    )
    assert get_state_bytes(original) == get_state_bytes(repeated) != get_state_bytes(other)


def test_copied_state_resumes_exactly(algo, create_strategy):
    uninterrupted = run_generations(
        create_strategy(algo, 100), 9
    )  # cmaes is between two decompositions here
    resumed = run_generations(create_strategy(algo, np.ones(100)), 2)
    for key, value in uninterrupted.state.items():
        resumed.state[key][...] = value
    assert get_state_bytes(run_generations(resumed, 12)) == get_state_bytes(
        run_generations(uninterrupted, 12)
    )


def test_state_is_plain_arrays_changed_in_place(algo, create_strategy):
    start = np.zeros(5)
    search = create_strategy(algo, start)
    arrays = dict(search.state)
    run_generations(search, 4)
    assert search.state.keys() == arrays.keys()
    for key, value in search.state.items():
        assert value is arrays[key]
        assert value.dtype in (np.float64, np.int64) and value.flags.c_contiguous
    assert search.state["generation"] == 4
    assert not start.any()


def test_members_do_not_depend_on_their_batch(algo, create_strategy):
    members = run_generations(create_strategy(algo, 37), 8).ask()
    matrix = np.asarray(members)
    assert len(np.unique(matrix, axis=0)) == len(members)
    for size in (1, 2, 5):
        indices = np.random.default_rng(size).integers(len(members), size=size)
        batch = members.build(indices)
        assert batch.flags.c_contiguous and batch.dtype == np.float64
        assert np.array_equal(batch, matrix[indices])
    assert np.array_equal(list(members), matrix)
    assert np.array_equal(members[-1], matrix[-1])
    with pytest.raises(IndexError):
        members[len(members)]


def test_ask_is_idempotent(algo, create_strategy):
    search = run_generations(create_strategy(algo, 6), 3)
    before, original = get_state_bytes(search), np.asarray(search.ask())
    assert np.array_equal(search.ask(), original)
    assert get_state_bytes(search) == before


def test_members_keep_their_values_after_tell_and_edits(algo, create_strategy):
    search = run_generations(create_strategy(algo, 6), 3)
    members = search.ask()
    before = np.array(members).copy()
    np.asarray(members)[:] = 0
    search.tell(compute_concave(before))
    assert np.array_equal(members, before)


def test_mirrored_attribute_matches_the_sampling(algo, create_strategy):
    search = create_strategy(algo, np.ones(6))
    members = np.asarray(search.ask())
    assert np.allclose(members[2] + members[3], 2) == search.mirrored


def test_spread_is_that_of_the_members(algo, create_strategy):
    search = run_generations(create_strategy(algo, 20, population=400, sigma=0.3), 2)
    if algo == "ga":
        search.state["parents"][:] = search.mean  # leave only the mutations
    observed = np.sqrt(np.mean((np.asarray(search.ask()) - search.mean) ** 2))
    assert search.spread == pytest.approx(observed, rel=0.1)


def test_flat_fitness_neither_moves_nor_converges(algo, create_strategy):
    search = create_strategy(algo, np.ones(6))
    spread = search.spread
    for _ in range(200):
        search.tell(np.full(len(search.ask()), -200.0))
    assert np.array_equal(search.mean, np.ones(6))
    assert search.spread == spread and not search.converged


@pytest.mark.parametrize("algo", ["nes", "pgpe", "snes", "cem", "cem-full", "cmaes", "lm-maes"])
def test_tied_members_get_equal_weights(algo, create_strategy):
    """One member is best and the rest tie: the step is spanned by that member and their sum."""
    search = create_strategy(algo, 30, **({"optimizer": "sgd"} if algo == "nes" else {}))
    members = np.asarray(search.ask())
    search.tell(np.arange(len(members)) == 3)
    plane = np.stack([members[3], members.sum(axis=0)], axis=1)
    coefficients = np.linalg.lstsq(plane, search.mean, rcond=1e-9)[0]
    assert coefficients[0] > 0
    np.testing.assert_allclose(plane @ coefficients, search.mean, atol=1e-12)


@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_non_finite_fitness_ranks_last(algo, create_strategy, failure):
    failed, reference = create_strategy(algo, 6), create_strategy(algo, 6)
    fitness = compute_concave(np.asarray(failed.ask()))
    reference.ask()
    is_valid = np.arange(len(fitness)) != fitness.argmax()
    substitute_fitness = fitness[is_valid].min() - np.ptp(fitness[is_valid]) / is_valid.sum()
    failed.tell(np.where(is_valid, fitness, failure))
    reference.tell(np.where(is_valid, fitness, substitute_fitness))
    reference.state["feasible_point"][:] = failed.state["feasible_point"]
    assert get_state_bytes(failed) == get_state_bytes(reference)


def test_invalid_tell_is_rejected_and_changes_no_state(algo, create_strategy):
    search = create_strategy(algo, 3)
    n, before = search.population, get_state_bytes(search)
    with pytest.raises(UserError, match="without a preceding ask"):
        search.tell(np.arange(n))
    search.ask()
    with pytest.raises(UserError, match=f"for {n} members"):
        search.tell(np.arange(n + 1))
    assert get_state_bytes(search) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("algo", "options"),
    [(algo, {}) for algo in STRATEGIES]
    + [
        ("nes", {"shaping": "raw"}),
        ("nes", {"shaping": "raw", "mirrored": False, "optimizer": "sgd"}),
        ("pgpe", {"shaping": "raw"}),
        ("cem-full", {"extra_variance": 0}),
    ],
)
@settings(derandomize=True, max_examples=20, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(st.floats(), min_size=5, max_size=5), min_size=1, max_size=4))
def test_any_fitness_leaves_the_state_finite(algo, options, create_strategy, generations):
    search = create_strategy(algo, 3, population=6, **options)
    for fitness in generations:
        assert np.isfinite(search.ask()).all()
        search.tell([*fitness, 0.0])
    assert all(np.isfinite(value).all() for value in search.state.values())


def test_memory_estimate_covers_what_is_allocated(algo, create_strategy):
    """It also shows that the linear-cost strategies never stack the population."""
    dim, population = (300 if algo in ("cmaes", "cem-full") else 20_000), 400
    fitness = np.random.default_rng(0).random(population)
    run_generations(create_strategy(algo, 3), 1)  # compiling allocates too
    tracemalloc.start()
    search = create_strategy(algo, dim, population=population)
    for _ in range(3):
        search.tell(fitness[: len(search.ask())])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= STRATEGIES[algo].memory(dim, population)
    assert dim < population or peak < 8 * dim * population / 2


def test_noise_dim_must_match_the_mean(algo, noise_block):
    with pytest.raises(UserError, match=r"noise\.dim is 4"):
        STRATEGIES[algo](np.zeros(3), noise=Noise(noise_block, 4))
