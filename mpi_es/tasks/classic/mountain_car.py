"""MountainCar-v0: drive an underpowered car out of a valley, with three discrete actions."""

import math
from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.classic.common import begin_episode, clip, create_start_sampler, round_to_float32
from mpi_es.tasks.simulator import Simulator


class MountainCar(NamedTuple):
    state: Floats  # position, speed
    power: float
    gravity: float
    min_position: float
    max_position: float
    max_speed: float
    goal_position: float
    goal_speed: float


def create_simulator(env: Any) -> Simulator:
    sim = MountainCar(
        state=np.zeros(2),
        power=float(env.force),
        gravity=float(env.gravity),
        min_position=float(env.min_position),
        max_position=float(env.max_position),
        max_speed=float(env.max_speed),
        goal_position=float(env.goal_position),
        goal_speed=float(env.goal_velocity),
    )
    arguments = frozenset({"goal_velocity"})
    return Simulator("mountain_car", sim, create_start_sampler(env), begin_episode, step, arguments)


@jitable
def step(sim: MountainCar, action: Floats, obs: Floats) -> tuple[float, bool]:
    position, speed = sim.state[0], sim.state[1]
    acceleration = (action[0] - 1) * sim.power - sim.gravity * math.cos(3 * position)
    speed = clip(speed + acceleration, -sim.max_speed, sim.max_speed)
    return -1.0, update_state(sim, position + speed, speed, obs)


@jitable
def update_state(sim: MountainCar, position: float, speed: float, obs: Floats) -> bool:
    """Store `position`, clipped to the track, and `speed`. Return whether the goal is reached."""
    position = clip(position, sim.min_position, sim.max_position)
    if position == sim.min_position:
        speed = max(speed, 0.0)
    sim.state[0], sim.state[1] = position, speed
    obs[0], obs[1] = round_to_float32(position), round_to_float32(speed)
    return position >= sim.goal_position and speed >= sim.goal_speed
