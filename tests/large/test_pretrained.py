"""A pretrained module is recognized and refined, and token ids reach a module unchanged."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from raw_inputs import LARGE_ID, ParityTable
from safetensors import safe_open
from torch import nn

import mpi_es
from mpi_es.analysis.export import export_policy
from tests.large.test_runs import resolve
from tests.large.test_user_modules import create_module_model

THERMOMETER = {"env": "raw_inputs:Thermometer-v0", "policy": "raw_inputs:create_pretrained"}
PARITY = {"env": "raw_inputs:Parity-v0", "population": 8, "generations": 2, "quiet": True}


def create_layers(initialize=lambda weight: None):
    layers = nn.Sequential(nn.Linear(3, 40), nn.LayerNorm(40), nn.PReLU(), nn.Linear(40, 1))
    initialize(layers[0].weight)
    return layers


def optimize(module):
    module(torch.randn(8, 3)).sum().backward()
    torch.optim.Adam(module.parameters(), 0.1).step()
    return module


def load_weights(module, source):
    module.load_state_dict(source.state_dict(), strict=False)
    return module


def create_constant(value):
    module = nn.Linear(3, 1, bias=False)
    nn.init.constant_(module.weight, value)
    return module


UNTRAINED, TRAINED = create_layers(), optimize(create_layers())


@pytest.mark.parametrize(
    ("create_module", "expected"),
    [
        (create_layers, False),
        (lambda: create_layers(nn.init.orthogonal_), False),
        (lambda: create_layers(nn.init.trunc_normal_), False),
        (lambda: create_layers(lambda weight: weight.data.normal_(0, 3)), False),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 1)), False),
        (lambda: nn.LazyLinear(1), False),
        (lambda: nn.Sequential(nn.AdaptiveAvgPool1d(1), nn.Linear(1, 1)), False),
        (lambda: create_constant(0), False),
        (lambda: create_layers(lambda weight: weight.data.mul_(0.01)), False),
        (lambda: create_layers(lambda x: x.data.div_(x.data.norm(dim=1, keepdim=True))), False),
        (lambda: create_layers(lambda x: x.data.copy_(0.1 * torch.randn_like(x) / 3)), False),
        (lambda: UNTRAINED, False),
        (lambda: TRAINED, True),
        (lambda: create_constant(0.3), True),
        (lambda: optimize(create_layers()), True),
        (lambda: load_weights(create_layers(), TRAINED), True),
        (lambda: load_weights(create_layers(), TRAINED[:1]), True),
        (lambda: create_layers(lambda weight: weight.data.copy_(TRAINED[0].weight)), True),
    ],
)
def test_a_module_is_pretrained_unless_its_parameters_are_random(create_module, expected):
    assert create_module_model(lambda *_: create_module()).is_pretrained == expected


def test_a_pretrained_module_keeps_its_score_and_improves(train):
    run = train(THERMOMETER, generations=20, quiet=True)
    scores = run.evaluation["mean_return"]
    assert scores[0] == pytest.approx(-0.8, abs=0.1) and scores.min() > -0.9 and run.score > -0.4
    assert any("is pretrained" in note for note in run.attrs["notes"])


def test_only_unspecified_settings_change_for_a_pretrained_module():
    config = resolve(**THERMOMETER, preset="Hopper-v5")
    assert (config.normalise, config.toll, config.keep_bonus) == (False, 0, 1)
    assert config.sigma < 0.001 and resolve(**config.to_dict()) == config
    assert resolve(**THERMOMETER, algo="cmaes").sigma == config.sigma
    assert resolve(**THERMOMETER, sigma=0.5).sigma == 0.5
    config = resolve(**THERMOMETER, normalise=True)
    assert (config.normalise, config.sigma) == (True, 0.02)


def test_open_problem_gives_a_module_raw_observations():
    with mpi_es.open_problem(THERMOMETER) as problem:
        assert problem.evaluate([problem.initial_parameters]).returns[0] > -0.81


@pytest.mark.parametrize("first_id", [100, LARGE_ID, 2**40])
def test_token_ids_are_exact_in_training_and_in_exports(train, tmp_path, first_id):
    run = train(PARITY, policy=ParityTable, env_arg={"first_id": first_id}, sigma=1e-4)
    assert run.history["fitness"].min() > -0.01 < run.score
    for suffix in ("onnx", "npz", "safetensors"):
        export_policy(run, tmp_path / f"policy.{suffix}", ParityTable)
    ids = first_id + np.arange(4)[:, None]
    [actions] = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": ids * 1.0})
    np.testing.assert_allclose(actions, ids % 2, atol=0.001)
    np.testing.assert_allclose(list(map(run.policy(ParityTable), ids)), ids % 2, atol=0.001)
    with safe_open("policy.safetensors", "pt") as file:
        assert np.load("policy.npz")["clip"] >= json.loads(file.metadata()["clip"]) > 1e300


def test_an_untrained_embedding_gets_its_ids(train):
    settings = PARITY | {"policy": "raw_inputs:create_embedding"}
    run = train(settings, generations=15, population=64, sigma=0.1)
    assert run.score > 0.7 * run.evaluation["mean_return"][0]
    with pytest.raises(mpi_es.UserError, match=r"only integers\. Use --no-normalise"):
        train(settings, normalise=True)
