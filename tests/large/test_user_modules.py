"""Modules and environments that break an assumption: they work, or get a clear error."""

import functools
import weakref

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import mpi_es
from mpi_es.errors import UserError
from mpi_es.policies.factory import create_model
from mpi_es.policies.images import create_frame_format

SHORT = {"preset": "none", "population": 4, "generations": 1, "quiet": True}
SHORT |= {"eval_episodes": 1, "final_episodes": 1}
PENDULUM = SHORT | {"env": "Pendulum-v1", "env_arg": {"max_episode_steps": 5}}
SPACES = gymnasium.spaces.Box(-1, 1, (3,)), gymnasium.spaces.Box(-1, 1, (1,))


class Shifted(nn.Linear):
    def __init__(self, shift):
        super().__init__(3, 1)
        self.register_buffer("shift", torch.tensor(shift))

    def forward(self, x):
        return super().forward(x) + self.shift


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else -super().forward(x)


def create_module_model(factory):
    return create_model("test:factory", (), True, SPACES, factory)


def test_a_pretrained_module_is_the_start_and_stays_unchanged(train):
    module = nn.Linear(3, 1)
    expected = nn.utils.parameters_to_vector(module.parameters()).detach().numpy()
    run = train(PENDULUM, policy=lambda *_: module, sigma=1e-6)
    policy = run.policy(lambda *_: module)
    policy.policy_model.load_module(policy.parameters + 1)
    np.testing.assert_allclose(policy.parameters, expected, atol=1e-4)
    assert np.array_equal(module.weight.detach().ravel(), expected[:3])


def test_a_buffer_from_numpys_global_generator_is_reproducible():
    model = create_module_model(lambda *_: Shifted(np.random.normal()))
    first, second = (model.load_module(np.zeros(4)).shift for _ in range(2))
    assert first == second


def test_a_block_is_freed_without_the_garbage_collector():
    model = create_module_model(lambda *_: nn.Linear(3, 1))
    perturbations = [(np.ones((2, size), np.float32),) for size in (3, 1)]
    block = model.create_block(np.zeros(4, np.float32), perturbations)
    assert block.compute_outputs(np.ones((2, 3), np.float32)).tolist() == [[4], [4]]
    reference = weakref.ref(block)
    del block
    assert reference() is None


def test_an_unseeded_buffer_is_rejected(train):
    with pytest.raises(UserError, match="shift differs between two calls"):
        train(PENDULUM, policy=lambda *_: Shifted(np.random.default_rng().normal()))


def test_a_cached_module_trains_and_stays_unchanged(train):
    create_layer = functools.cache(lambda: nn.Linear(3, 1))
    run = train(PENDULUM, policy=lambda *_: create_layer(), sigma=1e-6)
    np.testing.assert_allclose(create_layer().weight.detach()[0], run.parameters[:3], atol=1e-4)


def test_onnx_export_rejects_a_branch_on_a_value():
    with pytest.raises(UserError, match=r"branch on a tensor at .*test_user_modules"):
        create_module_model(lambda *_: Branching(3, 1)).export_onnx(np.ones(4), 17)


def test_export_imports_no_factory_that_the_run_names(train, cli):
    run = train(PENDULUM, policy="torch_modules:Tied")
    code, _, error = cli("export", run.folder)
    assert code and "--policy for `export`" in error


def test_a_block_rejects_a_shared_environment(train):
    env = gymnasium.make("Pendulum-v1", max_episode_steps=5)
    with pytest.raises(UserError, match="the same environment twice"):
        train(SHORT, env=lambda: env, perturbation_rank=1)


def test_a_run_that_fails_on_invalid_fitness_keeps_its_generations(train):
    def create_env():
        env = gymnasium.make("Pendulum-v1", max_episode_steps=2)
        return gymnasium.wrappers.TransformReward(env, lambda _: np.nan)

    with pytest.raises(UserError, match="20 consecutive generations"):
        train(SHORT, env=create_env, perturbation_rank=1, generations=30, out="run")
    assert mpi_es.load_run("run").attrs["generations"] == 19


@pytest.mark.parametrize(("dtype", "expected"), [(np.bool_, 120), (np.float32, 30)])
def test_only_channels_of_bytes_share_their_scale(dtype, expected):
    spaces = gymnasium.spaces.Box(0, 1, (5, 6, 4), dtype), SPACES[1]
    groups = create_model("cnn", (), True, spaces, None).scale_groups
    assert groups == [slice(start, start + expected) for start in range(0, 120, expected)]


def test_stacked_frames_can_have_their_channels_first():
    space = gymnasium.spaces.Box(0, 255, (4, 3, 40, 40), np.uint8)
    assert create_frame_format(space).shape == (12, 40, 40)
