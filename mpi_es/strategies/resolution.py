"""Validate a strategy's settings and fill in its defaults."""

from dataclasses import MISSING

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.config.fields import get_fields, parse_value
from mpi_es.config.values import normalize_name
from mpi_es.errors import UserError
from mpi_es.strategies.hooks import StrategyHooks
from mpi_es.strategies.settings import (
    SIGMA_RANGE,
    StrategySettings,
    Values,
    compute_default_population,
    compute_default_sigma,
    get_strategy_fields,
)
from mpi_es.strategies.space import SearchSpace, require_length


def resolve_settings(
    strategy: type[StrategyHooks], space: SearchSpace, specified: Values
) -> Values:
    """Return the settings: `get_defaults` < space's defaults < fields' defaults < `specified`."""
    entries = get_strategy_fields(strategy.Settings)
    values = {name: x.default for name, x in entries.items() if x.default not in (None, MISSING)}
    defaults = _get_defaults(strategy, space, values)
    own_names = sorted(entries.keys() - get_fields(StrategySettings).keys())
    accepted = {normalize_name(name): name for name in (*defaults, *values, *own_names)}
    for key, value in specified.items():
        if value is None:
            continue
        if (name := accepted.get(normalize_name(key))) is None:
            raise UserError(
                f"{strategy.name} has no setting {key!r}. "
                f"Remove it; it takes: {', '.join(accepted.values())}."
            )
        values[name] = parse_value(entries[name].metadata["value_type"], value, name)
    if "sigma" not in values and space.is_constrained:
        sigma = space.compute_default_sigma(strategy.sigma_fraction, defaults["sigma"])
        sigma = sigma.clip(*SIGMA_RANGE)
        values["sigma"] = tuple(sigma.tolist()) if np.ptp(sigma) else float(sigma[0])
    if (
        "population" not in values
        and space.is_constrained
        and space.create_free_subspace().is_integer.any()
    ):
        values["population"] = 2 * defaults["population"]  # rounding creates plateaus
    if isinstance(values.get("sigma"), tuple):
        require_length("sigma", values["sigma"], space.dim)
    values = _get_defaults(strategy, space, values) | values
    _check_population(strategy, values["population"], values.get("mirrored", strategy.mirrored))
    strategy.check_settings(strategy.Settings(**reduce_sigma(values, space)))
    return values


def get_free_sigma(values: Values, space: SearchSpace) -> Floats:
    """Return a scalar sigma as a 0-d array, or else its entries for the free coordinates."""
    sigma = np.array(values["sigma"])
    return space.select_free_coordinates(sigma) if sigma.ndim else sigma


def reduce_sigma(values: Values, space: SearchSpace) -> Values:
    """Replace a per-coordinate sigma by its root mean square, which is what an algorithm sees."""
    if not isinstance(values.get("sigma"), tuple):
        return dict(values)
    return values | {"sigma": float(np.sqrt(np.mean(np.square(get_free_sigma(values, space)))))}


def _get_defaults(strategy: type[StrategyHooks], space: SearchSpace, values: Values) -> Values:
    dim = space.free_dim
    population = compute_default_population(dim)
    population += population % 2 * values.get("mirrored", strategy.mirrored)
    defaults = {"population": population, "sigma": compute_default_sigma(dim)}
    return defaults | strategy.get_defaults(dim, reduce_sigma(values, space))


def _check_population(strategy: type[StrategyHooks], population: int, is_mirrored: bool) -> None:
    if population < strategy.min_population:
        raise UserError(
            f"a population of {population} is too small for {strategy.name}. "
            f"Use {strategy.min_population} or more."
        )
    if population % 2 and is_mirrored:
        raise UserError(
            f"{strategy.name} samples mirrored pairs, and a population of {population} is odd. "
            f"Use {population + 1}."
        )
