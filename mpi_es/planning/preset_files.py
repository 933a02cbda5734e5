"""Tuned settings for known environments.

A preset is a TOML file that is named after its environment, or sets `env`. A table named after a
strategy applies only with that strategy, and with the preset's own policy. The table `budget`
replaces all other settings if a run has a budget, no target, and the strategy `auto`.
"""

import tomllib
from pathlib import Path
from typing import Any

from mpi_es.config.parsing import Overrides, parse
from mpi_es.config.schema import TERMINATION_SETTINGS, Config
from mpi_es.policies.settings import DEFAULT_HIDDEN
from mpi_es.problems.fidelity import EXACT_SETTINGS
from mpi_es.strategies.registry import BUILTIN_STRATEGIES

PRESET_DIRECTORY = Path(__file__).with_name("presets")


def list_presets() -> list[str]:
    return sorted(file.stem for file in PRESET_DIRECTORY.glob("*.toml"))


def get_preset_environments(name: str) -> tuple[str, ...]:
    return parse({"env": _read_preset(name).get("env", name)})["env"]


def load_preset(name: str, overrides: Overrides, threshold: float | None) -> Overrides:
    """The preset's settings that apply to the environment, policy and strategy of `overrides`."""
    tables = _select_tables(name, overrides)
    preset = parse({key: x for key, x in tables.items() if key not in BUILTIN_STRATEGIES}, name)
    is_own_environment = overrides["env"] == get_preset_environments(name)
    if not is_own_environment:
        preset |= EXACT_SETTINGS | {"target": threshold}
    if resolve_policy_shape(preset, overrides) == resolve_policy_shape(preset, {}):
        table = parse(tables.get((preset | overrides).get("algo", Config.algo), {}), name)
        preset |= _adapt_to_inputs(table, overrides, is_own_environment)
    return preset


def resolve_policy_shape(preset: Overrides, overrides: Overrides) -> Overrides:
    """`policy` and `hidden`. Hidden layers imply an mlp; another policy has its default layers."""
    preset_policy = preset.get("policy", "mlp" if preset.get("hidden") else Config.policy)
    implies_mlp = overrides.get("hidden") and preset_policy == "linear"
    policy = overrides.get("policy") or ("mlp" if implies_mlp else preset_policy)
    hidden = overrides.get("hidden") or (policy == preset_policy and preset.get("hidden"))
    return {"policy": policy, "hidden": hidden or DEFAULT_HIDDEN.get(policy, ())}


def has_own_policy(name: str, overrides: Overrides) -> bool:
    """Whether the preset specifies `policy`, even if as the default."""
    return name != "none" and "policy" in _select_tables(name, overrides)


def has_budget_table(name: str) -> bool:
    return name != "none" and "budget" in _read_preset(name)


def has_open_ended_budget(overrides: Overrides) -> bool:
    """Return whether `overrides` has a budget and no target, so that any gain counts."""
    has_criterion = not overrides.keys().isdisjoint(TERMINATION_SETTINGS)
    return has_criterion and overrides.get("target") is None


def _select_tables(name: str, overrides: Overrides) -> dict[str, Any]:
    tables = _read_preset(name)
    budget_tables = tables.pop("budget", tables)
    is_default_strategy = overrides.get("algo") == Config.algo
    return budget_tables if is_default_strategy and has_open_ended_budget(overrides) else tables


def _read_preset(name: str) -> dict[str, Any]:
    return tomllib.loads((PRESET_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))


def _adapt_to_inputs(table: Overrides, overrides: Overrides, is_own_environment: bool) -> Overrides:
    """Input weights hold for one observation layout, and step sizes for one scaling of inputs."""
    weights = table.get("input_weights", ())
    changes_layout = not is_own_environment or any(
        key.endswith(("xml_file", "observation")) for key in overrides.get("env_arg", ())
    )
    keeps_weights = overrides.get("input_weights", weights) == weights
    if keeps_weights and not changes_layout and overrides.get("normalise", True):
        return table
    return table | {"input_weights": ()} if set(weights) <= {0, 1} else {}
