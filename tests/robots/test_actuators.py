"""Actuators with several controls, with state or with delays, and delayed sensors."""

import mujoco
import numpy as np
import pytest

from mpi_es.tasks.randomization import ModelScaler

MODEL = """<mujoco><option gravity="0 0 0" integrator="implicitfast"/><worldbody><site name="base"/>
<body><joint name="elbow" {joint}/><geom size=".1"/>
<body pos="0 0 .5"><joint name="wrist" type="ball"/><geom size=".1"/><site name="tip"/>
<body pos="0 0 .5"><joint name="finger"/><geom size=".1"/></body></body></body></worldbody>
<tendon><fixed name="cable" {tendon}><joint joint="elbow" coef="2"/></fixed></tendon>
<actuator>{actuator}<position name="grip" joint="finger" kp="20"/></actuator>
<sensor>{sensors}</sensor>
<keyframe><key name="home" qpos="0.7 0.8 0.36 0.48 0 -0.3" {key}/></keyframe></mujoco>"""
DELAY = 'delay="0.02" nsample="12"'
DC_MOTOR = 'dcmotor joint="elbow" motorconst="0.5" resistance="2"'
SERVOS = [
    '<position joint="elbow" kp="20" kv="2" gear="3" forcerange="-1 1"/>',
    '<position joint="elbow" kp="20" timeconst="0.3"/>',
    f'<position joint="elbow" kp="20" timeconst="0.3" {DELAY} interp="cubic"/>',
    '<position tendon="cable" kp="20"/>',
    '<general joint="elbow" biastype="affine" gainprm="0.1" biasprm="0 -20 -1"/>',
    '<intvelocity joint="elbow" kp="20" actrange="-2 2"/>',
    '<pid joint="elbow" kp="20" kv="1"/>',
    f'<pid joint="elbow" kp="20" kv="1" ki="3" slewmax="2" {DELAY}/>',
    f'<{DC_MOTOR} input="pos vel" controller="20 3 1 2" inductance="0.01"/>',
    '<orientation joint="wrist" kp="5" kv="1"/>',
    f'<orientation joint="wrist" kp="5" input="quat" {DELAY}/>',
    '<orientation site="tip" refsite="base" kp="5"/>',
    '<general joint="wrist" gaintype="so3" biastype="so3" dyntype="integrator" gainprm="5" '
    'biasprm="0 -5"/>',
]
OTHER_ACTUATORS = [
    '<motor joint="elbow" gear="3"/>',
    '<velocity joint="elbow" kv="2"/>',
    '<damper joint="elbow" kv="2" ctrlrange="0 1"/>',
    '<muscle joint="elbow" lengthrange="0 1"/>',
]


@pytest.fixture
def write_model(tmp_path):
    def write(actuator="", **parts):
        parts = dict.fromkeys(("joint", "tendon", "sensors", "key"), "") | parts
        (tmp_path / "arm.xml").write_text(MODEL.format(actuator=actuator, **parts))
        return tmp_path / "arm.xml"

    return write


def compute_actuator_forces(env):
    """The generalized forces at a state with nonzero velocities, activations and errors."""
    env.reset(seed=0)
    env.data.qpos[2] += 0.1
    env.data.qvel[:] = 0.5
    env.data.ctrl[:] += 0.1
    env.data.act[:] += 0.1
    mujoco.mj_forward(env.model, env.data)
    return env.data.qfrc_actuator.copy()


@pytest.mark.parametrize("actuator", SERVOS)
def test_zero_action_holds_the_start_pose_at_any_strength(make_env, write_model, actuator):
    env = make_env(write_model(actuator), action_scale=0.3)
    scaler, zero_action = ModelScaler(env), np.zeros(env.action_space.shape)
    for factors in ((), (("damping", 1.5), ("gear", 1.2))):
        scaler.apply(factors)
        start, _ = env.reset(seed=0)
        for _ in range(20):
            np.testing.assert_allclose(env.step(zero_action)[0], start, atol=1e-9)
        for _ in range(5):
            observation = env.step(zero_action + 1)[0]
        assert not np.allclose(observation, start, atol=1e-3)


def test_keyframe_controls_and_activations_take_precedence(make_env, write_model):
    env = make_env(write_model(SERVOS[1], key='ctrl="0.5 0.1"'))
    assert (env.data.ctrl.tolist(), env.data.act.tolist()) == ([0.5, 0.1], [0.5])
    env = make_env(write_model(SERVOS[1], key='act="0.2"'))
    assert (env.data.ctrl.tolist(), env.data.act.tolist()) == ([0.7, -0.3], [0.2])


