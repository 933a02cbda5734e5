"""Why a generation has an evaluation, and what it found."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mpi_es.arrays import Floats
from mpi_es.evaluation.comparison import Comparison
from mpi_es.evaluation.series import EpisodeSeries
from mpi_es.problems.records import Records


class EvaluationPlan(NamedTuple):
    """Why the distribution mean is evaluated in a generation."""

    is_regular: bool  # also compares the search's fidelity level with the exact one
    is_probe: bool  # on the search's fidelity level, because the target is near
    is_curve_point: bool  # only because the run would have too few evaluations


@dataclass
class Evaluation:
    """The episodes of one generation's evaluation. No state changes until `Evaluator.commit`."""

    plan: EvaluationPlan
    exact: EpisodeSeries  # empty after a probe that missed the target
    approximate: EpisodeSeries  # empty unless it ran on the search's fidelity level
    final: EpisodeSeries | None = None  # the held-out episodes of a confirmed policy
    attempted_target: bool = False
    lower_bound: float = -math.inf
    confirmation_cost: float = 0.0
    verification_cost: float = 0.0  # of the feasibility, except in a confirmation
    comparison: Comparison | None = None
    is_best: bool = False
    supersedes_previous_launch: bool = False


class Findings(NamedTuple):
    """What an evaluation says about its search. The scheduler decides what follows from it."""

    exact_records: Records
    fidelity_samples: tuple[Floats, Floats] | None  # returns on approximate and on exact physics
    previous_best_score: float
    is_at_target: bool  # whether a confirmation reached over `confirm_episodes` / 2 episodes
