"""Settings of the built-in callbacks."""

from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.values import DURATION, SWITCH


class OutputSettings(SettingsGroup):
    save_every: float = setting(20.0, DURATION, "time between checkpoints")
    tensorboard: bool = setting(False, SWITCH, "log to DIR/tensorboard")
    quiet: bool = setting(False, SWITCH, "print nothing but errors")
