"""Symbolic grids, and Dict observations with images or text."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from structured_observations import CameraAndSensor, Mission, MissionSpace, SymbolicGrid

import mpi_es
from mpi_es import UserError
from mpi_es.planning.planner import resolve_setup
from mpi_es.policies import images
from mpi_es.policies.factory import create_model
from mpi_es.policies.spaces import describe_space, list_ignored_entries, remove_text_entries

ACTIONS, VECTOR = spaces.Discrete(2), spaces.Box(0, 1, (2,))
IMAGE = spaces.Box(0, 255, (40, 40, 3), np.uint8)
RELEASED_DIRECTORY = Path(__file__).parents[1] / "storage" / "released"


def create_cnn(space):
    return create_model("cnn", (), True, (space, ACTIONS), None)


def compute_accuracy(policy, env):
    """The fraction of each of the two bits that the policy repeats."""
    bits = np.random.default_rng(0).integers(2, size=(100, 2))
    return np.mean([policy(env.encode_bits(*pair)) == pair for pair in bits], axis=0)


@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [
        *(((7, 7, 3), 2), ((5, 4, 26), 2), ((4, 5, 26), 2), ((9, 5, 26), 2), ((6, 7, 2), 2)),
        *(((20, 10, 7), 2), ((40, 5, 3), 2), ((7, 7, 20), 2), ((32, 32, 3), 2)),
        *(((3, 7, 7), 0), ((26, 5, 4), 0), ((12, 8, 8), 0), ((2, 6, 7), 0), ((2, 3, 3), 0)),
    ],
)
def test_grid_keeps_every_channel_on_its_axis(shape, channel_axis):
    space = spaces.Box(0, 255, shape, np.uint8, seed=0)
    model, grid = create_cnn(space), space.sample()
    model.create_observation_writer(flat := np.zeros(model.observation_size))(grid)
    expected = np.moveaxis(grid, channel_axis, 0) / 255
    np.testing.assert_allclose(flat.reshape(model.input_shape), expected)


def test_large_grid_of_few_symbols_is_not_converted_to_gray():
    assert create_cnn(spaces.Box(0, 10, (40, 40, 3), np.uint8)).input_shape == (3, 40, 40)


def test_note_states_the_axes_of_a_grid_that_is_not_square():
    assert create_cnn(SymbolicGrid((7, 7, 3)).observation_space).prepare(None) == []
    [note] = create_cnn(SymbolicGrid((5, 4, 26)).observation_space).prepare(None)
    assert "as 5 × 4 cells with 26 channels" in note


@pytest.mark.parametrize("name", ["0841534-grid-7x7x3", "0841534-grid-5x4x26"])
def test_policy_with_version_1_frames_acts_as_it_was_trained(name, cli):
    Path("run.h5").write_bytes(lzma.decompress((RELEASED_DIRECTORY / f"{name}.h5.xz").read_bytes()))
    run = mpi_es.load_run("run.h5")
    env = SymbolicGrid(tuple(run.config["env_arg"]["shape"]))
    assert run.policy().policy_model.input_shape in ((1, 7, 7), (5, 4, 26))
    assert 10 * compute_accuracy(run.policy(), env).mean() == pytest.approx(run.score, abs=1)
    assert cli("eval", "run.h5", "--episodes", 2)[0] == 0
    resumed = mpi_es.resume("run.h5", generations=run.attrs["generations"] + 1, quiet=True)
    refined = mpi_es.train(warm_start="run.h5", generations=1, population=8, quiet=True)
    for later_run in (resumed, refined):
        assert json.loads(later_run.policy_attrs["architecture"])["frame_version"] == 1
        assert later_run.score > run.score - 1


def test_text_entries_are_removed_at_any_depth():
    text = spaces.Text(5)
    inner = spaces.Tuple([spaces.Dict(hint=MissionSpace(), x=VECTOR)])
    space = spaces.Dict(a=spaces.Dict(only=text), b=inner, c=text, d=ACTIONS)
    expected = spaces.Dict(b=spaces.Tuple([spaces.Dict(x=VECTOR)]), d=ACTIONS)
    assert remove_text_entries(space) == expected
    assert list_ignored_entries(space) == ["a/only", "b/0/hint", "c"]


@pytest.mark.parametrize(
    "space", [spaces.Dict(a=spaces.Text(5)), spaces.Dict(a=VECTOR, b=spaces.Sequence(VECTOR))]
)
def test_text_alone_or_a_sequence_is_rejected(space):
    with pytest.raises(UserError, match="no fixed size"):
        describe_space(remove_text_entries(space))


def test_training_ignores_a_text_entry_and_names_it(cli):
    flags = "--env", "structured_observations:Mission", "--generations", 10, "--out", "run"
    assert cli(*flags)[0] == cli("eval", "run", "--episodes", 2)[0] == 0
    run = mpi_es.load_run("run")
    assert any(note.endswith("observations: mission") for note in run.attrs["notes"])
    assert compute_accuracy(run.policy(), Mission()).tolist() == [1, 1]


@pytest.mark.slow
def test_image_in_a_dict_gets_a_cnn_that_uses_every_entry(cli):
    flags = "--env", "structured_observations:CameraAndSensor", "--generations", 15
    assert cli(*flags, "--population", 32, "--out", "run")[0] == 0
    run = mpi_es.load_run("run")
    assert compute_accuracy(run.policy(), CameraAndSensor()).min() > 0.7
    assert cli("export", "run", "--out", "policy.npz")[0] == 0
    assert np.load("policy.npz")["frame/camera/source_shape"].tolist() == [1, 40, 40, 3]


def test_only_frames_share_a_scale():
    model = create_cnn(spaces.Dict(a=VECTOR, b=IMAGE, c=spaces.Box(0, 1, (3, 3))))
    assert (model.scale_groups, model.observation_size) == ([slice(2, 1602)], 1611)


def test_only_a_large_image_of_bytes_selects_cnn():
    assert images.is_image_space(spaces.Tuple([VECTOR, spaces.Dict(a=IMAGE)]))
    assert not images.is_image_space(spaces.Dict(a=SymbolicGrid().observation_space, b=VECTOR))
    with pytest.raises(UserError, match="cnn needs a Box"):
        create_cnn(spaces.Dict(a=VECTOR)).create_observation_writer(np.zeros(2))


def test_missing_entry_is_rejected():
    model = create_cnn(spaces.Dict(a=VECTOR, b=IMAGE))
    with pytest.raises(UserError, match="expected an observation in Dict"):
        model.create_observation_writer(np.zeros(model.observation_size))({"a": np.zeros(2)})


def test_default_policy_for_an_image_in_a_dict_is_cnn():
    setup = resolve_setup({"env": ("structured_observations:CameraAndSensor",)})
    setup.problem.close()
    assert (setup.config.policy, setup.config.hidden) == ("cnn", (512,))
