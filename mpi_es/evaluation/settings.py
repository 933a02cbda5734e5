"""Settings of evaluations, confirmations and the final score."""

from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.values import count
from mpi_es.search.settings import EPISODE_COUNT, MAX_EPISODE_COUNT


class EvaluationSettings(SettingsGroup):
    eval_every: int = setting(0, count(0), "search steps between evaluations (0: automatic)")
    eval_episodes: int = setting(4, EPISODE_COUNT, "episodes per evaluation")
    confirm_episodes: int = setting(
        16, count(0, MAX_EPISODE_COUNT), "further episodes when a score reaches the target"
    )
    final_episodes: int = setting(20, EPISODE_COUNT, "held-out episodes of the final score")
