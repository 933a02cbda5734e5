"""Settings that identify a run, and the criteria that end it."""

from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.values import DURATION, count, number, path, text

SEED = count(0, 2**32 - 1)


class RunSettings(SettingsGroup):
    seed: int = setting(0, SEED, "seed of every random number")
    out: str | None = setting(None, path("DIR"), "output directory")
    preset: str | None = setting(None, text("NAME"), "tuned settings to start from, or none")
    warm_start: str | None = setting(None, path("RUN"), "start from this run's policy")


class TerminationSettings(SettingsGroup):
    generations: int | None = setting(None, count(1), "total generations")
    steps: int | None = setting(None, count(1), "total environment steps of the search")
    target: float | None = setting(None, number(), "evaluation score to reach")
    time_limit: float | None = setting(
        None, DURATION, "for this launch: seconds, 90m, 1h30m, 01:30:00 or 2-12:00:00"
    )
