"""When a policy counts as large, and the defaults that follow from that."""

import math
from collections.abc import Sequence

from gymnasium import Space

from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.formats import round_significant
from mpi_es.policies.images import has_image_size, is_image_space
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.settings import DENSE_POLICIES
from mpi_es.problems.block_check import BlockConflict, find_block_conflict
from mpi_es.problems.control import MIN_WIDE_BLOCK_DIM
from mpi_es.problems.environment import Environment
from mpi_es.problems.trials import TrialRunner
from mpi_es.strategies.gradient import GradientStrategy
from mpi_es.strategies.loading import load_strategy_class
from mpi_es.strategies.settings import Values

MIN_LARGE_DIM = 250_000  # see the measurement in docs/results.md
MAX_DEFAULT_SIGMA, MAX_CNN_SIGMA = 0.02, 0.003
IMAGE_HIDDEN = (512,)  # DQN's; a grid learns faster without a hidden dense layer
MODULE_POPULATION, MODULE_BLOCK_SIZE = 32, 16
CNN_MOMENTUM = 0.5  # with more, the mean can overshoot to a constant action


def is_large_policy(config: Config, dim: int) -> bool:
    """Whether the policy takes low-rank perturbations by default, and thus the strategy `nes`."""
    return not config.objective and (config.policy not in DENSE_POLICIES or dim >= MIN_LARGE_DIM)


def get_image_settings(specified: Overrides, space: Space) -> Overrides:
    """Return the policy and the hidden layers that an observation `space` with images implies."""
    if not specified.keys().isdisjoint(("hidden", "warm_start")):
        return {}
    implied: Overrides = {"policy": "cnn"} if is_image_space(space) else {}
    if (implied | specified).get("policy") == "cnn" and has_image_size(space):
        implied["hidden"] = IMAGE_HIDDEN
    return implied


def get_low_rank_settings(config: Config, model: PolicyModel) -> Overrides:
    """Return the perturbations' matrix rank and what it implies, for the strategy of `config`."""
    if _uses_low_rank_noise(config, is_large_policy(config, model.dim)):
        is_image = is_image_space(model.observation_space)
        return {"perturbation_rank": 1} | _get_search_defaults(config, model.dim, is_image)
    if config.block_size:
        raise UserError("--block-size needs a --perturbation-rank of 1 or more. Remove it.")
    return {}


def get_module_search_settings(config: Config) -> Overrides:
    """Return the perturbations' matrix rank and the block size for `--module`."""
    if (config.block_size or 1) > 1 and not config.vectorized:
        raise UserError(f"--block-size {config.block_size} needs --vectorized. Remove it.")
    implied = {"block_size": MODULE_BLOCK_SIZE * config.episodes if config.vectorized else 1}
    return implied | ({"perturbation_rank": 1} if _uses_low_rank_noise(config, True) else {})


def check_block_size(
    config: Config, environments: Sequence[Environment], is_specified: bool
) -> str | None:
    """Return a note if an environment needs blocks of one episode. Reject a specified size."""
    for environment in environments:
        conflict = find_block_conflict(TrialRunner(environment, config))
        if conflict and not is_specified:
            return f"{environment.name} {conflict.value}. The search uses --block-size 1"
        if conflict is BlockConflict.INTERFERENCE:
            raise UserError(
                f"{environment.name} {conflict.value}. Remove --block-size {config.block_size}."
            )
    return None


def get_low_rank_defaults(config: Config, dim: int) -> Values:
    """Defaults that replace the strategy's own."""
    if not config.perturbation_rank:
        return {}
    if config.module:
        return _get_module_defaults(config, dim)
    specified = config.get_strategy_settings()
    # The noise in a layer's outputs grows with the root of its width, the fourth root of dim.
    is_cnn = config.policy == "cnn"
    sigma_factor, max_sigma = (0.08, MAX_CNN_SIGMA) if is_cnn else (0.5, MAX_DEFAULT_SIGMA)
    sigma = round_significant(min(sigma_factor * dim**-0.25, max_sigma), 2)
    is_large_cnn = is_cnn and dim >= MIN_WIDE_BLOCK_DIM
    defaults: Values = {"population": 64 if is_large_cnn else 128, "sigma": sigma}
    # ClipUp stores one vector, and Adam two. A specified rate refers to the usual optimizer.
    if specified.keys().isdisjoint(("optimizer", "learning_rate")):
        speed_factor = 0.3 if is_cnn else 1 / 16
        max_speed = speed_factor * (defaults | specified)["sigma"] * math.sqrt(dim)
        defaults |= {"optimizer": "clipup", "max_speed": round_significant(max_speed, 4)}
        if is_cnn:
            defaults["momentum"] = CNN_MOMENTUM
    return defaults


def _get_module_defaults(config: Config, dim: int) -> Values:
    defaults: Values = {"population": MODULE_POPULATION}
    specified = config.get_strategy_settings()
    values = load_strategy_class(config.algo).get_defaults(dim, specified) | specified
    if "elite" in values:  # with few inputs per call, every pair is needed
        defaults["elite"] = 1.0
        if values["optimizer"] == "sgd":
            defaults["learning_rate"] = values["sigma"]
    return defaults


def _get_search_defaults(config: Config, dim: int, is_image: bool) -> Overrides:
    if config.policy in DENSE_POLICIES:
        return {"block_size": 64 if dim >= MIN_WIDE_BLOCK_DIM else 16}
    defaults: Overrides = {"block_size": 32 if is_image else 64}  # amortizes PyTorch's overhead
    if config.policy == "cnn":
        defaults |= {"common_seeds": False, "smoothing": 0.9}
        if is_image and not config.warm_start:
            # Short episodes are cheap, but rank trained members poorly.
            defaults |= {"horizon": 200, "horizon_growth": 100.0}
    return defaults


def _uses_low_rank_noise(config: Config, is_default: bool) -> bool:
    """Raise if a specified --perturbation-rank does not suit the strategy."""
    incompatibility = _find_low_rank_incompatibility(config)
    if config.perturbation_rank and incompatibility:
        raise UserError(f"--perturbation-rank {config.perturbation_rank} {incompatibility}.")
    is_default = is_default and config.perturbation_rank is None and not incompatibility
    return bool(config.perturbation_rank or is_default)


def _find_low_rank_incompatibility(config: Config) -> str | None:
    strategy_class = load_strategy_class(config.algo)
    if (strategy_class.sample, strategy_class.update) != (
        GradientStrategy.sample,
        GradientStrategy.update,
    ):
        return f"does not apply to --algo {config.algo}. Use nes or ars"
    if isinstance(config.sigma, tuple | list):
        return "needs a single --sigma, not one per coordinate. Specify one value"
    if config.get_strategy_settings().get("restarts"):
        return "keeps sigma fixed, so --restarts has no effect. Use --restart-after"
    return None
