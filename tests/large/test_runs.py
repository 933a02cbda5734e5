"""Whole runs of large policies: defaults, scores, the run file, resumes and warm starts."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.planning.planner import resolve_setup
from mpi_es.seeds import Stream, draw_episode_seeds
from tests.training.support import assert_bitwise_equal, run_plain_episodes

SHORT = {"preset": "none", "population": 12, "eval_episodes": 2, "final_episodes": 2, "quiet": True}
PENDULUM = SHORT | {"env": "Pendulum-v1", "env_arg": {"max_episode_steps": 10}}
MLP = PENDULUM | {"hidden": [40, 40], "perturbation_rank": 1}
MODULE = PENDULUM | {"policy": "torch_modules:Tied"}
CNN = SHORT | {"env": "environments:Square-v0", "policy": "cnn", "hidden": [8]}


def resolve(rank_count=1, **settings):
    setup = resolve_setup(parse(settings), rank_count)
    setup.problem.close()
    return setup.config


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"hidden": [256, 256]}, ("mlp", "cmaes", None, None)),
        ({"hidden": [512, 512]}, ("mlp", "nes", 1, "clipup")),
        ({"hidden": [512, 512], "learning_rate": 0.01}, ("mlp", "nes", 1, "adam")),
        ({"hidden": [512, 512], "perturbation_rank": 0}, ("mlp", "nes", 0, "adam")),
        ({"hidden": [512, 512], "algo": "snes"}, ("mlp", "snes", None, None)),
        ({"hidden": [512, 512], "algo": "ars"}, ("mlp", "ars", 1, "clipup")),
        ({"perturbation_rank": 2}, ("mlp", "nes", 2, "clipup")),
        ({"env": "environments:Square-v0"}, ("cnn", "nes", 1, "clipup")),
        ({"env": "environments:Square-v0", "policy": "linear"}, ("linear", None, None, None)),
        (
            {"env": "environments:Square-v0", "env_arg": {"shape": (10, 10, 4)}},
            ("mlp", "auto", None, None),
        ),
    ],
)
def test_defaults_follow_the_size_and_the_observations(settings, expected):
    config = resolve(**{"env": "Pendulum-v1"} | settings)
    actual = config.policy, config.algo, config.perturbation_rank
    assert actual == (expected[0], expected[1] or config.algo, expected[2])
    assert not expected[3] or config.strategy_values["optimizer"] == expected[3]
    assert resolve(**config.to_dict()) == config


@pytest.mark.parametrize(("shape", "hidden"), [((40, 40, 3), (512,)), ((10, 10, 4), ())])
def test_cnn_has_a_hidden_dense_layer_only_for_images(shape, hidden):
    config = resolve(env="environments:Square-v0", env_arg={"shape": shape}, policy="cnn")
    assert config.hidden == hidden and resolve(**config.to_dict()) == config


def test_an_unset_population_gives_each_rank_a_block():
    config = resolve(100, env="CartPole-v1", preset="none", hidden=[512, 512], block_size=8)
    assert config.population == 800


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"perturbation_rank": 1, "algo": "cmaes"}, "does not apply to --algo cmaes"),
        ({"perturbation_rank": 1, "sigma": [1, 2, 3, 4]}, "a single --sigma"),
        ({"perturbation_rank": 1, "restarts": 2}, "--restart-after"),
        ({"block_size": 4}, "--block-size needs"),
        ({"hidden": [10**6, 10**6]}, "needs .* on this node"),
        ({"policy": "torch_modules:create_huge"}, "needs .* on this node"),
        ({"policy": "cnn"}, "cnn needs a Box observation with 2 to 4 axes"),
        ({"policy": "torch_modules:Tied", "hidden": [3]}, "defines its own layers"),
        ({"policy": "torch_modules:create_wrong_outputs"}, r"to \(1, 1\), got \(1, 7\)"),
        ({"policy": "torch_modules:create_frozen"}, "no trainable parameter"),
        ({"policy": "torch_modules:create_list"}, "torch.nn.Module, got list"),
        ({"policy": "torch_modules:create_without_spaces"}, "Give it these two parameters"),
    ],
)
def test_bad_settings_get_one_message_and_leave_no_directory(train, tmp_path, settings, message):
    with pytest.raises(mpi_es.UserError, match=message):
        train(PENDULUM | settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_only_pytorch_policies_need_torch(tmp_path):
    code = f"""
import sys, mpi_es
sys.modules["torch"] = None
mpi_es.load_policy(mpi_es.train({MLP}, generations=1).folder)
try:
    mpi_es.train({CNN})
except mpi_es.UserError as error:
    print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "mpi_es[torch]" in output


