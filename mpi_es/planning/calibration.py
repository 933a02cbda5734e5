"""From measurements of a task to ordinary settings. Nothing here depends on the task's name."""

import math
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import Config
from mpi_es.formats import round_significant
from mpi_es.planning.measurement import InputStatistics, measure_inputs
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.normaliser import Normaliser, create_sums
from mpi_es.problems.control import get_search_step_limit
from mpi_es.problems.environment import Environment
from mpi_es.problems.fidelity import resolve_fidelity_settings
from mpi_es.problems.trials import TrialRunner
from mpi_es.search import subnetworks
from mpi_es.search.whitening import MAX_INPUT_COUNT, require_supported_inputs
from mpi_es.seeds import Stream, create_generator
from mpi_es.strategies.auto import MIN_DEFAULT_POPULATION, Auto
from mpi_es.strategies.settings import SIGMA_RANGE

CALIBRATED_SETTINGS = (
    *("hidden", "input_weights", "population", "doubling_after", "sigma", "sigma_range"),
    *("common_seeds", "restart_after", "keep_bonus", "toll", "horizon"),
    *("horizon_growth", "cheap_substeps", "refine_after", "whiten_after"),
)
MEASURED_SETTINGS = {"input_weights", "sigma", "horizon", "horizon_growth"}
MAX_DEFAULT_DIM = 50_000  # above it, the hidden layer would cost more than most environments
CONSTANT_SETTINGS = {"common_seeds": False, "keep_bonus": 0.3}
APPROXIMATE_TIMESTEP = 0.01  # seconds; a longer one is worth its risk only for LARGE_SAVING
LARGE_SAVING = 8
TOLL = 0.7
OUTPUT_SIGMA = 1.2  # for one parameter
HALF_WEIGHT_ROUGHNESS = 0.4
MIN_RELATIVE_WEIGHT = 0.1
# Σ of squared input weights that gives the linear units as much effect as the features.
TOTAL_SQUARED_WEIGHT = subnetworks.FEATURE_COUNT / subnetworks.LINEAR_GAIN**2
HORIZON_CORRELATION_TIMES = 80
SIGMA_FACTOR = 4.0
SENSITIVITY_SAMPLES = 200


def calibrate_settings(
    config: Config, environments: Sequence[Environment], specified: Overrides
) -> Overrides:
    """Return the settings that suit the first environment, except those in `specified`."""
    environment, model = environments[0], environments[0].policy_model
    assert isinstance(model, NetworkModel)
    if specified.get("whiten_after"):
        require_supported_inputs(model.observation_size)
    with closing(environment):  # the search starts with an unused instance on every rank
        statistics = measure_inputs(TrialRunner(environment, config))
    chosen: Overrides = dict(CONSTANT_SETTINGS)
    input_count = int(statistics.is_varying.sum()) if statistics else model.observation_size
    # Most time scales of a search grow with the size of the linear policy that it contains.
    linear_dim = (input_count + 1) * model.output_count
    age_scale = 100 + linear_dim

    hidden = (model.output_count + subnetworks.FEATURE_COUNT,)
    mlp_model = replace(model, kind="mlp", hidden=hidden)
    if specified.keys().isdisjoint(("policy", "hidden")) and mlp_model.dim < MAX_DEFAULT_DIM:
        chosen["hidden"], model = hidden, mlp_model
    if statistics and config.normalise:
        chosen["input_weights"] = _choose_input_weights(statistics, model.observation_epsilon > 0)
    if statistics and "horizon" not in specified:
        horizon = _choose_horizon(statistics)
        if horizon < (environment.step_limit or get_search_step_limit(environments) or math.inf):
            chosen["horizon"] = horizon
            chosen["horizon_growth"] = round_significant(horizon / age_scale, 2)
    if statistics and statistics.median_reward > 0:  # as with a survival bonus
        chosen["toll"] = TOLL
    chosen["cheap_substeps"] = _choose_approximate_steps(environment.env.unwrapped)

    group_size = Auto.members_per_seed
    population = group_size * round(2 * math.sqrt(linear_dim) / group_size)
    chosen["population"] = max(population, MIN_DEFAULT_POPULATION)
    chosen["doubling_after"] = 0 if "population" in specified else age_scale
    chosen["whiten_after"] = age_scale if model.observation_size <= MAX_INPUT_COUNT else 0
    weights = (chosen | specified).get("input_weights", ())
    sensitivity = _measure_sensitivity(model, weights, statistics, config.normalise)
    sigma = np.clip(OUTPUT_SIGMA / math.cbrt(linear_dim) / sensitivity, *SIGMA_RANGE)
    chosen["sigma"] = round_significant(sigma, 2)
    chosen["sigma_range"] = 1.0 if "sigma" in specified else SIGMA_FACTOR
    chosen["restart_after"] = 15 + linear_dim // 6
    fidelity = resolve_fidelity_settings(config.to_dict() | chosen | specified, chosen)
    chosen["refine_after"] = 3 * chosen["restart_after"] if fidelity["cheap_substeps"] else 0
    return {name: x for name, x in chosen.items() if name not in specified}


