"""Start-up checks: back end selection and the descriptor's size."""

from numba.core.errors import NumbaError

from mpi_es.errors import UserError
from mpi_es.problems.backends.base import NO_LIMIT
from mpi_es.problems.backends.checks import create_trial_episodes, find_first_difference
from mpi_es.problems.batch import Task
from mpi_es.problems.trials import TrialRunner
from mpi_es.tasks.compiled import UnsupportedTaskError


def select_backend(runner: TrialRunner) -> list[str]:
    """Select the compiled back end if it applies and agrees with Gymnasium. Returns notes."""
    try:
        _verify_compiled_backend(runner)
    except UnsupportedTaskError as reason:
        return [f"{runner.environment.name} uses the Gymnasium back end: {reason}"]
    runner.environment.is_compiled = True
    return []


def find_descriptor_size(runner: TrialRunner) -> int:
    """An environment may supply its descriptor in the last step only, so this runs an episode."""
    environment = runner.environment

    def measure_size(seed: int) -> int:
        if not environment.is_compiled:
            runner.run_episodes(
                Task(0), create_trial_episodes(environment.policy_model, [seed], NO_LIMIT)
            )
        return environment.get_backend(Task(0)).get_descriptor_size()

    return runner.run_check(measure_size) or 0


def _verify_compiled_backend(runner: TrialRunner) -> None:
    environment = runner.environment

    def compare_backends(seed: int) -> str:
        env = environment.env
        backend = environment.create_compiled_backend(env)
        return find_first_difference(env, backend, environment.policy_model, seed) or ""

    try:
        difference = runner.run_check(compare_backends)
    except NumbaError as error:
        innermost_message = str(error).rpartition("(step: nopython frontend)")[2]
        raise UserError(
            f"Numba cannot compile the task functions of {environment.name}. Use only NumPy and "
            "`math` in them, and mark the functions that they call with @mpi_es.jitable.\n"
            + innermost_message.partition("During:")[0].strip()
        ) from None
    if difference is None:
        raise UnsupportedTaskError("every trial episode raised an exception")
    if difference:
        raise UnsupportedTaskError(f"the compiled implementation differs in {difference}")
