"""Whole runs with `--module`: learning, scores, storage, resumes and messages."""

import weakref

import module_objectives as inputs
import numpy as np
import pytest
import torch

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.planning.planner import resolve_setup
from mpi_es.seeds import Stream, draw_episode_seeds
from tests.test_docs import ROOT, find_code_blocks
from tests.training.support import assert_bitwise_equal, format_flags

SHORT = {"generations": 3, "population": 8, "final_episodes": 3}
NETWORK = SHORT | {
    "module": "module_objectives:create_network",
    "objective": "module_objectives:compute_fit",
}
LANGUAGE_MODEL = SHORT | {"module": inputs.LanguageModel, "objective": inputs.compute_likelihood}


def resolve(rank_count=1, **settings):
    setup = resolve_setup(parse(settings), rank_count)
    setup.problem.close()
    return setup.config


def flatten_parameters(module):
    return torch.cat([x.detach().flatten() for x in module.parameters() if x.requires_grad])


@pytest.mark.parametrize(
    "settings",
    [
        {"vectorized": True},
        {"vectorized": False, "population": 16},
        {"vectorized": True, "algo": "nes", "perturbation_rank": 2, "episodes": 2},
        {"vectorized": True, "perturbation_rank": 0, "module": inputs.Adapted},
        {"vectorized": True, "module": inputs.create_bfloat16_network},
    ],
)
def test_a_search_improves_and_reports_what_the_loaded_module_earns(train, settings):
    settings = NETWORK | {"generations": 12, "population": 32} | settings
    run = train(settings)
    assert run.score > run.evaluation["mean_return"][0] + 0.05
    module = mpi_es.load_module(run, settings["module"])
    seeds = draw_episode_seeds(0, Stream.FINAL, 12, 3).tolist()
    with torch.no_grad():
        expected = [float(inputs.compute_fit(module, seed)) for seed in seeds]
    np.testing.assert_allclose(run.array("policy/returns")[0], expected, rtol=1e-6)


def test_a_language_model_learns_through_generate_with_tied_embeddings(train):
    run = train(LANGUAGE_MODEL, vectorized=True, generations=15, population=32)
    assert run.score > run.evaluation["mean_return"][0] + 0.5 and run.config["block_size"] == 16
    model = mpi_es.load_module(run.folder, inputs.LanguageModel)
    assert model.head.weight is model.tokens.weight and not model.training


def test_the_manuals_snippet_reaches_its_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [code] = find_code_blocks(ROOT / "docs" / "pretrained-models.md", "python")
    exec(code, names := {"__name__": "snippet"})
    assert names["run"].attrs["stop_reason"] == "target"
    assert names["compute_accuracy"](names["module"], 1, 1) > 0.7


def test_members_of_a_generation_share_a_seed_and_each_block_is_one_call(train):
    calls = []

    def record_call(module, seed, member_count):
        calls.append((seed, member_count))
        return inputs.compute_fit(module, seed, member_count)

    train(NETWORK, objective=record_call, vectorized=True, block_size=4)
    seeds = [seed for seed, member_count in calls if member_count == 4]
    assert len(seeds) == 6 and seeds[::2] == seeds[1::2] and len(set(seeds)) == 3


def test_frozen_parameters_are_neither_searched_nor_stored(train, cli):
    run = train(NETWORK, module="module_objectives:Adapted", vectorized=True, seed=3)
    assert run.config["dim"] == len(run.parameters) == 4 * inputs.WIDTH
    assert max(x.size for x in run.arrays("state").values()) == run.config["dim"]
    frozen = mpi_es.load_module(run, inputs.Adapted).frozen.weight
    torch.manual_seed(0)
    assert torch.equal(frozen, inputs.Adapted().frozen.weight)
    for command in ("info", "eval"):
        assert cli(command, run.folder)[0] == 0


