"""A quadruped from MuJoCo Menagerie that tracks a commanded forward speed and yaw rate.

python -m mpi_es --config examples/quadruped.toml --env-arg xml_file=unitree_go1/scene.xml

The model needs a free joint on its first body, position actuators and a `home` keyframe.
`--env-arg push_force=50 observation_noise=0.02 action_delay=1` makes the task harder.
"""

import math

import numpy as np

import mpi_es

TRUNK = 1  # the first body after the world
CLOCK_HZ = 2.0
ACTION_SCALE = 0.5  # radians
PUSH_INTERVAL, PUSH_DURATION = 50, 5  # in actions


def reset(sim, args):
    sim.state.speed = sim.random.uniform(0.0, 1.0)
    sim.state.yaw_rate = sim.random.uniform(-0.5, 0.5)


def apply_disturbances(sim, args):
    if args.action_delay:
        for i in range(len(sim.ctrl)):
            sim.ctrl[i] = sim.default_ctrl[i] + ACTION_SCALE * sim.last_action[i]
    phase = sim.step_count % PUSH_INTERVAL
    for axis in range(2):
        if phase == 0:
            sim.state.push[axis] = sim.random.uniform(-args.push_force, args.push_force)
        if phase >= PUSH_INTERVAL - PUSH_DURATION:
            sim.xfrc_applied[TRUNK, axis] = sim.state.push[axis]


@mpi_es.jitable
def compute_local_velocity(sim):
    """The trunk's linear velocity in its own frame."""
    rotation = sim.xmat[TRUNK]
    return rotation[0] * sim.qvel[0] + rotation[1] * sim.qvel[1] + rotation[2] * sim.qvel[2]


def observe(sim, args):
    angle = 2 * math.pi * CLOCK_HZ * sim.time
    command = np.array([sim.state.speed, sim.state.yaw_rate, math.sin(angle), math.cos(angle)])
    up_direction = sim.xmat[TRUNK, 2]  # the world's z axis, in the trunk's frame
    joint_angles = sim.qpos[7:] - sim.default_qpos[7:]
    readings = np.concatenate(
        (up_direction, compute_local_velocity(sim), sim.qvel[3:], joint_angles)
    )
    if args.observation_noise:
        for i in range(len(readings)):
            readings[i] += sim.random.normal(0.0, args.observation_noise)
    return np.concatenate((command, readings, sim.action))


@mpi_es.jitable
def sum_squares(values):
    """Unlike `np.sum`, a loop adds in the same order in Python and in compiled code."""
    total = 0.0
    for value in values:
        total += value * value
    return total


def reward(sim, args):
    velocity = compute_local_velocity(sim)
    velocity_error = sum_squares((velocity[0] - sim.state.speed, velocity[1]))
    yaw_error = sum_squares((sim.qvel[5] - sim.state.yaw_rate,))
    tracking = 0.7 * math.exp(-velocity_error / 0.25) + 0.3 * math.exp(-yaw_error / 0.25)
    return tracking - 0.01 * sum_squares(sim.action - sim.last_action)


def terminated(sim, args):
    return sim.xmat[TRUNK, 2, 2] < 0.5


mpi_es.register_mujoco(
    "Quadruped-v0",
    "mujoco_menagerie/unitree_go1/scene.xml",
    observe,
    reward,
    terminated,
    reset=reset,
    before_step=apply_disturbances,
    arguments={"push_force": 0.0, "observation_noise": 0.0, "action_delay": False},
    state={"speed": 0.0, "yaw_rate": 0.0, "push": np.zeros(2)},
    keyframe="home",
    action_scale=ACTION_SCALE,
    timestep=0.004,
    frame_skip=5,
    reset_noise_scale=0.0,
    max_episode_steps=250,
)
