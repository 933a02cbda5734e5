import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es.analysis.seed_statistics import compute_bootstrap_interval, compute_interquartile_mean


def test_interquartile_mean_ignores_outer_quarters():
    assert compute_interquartile_mean(np.array([1e9, 1, 2, -np.inf, 3, 6, 7, 0])) == 3


def test_interval_width_matches_asymptotic_standard_error():
    # The interquartile mean of n standard normal samples has the variance 1.195 / n.
    low, high = compute_bootstrap_interval(np.random.default_rng(1).normal(size=1000))
    assert high - low == pytest.approx(2 * 1.96 * (1.195 / 1000) ** 0.5, rel=0.15)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=12))
def test_interval_contains_the_estimate_and_ignores_order(values):
    scores = np.array(values, float)
    low, high = compute_bootstrap_interval(scores)
    assert scores.min() <= low <= compute_interquartile_mean(scores) <= high <= scores.max()
    assert compute_bootstrap_interval(scores[::-1]) == (low, high)
