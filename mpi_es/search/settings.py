"""Settings of one search: its episodes and its heuristics."""

from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.values import SWITCH, count, number

MAX_EPISODE_COUNT = 10**6
EPISODE_COUNT = count(1, MAX_EPISODE_COUNT)


class SearchSettings(SettingsGroup):
    episodes: int = setting(1, EPISODE_COUNT, "episodes per member and task")
    common_seeds: bool = setting(
        True, SWITCH, "all members share episode seeds, not only mirrored pairs"
    )
    smoothing: float = setting(
        0.0, number(0, 0.999), "evaluate a moving average of the mean, with this decay factor"
    )
    searches: int = setting(
        1, count(1, 64), "searches that start side by side (auto: more on many ranks)"
    )
    restart_after: int = setting(
        0, count(0), "restart after this many stagnant generations (0: never)"
    )


class EpisodeHeuristicSettings(SettingsGroup):
    keep_bonus: float = setting(
        1.0, number(0, 1), "fraction of the survival bonus that counts toward fitness"
    )
    toll: float = setting(
        0.0, number(0, 1), "per-step penalty, as a fraction of the mean reward per step"
    )
    horizon: int = setting(0, count(0), "step limit of the first generation's episodes (0: none)")
    horizon_growth: float = setting(0.0, number(0), "steps added to the horizon per generation")
