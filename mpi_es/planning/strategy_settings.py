"""Fills in the settings of a config's strategy, and estimates its memory."""

import inspect
import math
from dataclasses import replace

from mpi_es.config.parsing import get_setting_name
from mpi_es.config.schema import STRATEGY_SETTINGS, Config
from mpi_es.errors import UserError
from mpi_es.evaluation.schedule import LARGE_JOB_EPISODES, RANKS_PER_EPISODE
from mpi_es.planning.large_policy import get_low_rank_defaults
from mpi_es.scheduling.portfolio import VARIANTS
from mpi_es.strategies.loading import is_auto, load_strategy_class
from mpi_es.strategies.restarts import compute_population
from mpi_es.strategies.settings import get_strategy_fields

# A job gets a further search only if each then has this multiple of the calibrated population.
MIN_POPULATION_FACTOR = 4


def choose_search_count(config: Config, rank_count: int) -> int:
    if not (is_auto(config.algo) and config.restart_after and config.population):
        return 1
    ranks_per_search = MIN_POPULATION_FACTOR * config.population * config.episodes_per_member
    return min(max(rank_count // ranks_per_search, 1), len(VARIANTS))


def choose_evaluation_episodes(config: Config, rank_count: int) -> int:
    """Use ranks that would wait. The schedule counts steps, so evaluations also become rarer."""
    if config.objective or config.perturbation_rank:
        return config.eval_episodes
    episode_count = min(rank_count // RANKS_PER_EPISODE, LARGE_JOB_EPISODES)
    return max(config.eval_episodes, math.ceil(episode_count / len(config.env)))


def resolve_strategy(config: Config, dim: int, rank_count: int) -> tuple[Config, list[str]]:
    """Fill in the strategy's defaults, with a population of at least one block per rank."""
    if config.searches > 1 and config.perturbation_rank:
        raise UserError(
            f"--searches is {config.searches}, and low-rank perturbations support one search. "
            "Remove --searches, or sweep over seeds."
        )
    strategy_class, notes = load_strategy_class(config.algo), []
    for name in get_strategy_fields(strategy_class.Settings):
        if get_setting_name(name) not in (None, *STRATEGY_SETTINGS):
            raise UserError(f"the setting {name} of {config.algo} is a reserved name. Rename it.")
    arguments = {
        "bounds": config.bounds,
        "integers": config.integers,
        **get_low_rank_defaults(config, dim),
        **config.get_strategy_settings(),
    }
    settings = strategy_class.resolve(dim, **arguments)
    block_size = config.block_size or 1
    episodes_per_member = config.episodes_per_member * config.searches
    block_count = math.ceil(settings["population"] * episodes_per_member / block_size)
    if block_count < rank_count:
        default = settings["population"]
        size = 2 * math.ceil(rank_count * block_size / episodes_per_member / 2)
        settings = strategy_class.resolve(dim, **arguments | {"population": size})
        notes.append(f"population raised from {default} to {size}, to keep {rank_count} ranks busy")
    return replace(config, strategy_values=settings), notes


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
