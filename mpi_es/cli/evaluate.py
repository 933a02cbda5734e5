import argparse
from typing import Any

import numpy as np

from mpi_es.analysis.text import escape_unprintable, format_json, format_truncation
from mpi_es.cli.flags import add_flags, get_help_texts, get_specified_settings
from mpi_es.config import parsing
from mpi_es.distributed.launcher import make_startup_error
from mpi_es.errors import UserError
from mpi_es.formats import (
    format_early_ends,
    format_feasibility,
    format_mean_and_error,
    format_metrics,
    format_plural,
    format_score,
)


def add_command(commands: Any) -> None:
    parser = commands.add_parser("eval", description="score a policy on new episodes or conditions")
    parser.add_argument("runs", metavar="RUN", nargs="+", help="run directories or run files")
    parser.add_argument("--episodes", metavar="N", help="episodes per environment (50)")
    parser.add_argument("--seed", metavar="N", help="seeds the episodes and --vary (0)")
    parser.add_argument("--json", action="store_true", help="print every return, as JSON")
    add_flags(parser, get_help_texts(("env", "env_arg", "vary", "rollout", "metrics")))


def run_command(options: argparse.Namespace) -> None:
    try:
        overrides = parsing.parse(get_specified_settings(options))
    except UserError as error:
        raise make_startup_error(str(error)) from None
    from mpi_es.training.scoring import evaluate_runs

    if results := evaluate_runs(options.runs, overrides):  # empty on every rank but 0
        print(format_json(results) if options.json else "\n".join(map(_format_result, results)))


def _format_result(result: dict[str, Any]) -> str:
    returns, skipped = result["returns"], result["skipped"]
    lowest, highest = np.fmin.reduce(returns), np.fmax.reduce(returns)  # skipped ones are NaN
    errors = result["metric_standard_errors"]
    details = (
        format_metrics({name: (x, errors[name]) for name, x in result["metrics"].items()}),
        format_feasibility(result["constraints"], result["feasible"]),
    )
    return (
        f"{result['run']} on {result['task']}: "
        f"{format_mean_and_error(result['score'], result['standard_error'])} "
        f"over {format_plural(len(returns) - skipped, 'episode')} "
        f"(from {format_score(lowest)} to {format_score(highest)}; "
        f"mean length {result['mean_steps']:,.0f}){format_truncation(result['truncated'])}"
        + format_early_ends(result["ended_early"])
        + f"; {skipped:,} more raised or timed out" * bool(skipped)
        + "".join(f"\n  {escape_unprintable(line)}" for line in details if line)
    )
