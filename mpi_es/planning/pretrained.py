"""Settings that refine a pretrained module, whose usual settings would degrade it."""

import numpy as np

from mpi_es.arrays import Floats, allocate_vector, create_view
from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import Config
from mpi_es.formats import round_significant
from mpi_es.planning.large_policy import MAX_DEFAULT_SIGMA
from mpi_es.planning.warm_start import NO_HEURISTICS
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.module_model import ModuleModel
from mpi_es.policies.policy import Policy
from mpi_es.problems.backends.validation import read_reset_result, read_step_result
from mpi_es.problems.base import Problem
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.trials import TrialRunner
from mpi_es.seeds import Stream, create_generator, draw_episode_seeds

EPISODE_COUNT, EPISODE_STEPS, OBSERVATION_COUNT = 4, 100, 16
# The standard deviation that a perturbation adds to the outputs: for a continuous action in
# units of its radius, and for a discrete one in standard deviations of the choices' outputs.
OUTPUT_NOISE = 0.2
MIN_SIGMA = 1e-7  # float32 parameters would round a smaller perturbation away


def get_module_settings(overrides: Overrides, model: PolicyModel | None) -> Overrides:
    """Unspecified settings that a user's module implies."""
    if not (isinstance(model, ModuleModel) and model.is_user_module):
        return {}
    implied: Overrides = {"normalise": False} if model.reads_indices else {}
    if is_refinement(overrides, model):
        implied |= {"normalise": False} | NO_HEURISTICS
    return {name: value for name, value in implied.items() if name not in overrides}


def is_refinement(overrides: Overrides, model: PolicyModel | None) -> bool:
    """Whether the search starts at a pretrained module, with the inputs that it was trained on."""
    return isinstance(model, ModuleModel) and model.is_pretrained and not overrides.get("normalise")


def calibrate_sigma(config: Config, problem: Problem) -> Overrides:
    """Measures the outputs' sensitivity on the module's own episodes, whatever the run's seed."""
    assert isinstance(problem, ControlProblem) and isinstance(problem.policy_model, ModuleModel)
    model, rng = problem.policy_model, create_generator(0, Stream.CALIBRATION)
    parameters = allocate_vector(model.dim)
    model.write_initial_parameters(parameters, rng)
    parameters, normaliser = create_view(parameters, False), problem.create_normaliser().state
    policy = Policy(model, parameters, normaliser["mean"], normaliser["scale"])
    runner = TrialRunner(problem.environments[0], config)
    episodes = [_record_episode(runner, policy, index) for index in range(EPISODE_COUNT)]
    rows = [row for episode in episodes for row in episode if np.isfinite(row).all()]
    if not rows:
        return {}
    inputs = rng.choice(rows, OBSERVATION_COUNT) * policy.scale
    outputs, derivatives = model.measure_derivatives(parameters, inputs, rng)
    unit = 1.0
    if model.action_head["choices"].all():  # only the differences between outputs matter
        unit, derivatives = outputs.std(axis=1).mean(), derivatives - derivatives.mean(1)[:, None]
    sensitivity = np.sqrt(np.mean(derivatives**2))
    if not (unit > 0 and 0 < sensitivity < np.inf):
        return {}
    sigma = np.clip(OUTPUT_NOISE * unit / sensitivity, MIN_SIGMA, MAX_DEFAULT_SIGMA)
    return {"sigma": round_significant(sigma, 2)}


def _record_episode(runner: TrialRunner, policy: Policy, index: int) -> list[Floats]:
    """The flat observations; none if every attempt raises under `--on-error skip`."""

    def run_episode(attempt: int) -> list[Floats]:
        env, rows = runner.environment.env, []
        seed = draw_episode_seeds(0, Stream.SEARCH, index, attempt + 1)[attempt]
        policy.reset()
        with runner.limit_time(episode_count=1):
            observation = read_reset_result(env.reset(seed=int(seed)))
            for _ in range(EPISODE_STEPS):
                observation, _, is_running, _ = read_step_result(env.step(policy(observation)))
                rows.append(policy.flat_observation.copy())  # the observation before this step
                if not is_running:
                    break
        return rows

    return runner.run_check(run_episode) or []
