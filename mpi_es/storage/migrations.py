"""Everything that is known about older run files. Other modules see only the current format.

Reading leaves a file unchanged. A resume writes the current format at its first checkpoint, which
creates the missing columns and state arrays with their initial values.
"""

import json
import math
from functools import cache
from typing import Any

import h5py
import numpy as np

from mpi_es.arrays import State, extract_group, nest_state
from mpi_es.config.schema import SETTINGS, STRATEGY_SETTINGS, Config

Attributes = dict[str, Any]

# With format 1's call counts, the noise of an objective cannot be detected.
FORMAT_1_CALL_COUNTS = {"eval_episodes": 1, "confirm_episodes": 0, "final_episodes": 1}
# The integer columns that format 1 or 2 lacks, by table.
ADDED_COLUMNS = {"/history": ("failed", "timed_out", "search"), "/evaluation": ("truncated",)}
VARIANT_COUNT = 4  # format 3 numbers the searches of the first variant 0, 4, 8...
RUN_STATE_GROUPS = ("counters/", "evaluator/", "schedule/", "best/", "origin/", "callbacks/")


def upgrade_root_attributes(attributes: Attributes) -> Attributes:
    """Add missing attributes and settings, with defaults that preserve the run's behavior."""
    config = attributes["config"]
    defaults = json.loads(_get_default_settings_json("objective" in config))
    config = config | {name: value for name, value in defaults.items() if name not in config}
    return {"callbacks": "", "hosts": []} | attributes | {"config": config}


def upgrade_policy_attributes(attributes: Attributes, file: h5py.File) -> Attributes:
    defaults: Attributes = {"truncated": 0, "ended_early": math.nan, "violation": 0.0}
    defaults["metrics"] = {}
    attributes = defaults | attributes
    if "episodes" not in attributes:
        attributes["episodes"] = _count_score_episodes(attributes, file)
    if '"cnn"' in attributes.get("architecture", ""):
        architecture = json.loads(attributes["architecture"])
        attributes["architecture"] = json.dumps({"frame_version": 1} | architecture)
    return attributes


def list_columns(table: h5py.Group) -> list[str]:
    return [*table, *(name for name in ADDED_COLUMNS[table.name] if name not in table)]


def read_column(table: h5py.Group, name: str, row_count: int) -> np.ndarray:
    """Read one of `list_columns`. A column that the file lacks holds zeros."""
    if name in ADDED_COLUMNS[table.name] and name not in table:
        return np.zeros(row_count, np.int64)
    return table[name][:row_count]


def upgrade_resumed_config(attributes: Attributes, objective_defaults: Attributes) -> None:
    """Replace format 1's default call counts, which cannot detect an objective's noise."""
    config = attributes["config"]
    is_affected = attributes["format_version"] == 1 and "objective" in config
    if is_affected and FORMAT_1_CALL_COUNTS.items() <= config.items():
        config.update({name: objective_defaults[name] for name in FORMAT_1_CALL_COUNTS})


def upgrade_state(state: State, attributes: Attributes, initial_score: float) -> State:
    """Convert format 2's two searches of `auto` to searches of the first variant."""
    config = attributes["config"]
    if "counters/turn" not in state:
        return state
    searches = [state]
    if state["counters/turn"] % 2:  # a candidate was running, and the leading search was paused
        searches.insert(0, extract_group(state, "incumbent"))
    numbers = [VARIANT_COUNT * int(search["restarts"]) for search in searches]
    leading, *others = (
        _upgrade_horizon(search, state, config) | {"restarts": np.array(number)}
        for search, number in zip(searches, numbers, strict=True)
    )
    scheduler = {
        "pool": np.array(numbers),
        "running": np.array(numbers[:1]),
        "initial_score": np.array(initial_score),
        "search_counts": np.array([state["counters/turn"] // 2 + 2] + [0] * (VARIANT_COUNT - 1)),
    }
    groups = {f"searches/{number}": x for number, x in zip(numbers[1:], others, strict=True)}
    shared = {name: x for name, x in state.items() if name.startswith(RUN_STATE_GROUPS)}
    return leading | shared | nest_state(scheduler=scheduler, **groups)


def _upgrade_horizon(search: State, state: State, config: Attributes) -> State:
    """Keep the horizon's length, which grew with a shared age instead of the search's own."""
    initial, growth = config["horizon"] or 1, config["horizon_growth"]
    ratio = (initial + growth * state["horizon/age"]) / (initial + growth * search["generation"])
    horizon = extract_group(state, "horizon") | {"factor": state["horizon/factor"] * ratio}
    return search | nest_state(horizon=horizon)


def _count_score_episodes(attributes: Attributes, file: h5py.File) -> int:
    if attributes["fresh"]:
        return file["policy/returns"].shape[1]
    is_policy_row = file["evaluation/generation"][...] == attributes["generation"]
    return int(file["evaluation/episodes"][...][is_policy_row].max(initial=0))


@cache
def _get_default_settings_json(is_objective: bool) -> str:
    defaults: dict[str, Any] = {name: SETTINGS[name].default for name in STRATEGY_SETTINGS}
    config = Config(objective="MODULE:FUNCTION" if is_objective else None, **defaults)
    return json.dumps(config.to_dict())
