"""Reads what an environment returns, with one message for each violation of Gymnasium's API."""

import reprlib
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpi_es.errors import UserError

_EXPECTED_RESULTS = {
    "reset": "(observation, info)",
    "step": "5 values (observation, reward, terminated, truncated, info)",
}


def read_reset_result(result: Any) -> Any:
    """Returns the observation. Plain unpacking would accept a bare observation of length 2."""
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if is_pair and (result[1] is None or isinstance(result[1], Mapping)):
        return result[0]
    raise _make_api_error("reset", reprlib.repr(result))


def read_step_result(result: Any) -> tuple[Any, float, bool, Any]:
    """Returns (observation, reward, whether the episode continues, info)."""
    if not isinstance(result, tuple | list):
        raise _make_api_error("step", reprlib.repr(result))
    if len(result) != 5:
        raise _make_api_error("step", f"{len(result)} values")
    observation, reward, terminated, truncated, info = result
    done = _read_scalar("terminated", terminated) or _read_scalar("truncated", truncated)
    return observation, _read_scalar("reward", reward), not done, info


def convert_wrapper_error(error: Exception) -> None:
    """Raise a `UserError` if `error` means that a Gymnasium wrapper could not unpack a result."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module, method = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    is_wrapper = module.startswith(("gymnasium.wrappers", "gymnasium.core"))
    if is_wrapper and method in _EXPECTED_RESULTS and "unpack" in str(error):
        raise _make_api_error(method, f"another result: {error}") from None


def _make_api_error(method: str, actual: str) -> UserError:
    return UserError(
        f"expected {method}() to return {_EXPECTED_RESULTS[method]}, got {actual}. "
        "Update the environment to Gymnasium's API."
    )


def _read_scalar(name: str, value: Any) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        actual = f"shape {value.shape}" if hasattr(value, "shape") else reprlib.repr(value)
        raise UserError(
            f"expected step() to return a scalar as {name}, got {actual}. Return one value."
        ) from None
