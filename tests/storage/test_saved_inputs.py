"""`eval`, a resume and a warm start give a saved policy the inputs and buffers of its training."""

import json

import h5py
import numpy as np
import pytest

import mpi_es
from mpi_es.seeds import Stream, draw_episode_seeds
from mpi_es.training.scoring import evaluate_runs
from tests.training.conftest import train as train
from tests.training.support import run_plain_episodes

RAW = {"env": "raw_inputs:Thermometer-v0", "normalise": False, "algo": "nes", "quiet": True}
RAW |= {"population": 4, "generations": 1, "sigma": 1e-9}


def write_optimal_policy(run):
    with h5py.File(run.path, "r+") as file:
        for path in ("policy/parameters", "state/mean", "state/best/parameters"):
            file[path][...] = 1 / 30, -10


def remove_architecture_key(run, key):
    """Earlier releases did not write this key."""
    with h5py.File(run.path, "r+") as file:
        architecture = json.loads(file["policy"].attrs["architecture"])
        del architecture[key]
        file["policy"].attrs["architecture"] = json.dumps(architecture)


@pytest.mark.parametrize("perturbation_rank", [0, 1])
@pytest.mark.parametrize("is_clipped", [False, True])
def test_raw_inputs_are_clipped_only_in_earlier_runs(train, is_clipped, perturbation_rank):
    run = train(RAW, perturbation_rank=perturbation_rank)
    write_optimal_policy(run)
    if is_clipped:
        remove_architecture_key(run, "raw_inputs")
    action = mpi_es.load_policy(run.folder)(np.array([315.0]))
    assert action == pytest.approx(-1 if is_clipped else 0.5, abs=1e-5)
    scores = [
        evaluate_runs([run.folder], {})[0]["score"],
        train(RAW, warm_start=run.folder).history["mean_fitness"][-1],
        mpi_es.resume(run.folder, generations=2).history["mean_fitness"][-1],
    ]
    assert [score < -0.001 for score in scores] == [is_clipped] * 3
    assert mpi_es.load_policy(run.folder).policy_model.clip == (10 if is_clipped else np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("is_earlier_run", [False, True])
def test_frozen_layers_keep_their_seed(train, is_earlier_run):
    factory = "torch_modules:Tied"
    run = train(RAW, policy=factory, normalise=True, seed=5)
    if is_earlier_run:
        remove_architecture_key(run, "seed")
    policy = mpi_es.load_policy(run.folder, factory)
    assert (policy.policy_model.seed == 0) == is_earlier_run
    [result] = evaluate_runs([run.folder], {"episodes": 2})
    seeds = draw_episode_seeds(0, Stream.HELD_OUT, 0, 2)
    np.testing.assert_allclose(
        result["returns"], run_plain_episodes(policy, RAW["env"], seeds), 1e-5
    )
    continuations = [
        train(warm_start=run.folder, generations=1, seed=6, quiet=True),
        mpi_es.resume(run.folder, generations=2),
    ]
    assert {x.load_model().seed for x in continuations} == {policy.policy_model.seed}
