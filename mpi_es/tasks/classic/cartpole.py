"""CartPole-v1: keep a pole upright by pushing its cart left or right."""

import math
from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.classic.common import begin_episode, create_start_sampler, round_to_float32
from mpi_es.tasks.simulator import Simulator


class CartPole(NamedTuple):
    state: Floats  # position, velocity, angle, angular velocity
    gravity: float
    pole_mass: float
    total_mass: float
    half_length: float
    pole_moment: float  # pole mass times half its length
    force: float
    dt: float
    is_explicit_euler: bool  # positions advance with the old velocities, not the new
    position_limit: float
    angle_limit: float
    step_reward: float
    terminal_reward: float


def create_simulator(env: Any) -> Simulator:
    penalise_falls = env._sutton_barto_reward
    sim = CartPole(
        state=np.zeros(4),
        gravity=float(env.gravity),
        pole_mass=float(env.masspole),
        total_mass=float(env.total_mass),
        half_length=float(env.length),
        pole_moment=float(env.polemass_length),
        force=float(env.force_mag),
        dt=float(env.tau),
        is_explicit_euler=env.kinematics_integrator == "euler",
        position_limit=float(env.x_threshold),
        angle_limit=float(env.theta_threshold_radians),
        step_reward=0.0 if penalise_falls else 1.0,
        terminal_reward=-1.0 if penalise_falls else 1.0,
    )
    arguments = frozenset({"sutton_barto_reward"})
    return Simulator("cartpole", sim, create_start_sampler(env), begin_episode, step, arguments)


@jitable
def step(sim: CartPole, action: Floats, obs: Floats) -> tuple[float, bool]:
    state = sim.state
    force = sim.force if action[0] == 1 else -sim.force
    cart_acceleration, pole_acceleration = _compute_accelerations(sim, force, state[2], state[3])
    state[0], state[1] = _integrate(sim, state[0], state[1], cart_acceleration)
    state[2], state[3] = _integrate(sim, state[2], state[3], pole_acceleration)
    for i in range(4):
        obs[i] = round_to_float32(state[i])
    terminated = abs(state[0]) > sim.position_limit or abs(state[2]) > sim.angle_limit
    return sim.terminal_reward if terminated else sim.step_reward, terminated


@jitable
def _compute_accelerations(
    sim: CartPole, force: float, angle: float, angular_velocity: float
) -> tuple[float, float]:
    """Return the accelerations of the cart and of the pole, without friction."""
    sin, cos = math.sin(angle), math.cos(angle)
    force_per_mass = (
        force + sim.pole_moment * (angular_velocity * angular_velocity) * sin
    ) / sim.total_mass
    inertia = sim.half_length * (4 / 3 - sim.pole_mass * (cos * cos) / sim.total_mass)
    pole_acceleration = (sim.gravity * sin - cos * force_per_mass) / inertia
    return (
        force_per_mass - sim.pole_moment * pole_acceleration * cos / sim.total_mass,
        pole_acceleration,
    )


@jitable
def _integrate(
    sim: CartPole, position: float, velocity: float, acceleration: float
) -> tuple[float, float]:
    new_velocity = velocity + sim.dt * acceleration
    return position + sim.dt * (velocity if sim.is_explicit_euler else new_velocity), new_velocity
