"""Objectives for the tests, importable by the programs that they start."""

import numpy as np


def sphere(x):
    return -float(np.sum((x - 1) ** 2))


def flat(x):
    return 1.0


def nan(x):
    return np.nan


def patchy(x):
    return np.nan if x[0] < 0 else sphere(x)


def noisy(x, seed):
    return sphere(x) + np.random.default_rng(seed).normal()
