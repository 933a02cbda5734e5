"""Problems that raise, block or sleep. They communicate through files in the working directory."""

import ctypes
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from threadpoolctl import threadpool_info

from mpi_es.distributed.launcher import read_launcher_value

RANK = read_launcher_value("rank") or 0
_call_counter = itertools.count(1)


def compute_sphere(x):
    return -float(np.sum((x - 1) ** 2))


def compute_noisy_sphere(x, seed):
    return compute_sphere(x) + np.random.default_rng(seed).normal()


def is_fault_enabled(name):
    """FAULT=step:1 enables the fault "step" on rank 1, and FAULT=step:all on every rank."""
    return os.environ.get("FAULT") in (f"{name}:{RANK}", f"{name}:all")


def raise_if_enabled(location):
    if is_fault_enabled(location):
        raise RuntimeError(f"broken {location}")


def is_training():
    """Whether the start-up checks, which also run episodes, have finished."""
    return Path("run/run.h5").exists()


def write_started_file():
    Path(f"started-{RANK}-{os.getpid()}").touch()


def block_in_native_code(library_type):
    """Locks a mutex twice, which no signal interrupts. A PyDLL also keeps the GIL."""
    libc, mutex = library_type(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


FAULTS = {
    "exit": lambda: sys.exit(0),
    "sleep": lambda: time.sleep(1e6),
    "native": lambda: block_in_native_code(ctypes.CDLL),
    "gil": lambda: block_in_native_code(ctypes.PyDLL),
}


def run_fault_on_call_300():
    if next(_call_counter) == 300:
        for name, run_fault in FAULTS.items():
            if is_fault_enabled(name):
                write_started_file()
                run_fault()


class FaultyEnv(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if is_training():
            raise_if_enabled("reset")
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if is_fault_enabled("startup"):
            FAULTS["sleep"]()
        if is_training():
            raise_if_enabled("step")
            run_fault_on_call_300()
        return np.zeros(1, np.float32), float(action[0]), True, False, {}


class EndlessEnv(FaultyEnv):
    def step(self, action):
        if is_training():
            write_started_file()
            time.sleep(0.01)
        return np.zeros(1, np.float32), 0.0, not is_training(), False, {}


def fail_on_call_300(x):
    run_fault_on_call_300()
    return compute_sphere(x)


def raise_rarely(x):
    if np.random.default_rng(int(abs(x[0]) * 1e9)).random() < 0.01:
        raise RuntimeError("solver did not converge")
    return compute_sphere(x)


def use_process_pool(x):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return -float(sum(pool.map(abs, list(x - 1))))


def change_directory(x):
    os.chdir(tempfile.gettempdir())
    return compute_sphere(x)


def compute_sphere_slowly(x):
    """Slow while a file named `slow` exists, so that a test decides when the run may finish."""
    if Path("slow").exists():
        time.sleep(0.2)
    return compute_sphere(x)


def sleep_two_seconds(x):
    write_started_file()
    time.sleep(2)
    return compute_sphere(x)


def block_rank_1(x):
    """Rank 1 blocks until the other ranks have made CALL_COUNT calls."""
    calls_path, deadline = Path("calls"), time.monotonic() + 60
    with calls_path.open("a") as file:
        file.write("" if RANK == 1 else "x")
    while RANK == 1 and calls_path.stat().st_size < int(os.environ["CALL_COUNT"]):
        assert time.monotonic() < deadline, "no other rank stole this rank's episodes"
        time.sleep(0.01)
    return compute_sphere(x)


def count_blas_threads(x):
    return max(pool["num_threads"] for pool in threadpool_info())


raise_if_enabled("import")
gymnasium.register("Faulty-v0", FaultyEnv, max_episode_steps=10)
gymnasium.register("Endless-v0", EndlessEnv, max_episode_steps=10**9)
