"""Acrobot-v1: swing the tip of a double pendulum up, with a torque at its elbow only."""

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

GRAVITY = 9.8  # the environment has no attribute for it

StateVector = tuple[float, float, float, float]  # shoulder angle, elbow angle, and their velocities


class Acrobot(NamedTuple):
    state: Floats  # a StateVector
    torques: tuple[float, ...]  # by action
    link1_mass: float
    link2_mass: float
    link1_length: float
    link1_com: float  # from a link's joint to its centre of mass
    link2_com: float
    link_inertia: float
    max_shoulder_velocity: float
    max_elbow_velocity: float
    has_centrifugal_term: bool  # the book's equations have a term that the NIPS paper's lack
    dt: float
    square: float = SQUARE


def create_simulator(env: Any) -> Simulator:
    sim = Acrobot(
        state=np.zeros(4),
        torques=tuple(map(float, env.AVAIL_TORQUE)),
        link1_mass=float(env.LINK_MASS_1),
        link2_mass=float(env.LINK_MASS_2),
        link1_length=float(env.LINK_LENGTH_1),
        link1_com=float(env.LINK_COM_POS_1),
        link2_com=float(env.LINK_COM_POS_2),
        link_inertia=float(env.LINK_MOI),
        max_shoulder_velocity=float(env.MAX_VEL_1),
        max_elbow_velocity=float(env.MAX_VEL_2),
        has_centrifugal_term=env.book_or_nips != "nips",
        dt=float(env.dt),
    )
    return Simulator("acrobot", sim, create_start_sampler(env), begin_episode, step, frozenset())


@jitable
def step(sim: Acrobot, action: Floats, obs: Floats) -> tuple[float, bool]:
    state = sim.state
    current = (state[0], state[1], state[2], state[3])
    next_state = _integrate_rk4(sim, current, sim.torques[int(action[0])])
    shoulder, elbow = _wrap_angle(next_state[0]), _wrap_angle(next_state[1])
    state[0], state[1] = shoulder, elbow
    state[2] = clip(next_state[2], -sim.max_shoulder_velocity, sim.max_shoulder_velocity)
    state[3] = clip(next_state[3], -sim.max_elbow_velocity, sim.max_elbow_velocity)
    shoulder_cosine = math.cos(shoulder)
    obs[0], obs[1] = round_to_float32(shoulder_cosine), round_to_float32(math.sin(shoulder))
    obs[2], obs[3] = round_to_float32(math.cos(elbow)), round_to_float32(math.sin(elbow))
    obs[4], obs[5] = round_to_float32(state[2]), round_to_float32(state[3])
    terminated = shoulder_cosine + math.cos(shoulder + elbow) < -1
    return 0.0 if terminated else -1.0, terminated


@jitable
def _integrate_rk4(sim: Acrobot, current: StateVector, torque: float) -> StateVector:
    k1 = _compute_derivatives(sim, current, torque)
    k2 = _compute_derivatives(sim, _add_scaled(current, sim.dt / 2, k1), torque)
    k3 = _compute_derivatives(sim, _add_scaled(current, sim.dt / 2, k2), torque)
    k4 = _compute_derivatives(sim, _add_scaled(current, sim.dt, k3), torque)
    total = _add_scaled(_add_scaled(_add_scaled(k1, 2.0, k2), 2.0, k3), 1.0, k4)
    return _add_scaled(current, sim.dt / 6, total)


@jitable
def _compute_derivatives(sim: Acrobot, state: StateVector, torque: float) -> StateVector:
    """Return the state's time derivative, by the equations of Sutton and Barto's book."""
    shoulder, elbow, shoulder_velocity, elbow_velocity = state
    m1, m2, inertia = sim.link1_mass, sim.link2_mass, sim.link_inertia
    length, c1, c2 = sim.link1_length, sim.link1_com, sim.link2_com
    sin, cos = math.sin(elbow), math.cos(elbow)

    distance_squared = length * length + c2 * c2 + 2 * length * c2 * cos
    shoulder_inertia = m1 * (c1 * c1) + m2 * distance_squared + inertia + inertia
    coupling = m2 * (c2 * c2 + length * c2 * cos) + inertia
    elbow_inertia = m2 * (c2 * c2) + inertia - math.pow(coupling, sim.square) / shoulder_inertia

    coupling_factor = m2 * length * c2
    link1_gravity = (m1 * c1 + m2 * length) * GRAVITY * math.cos(shoulder - math.pi / 2)
    link2_gravity = m2 * c2 * GRAVITY * math.cos(shoulder + elbow - math.pi / 2)
    centrifugal = coupling_factor * math.pow(elbow_velocity, sim.square) * sin
    coriolis = 2 * coupling_factor * elbow_velocity * shoulder_velocity * sin
    shoulder_bias = link1_gravity - (centrifugal + coriolis) + link2_gravity

    net_torque = torque + coupling / shoulder_inertia * shoulder_bias
    if sim.has_centrifugal_term:
        net_torque -= coupling_factor * math.pow(shoulder_velocity, sim.square) * sin
    elbow_acceleration = (net_torque - link2_gravity) / elbow_inertia
    shoulder_acceleration = -(coupling * elbow_acceleration + shoulder_bias) / shoulder_inertia
    return shoulder_velocity, elbow_velocity, shoulder_acceleration, elbow_acceleration


@jitable
def _add_scaled(a: StateVector, scale: float, b: StateVector) -> StateVector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2], a[3] + scale * b[3]


@jitable
def _wrap_angle(angle: float) -> float:
    while abs(angle) > math.pi:
        angle -= math.copysign(math.tau, angle)
    return angle
