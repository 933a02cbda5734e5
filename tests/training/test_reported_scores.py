"""A reported score is what the saved policy earns in plain Gymnasium, on unseen seeds."""

import json
import subprocess
import sys

import numpy as np
import objectives
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mpi_es
from mpi_es.seeds import Stream, draw_episode_seeds
from tests.training.support import (
    CARTPOLE,
    HEURISTICS,
    PENDULUM,
    SHORT,
    SPHERE,
    format_flags,
    run_plain_episodes,
)

EPISODE_STREAMS = [Stream[x] for x in ("SEARCH", "EVALUATION", "FINAL", "HELD_OUT")]
REPLAY = """
import json, sys, mpi_es
from tests.training.support import run_plain_episodes
jobs = json.loads(sys.argv[1])
print([run_plain_episodes(mpi_es.load_policy(path), env, seeds) for path, env, seeds in jobs])
"""


def get_final_seeds(run):
    config = run.config
    generations, count = run.attrs["generations"], config["final_episodes"]
    return draw_episode_seeds(config["seed"], Stream.FINAL, generations, count).tolist()


@pytest.mark.slow
def test_a_new_process_reproduces_the_stored_returns(train):
    runs = [
        train(SHORT | HEURISTICS, env="Hopper-v5", cheap_substeps=4, horizon=30, generations=40),
        train(PENDULUM, vary="mass=2:3", policy="mlp", hidden=4, seed=5),
        train(CARTPOLE, rollout="gymnasium", policy="rnn", hidden=3, horizon=10),
    ]
    assert runs[0].history["cheap_substeps"].all()
    jobs = json.dumps([(str(run.folder), run.tasks[0], get_final_seeds(run)) for run in runs])
    replayed = json.loads(subprocess.check_output([sys.executable, "-c", REPLAY, jobs]))
    for run, returns in zip(runs, replayed, strict=True):
        assert run.parameters.any()
        # Gymnasium rounds the cost of an action to single precision.
        np.testing.assert_allclose(run.array("policy/returns")[0], returns, rtol=1e-10)
        assert run.score == pytest.approx(np.mean(returns), rel=1e-10)


def test_tetris_from_the_command_line_to_load_policy(cli):
    board = {"width": 6, "height": 8, "max_episode_steps": 300}
    small = {"env": "Tetris-v0", "algo": "cem", "population": 30, "generations": 5, "out": "run"}
    code, _, err = cli(*format_flags(small), "--env-arg", *(f"{k}={x}" for k, x in board.items()))
    assert code == 0, err
    run = mpi_es.load_run("run")
    returns = run_plain_episodes(
        mpi_es.load_policy("run"), "Tetris-v0", get_final_seeds(run), **board
    )
    assert returns == run.array("policy/returns")[0].tolist()
    assert run.score > run.history["mean_fitness"][0] + 1


def test_scores_and_search_share_no_seed(train, monkeypatch):
    seen = {"mean": [], "member": []}

    def record_seed(x, seed):
        seen["member" if x.any() else "mean"].append(seed)
        return 0.0  # flat, so the mean stays at zero

    monkeypatch.setattr(objectives, "noisy", record_seed)
    train(SPHERE, objective="objectives:noisy", algo="nes", generations=30, final_episodes=5)
    assert len(set(seen["member"])) == 30
    assert len(set(seen["mean"])) > 5
    assert not set(seen["mean"]) & set(seen["member"])
    assert not set(seen["mean"][-2:]) & set(seen["mean"][:-2])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 2**32 - 1), st.integers(0, 10**9))
def test_each_kind_of_episode_has_its_own_range_of_seeds(seed, index):
    drawn = [draw_episode_seeds(seed, stream, index, 200) for stream in EPISODE_STREAMS]
    ends = [end for seeds in drawn for end in (seeds.min(), seeds.max())]
    assert (np.diff([-1, *ends, 2**31]) > 0).all()
