"""Gymnasium environments, and their compiled implementations."""

import gymnasium


def register_environments() -> None:
    gymnasium.register("Tetris-v0", "mpi_es.tasks.tetris.env:TetrisEnv")
