"""Creates the scheduler and the searches that a resolved config describes."""

from mpi_es.arrays import Floats, State
from mpi_es.config.schema import Config
from mpi_es.policies.network_model import NetworkModel
from mpi_es.problems.base import Problem
from mpi_es.scheduling.candidates import CandidateScheduler
from mpi_es.scheduling.restarts import RestartScheduler
from mpi_es.scheduling.scheduler import Scheduler
from mpi_es.search.horizon import Horizon
from mpi_es.search.random_features import create_initial_parameters
from mpi_es.search.search import Search
from mpi_es.strategies.loading import is_auto
from mpi_es.strategies.noise import Noise


def create_scheduler(config: Config, problem: Problem, noise: Noise, origin: State) -> Scheduler:
    if not is_auto(config.algo):
        return RestartScheduler([Search(config, problem, noise, origin)])

    def create_mean(index: int) -> Floats:
        """Each search has its own random features, unless it refines a warm start."""
        if config.warm_start:
            return origin["parameters"]
        model = problem.policy_model
        assert isinstance(model, NetworkModel)
        return create_initial_parameters(model, config.input_weights, config.seed, index)

    horizon = Horizon(config, problem, is_adaptive=True)
    return CandidateScheduler(lambda: Search(config, problem, noise, origin, horizon), create_mean)
