"""The compile cache, as new processes see it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mpi_es

PRELUDE = """
import sys
from numba.core import event
recorder = event.RecordingListener()
event.register("numba:compile", recorder)
"""
# A small kernel whose callee is in another file.
PROBE = {
    "callee.py": "from mpi_es.jit import jitable\n@jitable\ndef get_value():\n    return 1\n",
    "caller.py": "from mpi_es.jit import kernel\nfrom mpi_es.tasks.callee import get_value\n"
    "@kernel\ndef call_kernel():\n    return get_value()\n",
}
CALL_KERNEL = "from mpi_es.tasks.caller import call_kernel; print(call_kernel())"
# A user's task whose reward is a global that a helper in another module reads.
USER_HELPERS = (
    "import mpi_es\nREWARD = 1.0\n@mpi_es.jitable\ndef get_reward():\n    return REWARD\n"
)
USER_TASK = """
import tempfile, helpers, mpi_es
from robot_tasks import QUADRUPED_XML, get_joint_state
def reward(sim, args):
    return helpers.get_reward()
mpi_es.register_mujoco("Constant-v0", QUADRUPED_XML, get_joint_state, reward, max_episode_steps=1)
def print_score():
    with tempfile.TemporaryDirectory() as directory:
        print(mpi_es.train(env="Constant-v0", generations=1, quiet=True, out=directory).score)
"""


def run_script(script, directory, **variables):
    """The tokens that the script prints, and whether Numba compiled anything."""
    source = f"{PRELUDE}\n{script}\nprint(len(recorder.buffer))"
    environment = {k: v for k, v in (os.environ | variables).items() if v is not None}
    command = [sys.executable, "-c", source]
    *output, event_count = subprocess.check_output(
        command, cwd=directory, env=environment, text=True
    ).split()
    return output, event_count != "0"


@pytest.fixture
def package(tmp_path):
    """A copy of the package, with the probe, that scripts run in `tmp_path` import."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(mpi_es.__file__).parent, tmp_path / "mpi_es", ignore=ignored)
    for name, source in PROBE.items():
        (tmp_path / "mpi_es" / "tasks" / name).write_text(source)
    return tmp_path / "mpi_es"


def test_new_process_runs_episodes_without_starting_the_compiler(run_episodes, tmp_path):
    names = ("Swimmer-v5", "HalfCheetah-v5", "CartPole-v1", "robot_tasks:EveryFeature-v0")
    for name in names:
        run_episodes(name, [0])
    script = f"""
from mpi_es.config.schema import Config
from mpi_es.problems.factory import create_problem
for name in {names}:
    problem = create_problem(Config(env=(name,)))
    problem.prepare()
    print(problem.backend_name)
print("numba.np.linalg" in sys.modules)  # which imports SciPy
"""
    assert run_script(script, tmp_path) == (["compiled"] * len(names) + ["False"], False)


def test_edit_to_a_callee_invalidates_the_cache(package, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_script(CALL_KERNEL, tmp_path, **cache) == (["1"], True)
    assert run_script(CALL_KERNEL, tmp_path, **cache) == (["1"], False)
    (package / "tasks" / "callee.py").write_text(PROBE["callee.py"].replace("1", "22"))
    assert run_script(CALL_KERNEL, tmp_path, **cache) == (["22"], True)


@pytest.mark.slow
def test_unwritable_cache_falls_back_to_tmpdir_and_then_to_none(package, tmp_path):
    blocked = tmp_path / "blocked"
    blocked.touch()  # unlike directory permissions, a regular file also blocks root
    variables = {"NUMBA_CACHE_DIR": None, "XDG_CACHE_HOME": str(blocked), "TMPDIR": str(tmp_path)}
    assert run_script(CALL_KERNEL, tmp_path, **variables) == (["1"], True)
    assert run_script(CALL_KERNEL, tmp_path, **variables) == (["1"], False)
    local = tmp_path / f"mpi_es-{os.getuid()}"
    shutil.rmtree(local)
    local.touch()
    assert run_script(CALL_KERNEL, tmp_path, **variables) == (["1"], True)


@pytest.mark.slow
def test_corrupt_cache_file_is_replaced(package, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run_script(CALL_KERNEL, tmp_path, **cache)
    [path] = (tmp_path / "cache").rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:100])
    assert run_script(CALL_KERNEL, tmp_path, **cache) == (["1"], True)
    assert run_script(CALL_KERNEL, tmp_path, **cache) == (["1"], False)


@pytest.mark.slow
def test_user_task_is_recompiled_only_after_a_change(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    (tmp_path / "helpers.py").write_text(USER_HELPERS)
    changes_in_process = "print_score(); helpers.REWARD = 2.0; print_score()"
    assert run_script(USER_TASK + changes_in_process, tmp_path, **cache) == (["1.0", "2.0"], True)
    assert run_script(USER_TASK + changes_in_process, tmp_path, **cache) == (["1.0", "2.0"], False)
    (tmp_path / "helpers.py").write_text(USER_HELPERS.replace("1.0", "3.0"))
    assert run_script(USER_TASK + changes_in_process, tmp_path, **cache) == (["3.0", "2.0"], True)


@pytest.mark.slow
def test_processes_can_fill_an_empty_cache_concurrently(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    (tmp_path / "helpers.py").write_text(USER_HELPERS)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(
            lambda _: run_script(USER_TASK + "print_score()", tmp_path, **cache), range(3)
        )
    assert [output for output, _ in results] == [["1.0"]] * 3
    assert run_script(USER_TASK + "print_score()", tmp_path, **cache) == (["1.0"], False)
