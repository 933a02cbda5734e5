"""The cost of one environment step in real training, beside bare `mj_step` and the alternatives.

    python benchmarks/throughput.py [--only Hopper CartPole] [--repeats 3]

Times are µs of wall time per step: medians of interleaved repeats, without the first generation.
The `mj_step` column replays the controls of the episodes that training ran. The plain loop runs the
same members through Gymnasium with NumPy. EnvPool steps 64 environments on one thread, with the
policy of the last of those members.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import h5py
import numba
import numpy as np

import mpi_es
from mpi_es.config.fields import format_flag
from mpi_es.jit import compile_entry_point
from mpi_es.policies.network_model import NetworkModel
from mpi_es.problems.backends.base import Episodes
from mpi_es.problems.backends.compiled import CompiledBackend
from mpi_es.problems.records import STEPS
from mpi_es.search.search import Search
from mpi_es.tasks.compiled import create_simulator
from mpi_es.tasks.environments import get_step_limit, make_environment

ROOT = Path(__file__).resolve().parent.parent
MPIRUN = shutil.which("mpirun", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
COMMON_SETTINGS = {
    **{"preset": "none", "algo": "nes", "physics": "exact"},
    **{"eval_episodes": 1, "final_episodes": 1},
}
# Each is sized for about half a second of search.
LOCOMOTION = {
    "Swimmer-v5": {"population": 4, "generations": 3},
    "HalfCheetah-v5": {"population": 8, "generations": 3},
    "Hopper-v5": {"population": 32, "generations": 3},
    "Walker2d-v5": {"population": 32, "generations": 3},
    "Ant-v5": {"population": 8, "generations": 2, "env_arg": {"max_episode_steps": 250}},
    "Humanoid-v5": {"population": 32, "generations": 3},
}
CRAWLER = "examples.crawler:Crawler-v0"
CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
SMALL_CARTPOLE = {"population": 16, "generations": 10}  # CartPole, for the loops in Python

ENVPOOL_SCRIPT = """
import json, sys, time
import envpool, numpy as np
env_id, *arrays = json.load(sys.stdin)
weights, biases = map(np.array, arrays)
env = envpool.make(env_id, env_type="gymnasium", num_envs=64, num_threads=1)
space, (obs, _) = env.action_space, env.reset()
steps, start_time = 0, time.perf_counter()
while time.perf_counter() < start_time + 0.25:
    y = obs @ weights + biases
    obs = env.step(y.argmax(axis=1) if hasattr(space, "n") else y.clip(space.low, space.high))[0]
    steps += len(obs)
print((time.perf_counter() - start_time) / steps)
"""

# Called directly, without the error handler that the compiled back end installs.
mj_step = numba.types.ExternalFunction("mj_step", numba.void(numba.intp, numba.intp))


class RecordedEpisode(NamedTuple):
    """One episode of a run's search."""

    episode: Episodes
    step_count: int


def generate_cases() -> Iterator[dict[str, Any]]:
    for policy in ({"policy": "linear"}, {"policy": "mlp", "hidden": [64, 64]}):
        for env_id, size in LOCOMOTION.items():
            yield {"env": env_id, **policy, **size}
    yield {"env": CRAWLER, "policy": "linear", "population": 32, "generations": 3}
    for env_id in CLASSIC:
        yield {"env": env_id, "policy": "linear", "population": 128, "generations": 40}


def record_episodes(settings: dict[str, Any]) -> tuple[NetworkModel, list[RecordedEpisode]]:
    """Train in this process. Runs are reproducible, so the timed runs have the same episodes."""
    recorded, tell = [], Search.tell

    def record_generation(
        search: Search, batch: Any, results: np.ndarray, moments: np.ndarray
    ) -> Any:
        shared = batch.mean.copy(), batch.scale.copy(), batch.horizon, moments[:0]
        for member in range(len(results) if search.generation else 0):
            parameters = batch.build(np.array([member])).copy()
            episode = Episodes(parameters, np.zeros(1, int), batch.seeds[member, 0], *shared)
            recorded.append(RecordedEpisode(episode, int(results[member, 0, 0, STEPS])))
        return tell(search, batch, results, moments)

    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(Search, "tell", record_generation),
    ):
        mpi_es.train(settings, out=f"{directory}/run", quiet=True)
        return mpi_es.load_policy(f"{directory}/run").policy_model, recorded


def time_training(
    settings: dict[str, Any], ranks: int = 1, expected_steps: int | None = None
) -> float:
    """Seconds per step, through the command line."""
    flags = []
    for name, value in settings.items():
        values = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
        flags += [format_flag(name), *map(str, np.atleast_1d(values))]
    launcher = [str(MPIRUN), "-n", str(ranks)] if ranks > 1 else []
    with tempfile.TemporaryDirectory() as directory:
        command = [*launcher, sys.executable, "-m", "mpi_es", *flags, "--out", f"{directory}/run"]
        # Only the variables that this process started with: MPI has since added its own.
        subprocess.run([*command, "--quiet"], check=True, cwd=ROOT, env=os.environ)
        with h5py.File(f"{directory}/run/run.h5") as run:
            seconds, step_count = (
                np.ptp(run[f"history/{name}"]) for name in ("seconds", "env_steps")
            )
    assert expected_steps in (None, step_count), "the run differs from the recorded one"
    return seconds / step_count


