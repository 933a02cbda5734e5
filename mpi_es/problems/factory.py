"""Selects the `Problem` implementation that a config describes."""

from mpi_es.config.schema import Config
from mpi_es.policies.model import PolicyModel
from mpi_es.problems.base import Problem
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.environment import open_environments
from mpi_es.problems.objective import ObjectiveProblem
from mpi_es.problems.policy_model import create_policy_model


def create_problem(
    config: Config,
    collects_descriptors: bool = False,
    is_resumed: bool = False,
    saved_model: PolicyModel | None = None,
) -> Problem:
    """`saved_model` describes a saved policy that the problem must run as it was trained."""
    if config.objective:
        return ObjectiveProblem(config)
    with open_environments(config) as environments:
        model = create_policy_model(config, environments, saved_model)
        return ControlProblem(config, environments, model, collects_descriptors, not is_resumed)
