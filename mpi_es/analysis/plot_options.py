"""The options of a figure, which are both the flags of `plot` and the keywords of `plot_runs`."""

import math
from collections.abc import Mapping
from typing import Any

from mpi_es.config import values
from mpi_es.config.fields import SettingsGroup, get_fields, parse_value, setting
from mpi_es.config.values import ValueType
from mpi_es.errors import UserError, make_unknown_name_error

Limits = tuple[float | None, float | None]

PANEL_NAMES = ("spread", "sigma", "tasks", "metrics", "time")
MIN_INCHES, MAX_INCHES = 1, 100
AUTOMATIC_LIMITS = (None, "auto")
X_AXIS_TYPE = values.choice("steps", "total-steps", "time", "generation")


def _parse_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


def _parse_labels(value: Any) -> tuple[str, ...]:
    return tuple(map(str, values.convert_to_list(value)))


def _parse_panels(value: Any) -> tuple[str, ...]:
    names = values.list_of(values.choice(*PANEL_NAMES, "all"), min_length=0).parse(value)
    return PANEL_NAMES if "all" in names else names


def _parse_size(value: Any) -> tuple[float, ...]:
    size = tuple(map(values.convert_to_float, values.split_items(value)))
    if len(size) != 2 or not all(MIN_INCHES <= x <= MAX_INCHES for x in size):
        raise ValueError(f"a width and a height in inches, from {MIN_INCHES} to {MAX_INCHES}")
    return size


def _parse_limits(value: Any) -> tuple[float | None, ...]:
    items = values.split_items(value)
    limits = tuple(None if x in AUTOMATIC_LIMITS else values.convert_to_float(x) for x in items)
    numbers = [x for x in limits if x is not None]
    if len(limits) != 2 or not all(map(math.isfinite, numbers)) or numbers != sorted({*numbers}):
        raise ValueError("a lower and a higher limit, each a finite number or auto")
    return limits


TEXT = ValueType(_parse_text, "TEXT")
LIMITS = ValueType(_parse_limits, "LIMIT", is_list=True)


class PlotOptions(SettingsGroup):
    x: str = setting("steps", X_AXIS_TYPE, "the x axis; total-steps includes evaluations (steps)")
    panels: tuple[str, ...] = setting(
        (),
        ValueType(_parse_panels, "|".join((*PANEL_NAMES, "all")), is_list=True),
        "additional panels",
    )
    pareto: str | None = setting(
        None, values.text("METRIC"), "draw each run's score against this metric, and their front"
    )
    band: str = setting(
        "quartiles", values.choice("quartiles", "range"), "across seeds (quartiles)"
    )
    log: bool = setting(False, values.SWITCH, "scores on a signed logarithmic axis")
    size: tuple[float, float] | None = setting(
        None, ValueType(_parse_size, "INCHES", is_list=True), "the figure's width and height"
    )
    title: str | None = setting(None, TEXT, "the figure's title; '' for none")
    labels: tuple[str, ...] | None = setting(
        None, ValueType(_parse_labels, "TEXT", is_list=True), "one legend label per group of runs"
    )
    xlabel: str | None = setting(None, TEXT, "the label of the x axis")
    ylabel: str | None = setting(None, TEXT, "the label of the score's axis")
    xlim: Limits | None = setting(None, LIMITS, "the two limits of the x axis; either may be auto")
    ylim: Limits | None = setting(None, LIMITS, "the two limits of the score's axis")


PLOT_FIELDS = get_fields(PlotOptions)


def parse_plot_options(options: Mapping[str, Any], label_prefix: str = "") -> PlotOptions:
    """Validate `options`, of which None means the default. Errors name them with `label_prefix`."""
    if unknown_names := options.keys() - PLOT_FIELDS.keys():
        raise make_unknown_name_error("option", min(unknown_names), PLOT_FIELDS)
    if options.get("pareto") and options.get("panels"):
        raise UserError(f"{label_prefix}pareto draws one panel. Remove {label_prefix}panels.")
    return PlotOptions(
        **{
            name: parse_value(PLOT_FIELDS[name].metadata["value_type"], value, label_prefix + name)
            for name, value in options.items()
            if value is not None
        }
    )
