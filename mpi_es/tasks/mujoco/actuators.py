"""The controls and activations that hold a pose, and the strength and damping of actuators.

An actuator has its own ranges of `ctrl`, `act` and force outputs, each of any length. The
parameters' indices are those of MuJoCo's `mj_fwdActuation`.
"""

from typing import Any

import mujoco
import numpy as np
from mujoco import mjtBias, mjtCtrlChart, mjtCtrlInput, mjtDyn, mjtGain

from mpi_es.arrays import Floats

_FILTERS = (int(mjtDyn.mjDYN_FILTER), int(mjtDyn.mjDYN_FILTEREXACT))
_SLEW_RATE_INDICES = {int(mjtDyn.mjDYN_PID): 1, int(mjtDyn.mjDYN_DCMOTOR): 7}  # in dynprm
_POSITION_INPUT, _VELOCITY_INPUT = int(mjtCtrlInput.mjINPUT_POS), int(mjtCtrlInput.mjINPUT_VEL)
_AFFINE_TERMS, _VELOCITY_TERM = slice(0, 3), 2  # of gainprm and biasprm
_MUSCLE_FORCES = slice(2, 4)  # the peak force, and the scale that replaces a negative one
_DC_RESISTANCE, _DC_GAINS, _DC_DERIVATIVE_GAIN = 0, slice(4, 7), 6  # of gainprm


def hold_pose(model: Any, data: Any) -> None:
    """Set `data.ctrl` and `data.act` so that servos hold `data.qpos`. Keep a keyframe's values."""
    for compute_stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon):
        compute_stage(model, data)
    mujoco.mj_transmission(model, data)
    controls = data.ctrl.copy()
    mujoco.mj_resetCtrl(model, data)  # zeros, except for identity quaternions
    has_controls = controls.any() and not np.array_equal(controls, data.ctrl)
    if has_controls:
        data.ctrl = controls
    has_activations = data.act.any()
    for index in np.flatnonzero(_find_position_servos(model)).tolist():
        setpoint = _compute_setpoint(model, data, index)
        ctrl = data.ctrl[model.actuator_ctrladr[index] :][: len(setpoint)]
        dynamics = int(model.actuator_dyntype[index])
        if dynamics != int(mjtDyn.mjDYN_INTEGRATOR):  # an integrator's control is a velocity
            if not has_controls:
                ctrl[:] = setpoint
            setpoint = ctrl
        if not has_activations and _stores_setpoint(model, index):
            data.act[model.actuator_actadr[index] :][: len(setpoint)] = setpoint


def scale_strength(model: Any, factor: float) -> None:
    """Scale the actuators' forces, and keep their setpoints.

    The gear also scales the length and velocity that an actuator measures. So an actuator whose
    force depends on those has its gains and its force range scaled instead.
    """
    gains, biases = model.actuator_gainprm, model.actuator_biasprm
    is_muscle = model.actuator_gaintype == mjtGain.mjGAIN_MUSCLE
    is_affine = _has_affine_bias(model) | (model.actuator_gaintype == mjtGain.mjGAIN_AFFINE)
    is_dc_servo = _has_input(model, mjtGain.mjGAIN_DCMOTOR, _POSITION_INPUT | _VELOCITY_INPUT)
    for parameters in (gains, biases):
        parameters[is_affine, _AFFINE_TERMS] *= factor
        parameters[is_muscle, _MUSCLE_FORCES] *= factor
    gains[is_dc_servo, _DC_GAINS] *= factor
    if factor:  # the same voltage, whose limit is unchanged, then gives the scaled torque
        gains[is_dc_servo, _DC_RESISTANCE] /= factor
    keeps_gear = is_affine | is_muscle | is_dc_servo | (model.actuator_plugin >= 0)
    model.actuator_forcerange[keeps_gear] *= factor
    model.actuator_gear[np.repeat(~keeps_gear, model.actuator_outnum)] *= factor


def scale_servo_damping(model: Any, factor: float) -> None:
    """Scale the derivative gain of each position servo."""
    is_servo = _find_position_servos(model)
    is_dc_motor = model.actuator_gaintype == mjtGain.mjGAIN_DCMOTOR
    model.actuator_biasprm[is_servo & ~is_dc_motor, _VELOCITY_TERM] *= factor
    model.actuator_gainprm[is_servo & is_dc_motor, _DC_DERIVATIVE_GAIN] *= factor


def _find_position_servos(model: Any) -> np.ndarray:
    """Return a mask of the actuators that have a position setpoint."""
    has_fixed_gain = model.actuator_gaintype == mjtGain.mjGAIN_FIXED
    gain, stiffness = model.actuator_gainprm[:, 0], -model.actuator_biasprm[:, 1]
    return (
        (has_fixed_gain & _has_affine_bias(model) & (gain != 0) & (stiffness > 0))
        | (model.actuator_gaintype == mjtGain.mjGAIN_SO3)
        | _has_input(model, mjtGain.mjGAIN_PID, _POSITION_INPUT)
        | _has_input(model, mjtGain.mjGAIN_DCMOTOR, _POSITION_INPUT)
    )


def _has_affine_bias(model: Any) -> np.ndarray:
    return np.isin(model.actuator_biastype, (int(mjtBias.mjBIAS_AFFINE), int(mjtBias.mjBIAS_SO3)))


def _has_input(model: Any, gain_type: Any, input_mask: int) -> np.ndarray:
    return (model.actuator_gaintype == gain_type) & (model.actuator_ctrlspec & input_mask > 0)


def _compute_setpoint(model: Any, data: Any, index: int) -> Floats:
    """Return the position input at which a servo holds its current length."""
    length = data.actuator_length[model.actuator_outadr[index] :][: model.actuator_outnum[index]]
    gain_type = mjtGain(model.actuator_gaintype[index])
    if gain_type == mjtGain.mjGAIN_FIXED:
        return length * (-model.actuator_biasprm[index, 1] / model.actuator_gainprm[index, 0])
    chart = model.actuator_ctrlspec[index]
    if gain_type == mjtGain.mjGAIN_SO3 and chart == int(mjtCtrlChart.mjCHART_QUAT):
        quaternion = np.array([1.0, 0.0, 0.0, 0.0])
        mujoco.mju_quatIntegrate(quaternion, length, 1.0)  # `length` is a rotation vector
        return quaternion
    return length


def _stores_setpoint(model: Any, index: int) -> bool:
    """Return whether a servo's activations start with its setpoint, as its dynamics filter it."""
    dynamics = int(model.actuator_dyntype[index])
    if dynamics in _SLEW_RATE_INDICES:
        return model.actuator_dynprm[index, _SLEW_RATE_INDICES[dynamics]] > 0
    return dynamics in (*_FILTERS, int(mjtDyn.mjDYN_INTEGRATOR))
