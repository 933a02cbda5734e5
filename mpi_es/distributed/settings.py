"""Settings of the rollout executor."""

from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.values import DURATION, choice


class ExecutorSettings(SettingsGroup):
    on_error: str = setting(
        "stop",
        choice("stop", "skip"),
        "if an episode raises or times out: end the job, or rank its member last",
    )
    episode_timeout: float | None = setting(None, DURATION, "time limit of one episode")
    stall_timeout: float | None = setting(
        None, DURATION, "end the job if a rank is silent this long (5m, for an unreachable host)"
    )
