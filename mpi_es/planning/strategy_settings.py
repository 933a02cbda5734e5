"""Fills in the settings of a config's strategy, and estimates its memory."""

import inspect
from dataclasses import replace

from mpi_es.config.parsing import get_setting_name
from mpi_es.config.schema import STRATEGY_SETTINGS, Config
from mpi_es.errors import UserError
from mpi_es.planning.large_policy import get_low_rank_defaults
from mpi_es.strategies.loading import load_strategy_class
from mpi_es.strategies.restarts import compute_population
from mpi_es.strategies.settings import get_strategy_fields


def resolve_strategy(config: Config, dim: int, **changes: int) -> Config:
    """Fill in the strategy's defaults, after applying `changes` to its settings."""
    if config.searches > 1 and config.perturbation_rank:
        raise UserError(
            f"--searches is {config.searches}, and low-rank perturbations support one search. "
            "Remove --searches, or sweep over seeds."
        )
    strategy_class = load_strategy_class(config.algo)
    for name in get_strategy_fields(strategy_class.Settings):
        if get_setting_name(name) not in (None, *STRATEGY_SETTINGS):
            raise UserError(f"the setting {name} of {config.algo} is a reserved name. Rename it.")
    arguments = {
        "bounds": config.bounds,
        "integers": config.integers,
        **get_low_rank_defaults(config, dim),
        **config.get_strategy_settings(),
    }
    return replace(config, strategy_values=strategy_class.resolve(dim, **arguments | changes))


def get_max_population(config: Config) -> int:
    """The population after the last restart."""
    settings = config.get_strategy_settings()
    return compute_population(settings["population"], settings.get("restarts", 0))


def estimate_strategy_memory(config: Config, dim: int) -> tuple[int, str]:
    """The strategy's peak bytes per rank, and what to use instead if that is too much."""
    estimate, population = load_strategy_class(config.algo).memory, get_max_population(config)
    extra_names = list(inspect.signature(estimate).parameters)[2:]
    extra = {name: x for name, x in config.get_strategy_settings().items() if name in extra_names}
    byte_count = estimate(dim, population, **extra)
    if estimate(2 * dim, population, **extra) > 3 * byte_count:  # quadratic in dim
        return byte_count, "--algo sep-cmaes or lm-maes"
    if population != config.population:
        return byte_count, f"fewer --restarts, which raise the population to {population:,}"
    return byte_count, "fewer parameters or a smaller --population"
