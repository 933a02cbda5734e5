"""Selects the `Problem` implementation that a config describes."""

from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.objective import ObjectiveProblem


def create_problem(
    config: Config, collects_descriptors: bool = False, is_resumed: bool = False
) -> Problem:
    if config.objective:
        return ObjectiveProblem(config)
    return ControlProblem(config, collects_descriptors, checks_vary=not is_resumed)
