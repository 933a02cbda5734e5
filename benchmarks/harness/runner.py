"""Find the benchmarks, select their cases, and measure those that have no current result."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks import suite
from benchmarks.harness import Fields, results
from benchmarks.harness.results import Result


def list_benchmarks() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(suite.__path__)]


def import_benchmark(name: str) -> ModuleType:
    return importlib.import_module(f"{suite.__name__}.{name}")


def select_cases(cases: list[Fields], filters: list[str], overrides: list[str]) -> list[Fields]:
    """Apply the arguments of `--only` and then those of `--set`."""
    for text in filters:
        field, values = _parse_assignment(text, cases[0])
        available = dict.fromkeys(str(case[field]) for case in cases)
        cases = [case for case in cases if case[field] in values]
        if not cases:
            sys.exit(f"--only {text} matches no case. Choose from: {', '.join(available)}.")
    for text in overrides:
        field, values = _parse_assignment(text, cases[0])
        cases = [case | {field: value} for value in values for case in cases]
    return cases


def _parse_assignment(text: str, example: Fields) -> tuple[str, list[Any]]:
    field, separator, values = text.partition("=")
    if not separator or field not in example:
        sys.exit(f"Expected FIELD=A,B with a field from {', '.join(example)}, got {text!r}.")
    field_type = type(example[field])
    try:
        return field, [field_type(value) for value in values.split(",")]
    except ValueError:
        sys.exit(f"Expected values of type {field_type.__name__} for {field}, got {values!r}.")


def measure_cases(benchmark: ModuleType, cases: list[Fields], path: Path) -> None:
    """Skip each case that was already measured at this commit and on this machine."""
    origin = results.get_commit(), results.describe_machine()
    completed = [x.case for x in results.read_results(path) if (x.commit, x.machine) == origin]
    for case in cases:
        if case in completed:
            continue
        with tempfile.TemporaryDirectory() as directory:
            values = benchmark.measure_case(case, Path(directory))
        results.save_result(path, Result(case, values, *origin))
        completed.append(case)
        print(case, values, flush=True)
