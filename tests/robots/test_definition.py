"""What each parameter of `register_mujoco` does, in the Gymnasium environment."""

import copy

import mujoco
import numba
import numpy as np
import pytest
from robot_tasks import FEET

HOME_CTRL = np.tile([0.7, -1.3], 4)
NO_HOME = ('key name="home"', 'key name="stand"')
NO_KEYFRAMES = ("<keyframe>", "<!--"), ("</keyframe>", "-->")


@pytest.mark.parametrize(
    ("replacements", "options", "expected_knee"),
    [
        ((), {}, -1.4),
        ((), {"keyframe": "crouch"}, -2.2),
        ((), {"keyframe": False}, -0.5),
        ((NO_HOME,), {}, -2.2),
        ((NO_HOME, ("-2.5 -0.5", "-2.5 0.5")), {}, 0.0),
        (NO_KEYFRAMES, {}, -0.5),
    ],
)
def test_start_pose_is_within_joint_limits(
    make_env, edit_model, replacements, options, expected_knee
):
    assert make_env(edit_model(*replacements), **options).data.qpos[8] == expected_knee


@pytest.mark.parametrize(
    ("options", "expected_ctrl"),
    [
        ({}, np.full(8, -0.5)),
        ({"action_scale": 0.2}, HOME_CTRL - 0.1),
        ({"action_scale": [0, 1] * 4}, np.tile([0.7, -1.8], 4)),
        ({"action_scale": 0.2, "keyframe": "crouch"}, np.tile([1.0, -2.3], 4)),  # has no ctrl
        ({"control": lambda sim, args: sim.action * 3}, np.full(8, -1.5)),
    ],
)
def test_action_mapping(make_env, options, expected_ctrl):
    env = make_env(**options)
    env.step(np.full(8, -0.5, np.float32))
    np.testing.assert_allclose(env.data.ctrl, expected_ctrl)
    assert env.action_space.high[0] == (1 if options else 2)


def test_actuator_without_ctrlrange_is_bounded_around_its_default(make_env, edit_model):
    space = make_env(edit_model((' inheritrange="1"', ""))).action_space
    np.testing.assert_allclose([space.low, space.high], [HOME_CTRL - 1, HOME_CTRL + 1], 1e-6)


def test_timestep_and_spec_edits_reach_the_model(make_env):
    def add_payload(spec):
        spec.body("trunk").add_body(name="payload").add_geom(size=[0.02, 0.02, 0], mass=3)

    def get_payload_mass(sim, args):
        return sim.body_mass[args.payload]

    env = make_env(
        reward=get_payload_mass, edit_spec=add_payload, bodies=["payload"], timestep=2e-3
    )
    assert env.dt == 0.01 and env.step(HOME_CTRL)[1] == pytest.approx(3)


def test_names_resolve_to_indices(make_env):
    env = make_env(
        sites={"feet": FEET},
        geoms={"shank": "rear_left"},
        joints={"root": "root", "knee": "rear_left_knee"},
        sensors=["hip_angle", "gyro"],
        actuators=["rear_left_knee"],
    )
    args, model = env.context[2].args, env.model
    assert [model.site(i).name for i in args.feet] == FEET
    assert (model.geom(args.shank).name, args.rear_left_knee) == ("rear_left", 5)
    assert (args.knee.qpos, args.knee.qvel) == (12, 11)
    assert (list(args.root.qpos), list(args.root.qvel)) == ([*range(7)], [*range(6)])
    assert (args.hip_angle, list(args.gyro)) == (0, [1, 2, 3])


@pytest.mark.parametrize("names", [{x: x for x in FEET}, {x: (x, "floor") for x in FEET}])
def test_contact_forces_support_the_standing_robot(make_env, names):
    env = make_env(contacts=names | {"trunk": "trunk"})
    for _ in range(80):
        env.step(HOME_CTRL)
    sim = env.context[1]
    assert list(sim.contacts) == [1, 1, 1, 1, 0] and len(sim.sensordata) == 4
    weight = 9.81 * sim.body_mass.sum()
    np.testing.assert_allclose(sim.contact_forces.sum(axis=0), [0, 0, weight], atol=0.02 * weight)


@pytest.mark.parametrize("refresh", [True, False])
@pytest.mark.parametrize(
    ("field", "observe"),
    [
        ("xpos", lambda sim, args: sim.xpos.ravel()),
        ("site_xpos", lambda sim, args: sim.site_xpos.ravel()),
        ("xmat", lambda sim, args: sim.xmat.ravel()),
        ("cvel", lambda sim, args: sim.cvel.ravel()),
        ("sensordata", lambda sim, args: sim.sensordata),
        ("actuator_force", lambda sim, args: sim.actuator_force),
    ],
)
def test_derived_values_are_current_unless_refresh_is_off(make_env, field, observe, refresh):
    env = make_env(observe=observe, frame_skip=1, refresh=refresh)
    observation, data = env.step(HOME_CTRL + 0.5)[0], copy.copy(env.data)
    mujoco.mj_forward(env.model, data)
    assert np.array_equal(observation, getattr(data, field).ravel()) == refresh


def test_callable_object_gets_current_values(make_env):
    class Observer:
        def __call__(self, sim, args):
            return sim.sensordata

    env = make_env(observe=Observer(), frame_skip=1)
    assert env.step(HOME_CTRL + 0.5)[0][0] == env.data.qpos[7] != 0.7


def test_njit_helper_accepts_sim_and_args(make_env):
    add_fields = numba.njit(lambda sim, args: sim.state.size + args.mean)
    options = {"state": {"size": 2}, "arguments": {"mean": 3}}
    assert (
        make_env(reward=lambda sim, args: add_fields(sim, args), **options).step(HOME_CTRL)[1] == 5
    )


def test_clock_and_previous_action(make_env):
    def observe(sim, args):
        return np.array([sim.step_count, sim.time, sim.action[0], sim.last_action[0]])

    env = make_env(observe=observe)
    env.step(np.full(8, 0.25))
    assert list(env.step(np.full(8, 0.5))[0]) == [2, 0.05, 0.5, 0.25]
    assert not env.reset()[0].any()


def test_applied_force_lasts_one_action(make_env):
    def push_once(sim, args):
        if sim.step_count == 0:
            sim.xfrc_applied[1, 0] = 50

    env = make_env(before_step=push_once)
    env.step(HOME_CTRL)
    assert env.data.qvel[0] > 0.1
    env.step(HOME_CTRL)
    assert not env.data.xfrc_applied.any()


@pytest.mark.parametrize(
    "name", ["noise", "size", "mean", "height", "model", "definition", "timestep", "np_random"]
)
def test_argument_name_collides_with_nothing(make_env, name):
    env = make_env(reward=lambda sim, args: getattr(args, name), arguments={name: 5.0})
    assert env.step(HOME_CTRL)[1] == 5
