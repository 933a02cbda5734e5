"""The defaults of `--module`, and the trial calls that choose its sigma and its block size."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from mpi_es.arrays import Shapes, create_zero_perturbations
from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.formats import round_significant
from mpi_es.planning.pretrained import MIN_SIGMA, OUTPUT_NOISE
from mpi_es.planning.setup import Setup
from mpi_es.planning.strategy_settings import resolve_strategy
from mpi_es.problems.module_objective import ModuleProblem
from mpi_es.problems.trials import TIMEOUT_MARGIN_SECONDS, raise_after
from mpi_es.seeds import Stream, create_generator, draw_episode_seeds
from mpi_es.strategies.low_rank_noise import NoiseLayout

if TYPE_CHECKING:
    from mpi_es.policies.modules.searched_module import ModuleSize

T = TypeVar("T")
TRIAL_MEMBER_COUNT = 3  # few axes other than the batch's have a length that 3 divides
TRIAL_SEED = int(draw_episode_seeds(0, Stream.SEARCH, 0, 1)[0])
# These keep the checkpoints and the evaluations at a few percent of a search's time.
SAVE_INTERVAL_PER_PARAMETER = 1e-6  # seconds
STEPS_PER_EVALUATION_CALL = 128
INITIAL_SIGMA, MAX_SIGMA = 1e-3, 0.1
CALIBRATION_ROUNDS, CALIBRATION_DRAWS = 2, 3
MAX_SIGMA_FACTOR = 30.0  # per round; bfloat16 may round the first round's noise away


class ModulePlan(NamedTuple):
    """What one rank learns from the module, so that the others need not build it yet."""

    tensor_shapes: Shapes
    module_size: "ModuleSize"
    settings: Overrides  # a block size among them replaces the user's
    calibrated: Overrides
    notes: list[str]


def plan_module_search(problem: ModuleProblem, specified: Overrides) -> ModulePlan:
    config, dim = problem.config, problem.dim
    if specified.get("dim", dim) != dim:
        raise UserError(
            f"--dim is {specified['dim']:,}, and {config.module} has {dim:,} trainable "
            "parameters. Remove --dim."
        )
    Setup(resolve_strategy(config, dim), problem, []).require_resources(1)
    defaults: Overrides = {
        "save_every": max(Config.save_every, round(dim * SAVE_INTERVAL_PER_PARAMETER))
    }
    if config.target is None:  # otherwise the evaluations decide when the run ends
        defaults["eval_every"] = STEPS_PER_EVALUATION_CALL * config.eval_episodes
    settings = {name: x for name, x in defaults.items() if name not in specified} | {"dim": dim}
    notes = []
    if config.block_size != 1 and (conflict := _find_block_conflict(problem)):
        settings["block_size"] = 1
        notes.append(f"{config.objective} {conflict}, so members run one at a time")
    calibrated = {} if "sigma" in specified else _calibrate_sigma(problem)
    return ModulePlan(problem.tensor_shapes, problem.module_size, settings, calibrated, notes)


def _find_block_conflict(problem: ModuleProblem) -> str | None:
    """Return why the members of a vectorized function cannot share a call, or None."""
    from mpi_es.policies.modules.member_tensor import BlockError

    def call_block(member_count: int) -> bool:
        perturbations = create_zero_perturbations(problem.tensor_shapes, member_count)
        problem.compute_records(TRIAL_SEED, None, perturbations, is_trial=True)
        return True

    result = _run_trial(problem, lambda: call_block(TRIAL_MEMBER_COUNT))
    if isinstance(result, BlockError):
        return str(result)
    # An error that one member raises too is the function's own, which training reports.
    if isinstance(result, BaseException) and _run_trial(problem, lambda: call_block(1)) is True:
        return f"raises {result!r} for {TRIAL_MEMBER_COUNT} members in one call"
    return None


def _calibrate_sigma(problem: ModuleProblem) -> Overrides:
    """Return the sigma that adds OUTPUT_NOISE to the last layer, whatever the run's seed."""
    sigma = _run_trial(problem, lambda: _measure_sigma(problem))
    return {"sigma": round_significant(sigma, 2)} if isinstance(sigma, float) else {}


def _measure_sigma(problem: ModuleProblem) -> float | None:
    layout = NoiseLayout(problem.tensor_shapes, 1)
    rng = create_generator(0, Stream.CALIBRATION)

    def compute_outputs(sigma: float) -> np.ndarray:
        noise = rng.standard_normal(layout.noise_size, np.float32)
        perturbations = layout.read_perturbations(noise, np.array([0]), np.array([sigma]))
        with problem.module.record_outputs() as outputs:
            problem.compute_records(TRIAL_SEED, None, perturbations)
        values = np.atleast_1d(outputs[0] if outputs else 0.0)
        # A constant that is added to all of a row's logits changes no choice.
        return values - values.mean(-1, keepdims=True) if values.shape[-1] > 1 else values

    reference, sigma = compute_outputs(0.0), INITIAL_SIGMA
    if not 0 < reference.std() < np.inf:
        return None
    for _ in range(CALIBRATION_ROUNDS):
        variances = [
            np.square(compute_outputs(sigma) - reference).mean() for _ in range(CALIBRATION_DRAWS)
        ]
        relative_noise = np.sqrt(np.mean(variances)) / reference.std()
        if not np.isfinite(relative_noise):
            return None
        factor = OUTPUT_NOISE / max(relative_noise, OUTPUT_NOISE / MAX_SIGMA_FACTOR)
        sigma = float(np.clip(sigma * factor, MIN_SIGMA, MAX_SIGMA))
    return sigma


def _run_trial(problem: ModuleProblem, trial: Callable[[], T]) -> T | BaseException:
    """Return the result or the error of `trial`. Training applies --on-error to such errors."""
    timeout = problem.config.episode_timeout
    call_count = 1 + CALIBRATION_ROUNDS * CALIBRATION_DRAWS
    try:
        with raise_after(timeout and timeout * call_count + TIMEOUT_MARGIN_SECONDS):
            return trial()
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        return error
