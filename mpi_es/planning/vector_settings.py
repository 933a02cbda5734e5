"""The defaults of a run on vector environments, whose every episode runs in a block."""

import math
from collections.abc import Container

from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import Config
from mpi_es.evaluation.schedule import BLOCK_STEP_COST
from mpi_es.planning.strategy_settings import resolve_strategy
from mpi_es.problems.environment import Environment
from mpi_es.problems.vector import choose_block_size


def get_vector_settings(
    config: Config, environment: Environment, specified: Container[str]
) -> Overrides:
    """Return a block size, a population that fills one block, and an evaluation's size.

    The schedule then counts an evaluation as one block of the search, which is what it costs if
    the simulator takes as long for few rows as for many.
    """
    population = resolve_strategy(config, environment.policy_model.dim).population
    assert population
    member_size = config.episodes_per_member
    if "block_size" in specified:
        assert config.block_size
        block_size = config.block_size
    else:
        episode_count = population * member_size if "population" in specified else None
        block_size = choose_block_size(environment, episode_count)
    return {
        "block_size": block_size,
        "population": max(population, 2 * (block_size // member_size // 2)),
        "eval_episodes": max(config.eval_episodes, math.ceil(BLOCK_STEP_COST * block_size)),
    }


def describe_idle_ranks(config: Config, rank_count: int) -> list[str]:
    """Return a note if a generation has fewer blocks than the job has ranks."""
    assert config.population and config.block_size
    episode_count = config.population * config.episodes_per_member
    block_count = math.ceil(episode_count / config.block_size) * config.searches
    if block_count >= rank_count:
        return []
    return [
        f"a generation keeps only {block_count} of {rank_count} ranks busy, since a block runs on "
        f"one rank. Lower --block-size from {config.block_size}, or raise --population"
    ]
