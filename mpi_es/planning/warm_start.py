"""Where a search starts: at the problem's initial parameters, or at another run's best policy."""

from dataclasses import replace

import numpy as np

from mpi_es.arrays import State, copy_to_shared_vector, is_shared
from mpi_es.config.parsing import Overrides, parse
from mpi_es.config.schema import OBJECTIVE_PROBLEM, Config
from mpi_es.config.values import abbreviate_repeats
from mpi_es.errors import UserError
from mpi_es.formats import round_significant
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.spaces import require_same_spaces
from mpi_es.problems.base import Problem
from mpi_es.problems.fidelity import EXACT_SETTINGS
from mpi_es.search.subnetworks import has_high_gain
from mpi_es.seeds import Stream, create_generator
from mpi_es.storage.reader import Run

POLICY_SHAPE = ("policy", "hidden", "bias", "input_weights")
# The usual settings suit an untrained policy, and degrade a trained one within generations.
NO_HEURISTICS = {"keep_bonus": 1.0, "toll": 0.0, "horizon": 0, **EXACT_SETTINGS}
STEP_SIZE_FACTORS = {
    "sigma": 0.25,
    "extra_variance": 0.25**2,
    "learning_rate": 0.1,
    "max_speed": 0.1,
}


def inherit_settings(overrides: Overrides) -> Overrides:
    """A warm start keeps the source run's policy shape, and by default its problem."""
    if "warm_start" not in overrides:
        return overrides
    source = parse(Run(overrides["warm_start"]).config)
    if overrides.keys().isdisjoint(("env", "objective")):
        problem_settings = ["env", "env_arg", "metrics", "constraints", *OBJECTIVE_PROBLEM]
        if source.get("rollout") == "vector":  # it may differ from the id's plain environment
            problem_settings.append("rollout")
        overrides = {
            name: source[name] for name in problem_settings if source.get(name)
        } | overrides
    if "objective" in source | overrides:
        return overrides
    for name in POLICY_SHAPE:
        if overrides.get(name, source[name]) != source[name]:
            raise UserError(
                f"{overrides['warm_start']} has {name} = {abbreviate_repeats(source[name])}, and a "
                f"warm start keeps the policy's shape. Leave {name} unset."
            )
    inherited = {name: source[name] for name in (*POLICY_SHAPE, "normalise")}
    return inherited | NO_HEURISTICS | overrides


def reduce_step_sizes(config: Config, fixed_names: set[str]) -> Config:
    """Scale the resolved strategy's step sizes for a warm start, except `fixed_names`."""
    if not config.warm_start or config.objective:
        return config
    values = config.get_strategy_settings()
    for name in values.keys() & STEP_SIZE_FACTORS.keys() - fixed_names:
        values[name] = round_significant(values[name] * STEP_SIZE_FACTORS[name], 4)
    return replace(config, strategy_values=values)


def load_saved_model(config: Config) -> PolicyModel | None:
    """The policy model of the run that a warm start continues."""
    return (
        Run(config.warm_start).load_model() if config.warm_start and not config.objective else None
    )


def create_origin(config: Config, problem: Problem) -> State:
    """The initial normaliser, and the parameters unless a low-rank search can recreate them."""
    normaliser = problem.create_normaliser().state
    if not config.warm_start:
        if config.perturbation_rank:
            return normaliser
        rng = create_generator(config.seed, Stream.WEIGHTS)
        return {"parameters": problem.create_initial_parameters(rng), **normaliser}
    run = Run(config.warm_start)
    saved = run.read_policy_arrays()
    if problem.policy_model:
        source_model = run.load_model()
        require_same_spaces(source_model, config.warm_start, problem.policy_model, config.env[0])
        normaliser = {name: saved[name] for name in normaliser}
    if len(saved["parameters"]) != problem.dim:
        fix = "Restore its module" if problem.policy_model else "Match --dim"
        raise UserError(f"{run.folder} has {len(saved['parameters'])} parameters. {fix}.")
    parameters = saved["parameters"]
    if not config.perturbation_rank:
        parameters = np.array(parameters, np.float64)
    elif has_high_gain(problem.policy_model, parameters):
        raise UserError(
            f"the policy of {run.folder} is linear, with output weights that low-rank noise does "
            "not allow for. Use --perturbation-rank 0."
        )
    elif not is_shared(parameters):
        parameters = copy_to_shared_vector(parameters)
    return {"parameters": parameters, **normaliser}
