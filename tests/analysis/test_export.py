"""The manual's snippets, run on exported files, must give the same actions as `Policy`."""

import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import onnx
import pytest
from gymnasium import spaces

from mpi_es import load_policy, load_run
from mpi_es.analysis.export import export_policy
from mpi_es.policies.actions import create_action_reader
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.policy import Policy

BOX = spaces.Box(-50, 50, (2, 3))
UNBOUNDED_BOX = spaces.Box(
    np.array([-np.inf, 0, -3]), np.array([np.inf, np.inf, 1]), dtype=np.float64
)
SPACES = [
    (BOX, spaces.Box(-2, 1, (2, 2))),
    (BOX, UNBOUNDED_BOX),
    (BOX, spaces.Box(-3, 9, (2,), np.int32)),
    (spaces.Discrete(9, start=2), spaces.Discrete(4, start=-1)),
    (BOX, spaces.MultiDiscrete([[2, 5], [3, 1]], start=[[1, -2], [0, 7]])),
    (spaces.MultiBinary(5), spaces.MultiBinary(3)),
    (
        spaces.Dict(a=BOX, b=spaces.Discrete(3)),
        spaces.Dict(x=spaces.Tuple([spaces.Discrete(3), UNBOUNDED_BOX]), y=spaces.MultiBinary(2)),
    ),
]


def load_act_function(code):
    namespace = {}
    exec(code, namespace)
    return namespace["act"]


@pytest.mark.parametrize(("suffix", "title"), [("npz", "NumPy"), ("onnx", "ONNX Runtime")])
@pytest.mark.parametrize(
    "shape",
    [("linear", (), False), ("mlp", (7, 5), True), ("rnn", (6,), True), ("rnn", (4, 3), False)],
)
@pytest.mark.parametrize(("observation_space", "action_space"), SPACES)
def test_exported_policy_gives_same_actions(
    read_snippet, tmp_path, monkeypatch, suffix, title, shape, observation_space, action_space
):
    monkeypatch.chdir(tmp_path)
    policy_model, rng = (
        NetworkModel(*shape, observation_space, action_space),
        np.random.default_rng(0),
    )
    size = policy_model.observation_size
    normaliser = rng.normal(size=size), rng.uniform(0, 1, size)
    policy = Policy(policy_model, rng.normal(0, 0.5, policy_model.dim), *normaliser)
    export_policy(
        SimpleNamespace(config={}, policy=lambda _: policy), tmp_path / f"policy.{suffix}"
    )
    if suffix == "onnx":
        onnx.checker.check_model("policy.onnx", full_check=True)
    act = load_act_function(read_snippet(title))
    observation_space.seed(0)
    for _ in range(30):
        observation = observation_space.sample()
        action = act(spaces.flatten(observation_space, observation))
        action = (
            create_action_reader(action_space)(action) if action_space.shape is None else action
        )
        assert action_space.contains(action)
        expected = spaces.flatten(action_space, policy(observation))
        np.testing.assert_allclose(spaces.flatten(action_space, action), expected, 1e-7, 1e-9)


@pytest.mark.parametrize(
    ("kind", "suffix", "title"),
    [
        ("tetris", "npz", "NumPy, for Tetris"),
        ("tetris", "onnx", "ONNX Runtime"),
        ("cartpole", "npz", "NumPy"),
        ("cartpole", "onnx", "ONNX Runtime"),
    ],
)
def test_exported_trained_policy_gives_same_actions(
    cli, get_trained_run, read_snippet, kind, suffix, title
):
    run = load_run(get_trained_run(kind))
    assert cli("export", run.folder, "-o", f"policy.{suffix}")[0] == 0
    act, policy = load_act_function(read_snippet(title)), load_policy(run.folder)
    env, actions = gymnasium.make(run.tasks[0], **run.config["env_arg"]), set()
    observation, _ = env.reset(seed=0)
    for _ in range(300):
        actions.add(action := act(observation))
        assert action == policy(observation)
        observation, _, *ends, _ = env.step(action)
        observation = env.reset()[0] if any(ends) else observation
    assert len(actions) > 1


def test_objective_exports_best_point(cli, copy_run):
    directory = copy_run("sphere", "run")
    assert cli("export", directory)[0] == 0
    x = np.load(directory / "policy.npz")["x"]
    assert -np.sum((x - 1) ** 2) == pytest.approx(load_run(directory).score)
    assert "Use .npz" in cli("export", directory, "-o", "x.onnx")[2]


def test_missing_extra_is_named(cli, get_trained_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "mpi_es.analysis.onnx_graph", raising=False)
    assert "pip install onnx" in cli("export", get_trained_run("cartpole"), "-o", "a.onnx")[2]


@pytest.mark.parametrize(("suffix", "title"), [("npz", "NumPy"), ("onnx", "ONNX Runtime")])
def test_nan_input_gives_same_action(read_snippet, tmp_path, monkeypatch, suffix, title):
    monkeypatch.chdir(tmp_path)
    policy_model = NetworkModel(
        "linear", (), True, spaces.Box(-9, 9, (3,)), spaces.Box(-9, 9, (1,))
    )
    policy = Policy(policy_model, np.full(policy_model.dim, 0.1), np.zeros(3), np.ones(3))
    export_policy(
        SimpleNamespace(config={}, policy=lambda _: policy), tmp_path / f"policy.{suffix}"
    )
    observation = np.array([np.nan, 1.0, 2.0])
    action = load_act_function(read_snippet(title))(observation)
    assert action == pytest.approx(policy(observation)) and action != 0
