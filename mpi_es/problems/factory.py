"""Selects the `Problem` implementation that a config describes."""

from mpi_es.config.schema import Config
from mpi_es.policies.model import PolicyModel
from mpi_es.problems.base import Problem
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.objective import ObjectiveProblem


def create_problem(
    config: Config,
    collects_descriptors: bool = False,
    is_resumed: bool = False,
    saved_model: PolicyModel | None = None,
    previous_model: PolicyModel | None = None,
) -> Problem:
    """`saved_model` describes a saved policy that the problem must run as it was trained.

    `previous_model` belongs to an earlier problem of the same setup, and may hold a built module.
    """
    if config.objective:
        return ObjectiveProblem(config)
    return ControlProblem(config, collects_descriptors, not is_resumed, saved_model, previous_model)
