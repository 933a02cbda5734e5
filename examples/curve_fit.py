"""A black-box objective: fit a damped oscillation to noisy measurements.

    python -m mpi_es --objective examples.curve_fit:compute_error --dim 3 --minimize \
        --bounds 0:5 0:2 1:4 --objective-arg noise=0.02 --target 0.0005
"""

import numpy as np

TIMES = np.linspace(0, 4, 200)


def compute_curve(x: np.ndarray) -> np.ndarray:
    amplitude, decay, frequency = x
    return amplitude * np.exp(-decay * TIMES) * np.cos(frequency * TIMES)


SIGNAL = compute_curve(np.array([2.0, 0.5, 3.0]))


def compute_error(x: np.ndarray, seed: int, noise: float = 0.05) -> float:
    """Mean squared error. Drawing the noise from `seed` keeps the run reproducible."""
    measured = SIGNAL + np.random.default_rng(seed).normal(0, noise, len(TIMES))
    return float(np.mean((compute_curve(x) - measured) ** 2))


def fit(x: np.ndarray, seed: int) -> float:
    """The same problem as a maximization, which is the default direction."""
    return -compute_error(x, seed)
