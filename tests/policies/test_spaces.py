"""Any space of fixed size works for observations, for actions and in the run file."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es.errors import UserError
from mpi_es.policies.factory import load_model
from mpi_es.policies.move_scorer import MoveScorer
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.policy import Policy
from mpi_es.policies.spaces import create_observation_writer, describe_space

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
shapes = st.sampled_from([(1,), (3,), (2, 2)])


def draw_array(draw, elements, shape):
    size = int(np.prod(shape))
    return np.reshape(draw(st.lists(elements, min_size=size, max_size=size)), shape)


@st.composite
def boxes(draw):
    shape = draw(shapes | st.just(()))
    dtype = np.dtype(draw(st.sampled_from(["f2", "f4", "f8", "u1", "i4", "i8"])))
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        lows, highs = [-np.inf, -largest, -7.3, 0.1], [0.1, 0.7, 1000, largest, np.inf]
    else:
        lows, highs = [np.iinfo(dtype).min, 0, 3], [3, 4, 100, np.iinfo(dtype).max]
    low, high = (draw_array(draw, st.sampled_from(x), shape).astype(dtype) for x in (lows, highs))
    return spaces.Box(low, high, dtype=dtype.type)


@st.composite
def multi_discretes(draw):
    shape = draw(shapes)
    start = draw_array(draw, st.integers(-5, 5), shape)
    return spaces.MultiDiscrete(draw_array(draw, st.integers(1, 4), shape), start=start)


discretes = st.builds(
    spaces.Discrete,
    st.integers(1, 5),
    start=st.integers(-5, 5),
    dtype=st.sampled_from([np.int64, np.int32]),
)
binaries = st.builds(spaces.MultiBinary, st.integers(1, 4) | shapes)
any_space = st.recursive(
    boxes() | discretes | multi_discretes() | binaries,
    lambda parts: st.lists(parts, min_size=1, max_size=3).flatmap(
        lambda subspaces: st.sampled_from(
            [spaces.Tuple(subspaces), spaces.Dict(list(zip("zab", subspaces, strict=False)))]
        )
    ),
    max_leaves=4,
)


@seeded
@given(any_space, st.sampled_from([0, 1, 1e6, 1e300, np.inf, np.nan]), st.integers(0, 99))
def test_every_action_is_finite_and_inside_its_space(space, parameter_scale, seed):
    policy_model = NetworkModel("linear", (), True, spaces.Box(-1, 1, (2,)), space)
    rng = np.random.default_rng(seed)
    policy = Policy(
        policy_model, parameter_scale * rng.normal(size=policy_model.dim), [0, 0], [1, 1]
    )
    action = policy(rng.normal(size=2))
    assert space.contains(action)
    assert np.isfinite(spaces.flatten(space, action)).all()


@seeded
@given(any_space)
def test_a_model_round_trips_through_json(space):
    policy_model = NetworkModel("mlp", (3,), True, space, space)
    restored = load_model(policy_model.to_json())
    assert restored == policy_model
    assert restored.to_json() == policy_model.to_json()  # Gymnasium's == ignores a Dict's order


def test_discrete_observations_are_one_hot_and_parts_keep_their_order():
    space = spaces.Dict([("z", spaces.Discrete(3, start=-1)), ("a", spaces.Box(0, 9, (1, 2)))])
    flat = np.zeros(5)
    create_observation_writer(space, flat)({"a": np.array([[4.0, 5.0]]), "z": 1})
    assert flat.tolist() == [0, 0, 1, 4, 5]


@pytest.mark.parametrize("space", [spaces.Text(4), spaces.Sequence(spaces.Discrete(2))])
def test_a_space_of_no_fixed_size_is_rejected(space):
    with pytest.raises(UserError, match="no fixed size"):
        describe_space(spaces.Tuple([space]))


@pytest.mark.parametrize("observation", [{"a": np.ones(1), "z": 0}, {"a": np.ones(2)}, np.ones(5)])
def test_a_malformed_nested_observation_is_rejected(observation):
    space = spaces.Dict({"z": spaces.Discrete(3), "a": spaces.Box(0, 9, (2,))})
    with pytest.raises(UserError, match="expected an observation in Dict"):
        create_observation_writer(space, np.zeros(5))(observation)


def test_both_models_store_the_documented_json_keys():
    model_spaces = spaces.Box(0, 9, (3, 4)), spaces.Discrete(4)
    keys = ["kind", "hidden", "bias", "observation_space", "action_space", "scores_moves"]
    for model in (MoveScorer(*model_spaces), NetworkModel("linear", (), False, *model_spaces)):
        assert list(json.loads(model.to_json())) == keys
        assert load_model(model.to_json()) == model


@pytest.mark.parametrize("convert", [np.float32, np.float64, np.ndarray.tolist])
def test_a_dict_of_boxes_is_written_as_gymnasium_flattens_it(convert):
    space = spaces.Dict(b=spaces.Box(-1, 1, (2, 2)), a=spaces.Box(-1, 1, (3,)))
    rng, flat = np.random.default_rng(0), np.zeros(7)
    observation = {key: convert(rng.random(box.shape)) for key, box in space.items()}
    write_observation = create_observation_writer(space, flat)
    write_observation(observation)
    assert np.array_equal(flat, spaces.flatten(space, observation))
    for invalid in ({"a": observation["a"]}, observation | {"a": np.zeros(1, np.float32)}):
        with pytest.raises(UserError, match="expected an observation in Dict"):
            write_observation(invalid)
