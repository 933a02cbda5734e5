"""One search: a strategy with its own settings, and the components that shape its episodes."""

import math
from typing import Any

import numpy as np

from mpi_es.arrays import Floats, Ints, State, copy_state, extract_group, nest_state, restore_state
from mpi_es.config.schema import Config
from mpi_es.policies.network_model import NetworkModel
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.records import Records, compute_early_end_fraction
from mpi_es.scores import EvaluatedPolicy, aggregate_tasks, compute_mean
from mpi_es.search.averaging import MeanAverager
from mpi_es.search.constraints import Constraints
from mpi_es.search.fidelity import FidelityController
from mpi_es.search.fitness import is_flat_within_groups, summarize_fitness, transform_returns
from mpi_es.search.horizon import Horizon
from mpi_es.search.lagrangian import AugmentedLagrangian
from mpi_es.search.stagnation import StagnationDetector
from mpi_es.search.strategy_factory import create_strategy
from mpi_es.search.subspace import Subspace, SubspacePopulation
from mpi_es.search.whitening import InputWhitening
from mpi_es.seeds import Stream, draw_episode_seeds
from mpi_es.strategies.auto import Auto
from mpi_es.strategies.low_rank_noise import LowRankPopulation
from mpi_es.strategies.noise import Noise

SHAPING_DECAY = 0.5  # per rung at which the true score has stalled and episodes end early
SearchRecord = dict[str, Any]  # one search's columns of a history row


