"""A two-legged robot whose score is its mean speed, with its motors' power as a metric.

python -m mpi_es --env examples.runner:Runner-v0 --constraints 'energy<=1200' --steps 1e6
"""

import warnings
from importlib.resources import files

import numpy as np

import mpi_es

STEP_COUNT = 100
warnings.filterwarnings("ignore", "compiler attribute 'settotalmass'")  # of Gymnasium's model


def observe(sim, args):
    return np.concatenate((sim.qpos[1:], sim.qvel))


def reward(sim, args):
    """The sum over an episode is the mean speed, in meters per second."""
    return (sim.qpos[0] - sim.last_qpos[0]) / (STEP_COUNT * sim.dt)


def terminated(sim, args):
    return abs(sim.qpos[2]) > 1.2  # the pitch angle: it has tipped over


def compute_metrics(sim, args):
    """The mechanical power in watts, and the energy of this step in joules."""
    power = 0.0
    for i in range(len(sim.qvel)):
        power += abs(sim.qfrc_actuator[i] * sim.qvel[i])
    return {"power": power, "energy": power * sim.dt}


mpi_es.register_mujoco(
    "Runner-v0",
    str(files("gymnasium") / "envs/mujoco/assets/half_cheetah.xml"),
    observe,
    reward,
    terminated,
    metrics=compute_metrics,
    refresh=False,  # forces that are one MuJoCo step old suffice here
    max_episode_steps=STEP_COUNT,
)
