"""Your own MuJoCo model on the compiled back end: a body that drags itself along with one arm.

python -m mpi_es --env examples.crawler:Crawler-v0 --algo cmaes --sigma 0.5 --target 50
"""

from pathlib import Path

import numpy as np

import mpi_es


def observe(sim, args):
    return np.concatenate((sim.qpos[1:], sim.qvel))


def reward(sim, args):
    speed = (sim.xpos[args.torso, 0] - sim.last_xpos[args.torso, 0]) / sim.dt
    return speed - args.effort_cost * np.sum(sim.ctrl**2)


def terminated(sim, args):
    return abs(sim.qpos[2]) > 1.0  # the pitch angle: it has tipped over


def count_contacts(sim, args):
    sim.state.contact_steps[0] += sim.contacts[args.torso_contact] > 0
    sim.state.contact_steps[1] += sim.contacts[args.hand_contact] > 0


def describe_gait(sim, args):
    """The fractions of the episode in which the torso and the hand touch the ground."""
    return sim.state.contact_steps / sim.step_count


mpi_es.register_mujoco(
    "Crawler-v0",
    Path(__file__).with_name("crawler.xml"),
    observe,
    reward,
    terminated,
    before_step=count_contacts,
    descriptor=describe_gait,
    arguments={"effort_cost": 0.01},
    state={"contact_steps": np.zeros(2)},
    bodies=["torso"],
    contacts={"torso_contact": "torso", "hand_contact": "hand"},
    refresh=False,  # positions and contacts that are one MuJoCo step old suffice here
    max_episode_steps=200,
)
