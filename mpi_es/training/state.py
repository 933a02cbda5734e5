"""A run's live state, as the trainer changes it and as callbacks read it."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpi_es.arrays import State, copy_state, nest_state
from mpi_es.callbacks.base import Record
from mpi_es.callbacks.group import CallbackGroup
from mpi_es.config.schema import Config
from mpi_es.distributed.executor import BatchResult
from mpi_es.evaluation.evaluator import Evaluator
from mpi_es.evaluation.metrics import compute_metric_means
from mpi_es.evaluation.outcome import Evaluation
from mpi_es.evaluation.series import EpisodeSeries, compute_task_returns
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import Records
from mpi_es.scheduling.factory import create_scheduler
from mpi_es.scores import EvaluatedPolicy, get_sign
from mpi_es.search.search import SearchRecord
from mpi_es.storage import get_metric_column
from mpi_es.storage.scaling import Scaling
from mpi_es.strategies.noise import Noise
from mpi_es.training.evaluation_steps import EvaluationStepCounter
from mpi_es.training.timer import PhaseTimer

MAX_ROLLBACK_BYTES = 2**22  # copying a larger strategy state in each generation costs too much


class TrainingState:
    """Implements `callbacks.base.Training`. Searches and the evaluator always maximize."""

    def __init__(
        self,
        config: Config,
        problem: Problem,
        noise: Noise,
        origin: State,
        timer: PhaseTimer,
        callbacks: CallbackGroup,
    ) -> None:
        self.config, self.problem, self.timer, self._callbacks = config, problem, timer, callbacks
        self._sign = get_sign(config.minimize)
        if config.target is not None:
            config = replace(config, target=self._sign * config.target)
        self.scheduler = scheduler = create_scheduler(config, problem, noise, origin)
        initial_policy = scheduler.evaluated_search.get_mean_policy(0)
        self.evaluator = Evaluator(config, problem, scheduler.counters, initial_policy)
        self._origin_state = nest_state(origin=origin)
        self.final_policy: EvaluatedPolicy | None = None
        self.final_step_counter = EvaluationStepCounter()
        self.state_lock, self.is_state_consistent = threading.RLock(), True
        self._generation_end_times = timer.get_totals()
        strategy_bytes = sum(
            array.nbytes for x in scheduler.searches for array in x.strategy.state.values()
        )
        self._can_roll_back = strategy_bytes <= MAX_ROLLBACK_BYTES and not config.perturbation_rank

    @property
    def generation(self) -> int:
        return self.scheduler.counters.generation

    @property
    def env_steps(self) -> int:
        return self.scheduler.counters.env_steps

    @property
    def population(self) -> int:
        return sum(search.strategy.population for search in self.scheduler.searches)

    @property
    def state(self) -> State:
        """Everything that a resume needs."""
        return (
            self.scheduler.state | self.evaluator.state | self._origin_state | self._callbacks.state
        )

    @property
    def computed_state(self) -> State:
        """The arrays that can drift between ranks. The others are copies, or constant."""
        state = self.scheduler.state | self.evaluator.state
        return {name: x for name, x in state.items() if not name.startswith("best/")}

    @property
    def best_policy(self) -> EvaluatedPolicy:
        policy = self.final_policy or self.evaluator.get_saved_policy()
        return policy.scale_scores(self._sign)

    def get_times(self) -> dict[str, float]:
        return self.timer.get_totals()

    def get_scaling(self) -> Scaling | None:
        return self.timer.get_scaling()

    def load_state(self, saved: State, policy: EvaluatedPolicy) -> None:
        self.scheduler.load_state(saved)
        self.evaluator.load_state(saved)
        self.evaluator.previous_launch_policy = policy.scale_scores(self._sign)
        self._callbacks.load_state(saved)

    def get_termination_reason(self) -> str | None:
        config = self.config
        if self.evaluator.reached_target:
            return "target"
        if config.generations and self.generation >= config.generations:
            return "generations"
        if config.steps and self.env_steps >= config.steps:
            return "steps"
        return "converged" if self.scheduler.has_converged else None

    def update(
        self,
        populations: Sequence[Batch],
        results: Sequence[BatchResult],
        evaluation: Evaluation | None,
    ) -> Record:
        """Update the searches, the evaluator and the schedule. Return the history record.

        The state is inconsistent from here until `complete_generation`.
        """
        scheduler, evaluator = self.scheduler, self.evaluator
        records = self._tell_searches(populations, results)
        if findings := evaluator.commit(
            scheduler.evaluated_search, populations[0], results[0].records, records[0], evaluation
        ):
            scheduler.apply_findings(findings)
        for population, result, search_record in zip(populations, results, records, strict=False):
            evaluator.consider_members(population, result.records, search_record)
        scheduler.reschedule()
        record = records[0] | {"generation": self.generation, "env_steps": self.env_steps}
        record |= self._create_metric_columns(results[0].records)
        if len(records) > 1:  # the other columns describe the evaluated search
            record["fitness"] = np.concatenate([x["fitness"] for x in records])
            record["invalid"] = sum(x["invalid"] for x in records)
        return record

    def complete_generation(self, record: Record) -> Record:
        """End the update. Returns the history record with its times."""
        phases = self.timer.end_generation()
        self._generation_end_times, self.is_state_consistent = self.timer.get_totals(), True
        return record | phases | self._generation_end_times

    def create_evaluation_record(self, series: EpisodeSeries) -> Record | None:
        """For the current distribution mean, with the totals at which the search reached it."""
        if not len(series):
            return None
        columns = self._generation_end_times | self._create_metric_columns(series.records)
        if constraints := self.evaluator.constraints:
            columns["violation"] = constraints.measure_violation(series.records)
        return columns | {
            "generation": self.generation,
            "env_steps": self.env_steps,
            "mean_return": series.estimate.mean,
            "standard_error": series.estimate.standard_error,
            "episodes": series.estimate.episode_count,
            "truncated": series.truncated_count,
            "task_return": compute_task_returns(series.records),
        }

    def _create_metric_columns(self, records: Records) -> Record:
        means = compute_metric_means(self.problem.metric_layout, records)
        return {get_metric_column(name): mean for name, mean in means.items()}

    def _tell_searches(
        self, populations: Sequence[Batch], results: Sequence[BatchResult]
    ) -> list[SearchRecord]:
        """If a strategy raises, all strategies are rolled back, so that the run can be saved."""
        strategies, generation = [x.strategy for x in self.scheduler.searches], self.generation
        backups = [copy_state(x.state) for x in strategies] if self._can_roll_back else None
        self.is_state_consistent = False
        try:
            return self.scheduler.tell(populations, results)
        except BaseException:
            if backups and self.generation == generation:
                for strategy, backup in zip(strategies, backups, strict=True):
                    strategy.load_state(backup)
                self.is_state_consistent = True
            elif not np.isfinite(results[0].records["return"]).all(axis=(1, 2)).any():
                self.is_state_consistent = True  # with no valid member, there was no update
            raise
