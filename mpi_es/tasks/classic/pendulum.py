"""Pendulum-v1: swing an underactuated pendulum up and hold it there."""

import math
from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.classic.common import (
    SQUARE,
    begin_episode,
    clip,
    create_start_sampler,
    round_to_float32,
)
from mpi_es.tasks.simulator import Simulator


class Pendulum(NamedTuple):
    state: Floats  # angle from upright, angular velocity
    gravity_gain: float  # angular acceleration when horizontal
    torque_gain: float  # angular acceleration for a unit of torque
    max_velocity: float
    dt: float
    square: float = SQUARE


def create_simulator(env: Any) -> Simulator:
    sim = Pendulum(
        state=np.zeros(2),
        gravity_gain=float(3 * env.g / (2 * env.l)),
        torque_gain=float(np.float32(3 / (env.m * env.l**2))),
        max_velocity=float(env.max_speed),
        dt=float(env.dt),
    )
    return Simulator(
        "pendulum", sim, create_start_sampler(env), begin_episode, step, frozenset({"g"})
    )


@jitable
def step(sim: Pendulum, action: Floats, obs: Floats) -> tuple[float, bool]:
    angle, velocity, torque = sim.state[0], sim.state[1], action[0]
    reward = -_compute_cost(sim, angle, velocity, torque)
    acceleration = sim.gravity_gain * math.sin(angle) + round_to_float32(sim.torque_gain * torque)
    velocity = clip(velocity + acceleration * sim.dt, -sim.max_velocity, sim.max_velocity)
    angle += velocity * sim.dt
    sim.state[0], sim.state[1] = angle, velocity
    obs[0], obs[1], obs[2] = (
        round_to_float32(math.cos(angle)),
        round_to_float32(math.sin(angle)),
        round_to_float32(velocity),
    )
    return reward, False


@jitable
def _compute_cost(sim: Pendulum, angle: float, velocity: float, torque: float) -> float:
    wrapped_angle = (angle + math.pi) % math.tau - math.pi
    control_cost = np.float32(0.001) * np.float32(torque) ** np.float32(sim.square)
    return (
        math.pow(wrapped_angle, sim.square)
        + 0.1 * math.pow(velocity, sim.square)
        + np.float64(control_cost)
    )
