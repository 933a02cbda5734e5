"""Approximate physics: its levels and settings. Importing this module does not import Numba.

A level's key is its number of dynamics evaluations per action, or 0 for exact physics.
"""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from mpi_es.formats import format_plural

RK4_EVALUATION_COUNT = 4  # dynamics evaluations per RK4 step; the approximate integrators need one
EXACT_SETTINGS: dict[str, Any] = {"cheap_substeps": 0}


class FidelityLevel(NamedTuple):
    """One way to simulate a problem's episodes."""

    key: int  # stored in the run file; 0 is the unmodified environment
    relative_cost: float  # of a step, as a fraction of an exact one
    description: str
    is_coarse: bool = False  # systematically biased, as a first-order integrator is


EXACT = FidelityLevel(0, 1.0, "exact physics")


def describe_fidelity(key: int, config: Mapping[str, Any]) -> str:
    """The description of a level's `key`, as stored in `history/cheap_substeps`."""
    if not key:
        return EXACT.description
    if key == RK4_EVALUATION_COUNT * config["rk4_substeps"]:
        return f"{format_plural(config['rk4_substeps'], 'RK4 step')} per action"
    return f"{format_plural(key, 'approximate step')} per action"


def create_fidelity_levels(config: Mapping[str, Any], exact_count: int) -> list[FidelityLevel]:
    """Cheapest first. `exact_count` is the model's own number of dynamics evaluations per action.

    The first level is followed by RK4 steps if `config` has any, and otherwise by doublings.
    Exact physics follows once a level would save less than half of its cost.
    """
    if exact_count == 1:
        return [EXACT]
    keys, rk4_key = [config["cheap_substeps"]], RK4_EVALUATION_COUNT * config["rk4_substeps"]
    while keys[-1] < (next_key := rk4_key or 2 * keys[-1]) < exact_count / 2:
        keys.append(next_key)
    levels = [
        FidelityLevel(key, key / exact_count, describe_fidelity(key, config), key != rk4_key)
        for key in keys
    ]
    return [*levels, EXACT]


def resolve_fidelity_settings(
    values: Mapping[str, Any], overrides: Container[str] = ()
) -> dict[str, Any]:
    """`values`, with approximate physics disabled where it does not apply.

    `overrides` holds the names of the settings that the user specified.
    """
    resolved = dict(values)
    # A preset's integrator is tuned on one model, and may be inaccurate on a modified one.
    is_untuned = values.get("env_arg") and "cheap_substeps" not in overrides
    has_several_tasks = values.get("vary") or len(values.get("env", ())) > 1
    needs_exact = values.get("physics") == "exact" or values.get("rollout") == "gymnasium"
    if is_untuned or has_several_tasks or needs_exact:
        resolved |= EXACT_SETTINGS
    rk4_key = RK4_EVALUATION_COUNT * values.get("rk4_substeps", 0)
    if not 0 < resolved.get("cheap_substeps", 0) < rk4_key:
        resolved["rk4_substeps"] = 0
    return resolved


def get_fidelity_notes(overrides: Mapping[str, Any], config: Mapping[str, Any]) -> list[str]:
    """Notes on the settings in `overrides` that `resolve_fidelity_settings` has disabled."""
    if overrides.get("cheap_substeps") and not config["cheap_substeps"]:
        return ["approximate physics needs a single, compiled task, so the search is exact"]
    if overrides.get("rk4_substeps") and not config["rk4_substeps"]:
        return ["--rk4-substeps is ignored: RK4 steps only follow cheaper approximate steps"]
    return []
