"""The settings that strategies share, each with its range, and the choice of a strategy."""

import math
from dataclasses import MISSING, Field
from typing import Any

from mpi_es.config.fields import SettingsGroup, get_fields, setting
from mpi_es.config.values import (
    SWITCH,
    ValueType,
    choice,
    count,
    match_name,
    number,
    scalar_or_vector_of,
    text,
)
from mpi_es.errors import UserError
from mpi_es.strategies.registry import BUILTIN_STRATEGIES

Values = dict[str, Any]  # setting name -> value

MAX_POPULATION = 10**7
SIGMA_RANGE = (1e-30, 1e30)


def _parse_algo(value: Any) -> str:
    name = text("").parse(value)
    short_names = {path: short_name for short_name, path in BUILTIN_STRATEGIES.items()}
    if ":" in name:
        return short_names.get(name, name)
    return match_name(name, [*BUILTIN_STRATEGIES, "MODULE:CLASS"], "strategy")


class StrategyChoice(SettingsGroup):
    algo: str = setting(
        "auto",
        ValueType(_parse_algo, "NAME"),
        f"{', '.join(BUILTIN_STRATEGIES)}, or the MODULE:CLASS of a Strategy subclass",
    )


class StrategySettings(SettingsGroup):
    """A strategy accepts the fields that have a default, here or from its `get_defaults`.

    Subclass this to add fields or to set defaults.
    """

    population: int = setting(None, count(2, MAX_POPULATION), "members per generation")
    sigma: float = setting(
        None,
        scalar_or_vector_of(number(*SIGMA_RANGE)),
        "initial standard deviation: one value, or one per coordinate",
    )
    restarts: int = setting(
        0, count(0), "restart a converged search up to this many times, doubling the population"
    )
    doubling_after: int = setting(
        None, count(0), "double the population after N generations, 3N, 7N... (0: never)"
    )
    sigma_range: float = setting(
        None, number(1, 1e6), "largest factor on sigma, in a candidate search or on flat fitness"
    )
    whiten_after: int = setting(
        None, count(0), "whiten the first layer's noise after N generations of a search (0: never)"
    )
    learning_rate: float = setting(None, number(high=1e30, above=0), "step size of the mean")
    optimizer: str = setting(None, choice("sgd", "adam", "clipup"), "turns gradients into steps")
    momentum: float = setting(None, number(0, below=1), "the optimizer's momentum")
    max_speed: float = setting(None, number(0), "maximum norm of a step (0: no limit)")
    weight_decay: float = setting(None, number(0), "decay rate of the mean toward zero")
    mirrored: bool = setting(None, SWITCH, "sample in antithetic pairs")
    shaping: str = setting(None, choice("ranks", "raw"), "weight members by rank or by fitness")
    elite: float = setting(None, number(high=1, above=0), "fraction of the population selected")
    sigma_learning_rate: float = setting(None, number(0), "step size of sigma")
    extra_variance: float = setting(None, number(0), "variance added per generation")
    extra_variance_decay: float = setting(
        None, number(0), "decrease of the extra variance per generation"
    )


def get_strategy_fields(settings_class: type[StrategySettings]) -> dict[str, Field[Any]]:
    """Return the class's fields. A plain default gets a shared field's range, or its type's."""
    shared, entries = get_fields(StrategySettings), get_fields(settings_class)
    value_types = {bool: SWITCH, int: count(-(10**15)), float: number(), str: text("TEXT")}
    for name, entry in entries.items():
        if entry.metadata:
            continue
        if entry.default is MISSING or type(entry.default) not in value_types:
            raise UserError(
                f"{settings_class.__qualname__}.{name} has no bool, int, float or str default. "
                "Give it one, or declare it with setting(default, value_type, help)."
            )
        python_type = float if entry.type in (float, "float") else type(entry.default)
        is_shared = name in shared and shared[name].type is python_type
        entry.metadata = (
            shared[name] if is_shared else setting(None, value_types[python_type], "")
        ).metadata
    return entries


def count_elites(fraction: float, total: int) -> int:
    """Return ⌊fraction · total⌋, tolerating the rounding that makes 0.29 · 100 less than 29."""
    return math.floor(fraction * total + 1e-9)


def require_elite(fraction: float, total: int, unit: str) -> None:
    if count_elites(fraction, total) < 1:
        raise UserError(
            f"elite {fraction:g} selects none of the {total} {unit}. "
            f"Raise elite to at least 1/{total}, or raise the population."
        )


def compute_default_sigma(dim: int) -> float:
    """Return 0.3/√dim within [0.02, 0.1], since an action's noise grows with the weight count."""
    return round(min(0.1, max(0.02, 0.3 / math.sqrt(dim))), 3)


def compute_default_population(dim: int) -> int:
    return 4 + int(3 * math.log(dim))