@numba.njit
def replay_controls(engine: Any, ctrl: np.ndarray, controls: np.ndarray) -> None:
    for t in range(len(controls)):
        for i in range(len(ctrl)):
            ctrl[i] = controls[t, i]
        for _ in range(engine.substeps):
            mj_step(engine.model, engine.data)


def create_replay_timer(
    env: Any,
    policy_model: NetworkModel,
    recorded: list[RecordedEpisode],
    clock: Callable[[], float] = time.perf_counter,
) -> Callable[[], float]:
    """A function that measures the seconds per step of nothing but `mj_step`."""
    simulator = create_simulator(env)
    (engine, sim, _), trajectories = simulator.sim, []
    backend = CompiledBackend(simulator, policy_model, get_step_limit(env))
    for episode, _ in recorded:
        controls = np.array([sim.ctrl.copy() for _ in backend.iterate_steps(episode)])
        trajectories.append((episode, controls, sim.qpos.copy()))
    replay = compile_entry_point(replay_controls, engine, sim.ctrl, controls)

    def time_replay() -> float:
        seconds = 0.0
        for episode, controls, final_qpos in trajectories:
            backend.get_first_observation(episode)  # resets the simulation
            start_time = clock()
            replay(engine, sim.ctrl, controls)
            seconds += clock() - start_time
            assert np.array_equal(sim.qpos, final_qpos), "the replay left the trajectory"
        return seconds / sum(step_count for _, step_count in recorded)

    return time_replay


def time_plain_loop(env: Any, policy_model: NetworkModel, recorded: list[RecordedEpisode]) -> float:
    space, steps, start_time = env.action_space, 0, time.perf_counter()
    discrete = hasattr(space, "n")
    for episode, _ in recorded:
        ((weights, biases),) = policy_model.split_layers(episode.parameters[0])
        (obs, _), total, done = env.reset(seed=int(episode.seeds[0])), 0.0, False
        while not done:
            y = (obs - episode.mean) * episode.scale @ weights + biases
            action = int(y.argmax()) if discrete else y.clip(-1, 1) * space.high
            obs, reward, terminated, truncated, _ = env.step(action)
            total, steps, done = total + reward, steps + 1, terminated or truncated
    return (time.perf_counter() - start_time) / steps


def time_envpool(python: Path, env_id: str, policy_model: NetworkModel, episode: Episodes) -> float:
    ((weights, biases),) = policy_model.split_layers(episode.parameters[0])
    weights = episode.scale[:, None] * weights
    job = json.dumps([env_id, weights.tolist(), (biases - episode.mean @ weights).tolist()])
    return float(
        subprocess.check_output([python, "-Wignore", "-c", ENVPOOL_SCRIPT], input=job, text=True)
    )


def measure_case(case: dict[str, Any], repeats: int, envpool_python: Path) -> dict[str, float]:
    """Each column's µs per step."""
    settings, env_id = COMMON_SETTINGS | case, case["env"]
    env = make_environment(env_id, case.get("env_arg", {}))
    policy_model, recorded = record_episodes(settings)
    timers: dict[str, Callable[[], float]] = {}
    if env_id not in CLASSIC:
        timers["mj_step"] = create_replay_timer(env, policy_model, recorded)
    timers["training"] = partial(
        time_training, settings, expected_steps=sum(x.step_count for x in recorded)
    )
    if case["policy"] == "linear":
        if env_id == "CartPole-v1":
            settings = settings | SMALL_CARTPOLE
            _, recorded = record_episodes(settings)
        if env_id in (*LOCOMOTION, CRAWLER, "CartPole-v1"):
            timers["Gymnasium back end"] = partial(
                time_training, settings | {"rollout": "gymnasium"}
            )
            timers["plain loop"] = partial(time_plain_loop, env, policy_model, recorded)
        if env_id != CRAWLER and envpool_python.exists():
            timers["EnvPool"] = partial(
                time_envpool, envpool_python, env_id, policy_model, recorded[-1].episode
            )
        if env_id in LOCOMOTION and MPIRUN:
            timers["two ranks"] = partial(timers["training"], ranks=2)
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(repeats)]
    return {name: 1e6 * statistics.median(times[name] for times in rounds) for name in timers}


def format_cell(times: dict[str, float], column: str) -> str:
    """A time, or the ratio that a column named `A ÷ B` asks for."""
    numerator, _, denominator = column.partition(" ÷ ")
    if numerator not in times or (denominator and denominator not in times):
        return ""
    return (
        f"{times[numerator] / times[denominator]:.2f}" if denominator else f"{times[numerator]:.3g}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of task names")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--baselines-venv", type=Path, default=ROOT / ".venv-peers", help="EnvPool's venv"
    )
    options = parser.parse_args()
    sys.path.append(str(ROOT))
    envpool_python = options.baselines_venv / "bin" / "python"
    columns = ["mj_step", "training", "mj_step ÷ training", "plain loop", "Gymnasium back end"]
    columns += ["EnvPool", "EnvPool ÷ training"] * envpool_python.exists()
    columns += ["training ÷ two ranks"] * bool(MPIRUN)
    print("| task | policy |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 2) + "|")
    for case in generate_cases():
        if any(part in case["env"] for part in options.only):
            times = measure_case(case, options.repeats, envpool_python)
            cells = [
                case["env"].split(":")[-1],
                case["policy"],
                *(format_cell(times, c) for c in columns),
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
