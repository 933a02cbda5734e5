"""Frames, and the exports of PyTorch policies and of float32 networks."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file

from mpi_es.analysis.export import export_policy
from mpi_es.arrays import copy_to_shared_vector
from mpi_es.policies import images
from mpi_es.policies.factory import create_model
from mpi_es.policies.policy import Policy

VECTOR, ACTIONS = spaces.Box(-3, 3, (4,)), spaces.Box(-9, 9, (2,))
CASES = {
    "rgb": ("cnn", spaces.Box(0, 255, (100, 90, 3), np.uint8)),
    "stack": ("cnn", spaces.Box(0, 255, (2, 40, 40), np.uint8)),
    "grid": ("cnn", spaces.Box(0, 1, (10, 10, 4), bool)),
    "symbols": ("cnn", spaces.Box(0, 255, (5, 4, 26), np.uint8)),
    "joined": (
        "cnn",
        spaces.Dict(
            a=spaces.Discrete(3),
            b=spaces.Box(0, 255, (40, 90, 3), np.uint8),
            c=spaces.Tuple([spaces.Box(0, 1, (5, 5, 2)), VECTOR, spaces.Box(0, 1, (4, 4, 1))]),
        ),
    ),
    "mlp": ("mlp", VECTOR),
    "module": ("torch_modules:create_mlp", spaces.Dict(a=VECTOR, b=spaces.Discrete(3))),
    "tied": ("torch_modules:Tied", VECTOR),
    "gru": ("examples.recurrent_policy:GRU", VECTOR),
    "lstm": ("torch_modules:Lstm", VECTOR),
}


def create_exported_policy(name, path):
    kind, space = CASES[name]
    model, rng = create_model(kind, (8,), True, (space, ACTIONS), kind), np.random.default_rng(0)
    parameters = model.create_initial_parameters(rng) + rng.normal(0, 0.01, model.dim)
    normaliser = rng.uniform(0.2, 2, (2, model.observation_size))
    policy = Policy(model, copy_to_shared_vector(parameters), *normaliser)
    export_policy(SimpleNamespace(config={}, policy=lambda _: policy), path)
    space.seed(0)
    return policy, [space.sample() for _ in range(6)]


@pytest.mark.filterwarnings("ignore:.*batch_size other than 1", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", CASES)
def test_onnx_gives_the_policys_actions(name, tmp_path):
    policy, observations = create_exported_policy(name, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    inputs = {value.name: np.zeros((2, value.shape[1])) for value in session.get_inputs()}
    expected = [policy(observation) for observation in observations]
    assert np.ptp(expected, axis=0).min() > 1e-3
    for observation, expected_action in zip(observations, expected, strict=True):
        inputs["observation"][1] = spaces.flatten(CASES[name][1], observation)
        action, *memory = session.run(None, inputs)
        inputs.update(zip(["memory"], memory, strict=False))
        np.testing.assert_allclose(action[1], expected_action, 1e-4, 1e-4)
    copy = pickle.loads(pickle.dumps(policy))
    np.testing.assert_allclose([copy(observation) for observation in observations], expected)


@pytest.mark.parametrize("name", ["mlp", "tied"])
def test_a_new_module_loads_the_state_dict(name, tmp_path):
    from torch_modules import Tied

    policy, observations = create_exported_policy(name, path := tmp_path / "policy.safetensors")
    layers = torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2)
    module = torch.nn.Sequential(*layers) if name == "mlp" else Tied(VECTOR, ACTIONS)
    module.load_state_dict(load_file(path))
    with safe_open(path, "pt") as file:
        mean, scale = (np.array(json.loads(file.metadata()[key])) for key in ("mean", "scale"))
    outputs = module(torch.tensor((np.array(observations) - mean) * scale).float()).detach()
    np.testing.assert_allclose(9 * outputs.clip(-1, 1), list(map(policy, observations)), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((210, 160, 3), (1, 84, 84)),
        ((3, 64, 96), (3, 64, 84)),
        ((210, 160), (1, 84, 84)),
        ((4, 84, 84), (4, 84, 84)),
        ((2, 96, 96, 3), (2, 84, 84)),
        ((10, 10, 10), (10, 10, 10)),
    ],
)
def test_frame_shapes(shape, expected):
    assert images.create_frame_format(spaces.Box(0, 255, shape, np.uint8)).shape == expected


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(36, 200), st.integers(36, 200))
def test_a_frames_pixels_average_the_gray_image(height, width):
    image = np.random.default_rng(height).integers(256, size=(height, width, 3), dtype=np.uint8)
    space = spaces.Box(0, 255, image.shape, np.uint8)
    frame_format = images.create_frame_format(space)
    frame = np.zeros(frame_format.shape)
    images.create_frame_writer(space, frame_format, frame.ravel())(image)
    areas = np.outer(np.diff(frame_format.row_edges), np.diff(frame_format.column_edges))
    gray = image @ np.array(images.LUMA_WEIGHTS) / 255
    assert (frame * areas).sum() == pytest.approx(gray.sum())
    last_cell = gray[frame_format.row_edges[-2] :, frame_format.column_edges[-2] :]
    assert frame[0, -1, -1] == pytest.approx(last_cell.mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ("--env", "ale_py:ALE/Pong-v5", "--env-arg", "max_episode_steps=8"),
        ("--env", "CartPole-v1", "--policy", "examples.recurrent_policy:GRU"),
    ],
    ids=["cnn", "module"],
)
def test_every_command_takes_a_pytorch_policy(cli, tmp_path, flags):
    small = "--population", 4, "--generations", 1, "--eval-episodes", 1, "--final-episodes", 1
    commands = [(*flags, *small, "--out", "run"), ("info", "run"), ("eval", "run", "--episodes", 2)]
    names = "a.npz", "a.onnx", "a.safetensors", "a.gif"
    commands += [
        ("export", "run", *flags[2:] * ("--policy" in flags), "--out", x) for x in names[:3]
    ]
    commands.append(("video", "run", "--out", names[3]))
    for command in commands:
        code, _, errors = cli(*command)
        assert code == 0, errors
    assert all((tmp_path / name).stat().st_size > 500 for name in names)