@pytest.mark.parametrize(
    ("actuator", "expected"),
    [
        ('pid joint="elbow" kp="1"', [0, 1]),
        ('orientation joint="wrist" kp="1" input="quat"', [0, 1, 2, 3]),
        (f'{DC_MOTOR} input="none"', []),
    ],
)
def test_actuator_names_give_control_indices(make_env, write_model, actuator, expected):
    env = make_env(write_model(f'<{actuator} name="arm"/>'), actuators=["arm", "grip"])
    args = env.context[2].args
    assert args.arm.tolist() == expected and args.grip == len(expected)
    assert env.action_space.shape == (len(expected) + 1,)


@pytest.mark.parametrize("actuator", [*SERVOS[:8], *SERVOS[9:], *OTHER_ACTUATORS])
def test_gear_scales_the_force(make_env, write_model, actuator):
    env = make_env(write_model(actuator))
    nominal = compute_actuator_forces(env)
    ModelScaler(env).apply((("gear", 1.2),))
    assert nominal[:-1].any()
    np.testing.assert_allclose(compute_actuator_forces(env), 1.2 * nominal, atol=1e-12)


@pytest.mark.parametrize("inputs", ['input="pos" controller="20 0 1 0 0 1"', ""])
def test_gear_scales_the_stall_torque_of_a_dc_motor(make_env, write_model, inputs):
    env = make_env(write_model(f"<{DC_MOTOR} {inputs}/>"))
    torques = []
    for factor in (1.0, 1.2):
        ModelScaler(env).apply((("gear", factor),))
        env.data.ctrl[0] = 5.0
        mujoco.mj_forward(env.model, env.data)
        torques.append(env.data.qfrc_actuator[0])
    assert torques[0] > 0 and torques[1] == pytest.approx(1.2 * torques[0])


@pytest.mark.parametrize(
    "parts",
    [
        {"joint": 'damping="0 2 3"'},
        {"tendon": 'damping="1 2"'},
        {"actuator": '<motor joint="elbow" damping="1 2"/>'},
        {"actuator": '<position joint="elbow" kp="20" kv="2"/>'},
        {"actuator": f'<{DC_MOTOR} input="pos" controller="20 0 1"/>'},
    ],
)
def test_damping_scales_every_damping_force(make_env, write_model, parts):
    env = make_env(write_model(**parts))
    scaler, forces = ModelScaler(env), []
    for factor in (1.0, 2.0):
        scaler.apply((("damping", factor),))
        env.reset(seed=0)
        env.data.qvel[0] = 0.5
        mujoco.mj_forward(env.model, env.data)
        forces.append(env.data.qfrc_passive[0] + env.data.qfrc_actuator[0])
    assert forces[0] < 0 and forces[1] == pytest.approx(2 * forces[0])


SENSORS = f"""<jointpos joint="elbow"/><jointpos joint="elbow" {DELAY}/>
<jointpos joint="elbow" interval="0.05 -0.01" nsample="2"/><ballquat joint="wrist" {DELAY}/>"""


def get_sensor_readings(sim, args):
    return sim.sensordata


def get_sensor_reward(sim, args):
    return sim.sensordata[1] + sim.sensordata[2] + sim.sensordata[4] + sim.time


def move_elbow(sim, args):
    sim.qpos[0] += sim.random.uniform(0.1, 0.2)


def test_delayed_sensors_start_with_the_episodes_own_readings(make_env, write_model):
    path = write_model(SERVOS[0], sensors=SENSORS)
    env = make_env(path, get_sensor_readings, reset=move_elbow, action_scale=1.0)
    for seed in range(2):
        start, _ = env.reset(seed=seed)
        np.testing.assert_allclose(start, [env.data.qpos[0]] * 3 + [0.8, 0.36, 0.48, 0])
        readings = np.array([env.step(np.ones(2))[0] for _ in range(4)])
        assert readings[0, 0] != start[0] and readings[0, 1] == start[0]
        np.testing.assert_allclose(readings[2:, 1], readings[:2, 0])  # a delay of two actions


@pytest.mark.slow
def test_back_ends_agree_and_episodes_are_independent(register_task, write_model, run_episodes):
    path = write_model(SERVOS[7] + SERVOS[10], sensors=SENSORS)
    env_id = register_task(path, get_sensor_readings, get_sensor_reward, reset=move_elbow)
    records = run_episodes(env_id, [0, 1, 0])
    assert np.array_equal(records, run_episodes(env_id, [0, 1, 0], "gymnasium"))
    assert np.array_equal(records[0], records[2]) and not np.array_equal(records[0], records[1])
