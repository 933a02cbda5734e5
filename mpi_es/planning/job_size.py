"""Adapts the settings that the user did not specify to the job's rank count."""

import math
from collections.abc import Container
from dataclasses import replace

from mpi_es.config.schema import Config
from mpi_es.distributed.prefetch_plan import MIN_RANK_COUNT
from mpi_es.evaluation.schedule import LARGE_JOB_EPISODES, RANKS_PER_EPISODE
from mpi_es.formats import round_significant
from mpi_es.planning.strategy_settings import resolve_strategy
from mpi_es.scheduling.portfolio import VARIANTS
from mpi_es.strategies.auto import STEP_EXPONENT
from mpi_es.strategies.loading import is_auto

# A job gets a further search only if each then has this multiple of the calibrated population.
MIN_POPULATION_FACTOR = 4
STEP_SIZE_NAMES = {"sigma", "learning_rate", "max_speed"}


def adapt_to_rank_count(
    config: Config, dim: int, rank_count: int, specified: Container[str]
) -> tuple[Config, list[str]]:
    """Return `config` with its strategy's settings resolved, and the notes for the user."""
    resolved = resolve_strategy(config, dim)
    if "population" in specified:
        return resolved, []
    if "searches" not in specified:
        config = replace(config, searches=_choose_search_count(config, rank_count))
    if "eval_episodes" not in specified:
        config = replace(config, eval_episodes=_choose_evaluation_episodes(config, rank_count))
    default = resolved.strategy_values["population"]
    population = _choose_population(config, default, rank_count)
    if population == default:
        return resolve_strategy(config, dim), []
    config = resolve_strategy(config, dim, population=population)
    if _uses_waiting_ranks(config, rank_count):
        config = _scale_steps(config, (population / default) ** STEP_EXPONENT, specified)
    return config, [
        f"population raised from {default} to {population}, to keep {rank_count} ranks busy"
    ]


def _uses_waiting_ranks(config: Config, rank_count: int) -> bool:
    """A smaller job keeps the defaults of one rank, so that it gives the same results."""
    has_blocks = config.perturbation_rank or (config.block_size or 1) > 1
    return rank_count >= MIN_RANK_COUNT and not (config.objective or has_blocks)


def _choose_search_count(config: Config, rank_count: int) -> int:
    if not (is_auto(config.algo) and config.restart_after and config.population):
        return 1
    ranks_per_search = MIN_POPULATION_FACTOR * config.population * config.episodes_per_member
    return min(max(rank_count // ranks_per_search, 1), len(VARIANTS))


def _choose_evaluation_episodes(config: Config, rank_count: int) -> int:
    """Use ranks that would wait. The schedule counts steps, so evaluations also become rarer."""
    if not _uses_waiting_ranks(config, rank_count):
        return config.eval_episodes
    episode_count = min(rank_count // RANKS_PER_EPISODE, LARGE_JOB_EPISODES)
    return max(config.eval_episodes, math.ceil(episode_count / len(config.env)))


def _choose_population(config: Config, default: int, rank_count: int) -> int:
    """Return an even size, which suits mirrored pairs, or `default`."""
    block_size, member_size = config.block_size or 1, config.episodes_per_member * config.searches
    block_count = math.ceil(default * member_size / block_size)
    if _uses_waiting_ranks(config, rank_count):  # the last episodes then leave no rank idle
        episode_count = math.ceil(block_count / rank_count) * rank_count
        return max(default, 2 * (episode_count // member_size // 2))
    if block_count < rank_count:
        return 2 * math.ceil(rank_count * block_size / member_size / 2)
    return default


def _scale_steps(config: Config, factor: float, specified: Container[str]) -> Config:
    """A more precise gradient allows wider samples and longer steps, which the horizon follows."""
    values = dict(config.strategy_values)
    # A strategy without a learning rate derives its step from the population itself.
    if "learning_rate" in values and not any(name in specified for name in STEP_SIZE_NAMES):
        adaptive_names = {"sigma"} if values.get("sigma_learning_rate") else set()
        for name in values.keys() & STEP_SIZE_NAMES - adaptive_names:
            values[name] = round_significant(factor * values[name], 4)
    if "horizon_growth" not in specified:
        growth = round_significant(factor * config.horizon_growth, 4)
        config = replace(config, horizon_growth=growth)
    return replace(config, strategy_values=values)
