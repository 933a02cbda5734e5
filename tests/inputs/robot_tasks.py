"""MuJoCo models and tasks for tests/robots."""

from pathlib import Path

import numpy as np

import mpi_es

QUADRUPED_XML = str(Path(__file__).with_name("quadruped.xml"))
FEET = ["front_left", "front_right", "rear_left", "rear_right"]


def get_joint_state(sim, args):
    return np.concatenate((sim.qpos, sim.qvel))


def get_height(sim, args):
    return sim.qpos[2]


def write_plate_model(directory, memory):
    """A plate that falls for a few steps and lands on 49 contact spheres."""
    offsets = np.linspace(-0.15, 0.15, 7)
    spheres = "".join(f'<geom size=".03" pos="{x} {y} 0"/>' for x in offsets for y in offsets)
    path = directory / f"plate-{memory}.xml"
    path.write_text(f"""<mujoco><size memory="{memory}"/><option timestep=".005"/><worldbody>
        <geom type="plane" size="9 9 1"/><body pos="0 0 .1"><freejoint/>{spheres}
        <body pos="0 0 .3"><joint name="hinge" axis="0 1 0" damping=".1"/><geom size=".05"/></body>
        </body></worldbody><actuator><motor joint="hinge" ctrlrange="-1 1"/></actuator></mujoco>""")
    return str(path)


def lift_plate(sim, args):
    if sim.random.uniform() > args.landing_probability:
        sim.qpos[2] = 100.0


def randomize_start(sim, args):
    sim.qpos[args.hip.qpos] += sim.random.uniform(-0.2, 0.2)
    sim.state.delay = sim.random.integers(0, 3)


def delay_action(sim, args):
    """Two action values, for the hips and the knees, after a delay of 0 to 2 steps."""
    queue, controls = sim.state.queue, np.empty(8)
    for i in range(8):
        queue[sim.step_count % 3, i % 2] = sim.action[i % 2]
        delayed_action = queue[(sim.step_count - sim.state.delay) % 3, i % 2]
        controls[i] = sim.default_ctrl[i] + 0.3 * delayed_action
    return controls


def push_trunk(sim, args):
    sim.xfrc_applied[args.trunk, 0] += sim.random.normal(scale=args.size)
    args.counter += 1
    if args.counter == args.divergence_step:
        sim.qvel[0] = np.inf


def observe_everything(sim, args):
    return np.array(
        (
            sim.time,
            args.counter,
            sim.random.uniform(),
            sim.contacts[args.foot],
            sim.sensordata[args.gyro[1]],
            sim.qvel[args.knees.qvel[3]],
            sim.site_xpos[args.feet[0], 2],
            sim.geom_xmat[args.floor, 2, 2],
            sim.contact_forces[args.foot, 2],
            sim.cfrc_ext[args.trunk, 3],
            sim.last_action[0],
        )
    )


def compute_metrics(sim, args):
    """The values differ in type, and Numba compiles such a dictionary as a tuple."""
    return {"is_success": sim.step_count > 10, "height": sim.qpos[2], "step": sim.step_count}


def describe_episode(sim, args):
    return np.array((sim.time, sim.random.uniform()))


mpi_es.register_mujoco(
    "Plate-v0",
    "",  # the tests pass xml_file
    get_joint_state,
    get_height,
    reset=lift_plate,
    arguments={"landing_probability": 1.0},
    reset_noise_scale=0,
    max_episode_steps=20,
)
mpi_es.register_mujoco(
    "EveryFeature-v0",
    QUADRUPED_XML,
    observe_everything,
    get_height,
    reset=randomize_start,
    control=delay_action,
    before_step=push_trunk,
    descriptor=describe_episode,
    metrics=compute_metrics,
    action_size=2,
    arguments={"size": 5.0, "counter": 0, "divergence_step": -1},
    state={"delay": np.int64(0), "queue": np.zeros((3, 2))},
    bodies=["trunk"],
    geoms=["floor"],
    sites={"feet": FEET},
    joints={"hip": "front_left_hip", "knees": [f"{leg}_knee" for leg in FEET]},
    sensors=["gyro"],
    contacts={"foot": ("front_left", "floor")},
    max_episode_steps=20,
)
