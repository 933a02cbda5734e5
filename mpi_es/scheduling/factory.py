"""Creates the scheduler and the searches that a resolved config describes."""

from functools import partial

from mpi_es.arrays import State
from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.scheduling.candidates import CandidateScheduler
from mpi_es.scheduling.halving import HalvingScheduler
from mpi_es.scheduling.portfolio import create_search
from mpi_es.scheduling.restarts import RestartScheduler
from mpi_es.scheduling.scheduler import Scheduler
from mpi_es.strategies.loading import is_auto
from mpi_es.strategies.noise import Noise


def create_scheduler(config: Config, problem: Problem, noise: Noise, origin: State) -> Scheduler:
    create = partial(create_search, config, problem, noise, origin)
    if is_auto(config.algo):
        return CandidateScheduler(config, problem, create)
    if config.searches > 1:
        return HalvingScheduler(config, problem, create)
    return RestartScheduler([create(0)])
