"""A run's utilization and modeled times, as the run file stores them and as they are printed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mpi_es.formats import format_duration

MODELED_RANK_COUNTS = (1, 4, 16, 64, 256, 1024)


class Scaling(NamedTuple):
    """Totals over all launches, without start-up. The field names are root attributes."""

    episode_core_seconds: float
    training_core_seconds: float
    modeled_seconds: list[float]  # one per entry of MODELED_RANK_COUNTS

    @property
    def utilization(self) -> float:
        """The share of rank time spent in episodes."""
        return self.episode_core_seconds / (self.training_core_seconds or 1)

    @property
    def seconds_by_rank_count(self) -> dict[int, float]:
        return dict(zip(MODELED_RANK_COUNTS, self.modeled_seconds, strict=True))


def read_scaling(attributes: Mapping[str, Any]) -> Scaling | None:
    """Return None if a version without the scaling model started the run."""
    if not attributes.keys() >= set(Scaling._fields):
        return None
    return Scaling(*(attributes[name] for name in Scaling._fields))


def format_modeled_times(seconds_by_rank_count: Mapping[int, float]) -> list[str]:
    """Return the lines of a table with one column per rank count."""
    items = seconds_by_rank_count.items()
    rows = {
        "modeled for ranks": [f"{rank_count:,}" for rank_count, _ in items],
        "time without start-up": [format_duration(seconds) for _, seconds in items],
        "core-hours": [_format_hours(rank_count * seconds / 3600) for rank_count, seconds in items],
    }
    return [f"{label:<21}" + "".join(f" {x:>8}" for x in cells) for label, cells in rows.items()]


def _format_hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