@pytest.mark.parametrize(
    "settings",
    [
        MLP,
        MLP | {"optimizer": "adam", "smoothing": 0.5, "restart_after": 2, "rollout": "gymnasium"},
        MODULE,
        pytest.param(MODULE | {"algo": "snes"}, marks=pytest.mark.slow),
        pytest.param(CNN, marks=pytest.mark.slow),
    ],
    ids=["mlp", "heuristics", "module", "full-rank", "cnn"],
)
def test_a_resume_is_bitwise_equal_and_scores_are_those_of_load_policy(train, settings):
    expected = train(settings, generations=6)
    assert expected.history["restarts"].any() == ("restart_after" in settings)
    resumed = mpi_es.resume(train(settings, generations=2).folder, generations=6)
    assert not any("has changed" in note for note in resumed.attrs["notes"])
    assert_bitwise_equal(resumed, expected)
    policy = mpi_es.load_policy(expected.folder, settings.get("policy"))
    seeds = draw_episode_seeds(0, Stream.FINAL, 6, 2)
    returns = run_plain_episodes(policy, settings["env"], seeds, **settings.get("env_arg", {}))
    np.testing.assert_allclose(returns, expected.array("policy/returns")[0], rtol=1e-12)


def test_the_run_file_holds_each_vector_once(train):
    run = mpi_es.resume(train(MLP, generations=3, hidden=[1000, 1000]).folder, generations=4)
    assert run.parameters.dtype == np.float32 and len(run.history["fitness"]) == 4
    assert run.path.stat().st_size < 3.3 * run.parameters.nbytes
    with h5py.File(run.path) as file:
        assert file["policy/parameters"] in (file["state/mean"], file["state/best/parameters"])
        assert file["history/fitness"].dims[0][0] == file["history/generation"]


def test_a_resume_keeps_what_the_user_added_to_the_run_file(train):
    run = train(MLP, generations=1)
    with h5py.File(run.path, "r+") as file:
        file["analysis/returns"], file["policy/mask"], file.attrs["label"] = [1, 2], [3], "first"
        file["link"] = h5py.ExternalLink("missing.h5", "/")
    with h5py.File(mpi_es.resume(run.folder, generations=2).path) as file:
        assert list(file["analysis/returns"]) == [1, 2] and list(file["policy/mask"]) == [3]
        assert (file.attrs["label"], file.attrs["generations"]) == ("first", 2)
        assert file.get("link", getlink=True).filename == "missing.h5"


@pytest.mark.parametrize(
    ("settings", "source_rank", "rank"), [(MLP, 1, 0), (MLP, 0, 1), (MODULE, 1, 1), (CNN, 1, 1)]
)
def test_a_warm_start_begins_at_the_saved_policy(train, settings, source_rank, rank):
    source = train(settings, algo="nes", generations=2, perturbation_rank=source_rank)
    run = train(SHORT, algo="nes", warm_start=source.folder, generations=1, perturbation_rank=rank)
    run = mpi_es.resume(run.folder, generations=2)
    origin = run.array("state/origin/parameters")
    assert origin.dtype == (np.float32 if rank else np.float64)
    assert np.array_equal(origin, source.parameters.astype(origin.dtype))


def test_load_policy_imports_no_module_that_the_run_names(train):
    from torch_modules import Tied

    run = train(MODULE, policy=lambda *spaces: Tied(*spaces), generations=1)
    with pytest.raises(mpi_es.UserError, match="factory="):
        mpi_es.load_policy(run.folder)
    with pytest.raises(mpi_es.UserError, match="parameters, and the run has 1,224"):
        mpi_es.load_policy(run.folder, "torch_modules:Lstm")
    assert mpi_es.load_policy(run.folder, Tied)(np.ones(3)).shape == (1,)
    assert mpi_es.resume(run.folder, policy=Tied, generations=2).attrs["generations"] == 2


def test_a_failing_episode_is_skipped_without_the_rest_of_its_block(train):
    settings = {"perturbation_rank": 1, "common_seeds": False, "on_error": "skip"}
    history = train(SHORT | settings, env="environments:UnreliableEnv", generations=2).history
    fitness = history["fitness"]
    assert 0 < history["failed"].sum() == np.isnan(fitness).sum() < fitness.size
    assert set(fitness[~np.isnan(fitness)]) == {5.0}


@pytest.mark.slow
def test_the_default_policy_learns_from_pixels(train):
    run = train(env="environments:Square-v0", generations=15, quiet=True)
    assert run.config["policy"] == "cnn" and run.score > 4.5  # guessing earns 3, of at most 6


def test_open_problem_runs_whole_members_of_a_module():
    settings = {"env": "CartPole-v1", "policy": "torch_modules:create_mlp", "perturbation_rank": 1}
    with mpi_es.open_problem(settings) as problem:
        [actual], *_ = problem.evaluate([problem.initial_parameters], seed=3)
        policy = problem.create_policy(problem.initial_parameters)
    assert [actual] == run_plain_episodes(policy, "CartPole-v1", [3])
