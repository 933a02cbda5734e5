"""Human-readable numbers."""

import math
from collections.abc import Iterable, Mapping, Sequence

MAX_PRINTED_DIM = 20  # a longer point is not printed
MAX_PRINTED_METRICS = 12  # a vector can have many more


def round_significant(value: float, digit_count: int) -> float:
    """Round a computed default, so that a stored config is easy to read."""
    return float(f"{value:.{digit_count}g}")


def format_count(value: float) -> str:
    """Format a count with an SI suffix: 1234567 becomes 1.23M."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * size:
            return f"{value / size:.3g}{suffix}" if value < 1e12 else f"{value:.3g}"
    return f"{value:.0f}"


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, remainder = divmod(round(seconds), 60)
    return f"{minutes}m{remainder:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def format_score(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.1f}" if 10 <= abs(value) < 1e8 else f"{value:.4g}"


def format_mean_and_error(mean: float, standard_error: float) -> str:
    return format_score(mean) + f" ± {standard_error:.3g}" * math.isfinite(standard_error)


def format_metrics(metrics: Mapping[str, Sequence[float]]) -> str:
    """Format each metric's mean and standard error, which are the first two of its values."""
    texts = [f"{name} {format_mean_and_error(*x[:2])}" for name, x in metrics.items()]
    if len(texts) > MAX_PRINTED_METRICS:
        texts[MAX_PRINTED_METRICS:] = [f"and {len(texts) - MAX_PRINTED_METRICS} more"]
    return ", ".join(texts)


def format_feasibility(constraints: Sequence[str], is_feasible: bool | None) -> str:
    """`is_feasible` is None without held-out episodes. Return "" if there are no constraints."""
    verdict = {
        True: "feasible: the held-out episodes meet",
        False: "infeasible: the held-out episodes do not meet" + " all of" * (len(constraints) > 1),
        None: "unconfirmed: no held-out episodes have tested",
    }[is_feasible]
    return f"{verdict} {', '.join(constraints)}" if constraints else ""


def format_percentage(fraction: float) -> str:
    """Format a fraction as a percentage, which is 0% or 100% only if it is exactly that."""
    if math.isnan(fraction):
        return "-"
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def format_early_ends(fraction: float) -> str:
    """Return a score's suffix for the fraction of early terminations, or "" if it is NaN."""
    percentage = format_percentage(fraction)
    return "" if math.isnan(fraction) else f"; {percentage} terminated before the step limit"


def format_gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size < 1e16 else f"{size / 1e9:.2g} GB"


def format_plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_point(point: Iterable[float]) -> str:
    return " ".join(f"{x:.8g}" for x in point)
