"""Objectives and strategies as a user would define them outside the package."""

import time

import numpy as np

from mpi_es.strategies import Strategy, StrategySettings, number, setting


def compute_distance(x, center=1.0):
    """For a point or a matrix of points. The minimum is 0."""
    return np.sum((x - center) ** 2, axis=-1)


def compute_strictly_bounded(x):
    """Raises outside [0, 2]³ and for a fractional x[0]. The minimum is 1.16, at (1, 2, 0.5)."""
    if x.min() < 0 or x.max() > 2 or x[0] % 1:
        raise AssertionError(f"infeasible point {x}")
    return compute_distance(x, np.array([1.4, 3, 0.5]))


def compute_rastrigin(x):
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)), axis=-1)


def compute_scaled_sphere(x):
    return -compute_distance(x / np.logspace(-6, 6, 5))


def compute_bounded_sphere(x):
    """The maximum is -len(x), in the corner x = 0 of the region where it is finite."""
    return np.where((x >= 0).all(axis=-1), -compute_distance(x, -1.0), -np.inf)


def compute_shape_dependent(x, seed):
    """Like a BLAS call, its value depends on the number of rows that it is given."""
    return compute_distance(x) * (1 + 1e-9 * len(x)) + 1e-9 * (seed % 7)


def return_argument(x, value):
    return value


def return_one_element_array(x):
    return np.array([-compute_distance(x)])


class HillClimber(Strategy):
    class Settings(StrategySettings):
        decay: float = setting(0.95, number(above=0, high=1), "factor on sigma per generation")
        elite: int = 1  # a count, unlike the built-in setting of this name
        population: int = 12

    def create_state(self):
        return {"sigma": self.settings.sigma}

    def get_variances(self):
        return self.state["sigma"] ** 2

    def sample(self, rng):
        noise = rng.standard_normal((self.population, self.dim))
        return self.state["mean"] + self.state["sigma"] * noise

    def update(self, members, ranking):
        self.state["mean"] = members[ranking.order[: self.settings.elite]].mean(axis=0)
        self.state["sigma"] = self.state["sigma"] * self.settings.decay


class ReservedSettingStrategy(HillClimber):
    class Settings(HillClimber.Settings):
        episodes: int = 3


def sleep_in_evaluations(x):
    """The mean starts at the origin, where no member is."""
    time.sleep(0.5 * (not x.any()))
    return 1.0
