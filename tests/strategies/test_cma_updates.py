"""The CMA family's updates against their formulas, computed from the members alone."""

import numpy as np
from numpy.linalg import norm
from numpy.testing import assert_allclose

N, GENERATIONS = 8, 25
RAW_WEIGHTS = np.log((N + 1) / 2) - np.log(np.arange(1, N + 1))
POSITIVE_WEIGHTS, NEGATIVE_WEIGHTS = (
    RAW_WEIGHTS[:4] / RAW_WEIGHTS[:4].sum(),
    RAW_WEIGHTS[4:] / -RAW_WEIGHTS[4:].sum(),
)
MU_EFF, MU_EFF_NEGATIVE = 1 / (POSITIVE_WEIGHTS**2).sum(), 1 / (NEGATIVE_WEIGHTS**2).sum()


def run_sorted_generation(search):
    """Run a generation on a function whose optimum is far enough to stall the covariance path."""
    x = np.asarray(search.ask())
    fitness = -((x - 20) ** 2) @ np.arange(1, search.dim + 1)
    search.tell(fitness)
    return x[np.argsort(-fitness)]


def update_path(path, c, step):
    return (1 - c) * path + np.sqrt(c * (2 - c) * MU_EFF) * step


def update_step_size(path, whitened_step, generation):
    """The new path, sigma's factor, and whether the covariance path may grow."""
    d = len(path)
    c = (MU_EFF + 2) / (d + MU_EFF + 3)
    chi = np.sqrt(d) * (1 - 1 / (4 * d) + 1 / (21 * d**2))
    path = update_path(path, c, whitened_step)
    h = norm(path) / np.sqrt(1 - (1 - c) ** (2 * generation)) < (1.4 + 2 / (d + 1)) * chi
    return path, np.exp(c / (1 + c) * (norm(path) / chi - 1)), int(h)


def test_cmaes(create_strategy):
    d = 4
    search = create_strategy("cmaes", d, population=N, sigma=0.3)
    c_c = (4 + MU_EFF / d) / (d + 4 + 2 * MU_EFF / d)
    c_1 = 2 / ((d + 1.3) ** 2 + MU_EFF)
    c_mu = 2 * (0.25 + MU_EFF + 1 / MU_EFF - 2) / ((d + 2) ** 2 + MU_EFF)
    alpha = min(
        1 + c_1 / c_mu, 1 + 2 * MU_EFF_NEGATIVE / (MU_EFF + 2), (1 - c_1 - c_mu) / (d * c_mu)
    )
    weights = np.concatenate([POSITIVE_WEIGHTS, alpha * NEGATIVE_WEIGHTS])
    mean, sigma, cov, p_sigma, p_c, observed_h = np.zeros(d), 0.3, np.eye(d), np.zeros(d), 0, set()
    for t in range(1, GENERATIONS + 1):
        y = (run_sorted_generation(search) - mean) / sigma
        values, axes = np.linalg.eigh(cov)
        whiten = axes @ np.diag(values**-0.5) @ axes.T
        step = POSITIVE_WEIGHTS @ y[:4]
        p_sigma, factor, h = update_step_size(p_sigma, whiten @ step, t)
        mean, sigma, p_c = mean + sigma * step, sigma * factor, update_path(p_c, c_c, h * step)
        cov = (1 + c_1 * (1 - h) * c_c * (2 - c_c) - c_1 - c_mu * weights.sum()) * cov
        cov += c_1 * np.outer(p_c, p_c)
        for w, row in zip(weights, y, strict=True):
            cov += c_mu * w * (1 if w > 0 else d / norm(whiten @ row) ** 2) * np.outer(row, row)
        observed_h.add(h)
        assert_allclose(search.mean, mean)
        assert_allclose(search.state["sigma"], sigma)
        assert_allclose(search.state["covariance"], cov)
    assert observed_h == {0, 1}


def test_sep_cmaes(create_strategy):
    d = 4
    search = create_strategy("sep-cmaes", d, population=N, sigma=0.3)
    c_1 = 1 / (4 * (d + 1) ** 0.75 + MU_EFF / 2)
    c_mu = c_1 * (MU_EFF + 1 / MU_EFF - 2 + 0.5 * N / (N + 5))
    c_c = np.sqrt(MU_EFF * c_1) / 2
    weights = np.concatenate(
        [
            POSITIVE_WEIGHTS,
            min(1 + c_1 / c_mu, 1 + 2 * MU_EFF_NEGATIVE / (MU_EFF + 2)) * NEGATIVE_WEIGHTS,
        ]
    )
    mean, sigma, variance, p_sigma, p_c = np.zeros(d), 0.3, np.ones(d), np.zeros(d), 0
    for t in range(1, GENERATIONS + 1):
        y = (run_sorted_generation(search) - mean) / sigma
        step, z = POSITIVE_WEIGHTS @ y[:4], y / np.sqrt(variance)
        p_sigma, factor, h = update_step_size(p_sigma, POSITIVE_WEIGHTS @ z[:4], t)
        mean, sigma, p_c = mean + sigma * step, sigma * factor, update_path(p_c, c_c, h * step)
        rank_one = p_c**2 / variance - 1 + (1 - h) * c_c * (2 - c_c)
        variance = variance * np.exp(c_1 * rank_one + c_mu * weights @ (z**2 - 1))
        assert_allclose(search.mean, mean)
        assert_allclose(search.state["sigma"], sigma)
        assert_allclose(search.state["variance"], variance)


def test_lm_maes(create_strategy):
    d, count = 43, 15
    search = create_strategy("lm-maes", d, population=N, sigma=0.3)
    mean, sigma, p_sigma, directions = np.zeros(d), 0.3, 0, np.zeros((count, d))
    for t in range(GENERATIONS):
        transform = np.eye(d)
        for j, m in enumerate(directions[:t]):
            c = 1 / (1.5**j * d)
            transform = ((1 - c) * np.eye(d) + c * np.outer(m, m)) @ transform
        step = POSITIVE_WEIGHTS @ (run_sorted_generation(search)[:4] - mean) / sigma
        z = np.linalg.solve(transform, step)
        mean, p_sigma = mean + sigma * step, update_path(p_sigma, 2 * N / d, z)
        directions = np.array([update_path(m, N / (4**j * d), z) for j, m in enumerate(directions)])
        sigma *= np.exp(N / d * (p_sigma @ p_sigma / d - 1))
        assert_allclose(search.mean, mean)
        assert_allclose(search.state["sigma"], sigma)
        assert_allclose(search.state["directions"], directions, atol=1e-10)
