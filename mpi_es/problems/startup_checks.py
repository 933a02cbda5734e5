"""Selects an environment's back end at start-up."""

from numba.core.errors import NumbaError

from mpi_es.errors import UserError
from mpi_es.problems.backends.checks import find_first_difference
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
