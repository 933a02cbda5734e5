"""MountainCarContinuous-v0: the mountain car with a continuous action and a control cost."""

import math
from typing import Any

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.classic.common import begin_episode, clip, create_start_sampler, round_to_float32
from mpi_es.tasks.classic.mountain_car import MountainCar, update_state
from mpi_es.tasks.simulator import Simulator

GRAVITY = 0.0025  # the environment has no attribute for it


def create_simulator(env: Any) -> Simulator:
    # This task keeps its state in float32, which rounds every constant combined with it.
    sim = MountainCar(
        state=np.zeros(2),
        power=round_to_float32(env.power),
        gravity=GRAVITY,
        min_position=round_to_float32(env.min_position),
        max_position=round_to_float32(env.max_position),
        max_speed=round_to_float32(env.max_speed),
        goal_position=round_to_float32(env.goal_position),
        goal_speed=round_to_float32(env.goal_velocity),
    )
    arguments = frozenset({"goal_velocity"})
    return Simulator(
        "mountain_car_continuous", sim, create_start_sampler(env), begin_episode, step, arguments
    )


@jitable
def step(sim: MountainCar, action: Floats, obs: Floats) -> tuple[float, bool]:
    position, speed, throttle = sim.state[0], sim.state[1], action[0]
    # Only the position that `reset` draws is still a float64.
    phase = (
        round_to_float32(3 * position) if position == round_to_float32(position) else 3 * position
    )
    acceleration = round_to_float32(
        round_to_float32(throttle * sim.power) - round_to_float32(sim.gravity * math.cos(phase))
    )
    speed = clip(round_to_float32(speed + acceleration), -sim.max_speed, sim.max_speed)
    terminated = update_state(sim, round_to_float32(position + speed), speed, obs)
    return (100.0 if terminated else 0.0) - 0.1 * (throttle * throttle), terminated
