"""A factory is called once, its module never changes, and unusual modules train and export."""

import copy
import os
import resource
import threading
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import mpi_es
from mpi_es.analysis.export import export_policy
from mpi_es.analysis.output import write_atomically
from mpi_es.errors import UserError
from mpi_es.policies.modules.block import LowRankWeight
from tests.large.test_user_modules import PENDULUM, create_module_model


def create_shared_layer():
    layer = nn.Linear(40, 40)
    return nn.Sequential(nn.Linear(3, 40), layer, nn.Tanh(), layer, nn.Linear(40, 1))


def create_layers(*extra_layers):
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), *extra_layers, nn.Linear(4, 1))


class Closure(nn.Module):
    """A copy of this module would still call the original's layers."""

    def __init__(self):
        super().__init__()
        self.layers = create_layers(nn.Dropout())
        self.compute = lambda x: self.layers(x)

    def forward(self, x):
        return self.compute(x)


class Locked(Closure):
    """`copy.deepcopy` rejects this module."""

    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()
        self.double()


class Versioned(nn.Linear):
    def get_extra_state(self):
        return {"version": 2}

    def set_extra_state(self, state):
        pass


class Anchored(nn.Linear):
    """Its buffer is a copy of its initial weight."""

    def __init__(self, *_):
        super().__init__(3, 1)
        self.register_buffer("anchor", self.weight.detach().clone())


class Singular(nn.Linear):
    """ONNX has no operator for singular values."""

    def forward(self, x):
        return super().forward(x) * torch.linalg.svdvals(x[..., None])


MODULES = {
    "shared-layer": create_shared_layer,
    "closure": Closure,
    "uncopyable": Locked,
    "scripted": lambda: torch.jit.script(create_layers(nn.Dropout())),
    "traced": lambda: torch.jit.trace(create_layers(), torch.zeros(1, 3)),
    "extra-state": lambda: Versioned(3, 1),
    "batch-norm": lambda: create_layers(nn.BatchNorm1d(4)).double(),
    "bfloat16": lambda: create_layers().bfloat16(),
    "weight-norm": lambda: create_layers(nn.utils.weight_norm(nn.Linear(4, 4))),
}


def get_tensors(module):
    return {name: x for name, x in module.state_dict().items() if isinstance(x, torch.Tensor)}


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("name", MODULES)
def test_a_module_object_trains_exports_and_never_changes(train, tmp_path, name):
    torch.manual_seed(0)  # some initial weights saturate the action, and so hide the noise
    module = MODULES[name]()
    expected, modes = copy.deepcopy(get_tensors(module)), [x.training for x in module.modules()]
    run = train(PENDULUM, policy=lambda *_: module, generations=2, normalise=False)
    assert np.ptp(run.history["fitness"], axis=1).all()  # the perturbations reach the layers
    for suffix in ("npz", "safetensors", "onnx"):
        export_policy(run, tmp_path / f"policy.{suffix}", lambda *_: module)
    torch.testing.assert_close(get_tensors(module), expected, rtol=0, atol=0)
    assert [x.training for x in module.modules()] == modes
    assert all(isinstance(x, torch.Tensor) and x.requires_grad for x in module.parameters())

    observation, restored = np.array([[0.3, -0.2, 0.1]]), MODULES[name]().float().eval()
    restored.load_state_dict(load_file("policy.safetensors"), strict=name != "extra-state")
    expected_action = run.policy(lambda *_: module)(observation[0])
    [action] = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": observation})
    outputs = restored(torch.tensor(observation).float()).detach()
    np.testing.assert_allclose([action[0], 2 * outputs[0]], [expected_action] * 2, atol=1e-5)


@pytest.mark.parametrize("is_pretrained", [False, True])
def test_a_launch_and_an_export_call_the_factory_once(train, tmp_path, is_pretrained):
    devices, weights = [], create_layers(nn.BatchNorm1d(4)).state_dict()

    def create_module(*_):
        devices.append(torch.get_default_device().type)
        module = create_layers(nn.BatchNorm1d(4))
        if is_pretrained:
            module.load_state_dict(weights)
        return module

    with warnings.catch_warnings(action="error"):
        run = train(PENDULUM, policy=create_module, generations=2)
    assert devices == ["cpu"] and run.config["normalise"] != is_pretrained
    mpi_es.resume(run.folder, policy=create_module, generations=3)
    export_policy(run, tmp_path / "policy.npz", create_module)
    assert devices == ["cpu"] * 3


def test_buffers_and_parameters_come_from_one_seed(train):
    runs = [train(PENDULUM, policy=Anchored, sigma=1e-7, seed=seed) for seed in (1, 2)]
    policies = [run.policy(Anchored) for run in runs]
    first, second = (x.policy_model.load_module(x.parameters) for x in policies)
    torch.testing.assert_close(first.anchor, first.weight)
    assert not torch.allclose(first.anchor, second.anchor)


@pytest.mark.parametrize("apply", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_a_searched_spectral_norm_is_rejected(train, tmp_path, apply):
    with pytest.raises(UserError, match=r"spectral_norm.*freeze the layer"):
        train(PENDULUM, policy=lambda *_: create_layers(apply(nn.Linear(4, 4))))
    assert not list(tmp_path.iterdir())


def test_a_frozen_spectral_norm_is_1(train):
    def create_module(*_):
        layer = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4))
        return create_layers(layer.requires_grad_(False))

    policy = train(PENDULUM, policy=create_module, seed=3).policy(create_module)
    weight = policy.policy_model.load_module(policy.parameters)[2].weight
    assert float(torch.linalg.matrix_norm(weight, 2)) == pytest.approx(1, abs=0.02)


def test_an_embedding_uses_the_factors_of_a_low_rank_weight(monkeypatch):
    base, left, right = torch.randn(50, 40), torch.randn(2, 50), torch.randn(2, 40)
    weight, indices = LowRankWeight.create(base, left, right), torch.tensor([[3, 49]])
    monkeypatch.delattr(LowRankWeight, "_build")
    assert (weight.dtype, weight.shape, weight.size(1)) == (torch.float32, (50, 40), 40)
    expected = (base + left.T @ right)[indices]
    torch.testing.assert_close(nn.functional.embedding(indices, weight), expected)


def test_a_rejected_onnx_export_prints_nothing(capfd):
    with pytest.raises(UserError, match=r"^ONNX cannot express the module: .{,200}safetensors.$"):
        create_module_model(lambda *_: Singular(3, 1)).export_onnx(np.ones(4), 17)
    assert capfd.readouterr() == ("", "")


def test_a_safetensors_file_has_the_mode_of_an_npz_file(train, cli):
    run = train(PENDULUM, hidden=[4])
    assert [cli("export", run.folder, "-o", x)[0] for x in ("a.npz", "a.safetensors")] == [0, 0]
    assert os.stat("a.safetensors").st_mode == os.stat("a.npz").st_mode


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_a_failed_write_gets_one_message(train, tmp_path, suffix):
    run, limits = train(PENDULUM, hidden=[4]), resource.getrlimit(resource.RLIMIT_FSIZE)
    with (
        pytest.raises(UserError, match=r"cannot write .*: File too large\. Choose another"),
        write_atomically(tmp_path / f"policy{suffix}", [suffix]) as path,
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            export_policy(run, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [x.name for x in tmp_path.iterdir()] == ["runs"]
