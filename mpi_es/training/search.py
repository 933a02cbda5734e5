"""The search: a strategy and a normaliser, and the episodes that they learn from."""

import math
from typing import Any

import numpy as np

from mpi_es.arrays import (
    Floats,
    Ints,
    State,
    copy_state,
    extract_group,
    increment,
    nest_state,
    restore_state,
)
from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.records import STEPS
from mpi_es.scores import EvaluatedPolicy, aggregate_tasks, compute_mean
from mpi_es.seeds import Stream, draw_episode_seeds
from mpi_es.strategies.low_rank_noise import LowRankPopulation
from mpi_es.strategies.noise import Noise
from mpi_es.training.averaging import MeanAverager
from mpi_es.training.fidelity import FidelityController
from mpi_es.training.fitness import is_flat_within_groups, summarize_fitness, transform_returns
from mpi_es.training.horizon import HorizonCurriculum
from mpi_es.training.large_policy import create_low_rank_strategy
from mpi_es.training.stagnation import StagnationDetector
from mpi_es.training.strategy_setup import create_strategy


class Search:
    """`origin` holds the initial parameters and normaliser."""

    _horizon_class = HorizonCurriculum
    restart_description = "restarts; history/restarts counts this"
    is_flat = False  # whether members with equal seeds had equal fitnesses in the last generation

    def __init__(self, config: Config, problem: Problem, noise: Noise, origin: State) -> None:
        self._config, self._problem, self._origin = config, problem, origin
        self.strategy = (
            create_low_rank_strategy(config, problem, origin, noise)
            if config.perturbation_rank
            else create_strategy(config, origin["parameters"], noise)
        )
        self.fidelity = FidelityController(config, problem)
        self._horizon = self._horizon_class(config, problem)
        self._stagnation = StagnationDetector()
        self._normaliser = problem.create_normaliser()
        # A warm start's policy depends on its normaliser, which new statistics would shift.
        self._updates_normaliser = config.normalise and not origin["count"]
        self._averager = None
        if config.smoothing:
            self._averager = MeanAverager(config.smoothing, self.strategy.mean, noise.memory)
        self._counters = {name: np.zeros((), np.int64) for name in ("generation", "env_steps")}
        self._component_state = nest_state(
            counters=self._counters,
            origin=origin,
            normaliser=self._normaliser.state,
            fidelity=self.fidelity.state,
            horizon=self._horizon.state,
            stagnation=self._stagnation.state,
        )
        self._reset_components()

    @property
    def generation(self) -> int:
        return int(self._counters["generation"])

    @property
    def env_steps(self) -> int:
        return int(self._counters["env_steps"])

    @property
    def restart_count(self) -> int:
        return int(self.strategy.state["restarts"])

    @property
    def step_limit(self) -> int:
        """The most steps that a search episode may take, in a task with no limit of its own."""
        return int(self._horizon.state["step_limit"])

    @property
    def state(self) -> State:
        """Live arrays. The strategy's are at the top level."""
        averaging = nest_state(averaging=self._averager.state) if self._averager else {}
        return self.strategy.state | self._component_state | averaging

    def load_state(self, saved: State) -> None:
        self.strategy.load_state(saved)
        restore_state(self._component_state, saved)
        if self._averager:
            restore_state(self._averager.state, extract_group(saved, "averaging"))

    def get_mean_policy(self) -> EvaluatedPolicy:
        mean = self._averager.state["mean"] if self._averager else self.strategy.mean
        arrays = copy_state({"parameters": mean, **self._normaliser.state})
        return EvaluatedPolicy(arrays, self.generation)

    def get_final_policy(self) -> EvaluatedPolicy:
        """The candidate that the end of a launch compares with the best policy."""
        return self.get_mean_policy()

    def get_tasks(self) -> list[Task]:
        """The unrandomized tasks at the current fidelity level."""
        return self._problem.get_tasks(self.fidelity.level, self.generation)

    def ask(self) -> Batch:
        """This generation's episodes."""
        config, strategy = self._config, self.strategy
        if config.vary:
            tasks = self._problem.sample_tasks(Stream.DRAWS, self.generation, config.draws)
        else:
            tasks = self.get_tasks()
        members_per_seed = strategy.members_per_seed or 1 + strategy.mirrored
        members_per_seed = strategy.population if config.common_seeds else members_per_seed
        shape = (math.ceil(strategy.population / members_per_seed), len(tasks), config.episodes)
        seeds = draw_episode_seeds(config.seed, Stream.SEARCH, self.generation, math.prod(shape))
        members = strategy.ask()
        return Batch(
            members.build,
            tasks,
            seeds.reshape(shape).repeat(members_per_seed, axis=0)[: strategy.population],
            self._normaliser.state["mean"],
            self._normaliser.state["scale"],
            self._horizon.get_horizon(int(strategy.state["generation"])),
            self._updates_normaliser,
            members if isinstance(members, LowRankPopulation) else None,
        )

    def tell(self, batch: Batch, records: Floats, moments: Ints) -> dict[str, Any]:
        """Learn from the episodes of `ask`. Returns the generation's history record.

        If the strategy raises, nothing but its own state has changed.
        """
        config, strategy = self._config, self.strategy
        task_fitness = compute_mean(transform_returns(config, self._problem, batch, records))
        fitness = aggregate_tasks(task_fitness, config.aggregate)
        record: dict[str, Any] = {"sigma": strategy.spread, "restarts": self.restart_count}
        strategy.tell(fitness)

        increment(self._counters["generation"], 1)
        increment(self._counters["env_steps"], int(records[..., STEPS].sum()))
        record |= summarize_fitness(fitness, task_fitness, len(self._problem.names))
        record["generation"], record["env_steps"] = self.generation, self.env_steps
        record["cheap_substeps"] = self.fidelity.level.key
        if self._updates_normaliser:
            self._normaliser.update(moments)
        self.is_flat = record["best_fitness"] == record["worst_fitness"] or (
            not config.common_seeds and is_flat_within_groups(fitness, batch.seeds[:, 0, 0])
        )
        self._record_progress(batch, records, record)
        if self.restart_count > record["restarts"]:
            self._reset_components()
        elif self._averager:
            self._averager.update(strategy.mean, int(strategy.state["generation"]))
        return record

    def compare_fidelity(
        self, approximate_samples: Floats, exact_samples: Floats, best_score: float
    ) -> None:
        level = self.fidelity.level
        self.fidelity.compare(
            approximate_samples, exact_samples, self._get_fidelity_threshold(best_score)
        )
        if self.fidelity.level != level:
            self._stagnation.reset()  # fitness has a new scale

    def extend_step_limit(self, evaluation_records: Floats) -> None:
        if self._horizon.extend_step_limit(evaluation_records):
            self._stagnation.reset()

    def reset_stagnation(self) -> None:
        self._stagnation.reset()

    def handle_stagnation(self, best_score: float) -> None:
        """Move to a finer fidelity level, or restart."""
        config, stagnation = self._config, self._stagnation
        self._refine_if_stagnant()
        if config.restart_after and (
            stagnation.stagnant_generations >= config.restart_after or self.strategy.converged
        ):
            self.strategy.restart()
            self._reset_components()

    def _get_fidelity_threshold(self, best_score: float) -> float | None:
        """The score above which the fidelity levels must agree closely."""
        return self._config.target

    def _record_progress(self, batch: Batch, records: Floats, record: dict[str, Any]) -> None:
        self._stagnation.update(record["mean_fitness"])

    def _refine_if_stagnant(self) -> None:
        is_stagnant = 0 < self._config.refine_after <= self._stagnation.stagnant_generations
        if is_stagnant and self.fidelity.level.is_coarse:
            self.fidelity.leave_coarse_levels()
            self._stagnation.reset()

    def _reset_components(self) -> None:
        restore_state(self._normaliser.state, self._origin)
        self.fidelity.reset()
        self._stagnation.reset()
        if self._averager:
            self._averager.update(self.strategy.mean, 0)
