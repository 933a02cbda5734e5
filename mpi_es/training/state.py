"""A run's live state, as the trainer changes it and as callbacks read it."""

import threading
from dataclasses import replace

import numpy as np

from mpi_es.arrays import Floats, Ints, State, copy_state
from mpi_es.callbacks.base import Record
from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import RETURN
from mpi_es.scores import EvaluatedPolicy, get_sign
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.registry import load_strategy_class
from mpi_es.training.auto.search import AutoSearch
from mpi_es.training.callback_group import CallbackGroup
from mpi_es.training.evaluation.evaluator import Evaluator
from mpi_es.training.evaluation.series import EpisodeSeries, compute_task_returns
from mpi_es.training.search import Search
from mpi_es.training.timer import PhaseTimer

MAX_ROLLBACK_BYTES = 2**22  # copying a larger strategy state in each generation costs too much


class TrainingState:
    """Implements `callbacks.base.Training`. The search and the evaluator always maximise."""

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
        search_class = AutoSearch if load_strategy_class(config.algo).is_self_tuning else Search
        self.search = search_class(config, problem, noise, origin)
        self.evaluator = Evaluator(config, problem, self.search)
        self.final_policy: EvaluatedPolicy | None = None
        self.state_lock, self.is_state_consistent = threading.RLock(), True
        self._generation_end_times = timer.get_totals()
        strategy_bytes = sum(array.nbytes for array in self.search.strategy.state.values())
        self._can_roll_back = strategy_bytes <= MAX_ROLLBACK_BYTES and not config.perturbation_rank

    @property
    def generation(self) -> int:
        return self.search.generation

    @property
    def env_steps(self) -> int:
        return self.search.env_steps

    @property
    def population(self) -> int:
        return self.search.strategy.population

    @property
    def evaluation_count(self) -> int:
        return self.evaluator.evaluation_count

    @property
    def state(self) -> State:
        return self.search.state | self.evaluator.state | self._callbacks.state

    @property
    def computed_state(self) -> State:
        """The arrays that can drift between ranks. The others are copies, or constant."""
        state = self.search.state | self.evaluator.state
        return {name: x for name, x in state.items() if not name.startswith(("origin/", "best/"))}

    @property
    def best_policy(self) -> EvaluatedPolicy:
        policy = self.final_policy or self.evaluator.get_saved_policy()
        return policy.scale_scores(self._sign)

    def get_times(self) -> dict[str, float]:
        return self.timer.get_totals()

    def load_state(self, saved: State, policy: EvaluatedPolicy) -> None:
        self.search.load_state(saved)
        self.evaluator.load_state(saved)
        self.evaluator.retained = policy.scale_scores(self._sign)
        self._callbacks.load_state(saved)

    def get_termination_reason(self) -> str | None:
        config = self.config
        if self.evaluator.reached_target:
            return "target"
        if config.generations and self.generation >= config.generations:
            return "generations"
        if config.steps and self.env_steps >= config.steps:
            return "steps"
        return "converged" if self.search.strategy.converged else None

    def tell(self, population: Batch, records: Floats, moments: Ints) -> Record:
        """Begin the update. If the strategy raises, its state is rolled back."""
        strategy, generation = self.search.strategy, self.generation
        backup = copy_state(strategy.state) if self._can_roll_back else None
        if self.config.perturbation_rank:  # the update overwrites vectors that are not copied
            self._callbacks.wait_for_checkpoint()
        self.is_state_consistent = False
        try:
            return self.search.tell(population, records, moments)
        except BaseException:
            if backup and self.generation == generation:
                strategy.load_state(backup)
                self.is_state_consistent = True
            elif not np.isfinite(records[..., RETURN]).all(axis=(1, 2)).any():
                self.is_state_consistent = True  # with no valid member, there was no update
            raise

    def complete_generation(self, record: Record) -> Record:
        """End the update. Returns the history record with its times."""
        phases = self.timer.end_generation()
        self._generation_end_times, self.is_state_consistent = self.timer.get_totals(), True
        return record | phases | self._generation_end_times

    def create_evaluation_record(self, series: EpisodeSeries) -> Record | None:
        """For the current distribution mean, with the totals at which the search reached it."""
        if not len(series):
            return None
        return self._generation_end_times | {
            "generation": self.generation,
            "env_steps": self.env_steps,
            "mean_return": series.estimate.mean,
            "standard_error": series.estimate.standard_error,
            "episodes": series.estimate.episode_count,
            "truncated": series.truncated_count,
            "task_return": compute_task_returns(series.records),
        }