class Search:
    """One of a run's searches. Searches share no mutable state."""

    def __init__(
        self,
        config: Config,
        problem: Problem,
        noise: Noise,
        origin: State,
        subspace: Subspace | None = None,
        is_adaptive: bool = False,
    ) -> None:
        """Start from `origin`, which holds the initial parameters and normaliser.

        With a `subspace`, the strategy searches only that, from its base. A search of `auto`
        `is_adaptive`: its horizon follows its episodes, and its seeds depend on its own age.
        """
        self.config, self._problem, self._origin = config, problem, origin
        self._subspace, self._is_adaptive = subspace, is_adaptive
        if subspace:
            dim = len(subspace.indices)
            origin, noise = origin | {"parameters": np.zeros(dim)}, Noise(noise.block, dim)
        self.strategy = create_strategy(config, problem, origin, noise)
        self.horizon = Horizon(config, problem)
        self.fidelity = FidelityController(config, problem)
        self.stagnation = StagnationDetector()
        self.is_flat = np.zeros((), bool)  # whether the last members with equal seeds had a tie
        self._normaliser = problem.create_normaliser(config.input_weights)
        # A warm start's policy depends on its normaliser, which new statistics would shift.
        self._updates_normaliser = config.normalise and not origin["count"]
        self._shaping_strength = np.ones(())  # a factor on `toll` and on 1 − `keep_bonus`
        self._component_state = nest_state(
            fitness={"is_flat": self.is_flat},
            shaping={"strength": self._shaping_strength},
            normaliser=self._normaliser.state,
            fidelity=self.fidelity.state,
            horizon=self.horizon.state,
            stagnation=self.stagnation.state,
        )
        self._averager = self._whitening = None
        if config.smoothing:
            self._averager = MeanAverager(config.smoothing, self.strategy.mean, noise.memory)
        if isinstance(self.strategy, Auto) and isinstance(problem.policy_model, NetworkModel):
            self._whitening = InputWhitening(problem.policy_model, self.strategy)
            self._component_state |= nest_state(whitening=self._whitening.state)
        self.lagrangian = None
        if constraints := Constraints(config, problem):
            self.lagrangian = AugmentedLagrangian(constraints)
            self._component_state |= nest_state(lagrangian=self.lagrangian.state)
            self.strategy.has_stationary_fitness = False
        self._reset_components()

    @property
    def age(self) -> int:
        """The number of generations since the last restart."""
        return int(self.strategy.state["generation"])

    @property
    def restart_count(self) -> int:
        return int(self.strategy.state["restarts"])

    @property
    def state(self) -> State:
        """The live arrays, with the strategy's at the top level."""
        averaging = nest_state(averaging=self._averager.state) if self._averager else {}
        return self.strategy.state | self._component_state | averaging

    def load_state(self, saved: State) -> None:
        self.strategy.load_state(saved)
        restore_state(self._component_state, saved)
        if self._averager:
            restore_state(self._averager.state, extract_group(saved, "averaging"))

    def get_mean_policy(self, generation: int) -> EvaluatedPolicy:
        """Return a copy of the distribution mean, labelled with the run's `generation`."""
        mean = self._averager.state["mean"] if self._averager else self.strategy.mean
        mean = self._subspace.decode(mean) if self._subspace else mean
        arrays = copy_state({"parameters": mean, **self._normaliser.state})
        return EvaluatedPolicy(arrays, generation)

    def get_tasks(self, generation: int) -> list[Task]:
        """Return the unrandomized tasks at the current fidelity level."""
        return self._problem.get_tasks(self.fidelity.level, generation)

    def ask(self, generation: int) -> Batch:
        """Return the members' episodes. The run's `generation` determines their seeds."""
        config, strategy = self.config, self.strategy
        if self._is_adaptive:  # so that its episodes do not depend on when other searches run
            generation = self.age + (self.restart_count << 32)
        if config.vary:
            tasks = self._problem.sample_tasks(Stream.DRAWS, generation, config.draws)
        else:
            tasks = self.get_tasks(generation)
        members_per_seed = strategy.members_per_seed or 1 + strategy.mirrored
        members_per_seed = strategy.population if config.common_seeds else members_per_seed
        shape = (math.ceil(strategy.population / members_per_seed), len(tasks), config.episodes)
        seeds = draw_episode_seeds(config.seed, Stream.SEARCH, generation, math.prod(shape))
        if self._whitening:
            self._whitening.set_preconditioner(self.age)
        members = strategy.ask()
        members = SubspacePopulation(members, self._subspace) if self._subspace else members
        return Batch(
            members.build,
            tasks,
            seeds.reshape(shape).repeat(members_per_seed, axis=0)[: strategy.population],
            self._normaliser.state["mean"],
            self._normaliser.state["scale"],
            self.horizon.get_length(self.age),
            self._updates_normaliser,
            members if isinstance(members, LowRankPopulation) else None,
            samples_inputs=bool(self._whitening and self._whitening.is_active(self.age)),
        )

    def update_strategy(self, batch: Batch, records: Records) -> SearchRecord:
        """Tell the strategy its members' fitnesses. This changes no other component."""
        config, strategy = self.config, self.strategy
        strength = float(self._shaping_strength)
        task_fitness = compute_mean(
            transform_returns(config, self._problem, batch, records, strength)
        )
        fitness = aggregate_tasks(task_fitness, config.aggregate)
        record: SearchRecord = {"sigma": strategy.spread, "restarts": self.restart_count}
        record |= {"search": 0, "cheap_substeps": self.fidelity.level.key}
        if self.lagrangian:
            fitness = self.lagrangian.penalize_fitness(fitness, records)
        strategy.tell(fitness)
        return record | summarize_fitness(fitness, task_fitness, len(self._problem.names))

    def update_components(
        self, batch: Batch, records: Records, moments: Ints, record: SearchRecord
    ) -> None:
        """Complete the generation for which `update_strategy` returned `record`."""
        if self.lagrangian:
            self.lagrangian.update()
        if self._updates_normaliser:
            self._normaliser.update(moments)
        if self._whitening and batch.samples_inputs:
            self._whitening.update(moments)
        self.is_flat[()] = record["best_fitness"] == record["worst_fitness"] or (
            not self.config.common_seeds
            and is_flat_within_groups(record["fitness"], batch.seeds[:, 0, 0])
        )
        progress = record["mean_fitness"]
        if self._is_adaptive:  # a longer horizon alone must not count as progress
            progress /= min(batch.horizon, self._problem.step_limit or batch.horizon)
        self.stagnation.update(progress)
        if self._is_adaptive and self.horizon.adapt(batch.horizon, records, bool(self.is_flat)):
            self.stagnation.reset()
        if self.restart_count > record["restarts"]:  # the strategy converged, and restarted itself
            self._reset_components()
        elif self._averager:
            self._averager.update(self.strategy.mean, self.age)

    def compare_fidelity(
        self, approximate_samples: Floats, exact_samples: Floats, threshold: float | None
    ) -> None:
        """Move to a finer fidelity level if one policy's returns on the two levels disagree."""
        level = self.fidelity.level
        self.fidelity.compare(approximate_samples, exact_samples, threshold)
        if self.fidelity.level != level:
            self.stagnation.reset()  # fitness has a new scale

    def relax_heuristics(self, score: float, records: Records) -> list[tuple[str, str]]:
        """Weaken the heuristics that can explain the stalled `score` of these whole episodes.

        Return a (kind, text) note for each.
        """
        config, notes = self.config, []
        cause = f"the true score of search {self.restart_count} does not follow its fitness, so"
        if self.horizon.relax(self.age, score, records["steps"].mean()):
            notes.append(("horizon", f"{cause} its horizon grows faster"))
        limits = [
            x or self.horizon.step_limit for x in self._problem.get_step_limits(self.get_tasks(0))
        ]
        ends_early = compute_early_end_fraction(records, limits) > 0
        if ends_early and (config.toll or config.keep_bonus < 1):
            self._shaping_strength *= SHAPING_DECAY
            notes.append(("toll", f"{cause} --toll and --keep-bonus have less effect"))
        return notes

    def anneal(self) -> None:
        """Reduce the noise of `auto`'s steps, which may be what limits the score."""
        if isinstance(self.strategy, Auto) and not self.is_flat:
            self.strategy.anneal()

    def refine_if_stagnant(self) -> None:
        is_stagnant = 0 < self.config.refine_after <= self.stagnation.stagnant_generations
        if is_stagnant and self.fidelity.level.is_coarse:
            self.fidelity.leave_coarse_levels()
            self.stagnation.reset()

    def restart(self, restart_count: int | None = None, mean: Floats | None = None) -> None:
        """Restart the strategy and the components. The arguments are `Strategy.restart`'s."""
        self.strategy.restart(restart_count, mean)
        self._reset_components()

    def _reset_components(self) -> None:
        restore_state(self._normaliser.state, self._origin)
        self.fidelity.reset()
        self.stagnation.reset()
        if self._averager:
            self._averager.update(self.strategy.mean, 0)
        if self._whitening:
            self._whitening.reset()
        if self.lagrangian:
            self.lagrangian.reset()