def test_steps_below_the_resolution_of_bfloat16_accumulate(train):
    factory = inputs.create_bfloat16_network
    run = train(NETWORK, module=factory, learning_rate=1e-6, vectorized=True)
    torch.manual_seed(0)
    change = run.array("state/mean") - flatten_parameters(factory()).float().numpy()
    assert (change != 0).mean() > 0.95 and np.abs(change).max() < 1e-4
    assert flatten_parameters(mpi_es.load_module(run, factory)).dtype == torch.bfloat16


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_existing_module_never_changes(train, is_wrapped):
    module = inputs.LanguageModel()
    factory, expected = (lambda: module) if is_wrapped else module, flatten_parameters(module)
    run = train(LANGUAGE_MODEL, module=factory, vectorized=True)
    loaded = mpi_es.load_module(run, factory)
    assert torch.equal(flatten_parameters(module), expected) and module.training
    np.testing.assert_array_equal(flatten_parameters(loaded), run.parameters)


def test_the_factory_is_called_once_and_its_weights_are_freed(train):
    storages = []

    def create_module():
        module = inputs.create_network()
        storages.append(weakref.ref(module[0].weight.untyped_storage()))
        return module

    class Check(mpi_es.Callback):
        def on_generation(self, record):
            assert [reference() for reference in storages] == [None]

    run = train(NETWORK, module=create_module, callbacks=Check())
    assert "velocity" not in run.arrays("state")


@pytest.mark.parametrize("settings", [{}, {"algo": "nes", "smoothing": 0.5}])
def test_a_resume_is_bitwise_equal(train, settings):
    settings = LANGUAGE_MODEL | {"vectorized": True, "block_size": 3} | settings
    resumed = mpi_es.resume(train(settings, generations=2).folder, generations=5)
    assert_bitwise_equal(resumed, train(settings, generations=5))
    assert not any("has changed" in note for note in resumed.attrs["notes"])


def test_a_warm_start_and_a_restart_begin_where_they_should(train):
    first = train(NETWORK, generations=6)
    second = train({"warm_start": first.folder} | SHORT)
    np.testing.assert_array_equal(second.array("state/origin/parameters"), first.parameters)
    flat = train(NETWORK, objective=lambda module, seed: 0.0, restart_after=2, generations=8)
    torch.manual_seed(0)
    assert flat.history["restarts"][-1] > 0
    np.testing.assert_array_equal(
        flat.array("state/mean"), flatten_parameters(inputs.create_network())
    )


def test_a_sweep_trains_each_seed(cli, tmp_path):
    flags = format_flags({name.replace("_", "-"): x for name, x in NETWORK.items()})
    assert cli("sweep", *flags, "--grid", "seed=0,1", "--out", "sweep")[0] == 0
    assert len({mpi_es.load_run(x).score for x in tmp_path.glob("sweep/*/run.h5")}) == 2


def test_sigma_follows_the_sensitivity_of_the_outputs():
    def create_scaled(scale):
        module = torch.nn.Linear(inputs.WIDTH, inputs.WIDTH, bias=False)
        module.weight.data *= scale
        return module

    small, large = (
        resolve(**NETWORK | {"module": lambda x=x: create_scaled(x)}) for x in (0.01, 1)
    )
    assert large.sigma == pytest.approx(100 * small.sigma, rel=0.1)
    assert resolve(**large.to_dict()) == large
    assert resolve(8, **NETWORK | {"population": None, "vectorized": True}).population == 128


def test_evaluations_are_rare_unless_they_decide_on_a_target():
    assert resolve(**NETWORK, eval_episodes=4).eval_every == 512
    assert (
        resolve(**NETWORK, target=0).eval_every == resolve(**NETWORK, eval_every=0).eval_every == 0
    )


def test_a_function_of_the_parameters_alone_is_optimized(train):
    def compute_norm(module, seed, member_count):
        return module[0].weight.square().sum().repeat(member_count)

    run = train(NETWORK, objective=compute_norm, vectorized=True)
    assert run.score > run.evaluation["mean_return"][0] and run.config["block_size"] == 1


def test_a_function_with_arguments_and_metrics_is_minimized(train):
    def compute_error(module, seed, member_count, factor):
        error = -inputs.compute_fit(module, seed, member_count)
        return {"objective": error, "scaled": factor * error}

    settings = {"minimize": True, "objective_arg": {"factor": 2}, "metrics": ["scaled"]}
    run = train(NETWORK | settings, objective=compute_error, vectorized=True, generations=8)
    assert 0 < run.score < run.evaluation["mean_return"][0]


