"""Creates the strategy that a resolved config describes, with dense or low-rank perturbations."""

from mpi_es.arrays import Float32s, State
from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.seeds import Stream, create_generator
from mpi_es.strategies.base import Strategy
from mpi_es.strategies.gradient import GradientStrategy
from mpi_es.strategies.loading import load_strategy_class
from mpi_es.strategies.low_rank import LowRankStrategy
from mpi_es.strategies.low_rank_noise import NoiseLayout
from mpi_es.strategies.noise import Noise


def create_strategy(config: Config, problem: Problem, origin: State, noise: Noise) -> Strategy:
    """Create the strategy. It always maximizes, since the problem applies `config.minimize`."""
    if config.perturbation_rank:
        return _create_low_rank_strategy(config, problem, origin, noise)
    return load_strategy_class(config.algo)(
        origin["parameters"],
        seed=config.seed,
        noise=noise,
        bounds=config.bounds,
        integers=config.integers,
        track_best=False,
        **config.get_strategy_settings(),
    )


def create_noise_layout(config: Config, problem: Problem) -> NoiseLayout:
    assert config.perturbation_rank
    return NoiseLayout(problem.tensor_shapes, config.perturbation_rank)


def count_noise_values(config: Config, problem: Problem) -> int:
    """Return the length of one member's slice of the noise block."""
    if config.perturbation_rank:
        return create_noise_layout(config, problem).noise_size
    return problem.dim


def _create_low_rank_strategy(
    config: Config, problem: Problem, origin: State, noise: Noise
) -> Strategy:
    def write_initial_mean(mean: Float32s) -> None:
        problem.write_initial_parameters(mean, create_generator(config.seed, Stream.WEIGHTS))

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
