"""Combines defaults < preset < the user's settings into a `Config`."""

from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import Overrides, merge_overrides
from mpi_es.config.schema import (
    ENVIRONMENT_ONLY,
    NETWORK_ONLY,
    OBJECTIVE_ONLY,
    TERMINATION_SETTINGS,
    Config,
)
from mpi_es.config.values import match_name
from mpi_es.errors import UserError
from mpi_es.planning.preset_files import (
    get_preset_environments,
    list_presets,
    load_preset,
    resolve_policy_shape,
)
from mpi_es.problems.fidelity import resolve_fidelity_settings

DEFAULT_GENERATIONS = 1000
OBJECTIVE_DEFAULTS: Overrides = {
    "algo": "cmaes",
    "eval_episodes": 2,
    "confirm_episodes": 30,
    "final_episodes": 20,
}


def get_environments(overrides: Overrides) -> tuple[str, ...]:
    """The specified environments, or else those of the specified preset."""
    name = _match_preset(overrides.get("preset", "none"))
    return overrides.get("env") or (Config.env if name == "none" else get_preset_environments(name))


def resolve_settings(overrides: Overrides, threshold: float | None = None) -> Config:
    """`threshold` is the first environment's own reward threshold."""
    _reject_contradictions(overrides)
    is_objective, envs = "objective" in overrides, get_environments(overrides)
    default_name = envs[0] if envs[0] in list_presets() and not is_objective else "none"
    name = _match_preset(overrides.get("preset", default_name))
    overrides = overrides | {"env": envs, "preset": name}
    if name == "none":
        preset = OBJECTIVE_DEFAULTS.copy() if is_objective else {"target": threshold}
        if not overrides.get("restarts"):  # otherwise the last restart's convergence ends the run
            preset["generations"] = DEFAULT_GENERATIONS
    elif is_objective:
        raise UserError(f"the preset {name} is for an environment. Remove --preset.")
    else:
        preset = load_preset(name, overrides, threshold)
    if len(envs) > 1:
        preset.pop("target", None)  # it applies to only one of them
    if any(criterion in overrides for criterion in TERMINATION_SETTINGS):
        preset = {key: value for key, value in preset.items() if key not in TERMINATION_SETTINGS}
    values = merge_overrides(preset, overrides) | resolve_policy_shape(preset, overrides)
    may_miss_target = values.get("target") is None or values.get("constraints")
    if may_miss_target and "restart_after" not in overrides:
        values["restart_after"] = 0  # a plateau may be the optimum
    return Config(**resolve_fidelity_settings(values, overrides))


def _match_preset(name: str) -> str:
    return match_name(name, [*list_presets(), "none"], "preset")


def _reject_contradictions(overrides: Overrides) -> None:
    is_objective = "objective" in overrides
    for name in ENVIRONMENT_ONLY if is_objective else OBJECTIVE_ONLY:
        if name in overrides:
            relation = "cannot be combined with" if is_objective else "needs"
            raise UserError(f"{format_flag(name)} {relation} --objective. Remove it.")
    if "module" in overrides:
        for name in filter(overrides.get, ("start", "bounds", "integers")):
            raise UserError(f"{format_flag(name)} cannot be combined with --module. Remove it.")
    elif is_objective:
        for name in filter(overrides.__contains__, NETWORK_ONLY):
            raise UserError(
                f"{format_flag(name)} cannot be combined with --objective, unless it has a "
                "--module. Remove it."
            )
        if "dim" not in overrides:
            raise UserError("--objective needs --dim, the length of the vector that it takes.")
    if overrides.get("start") and "warm_start" in overrides:
        raise UserError("--start and --warm-start both set the starting point. Remove one.")
    if overrides.get("integers") and overrides.get("smoothing"):
        raise UserError(
            f"--smoothing {overrides['smoothing']:g} averages points, which --integers "
            "does not allow. Remove one."
        )
    if ":" in overrides.get("policy", "") and (
        overrides.get("hidden") or not overrides.get("bias", 1)
    ):
        raise UserError(
            f"{overrides['policy']} defines its own layers. Drop --hidden and --no-bias."
        )
    if overrides.get("policy") == "linear" and overrides.get("hidden"):
        raise UserError("a linear policy has no hidden layers. Use --policy mlp, or drop --hidden.")
