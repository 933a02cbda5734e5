"""When a policy counts as large, the defaults that follow from that, and its strategy."""

import math

from mpi_es.arrays import Float32s, State
from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.policies.images import has_image_size, is_image_space
from mpi_es.policies.settings import DENSE_POLICIES
from mpi_es.problems.base import Problem
from mpi_es.problems.block_check import BlockObstacle, find_block_obstacle
from mpi_es.problems.control import MIN_WIDE_BLOCK_DIM, ControlProblem
from mpi_es.problems.trials import TrialRunner
from mpi_es.seeds import Stream, create_generator
from mpi_es.strategies.base import Strategy
from mpi_es.strategies.gradient import GradientStrategy
from mpi_es.strategies.low_rank import LowRankStrategy
from mpi_es.strategies.low_rank_noise import NoiseLayout
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.registry import load_strategy_class
from mpi_es.strategies.settings import Values

MIN_LARGE_DIM = 250_000  # see the measurement in docs/large-policies.md
LARGE_POLICY_ALGO = "nes"
MAX_DEFAULT_SIGMA, MAX_CNN_SIGMA = 0.02, 0.003
IMAGE_HIDDEN = (512,)  # DQN's; a grid learns faster without a hidden dense layer
CNN_MOMENTUM = 0.5  # with more, the mean can overshoot to a constant action


def is_large_policy(config: Config, dim: int) -> bool:
    """Whether the policy takes low-rank perturbations by default, and thus the strategy `nes`."""
    return not config.objective and (config.policy not in DENSE_POLICIES or dim >= MIN_LARGE_DIM)


def get_implied_settings(overrides: Overrides, config: Config, problem: Problem) -> Overrides:
    """Unspecified settings that depend on the spaces or the policy's size, and imply others.

    Add them to `overrides` and resolve again, until there are none.
    """
    if not (model := problem.policy_model):
        return {}
    is_image, is_large = is_image_space(model.observation_space), is_large_policy(config, model.dim)
    if overrides.keys().isdisjoint(("hidden", "warm_start")):
        if is_image and "policy" not in overrides:
            return {"policy": "cnn"}
        if config.policy == "cnn" and has_image_size(model.observation_space):
            return {"hidden": IMAGE_HIDDEN}
    implied: Overrides = {}
    if "algo" not in overrides and (is_large or config.perturbation_rank):
        implied["algo"] = LARGE_POLICY_ALGO
    elif config.perturbation_rank:
        if incompatibility := _find_low_rank_incompatibility(config):
            raise UserError(f"--perturbation-rank {config.perturbation_rank} {incompatibility}.")
        implied = _get_search_defaults(config, model.dim, is_image)
    elif (
        config.perturbation_rank is None and is_large and not _find_low_rank_incompatibility(config)
    ):
        implied["perturbation_rank"] = 1
    elif config.block_size:
        raise UserError("--block-size needs a --perturbation-rank of 1 or more. Remove it.")
    return {name: value for name, value in implied.items() if name not in overrides}


def find_block_conflict(config: Config, problem: Problem, is_specified: bool) -> str | None:
    """Return a note if an environment needs blocks of one episode. Reject a specified size."""
    assert isinstance(problem, ControlProblem)
    for environment in problem.environments:
        obstacle = find_block_obstacle(TrialRunner(environment, config))
        if obstacle and not is_specified:
            return f"{environment.name} {obstacle.value}. The search uses --block-size 1"
        if obstacle is BlockObstacle.INTERFERENCE:
            raise UserError(
                f"{environment.name} {obstacle.value}. Remove --block-size {config.block_size}."
            )
    return None


def get_low_rank_defaults(config: Config, dim: int) -> Values:
    """Defaults that replace the strategy's own."""
    if not config.perturbation_rank:
        return {}
    specified = config.get_strategy_settings()
    # The noise in a layer's outputs grows with the root of its width, the fourth root of dim.
    is_cnn = config.policy == "cnn"
    sigma_factor, max_sigma = (0.08, MAX_CNN_SIGMA) if is_cnn else (0.5, MAX_DEFAULT_SIGMA)
    sigma = float(f"{min(sigma_factor * dim**-0.25, max_sigma):.2g}")
    is_large_cnn = is_cnn and dim >= MIN_WIDE_BLOCK_DIM
    defaults: Values = {"population": 64 if is_large_cnn else 128, "sigma": sigma}
    # ClipUp stores one vector, and Adam two. A specified rate refers to the usual optimizer.
    if specified.keys().isdisjoint(("optimizer", "learning_rate")):
        speed_factor = 0.3 if is_cnn else 1 / 16
        max_speed = speed_factor * (defaults | specified)["sigma"] * math.sqrt(dim)
        defaults |= {"optimizer": "clipup", "max_speed": float(f"{max_speed:.4g}")}
        if is_cnn:
            defaults["momentum"] = CNN_MOMENTUM
    return defaults


def create_noise_layout(config: Config, problem: Problem) -> NoiseLayout:
    assert problem.policy_model and config.perturbation_rank
    return NoiseLayout(problem.policy_model.tensor_shapes, config.perturbation_rank)


def count_noise_values(config: Config, problem: Problem) -> int:
    """The length of one member's slice of the noise block."""
    if config.perturbation_rank:
        return create_noise_layout(config, problem).noise_size
    return problem.dim


def create_low_rank_strategy(
    config: Config, problem: Problem, origin: State, noise: Noise
) -> Strategy:
    def write_initial_mean(mean: Float32s) -> None:
        assert problem.policy_model
        rng = create_generator(config.seed, Stream.WEIGHTS)
        problem.policy_model.write_initial_parameters(mean, rng)

    def create_initial_mean() -> Float32s:
        if "parameters" in origin:
            return origin["parameters"]
        return noise.memory.create_vector(problem.dim, write_initial_mean)

    strategy_class, settings = load_strategy_class(config.algo), config.get_strategy_settings()
    assert issubclass(strategy_class, GradientStrategy)
    layout = create_noise_layout(config, problem)
    return LowRankStrategy(
        strategy_class, layout, create_initial_mean, noise, config.seed, **settings
    )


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
