"""Finding and making environments."""

import subprocess
import sys
from dataclasses import replace

import gymnasium
import pytest

from mpi_es.errors import UserError
from mpi_es.references import create_reference
from mpi_es.tasks.environments import get_reward_threshold, make_environment, resolve_id


def test_an_unversioned_id_resolves_to_the_newest():
    assert resolve_id("Hopper") == "Hopper-v5"
    assert resolve_id("examples.docking:Docking") == "examples.docking:Docking-v0"


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("Hoper-v5", "Did you mean 'Hopper-v5'"),
        ("not an id!", "unknown environment"),
        ("Hopper-v2", "Use Hopper-v5"),
        ("Hopper-v9", "Use Hopper-v5"),
        ("LunarLander-v2", "Use LunarLander-v3"),
        ("no_such_module:Thing-v0", "no module named 'no_such_module'"),
        ("environments:make_limited_countr", "Did you mean 'make_limited_counter'"),
        ("builtins:dict", "to return a gymnasium.Env, got dict"),
        ("environments:TimeLimit", "missing a required argument"),
        ("__main__:<lambda>", "Pass it again"),
    ],
)
def test_an_invalid_id_is_rejected_with_a_suggestion(env_id, message):
    with pytest.raises(UserError, match=message):
        make_environment(env_id, {})


@pytest.mark.parametrize("arguments", [{"colour": 1}, {"xml_file": "/no/such.xml"}])
def test_an_invalid_argument_is_named(arguments):
    with pytest.raises(UserError, match=f"rejects {min(arguments)}"):
        make_environment("Hopper-v5", arguments)


def test_a_missing_dependency_shows_the_install_command(monkeypatch):
    def raise_missing_dependency():
        raise gymnasium.error.DependencyNotInstalled("run `pip install thing`")

    spec = gymnasium.envs.registration.EnvSpec("MissingDependency-v0", raise_missing_dependency)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(UserError, match="pip install thing"):
        make_environment(spec.id, {})


def test_an_exception_inside_a_users_module_keeps_its_traceback(tmp_path, monkeypatch):
    (tmp_path / "faulty_envs.py").write_text("import no_such_dependency")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [directory for directory in sys.path if directory])
    with pytest.raises(ModuleNotFoundError, match="no_such_dependency"):
        resolve_id("faulty_envs:Thing-v0")


def test_running_episodes_loads_no_graphics_and_writes_no_log(tmp_path):
    script = """
import sys
from mpi_es.config.schema import Config
from mpi_es.problems.factory import create_problem
for rollout in ("auto", "gymnasium"):
    create_problem(Config(env=("HalfCheetah-v5",), rollout=rollout)).prepare()
print(sorted({"glfw", "OpenGL", "imageio", "pygame"} & set(sys.modules)))
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.stdout, process.stderr) == ("[]\n", "")
    assert not list(tmp_path.iterdir())


def test_a_factory_name_resolves_to_itself_and_has_no_reward_threshold():
    for name in ("environments:CounterEnv", create_reference(lambda: None)):
        assert resolve_id(name) is name
        assert get_reward_threshold(name) is None
    assert get_reward_threshold("CartPole-v1") == 475


def test_a_stored_factory_name_is_not_mistaken_for_a_registered_id():
    assert make_environment("examples.docking:Docking", {}).spec is None


def test_a_missing_mesh_gets_one_message(tmp_path, monkeypatch):
    path = tmp_path / "model.xml"
    path.write_text('<mujoco><asset><mesh file="leg.stl"/></asset></mujoco>')
    spec = replace(gymnasium.spec("Hopper-v5"), id="Mesh-v0", kwargs={"xml_file": str(path)})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(UserError, match=r"cannot load the model of Mesh-v0: .*leg\.stl"):
        make_environment(spec.id, {})
