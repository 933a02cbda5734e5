"""Approximate physics: the same model, with fewer dynamics evaluations per action."""

from dataclasses import replace
from typing import Any

import mujoco

from mpi_es.problems.fidelity import RK4_EVALUATION_COUNT
from mpi_es.tasks.mujoco.engine import REFRESH_KINEMATICS
from mpi_es.tasks.simulator import Simulator


def apply_approximate_physics(
    simulator: Simulator, env: Any, evaluation_count: int, integrator: str
) -> Simulator:
    """Change `env`'s model to use `integrator`, with `evaluation_count` evaluations per action."""
    engine, sim, task_data = simulator.sim
    options = env.model.opt
    options.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator.upper()}")
    options.solver = mujoco.mjtSolver.mjSOL_NEWTON  # faster than the humanoids' PGS
    engine = engine._replace(substeps=evaluation_count // _count_evaluations_per_step(env))
    options.timestep = sim.dt / engine.substeps
    # After RK4 the body poses are near the end of the step. Otherwise they lag by a whole step.
    if integrator != "rk4" and simulator.observes_bodies:
        engine = engine._replace(refresh_level=max(engine.refresh_level, REFRESH_KINEMATICS))
    return replace(simulator, sim=(engine, sim, task_data))


def count_dynamics_evaluations(env: Any) -> int:
    """Return the dynamics evaluations per action, which account for nearly all of its cost."""
    return env.frame_skip * _count_evaluations_per_step(env)


def _count_evaluations_per_step(env: Any) -> int:
    return RK4_EVALUATION_COUNT if env.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1
