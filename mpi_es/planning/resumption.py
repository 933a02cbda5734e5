"""The setup of a resumed run: its stored config, with the settings that a resume may change."""

from typing import Any

from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import Overrides, parse
from mpi_es.config.schema import MUTABLE_ON_RESUME_SETTINGS, Config
from mpi_es.errors import UserError
from mpi_es.planning import resolver
from mpi_es.planning.setup import Setup
from mpi_es.policies.factory import load_model
from mpi_es.problems.factory import create_problem
from mpi_es.references import OBJECT_SETTINGS, Reference

RUN_CRITERIA = {"generations", "steps", "target"}  # unlike `time_limit`, these span launches


def restore_setup(
    stored: dict[str, Any], changes: Overrides, dim: int, architecture: str | None = None
) -> Setup:
    """A saved run's setup. Specifying any of RUN_CRITERIA replaces all three."""
    previous = parse(stored)
    objects = {name for name in changes.keys() & OBJECT_SETTINGS if _is_object(changes[name])}
    if fixed := changes.keys() - MUTABLE_ON_RESUME_SETTINGS - objects:
        raise UserError(
            f"a resumed run keeps its {format_flag(min(fixed))}. Use --warm-start for a new one."
        )
    settings = previous | changes
    if not RUN_CRITERIA.isdisjoint(changes):
        settings = {name: x for name, x in previous.items() if name not in RUN_CRITERIA} | changes
        if previous.get("restart_after", 0) == _get_default_restart_after(previous):
            settings["restart_after"] = _get_default_restart_after(settings)
    config = Config(**settings)
    saved_model = load_model(architecture) if architecture else None
    problem = create_problem(config, is_resumed=True, saved_model=saved_model)
    if problem.dim != dim:
        problem.close()
        raise UserError(
            f"{problem.names[0]} now needs {problem.dim} parameters, and the run has {dim}. "
            "Restore the environment that it was trained on."
        )
    return Setup(config, problem, [])


def _get_default_restart_after(settings: Overrides) -> int:
    """A preset's restarts depend on whether there is a target."""
    others = {name: x for name, x in settings.items() if name != "restart_after"}
    return resolver.resolve_settings(others).restart_after


def _is_object(value: Any) -> bool:
    values = value if isinstance(value, tuple) else (value,)
    return any(isinstance(x, Reference) for x in values)
