"""Compiled MuJoCo tasks: one module per Gymnasium task, and `register_mujoco` for users' own."""

from mpi_es.compat.mujoco_library import import_mujoco, silence_mujoco

import_mujoco()
silence_mujoco()
