"""Interruptions at random times lose neither the best policy nor bitwise reproducibility."""

import os
import random
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import mpi_es
from mpi_es.training.scoring import evaluate_runs
from tests.training.support import assert_bitwise_equal

pytestmark = [pytest.mark.slow, pytest.mark.mpi]
INTERRUPTIONS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGKILL, signal.SIGUSR2)
# SIGUSR2 raises an exception wherever the program is. Each new best policy is copied to a file.
PROGRAM = """
import signal, sys, numpy as np, mpi_es

class PolicyLog(mpi_es.Callback):
    def on_start(self, training):
        self.training = training
        signal.signal(signal.SIGUSR2, lambda *_: 1 / 0)
        print("started", flush=True)

    def on_generation(self, record):
        policy = self.training.best_policy
        np.savez(f"policy-{record['generation']}.npz", **policy.arrays)

if sys.argv[1] == "resume":
    mpi_es.resume("run", callbacks=[PolicyLog()], quiet=True)
else:
    settings = {"env": sys.argv[1], "steps": 1e9, "save_every": 0.5, "quiet": True}
    mpi_es.train(settings, out="run", callbacks=[PolicyLog()])
"""


def score_policy(arrays, scratch_run):
    with h5py.File(scratch_run.path, "r+") as file:
        for name in ("parameters", "mean", "scale"):
            file[f"policy/{name}"][...] = arrays[name]
    return np.array(evaluate_runs([scratch_run.path], {"episodes": 12})[0]["returns"])


@pytest.mark.parametrize("env", ["Swimmer-v5", "Hopper-v5", "Ant-v5"])
def test_ten_interruptions(train, env):
    rng, scores = random.Random(env), {}
    scratch_run = train(env=env, generations=1, final_episodes=1, eval_episodes=1, quiet=True)

    def get_returns(arrays):
        key = arrays["parameters"].tobytes()
        if key not in scores:
            scores[key] = score_policy(arrays, scratch_run)
        return scores[key]

    previous_policies = []
    for index in range(10):
        command = [sys.executable, "-c", PROGRAM, "resume" if index else env]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert process.stdout.readline() == b"started\n"
        time.sleep(rng.uniform(0.6, 3))
        process.send_signal(INTERRUPTIONS[index % 4])
        process.communicate(timeout=60)

        run = mpi_es.load_run("run")
        policy, generations = run.arrays("policy"), run.evaluation["generation"]
        if len(generations) > 1 and os.path.exists(path := f"policy-{generations[-2] + 1}.npz"):
            previous_policies.append(dict(np.load(path)))  # of the previous evaluation interval
        for previous in previous_policies:
            old, new = get_returns(previous), get_returns(policy)
            error = np.std(new - old, ddof=1) / np.sqrt(len(new))
            print(env, index, run.attrs["generations"], old.mean(), new.mean(), error)
            assert new.mean() >= old.mean() - 3 * error - 0.05 * abs(old.mean()) - 5
        previous_policies = [policy]

    generations = run.attrs["generations"] + 2
    resumed = mpi_es.resume("run", generations=generations, callbacks=[])
    assert_bitwise_equal(resumed, train(env=env, generations=generations, quiet=True))
