"""Settings of the generation loop: search, termination, evaluation and the run's identity."""

from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.values import DURATION, SWITCH, count, number, path, text

MAX_EPISODE_COUNT = 10**6
EPISODE_COUNT = count(1, MAX_EPISODE_COUNT)
SEED = count(0, 2**32 - 1)


class RunSettings(SettingsGroup):
    seed: int = setting(0, SEED, "seed of every random number")
    out: str | None = setting(None, path("DIR"), "output directory (a new one under runs/)")
    preset: str | None = setting(None, text("NAME"), "the environment's own, another, or none")
    warm_start: str | None = setting(None, path("RUN"), "start from this run's policy")


class SearchSettings(SettingsGroup):
    episodes: int = setting(1, EPISODE_COUNT, "episodes per member and task")
    common_seeds: bool = setting(
        True, SWITCH, "all members share episode seeds, not only mirrored pairs"
    )
    smoothing: float = setting(
        0.0, number(0, 0.999), "evaluate a moving average of the mean, with this decay factor"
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


class TerminationSettings(SettingsGroup):
    generations: int | None = setting(None, count(1), "total generations")
    steps: int | None = setting(None, count(1), "total environment steps of the search")
    target: float | None = setting(None, number(), "evaluation score to reach")
    time_limit: float | None = setting(
        None, DURATION, "for this launch: seconds, 90m, 1h30m, 01:30:00 or 2-12:00:00"
    )


class EvaluationSettings(SettingsGroup):
    eval_every: int = setting(0, count(0), "search steps between evaluations (0: automatic)")
    eval_episodes: int = setting(4, EPISODE_COUNT, "episodes per evaluation")
    confirm_episodes: int = setting(
        16, count(0, MAX_EPISODE_COUNT), "further episodes when a score reaches the target"
    )
    final_episodes: int = setting(20, EPISODE_COUNT, "held-out episodes of the final score")
