"""The searches of a run. Those of `auto` differ in their assumptions, and others in their seeds."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.config.schema import Config
from mpi_es.policies.network_model import NetworkModel
from mpi_es.problems.base import Problem
from mpi_es.problems.fidelity import EXACT_SETTINGS
from mpi_es.search import subnetworks
from mpi_es.search.search import Search
from mpi_es.search.subspace import Subspace, create_subspace
from mpi_es.seeds import Stream, create_generator
from mpi_es.strategies.loading import is_auto, load_strategy_class
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.settings import SIGMA_RANGE

SEED_STRIDE = 2**48  # above the seeds of all restarts
# A full covariance takes about dim² generations to learn, so only every second search tries it.
MAX_FULL_COVARIANCE_DIMS = (8, 100)
# A nonlinear policy takes many generations, so its episodes are short. Their slow growth is also a
# curriculum: the policy learns to reach a good state before it must learn to stay there.
SHORT_HORIZON_FACTORS = (0.3, 0.2)  # on `horizon` and `horizon_growth`


class Variant(NamedTuple):
    """One kind of search, as changes to the run's config, which describes the first search."""

    description: str
    adapt_config: Callable[[Config, int, int], Config]  # (config, dimension, index in the variant)
    initialize: subnetworks.Initializer
    share: float = 1.0  # of the candidates' cost, relative to the other variants
    members_per_seed: int = 0  # if set, only members that share their seeds are compared
    relaxes_heuristics: bool = False  # the others keep theirs, so that the searches stay different


def _configure_plain(config: Config, dim: int, index: int) -> Config:
    """Its sigma starts small, since it grows faster than it shrinks on a noisy task."""
    max_dim = MAX_FULL_COVARIANCE_DIMS[index % 2]
    algo = "cmaes" if dim <= max_dim else "sep-cmaes"
    config = _replace_strategy(_scale_horizon(config, 0, 0), algo, dim, sigma_exponent=-0.5)
    return _remove_weights(replace(config, toll=0.0, keep_bonus=1.0, **EXACT_SETTINGS))


def _configure_features(config: Config, dim: int, index: int) -> Config:
    config = _scale_horizon(config, *SHORT_HORIZON_FACTORS)
    changes = {"sigma": _scale_sigma(config, exponent=1), "sigma_range": 1.0, "whiten_after": 0}
    return replace(config, strategy_values=config.strategy_values | changes)


def _configure_genetic(config: Config, dim: int, index: int) -> Config:
    """Selection keeps a rare success, which a gradient estimate would average away."""
    config = _scale_horizon(config, *SHORT_HORIZON_FACTORS)
    config = _replace_strategy(config, "ga", dim, sigma_exponent=0.75)
    return _remove_weights(replace(config, common_seeds=True))


VARIANTS = (
    Variant(
        "the calibrated settings",
        lambda config, *_: config,
        subnetworks.start_linear,
        relaxes_heuristics=True,
    ),
    Variant(
        "CMA-ES with no heuristic",
        _configure_plain,
        subnetworks.restrict_to_linear,
        share=2.0,
        members_per_seed=4,
    ),
    Variant(
        "random features and a large sigma", _configure_features, subnetworks.start_with_features
    ),
    Variant(
        "a genetic algorithm on a small network", _configure_genetic, subnetworks.restrict_width
    ),
)


def get_variant_index(number: int) -> int:
    return number % len(VARIANTS)


def create_search(
    config: Config, problem: Problem, noise: Noise, origin: State, number: int
) -> Search:
    """Return the run's search of this `number`, before its first generation."""
    if not is_auto(config.algo):
        config = replace(config, seed=config.seed + SEED_STRIDE * number)
        return Search(
            config, problem, noise, origin, _create_refinement_subspace(config, problem, origin)
        )

    variant = VARIANTS[get_variant_index(number)]
    if config.warm_start:
        mean, subspace = origin["parameters"], _create_refinement_subspace(config, problem, origin)
    else:
        mean, subspace = _initialize_network(config, problem, variant, number)
    mean = np.zeros(len(subspace.indices)) if subspace else mean
    config = variant.adapt_config(config, len(mean), number // len(VARIANTS))
    if not config.warm_start:
        origin = origin | problem.create_normaliser(config.input_weights).state
    search = Search(config, problem, noise, origin, subspace, is_adaptive=True)
    if variant.members_per_seed:
        search.strategy.compare_within_groups(variant.members_per_seed)
    search.restart(number, mean)
    return search


def _initialize_network(
    config: Config, problem: Problem, variant: Variant, number: int
) -> tuple[Floats, Subspace | None]:
    model, rng = problem.policy_model, create_generator(config.seed, Stream.WEIGHTS, number)
    assert isinstance(model, NetworkModel)
    if not subnetworks.has_linear_units(model):
        return model.create_initial_parameters(rng), None
    parameters, scales = variant.initialize(model, config.input_weights, rng)
    return parameters, create_subspace(parameters, scales)


def _create_refinement_subspace(config: Config, problem: Problem, origin: State) -> Subspace | None:
    model = problem.policy_model
    if not (config.warm_start and subnetworks.has_high_gain(model, origin["parameters"])):
        return None
    assert isinstance(model, NetworkModel)
    return create_subspace(origin["parameters"], subnetworks.compute_refinement_scales(model))


def _replace_strategy(config: Config, algo: str, dim: int, sigma_exponent: float) -> Config:
    strategy_class = load_strategy_class(algo)
    population = max(config.strategy_values["population"], strategy_class.min_population)
    sigma = _scale_sigma(config, sigma_exponent)
    values = strategy_class.resolve(dim, population=population, sigma=sigma)
    return replace(config, algo=algo, strategy_values=values)


def _scale_sigma(config: Config, exponent: float) -> float:
    values = config.strategy_values
    return float(np.clip(values["sigma"] * values["sigma_range"] ** exponent, *SIGMA_RANGE))


def _scale_horizon(config: Config, factor: float, growth_factor: float) -> Config:
    """A horizon that does not grow is the user's limit, which holds for every search."""
    if not config.horizon_growth:
        return config
    horizon, growth = math.ceil(factor * config.horizon), growth_factor * config.horizon_growth
    return replace(config, horizon=horizon, horizon_growth=growth)


def _remove_weights(config: Config) -> Config:
    """Weight all inputs equally, except those that the user has excluded."""
    return replace(config, input_weights=tuple(float(x > 0) for x in config.input_weights))
