"""A layer imports only lower layers, and each library or special case stays in its own package."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

from mpi_es.strategies.registry import BUILTIN_STRATEGIES

PACKAGE = Path(__file__).parent.parent / "mpi_es"
LAYERS = (  # from the top; the packages on one line do not import each other
    "__main__",
    "cli",
    "sweep",
    "training analysis",
    "planning",
    "scheduling",
    "evaluation",
    "search callbacks",
    "distributed storage",
    "problems",
    "tasks policies strategies",
    "config",
    "jit",
    "compat",
    "references scores seeds",
    "arrays errors formats threads",
)
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer.split()}
SOURCES = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("*.py")}


def get_layer(module):
    """A component's settings belong to the configuration layer."""
    is_settings = re.match(r"\w+\.settings\b|strategies\.registry\b|problems\.fidelity\b", module)
    return "config" if is_settings else module.split(".")[0]


@pytest.fixture(scope="module")
def imports():
    """For each layer, the dotted names that it imports, inside functions too."""
    found = defaultdict(set)
    for name, file in SOURCES.items():
        names = found[get_layer(name.removesuffix(".py").replace("/", "."))]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


def get_imported_layers(names):
    return {get_layer(name[len("mpi_es.") :]) for name in names if name.startswith("mpi_es.")}


def find_sources(pattern):
    return {name for name, file in SOURCES.items() if re.search(pattern, file.read_text())}


def test_layers_import_only_lower_layers(imports):
    assert imports.keys() == {"__init__", *DEPTH}
    for layer, depth in DEPTH.items():
        imported = get_imported_layers(imports[layer]) - {layer}
        assert not {other for other in imported if DEPTH[other] <= depth}, layer


@pytest.mark.parametrize(("library", "package"), [("mpi4py", "distributed"), ("h5py", "storage")])
def test_only_one_package_imports_a_library(imports, library, package):
    users = {
        layer for layer, names in imports.items() if library in {x.split(".")[0] for x in names}
    }
    assert users == {package}


def test_only_the_modules_package_imports_torch():
    users = find_sources(r"(?m)^\s*(import|from) torch\b")
    assert users and all(name.startswith("policies/modules/") for name in users)


def test_reading_a_run_needs_no_mpi(imports):
    assert not get_imported_layers(imports["analysis"]) & {"distributed", "callbacks", "training"}


def test_private_apis_stay_in_compat():
    users = find_sources(r"numba\.core\.(?!errors)|\._address\b|\b_nrt\b|ctypes\.CDLL")
    assert users and {name.split("/")[0] for name in users} == {"compat"}


def test_only_problems_and_tasks_refer_to_integrators_or_tetris():
    users = find_sources(r"(?i)rk4|euler|integrator|tetris")
    assert {name.split("/")[0] for name in users} == {"problems", "tasks"}


def test_no_module_compares_a_strategys_name():
    for name, file in SOURCES.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Compare | ast.Match):
                constants = {x.value for x in ast.walk(node) if isinstance(x, ast.Constant)}
                if not re.search(r"rollout|physics", ast.unparse(node)):  # these have an "auto" too
                    assert not constants & BUILTIN_STRATEGIES.keys(), f"{name}:{node.lineno}"