def test_members_that_cannot_share_a_call_run_one_at_a_time(train):
    run = train(NETWORK, module=inputs.Recurrent, vectorized=True)
    assert sum("one at a time" in note for note in run.attrs["notes"]) == 1
    expected = train(NETWORK, module=inputs.Recurrent)
    np.testing.assert_array_equal(run.history["fitness"], expected.history["fitness"])


def test_a_layer_that_gets_only_some_rows_is_perturbed_by_their_own_member(train):
    settings = NETWORK | {"module": inputs.Router, "sigma": 0.3, "generations": 2}
    run, expected = train(settings, vectorized=True), train(settings)
    assert sum("one at a time" in note for note in run.attrs["notes"]) == 1
    np.testing.assert_allclose(run.history["fitness"], expected.history["fitness"], rtol=1e-3)


@pytest.mark.parametrize("generation_count", [2, 12])
def test_a_flat_reward_gets_one_early_note(train, generation_count):
    run = train(NETWORK, objective=lambda module, seed: 0, generations=generation_count)
    [note] = run.attrs["notes"]
    assert f"flat for {min(generation_count, 5)} generations" in note and "easier" in note


def test_an_error_of_the_function_keeps_its_traceback_or_is_skipped(train):
    def fail_sometimes(module, seed, member_count):
        if module[0].weight.shape and seed % 2:
            raise KeyError("odd seed")
        return inputs.compute_fit(module, seed, member_count)

    settings = NETWORK | {"objective": fail_sometimes, "vectorized": True, "generations": 6}
    with pytest.raises(KeyError, match="odd seed"):
        train(settings)
    assert train(settings, on_error="skip").history["failed"].any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"module": inputs.create_huge}, "needs more memory than is free on this node"),
        ({"module": inputs.create_untouched}, "create_untouched .* SLURM allows .* [Ff]reeze"),
        ({"module": inputs.create_frozen}, "no trainable parameter"),
        ({"module": inputs.create_lazy}, "weight of .* holds no real numbers"),
        ({"module": list}, "torch.nn.Module, got list"),
        ({"module": lambda size: None}, "cannot be called without arguments"),
        ({"objective": None}, "--module needs --objective"),
        ({"objective": lambda module: 0}, r"cannot be called as f\(module, seed\)"),
        ({"objective": lambda m, s: 0, "vectorized": True}, r"f\(module, seed, member_count\)"),
        ({"objective": lambda m, s: torch.zeros(5)}, r"shape \(5,\).* Return one number"),
        ({"objective": lambda m, s: None}, "returned None"),
        (
            {"objective": lambda m, s, n: torch.zeros(2 * n), "vectorized": True},
            r"shape \(6,\) for a member_count of 3. Return one number per member, shape \(3,\)",
        ),
        ({"objective": lambda m, s, n: 0.5, "vectorized": True}, "one number per member"),
        ({"dim": 7}, "--dim is 7, and .* has 4,090"),
        ({"bounds": (0, 1)}, "--bounds cannot be combined with --module"),
        ({"block_size": 4}, "needs --vectorized"),
        ({"module": None, "dim": 3, "block_size": 4}, "unless it has a --module"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_run(tmp_path, monkeypatch, settings, message):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "16000")
    with pytest.raises(mpi_es.UserError, match=message):
        mpi_es.train(**NETWORK | settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_loading_names_the_mismatch(train):
    run = train(NETWORK)
    with pytest.raises(mpi_es.UserError, match=r"Pass the factory .*:create_network"):
        mpi_es.load_module(run, inputs.Adapted)
    with pytest.raises(mpi_es.UserError, match="load_module"):
        mpi_es.load_policy(run.folder)
    with pytest.raises(mpi_es.UserError, match="without --module"):
        mpi_es.load_module(train(objective="objectives:sphere", dim=2, generations=1), list)
