"""Selects the `Problem` implementation that a config describes."""

from collections.abc import Sequence

from mpi_es.config.schema import Config
from mpi_es.policies.model import PolicyModel
from mpi_es.problems.base import Problem
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.environment import Environment, open_environments
from mpi_es.problems.module_objective import ModuleProblem
from mpi_es.problems.objective import ObjectiveProblem
from mpi_es.problems.policy_model import create_policy_model
from mpi_es.problems.vector import VectorProblem


def create_problem(
    config: Config,
    collects_descriptors: bool = False,
    is_resumed: bool = False,
    saved_model: PolicyModel | None = None,
) -> Problem:
    """`saved_model` describes a saved policy that the problem must run as it was trained."""
    if config.module:
        return ModuleProblem(config)
    if config.objective:
        return ObjectiveProblem(config)
    with open_environments(config) as environments:
        model = create_policy_model(config, environments, saved_model)
        problem_class = get_control_problem_class(environments)
        return problem_class(config, environments, model, collects_descriptors, not is_resumed)


def get_control_problem_class(environments: Sequence[Environment]) -> type[ControlProblem]:
    return VectorProblem if environments[0].is_vector else ControlProblem
