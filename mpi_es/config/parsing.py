"""Turn flags, TOML files and dictionaries into validated settings."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpi_es.config.compound_values import convert_to_builtin
from mpi_es.config.fields import format_flag, parse_value
from mpi_es.config.schema import SETTINGS, STRATEGY_SETTINGS
from mpi_es.config.values import ValueType, normalize_name
from mpi_es.errors import UserError, make_unknown_name_error
from mpi_es.references import replace_objects
from mpi_es.strategies.registry import BUILTIN_STRATEGIES

Overrides = dict[str, Any]  # only the settings that were specified
Source = Mapping[str, Any] | str | os.PathLike[str] | None

_NAMES = {normalize_name(name): name for name in SETTINGS}
_NAMES |= {"normalize": "normalise", "minimise": "minimize", "optimiser": "optimizer"}
_NAMES |= {"vectorised": "vectorized", "envargs": "env_arg", "objectiveargs": "objective_arg"}
_UNVALIDATED = ValueType(convert_to_builtin, "")


def get_setting_name(key: str) -> str | None:
    """Return the built-in setting that `key` denotes in any accepted spelling."""
    return _NAMES.get(normalize_name(key))


def parse(values: Mapping[str, Any], source: str = "", algo: str | None = None) -> Overrides:
    """Validate each name and value. `source` is the path of their file, if any.

    A user's strategy (`algo`, or that of `values`) is not imported: its settings pass through,
    and `Strategy.resolve` validates them.
    """
    overrides: Overrides = {}
    values = replace_objects(values)
    prefix = f"{source}: " if source else ""
    algo = algo or _find_algo(values, prefix)
    is_custom = algo is not None and algo not in BUILTIN_STRATEGIES
    for key, value in values.items():
        name = get_setting_name(str(key))
        if is_custom and (name is None or name in STRATEGY_SETTINGS):
            name, value_type = name or str(key).replace("-", "_"), _UNVALIDATED
        elif name is None:
            hint = " Settings go at the top level, not in tables." * isinstance(value, Mapping)
            error = make_unknown_name_error("setting", str(key), SETTINGS)
            raise UserError(f"{prefix}{error}{hint}")
        else:
            value_type = SETTINGS[name].metadata["value_type"]
        if name in overrides:
            raise UserError(f"{prefix}{name} is set twice, in two spellings. Remove one.")
        if value is not None:
            label = f"{prefix}{key}" if source else format_flag(name)
            overrides[name] = parse_value(value_type, value, label)
    return overrides


def merge_sources(base: Source, flags: Mapping[str, Any]) -> Overrides:
    """Validate and merge `base`, a file or dictionary, and `flags`, which take precedence."""
    values, source = _load_source(base)
    algo = _find_algo(flags) or _find_algo(values, source and f"{source}: ")
    return merge_overrides(parse(values, source, algo), parse(flags, algo=algo))


def merge_overrides(base: Overrides, overrides: Overrides) -> Overrides:
    """Merge `overrides` into `base`. Tables such as `env_arg` merge key by key."""
    merged = base | overrides
    for name in base.keys() & overrides.keys():
        if isinstance(base[name], dict) and isinstance(overrides[name], dict):
            merged[name] = base[name] | overrides[name]
    return merged


def _find_algo(values: Mapping[str, Any], prefix: str = "") -> str | None:
    for key, value in replace_objects(values).items():
        if normalize_name(str(key)) == "algo" and value is not None:
            label = f"{prefix}{key}" if prefix else "--algo"
            return parse_value(SETTINGS["algo"].metadata["value_type"], value, label)
    return None


def _load_source(source: Source) -> tuple[Mapping[str, Any], str]:
    """Return the unvalidated values of `source`, and the path of their file or ""."""
    if source is None or isinstance(source, Mapping):
        return source or {}, ""
    if source == "":  # an unset shell variable must not train the default task
        raise UserError("--config is empty. Specify a TOML file.")
    try:
        values = tomllib.loads(Path(source).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}. Check --config.") from None
    except UnicodeDecodeError:
        raise UserError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f'{source} is not valid TOML: {error}. Write lines such as env = "Hopper-v5".'
        ) from None
    if not values:  # a failed `mpi-es config > FILE` leaves an empty file
        raise UserError(f"{source} holds no settings. Add some, or remove --config.")
    return values, str(source)