def describe_choices(config: Config, names: Sequence[str]) -> list[str]:
    """A note with the chosen settings that differ from the plain defaults, if there are any."""
    values, defaults, flags = config.to_dict(), Config().to_dict(), []
    for name in CALIBRATED_SETTINGS:
        if name not in names or (value := values[name]) == defaults.get(name):
            continue
        if name == "input_weights":
            flags.append(f"--input-weights from {min(value):g} to {max(value):g}")
        elif value is False:
            flags.append(format_flag(f"no_{name}"))
        else:
            flags.append(f"{format_flag(name)} {value[0] if name == 'hidden' else value:g}")
    return [f"auto chose {' '.join(flags)}. `config RUN` prints every value"] if flags else []


def _choose_input_weights(statistics: InputStatistics, is_float: np.ndarray) -> tuple[float, ...]:
    """Feedback from a rough input makes actions jitter, and redundant inputs add up.

    Neither holds for a discrete input, which can change only abruptly.
    """
    smoothness = 1 / (1 + (statistics.roughness / HALF_WEIGHT_ROUGHNESS) ** 2)
    weights, is_measured = smoothness / np.sqrt(statistics.redundancy), statistics.is_varying
    if (is_measured := is_measured & is_float).any():
        weights /= weights[is_measured].max()
        weights[~is_measured] = weights[is_measured].min()
    weights = np.where(is_float, np.maximum(weights, MIN_RELATIVE_WEIGHT), 1)
    weights *= math.sqrt(TOTAL_SQUARED_WEIGHT / (weights[statistics.is_varying] ** 2).sum())
    return tuple(round_significant(weight, 2) for weight in weights)


def _choose_horizon(statistics: InputStatistics) -> float:
    """A fixed multiple of the time in which a typical input changes by its standard deviation."""
    weights = statistics.is_varying / statistics.redundancy
    roughness = np.average(statistics.roughness, weights=weights)
    return round(HORIZON_CORRELATION_TIMES / roughness) if roughness > 1e-6 else math.inf


def _choose_approximate_steps(env: Any) -> int:
    """0 unless they save half of a MuJoCo step. They apply only if the task compiles."""
    mujoco, model = sys.modules.get("mujoco"), getattr(env, "model", None)
    if not (mujoco and isinstance(model, mujoco.MjModel) and hasattr(env, "frame_skip")):
        return 0
    from mpi_es.tasks.mujoco.approximate import count_dynamics_evaluations

    exact_count = count_dynamics_evaluations(env)
    step_count = math.ceil(env.frame_skip * env.model.opt.timestep / APPROXIMATE_TIMESTEP)
    step_count = min(step_count, exact_count // LARGE_SAVING or exact_count)
    return step_count if 2 * step_count <= exact_count else 0


def _measure_sensitivity(
    model: NetworkModel,
    weights: Sequence[float],
    statistics: InputStatistics | None,
    normalises: bool,
) -> float:
    """Return the outputs' standard deviation per unit of sigma."""
    rng, size, epsilon = create_generator(0, Stream.CALIBRATION), model.observation_size, 1e-4
    inputs = statistics.observations if statistics else rng.normal(size=(100, size))
    if statistics and normalises:
        deviation = np.where(statistics.is_varying, inputs.std(axis=0), np.inf)
        inputs = (inputs - inputs.mean(axis=0)) / deviation
    parameters = model.create_initial_parameters(create_generator(0, Stream.WEIGHTS))
    if subnetworks.has_linear_units(model):
        parameters, _ = subnetworks.start_linear(model, weights, rng)
    inputs = np.clip(inputs * Normaliser(size, weights).state["scale"], -model.clip, model.clip)
    state, sums = model.create_state(np.zeros(size), np.ones(size)), create_sums(size)
    action, outputs = np.zeros(len(model.action_head)), state.activations[-model.output_count :]
    squares = 0.0
    for row in rng.choice(inputs, SENSITIVITY_SAMPLES):
        model.reset_state(state)
        perturbed = parameters + epsilon * rng.standard_normal(model.dim)
        model.action_kernel(state, perturbed, row, sums, action)
        squares += float(outputs @ outputs)  # the unperturbed outputs are zero
    return float(np.sqrt(squares / SENSITIVITY_SAMPLES / len(outputs)) / epsilon) or 1.0
