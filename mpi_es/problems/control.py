"""Gymnasium environments and a policy model as a `Problem`."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.normaliser import Normaliser, create_moments
from mpi_es.policies.spaces import list_ignored_entries
from mpi_es.problems.backends.base import Episodes, Poll
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.blocks import BlockRunner, IdenticalMembers
from mpi_es.problems.environment import Environment
from mpi_es.problems.episode_order import InstanceIsolation
from mpi_es.problems.fidelity import EXACT, FidelityLevel, create_fidelity_levels
from mpi_es.problems.metric_checks import find_metrics, may_report_success
from mpi_es.problems.metrics import MetricLayout
from mpi_es.problems.startup_checks import select_backend
from mpi_es.problems.trials import TrialRunner
from mpi_es.problems.vary_check import require_effects
from mpi_es.seeds import Stream, create_generator
from mpi_es.tasks.randomization import NOMINAL_SAMPLE

SEARCH_STEP_LIMIT = 1000  # for an environment that has no step limit, and may never end
MAX_TRIAL_DIM = 10_000
MIN_WIDE_BLOCK_DIM = 500_000  # from here, the matrix products dominate a step


class ControlProblem(Problem):
    policy_model: PolicyModel

    def __init__(
        self,
        config: Config,
        environments: Sequence[Environment],
        model: PolicyModel,
        collects_descriptors: bool = False,
        checks_vary: bool = True,
    ) -> None:
        """With `checks_vary`, `prepare` rejects a `--vary` name that has no effect."""
        self._config, self.names = config, list(config.env)
        self._collects_descriptors, self._checks_vary = collects_descriptors, checks_vary
        self.environments, self.policy_model = environments, model
        self.dim, self.observation_size = model.dim, model.observation_size
        self._randomizers = [e.create_randomizer(config.vary) for e in environments if config.vary]
        if config.cheap_substeps and not hasattr(environments[0].env.unwrapped, "frame_skip"):
            raise UserError(
                f"--cheap-substeps needs a MuJoCo task, not {self.names[0]}. Remove it."
            )
        self._exit_stack, self._blocks = ExitStack(), BlockRunner(environments)
        for environment in environments:
            self._exit_stack.callback(environment.close)
        self._exit_stack.enter_context(model.limit_threads())
        self._exit_stack.callback(self._blocks.close)
        self.search_step_limit = get_search_step_limit(environments)
        self.step_limit = self.environments[0].step_limit
        # A block runs on one rank, which pays only if the network costs more than the environment.
        is_wide = model.dim >= MIN_WIDE_BLOCK_DIM and config.policy != "cnn"
        self.evaluates_in_blocks = is_wide and (config.block_size or 1) > 1
        self._isolation = InstanceIsolation(environments, self._blocks)

    def prepare(self) -> list[str]:
        model = self.policy_model
        if model.action_kernel and model.dim <= MAX_TRIAL_DIM:
            return self._check_environments()
        # Trials check the environment, so a linear policy can substitute for an expensive one.
        trial_model = NetworkModel("linear", (), True, model.observation_space, model.action_space)
        with ExitStack() as stack:
            for environment in self.environments:
                stack.enter_context(environment.substitute_model(trial_model))
            notes = self._check_environments()
        return notes + model.prepare(self._config.perturbation_rank)

    def _check_environments(self) -> list[str]:
        config, model, notes = self._config, self.policy_model, []
        runners = [TrialRunner(environment, config) for environment in self.environments]
        self._set_metric_layout(find_metrics(runners, config, self._collects_descriptors))
        for environment in self.environments:
            if environment.has_unbounded_episodes:
                notes.append(
                    f"{environment.name} has no step limit. Search episodes end after "
                    f"{SEARCH_STEP_LIMIT:,} steps unless evaluation episodes end later. The limit "
                    "of those grows with the search's steps (max_episode_steps sets a fixed one)"
                )
            if ignored := list_ignored_entries(environment.env.observation_space):
                notes.append(
                    f"the policy ignores the text in {environment.name}'s observations: "
                    + ", ".join(ignored)
                )
        notes += self._select_backends(runners)
        if not self._collects_descriptors and any(map(may_report_success, self.environments)):
            self._set_metric_layout(self.metric_layout.add_success())
        notes += self._check_repeatability(runners)
        if config.vary and self._checks_vary:
            for runner, randomizer in zip(runners, self._randomizers, strict=True):
                require_effects(runner, randomizer)
        if config.cheap_substeps and self.backend_name == "compiled" and model.action_kernel:
            from mpi_es.tasks.mujoco.approximate import count_dynamics_evaluations

            exact_count = count_dynamics_evaluations(self.environments[0].env.unwrapped)
            self.fidelity_levels = create_fidelity_levels(config.to_dict(), exact_count)
        return notes

    def _select_backends(self, runners: Sequence[TrialRunner]) -> list[str]:
        config, notes = self._config, []
        if config.rollout == "auto":
            if self.policy_model.action_kernel or config.perturbation_rank:
                notes = [note for runner in runners for note in select_backend(runner)]
            else:
                notes = ["the Gymnasium back end is used: the policy has no compiled kernel"]
        names = {"compiled" if e.is_compiled else "Gymnasium" for e in self.environments}
        self.backend_name = " and ".join(sorted(names))
        return notes

    def _check_repeatability(self, runners: Sequence[TrialRunner]) -> list[str]:
        checked = [runner for runner in runners if not runner.environment.is_compiled]
        return [note for runner in checked for note in self._isolation.add_check(runner)]

    def _set_metric_layout(self, layout: MetricLayout) -> None:
        self.metric_layout = layout
        for environment in self.environments:
            environment.set_metric_layout(layout)

    def create_initial_parameters(self, rng: np.random.Generator) -> Floats:
        return self.policy_model.create_initial_parameters(rng)

    def create_normaliser(self, input_weights: Sequence[float] | None = None) -> Normaliser:
        weights = self._config.input_weights if input_weights is None else input_weights
        epsilon, groups = self.policy_model.observation_epsilon, self.policy_model.scale_groups
        return Normaliser(self.observation_size, weights, epsilon, groups)

    def get_tasks(self, fidelity: FidelityLevel = EXACT, generation: int = 0) -> list[Task]:
        integrators = self._config.cheap_integrators if fidelity.is_coarse else ("rk4",)
        integrator = integrators[generation % len(integrators)]
        return [
            Task(env, NOMINAL_SAMPLE, fidelity.key, integrator) for env in range(len(self.names))
        ]

    def sample_tasks(self, stream: Stream, index: int, count: int) -> list[Task]:
        rng = create_generator(self._config.seed, stream, index)
        points = rng.random((count, len(self._config.vary)))
        randomizers = enumerate(self._randomizers)
        return [Task(env, randomizer.sample(x)) for env, randomizer in randomizers for x in points]

    def get_step_limits(self, tasks: Sequence[Task]) -> list[int | None]:
        return [self.environments[task.env_index].step_limit for task in tasks]

    def get_survival_bonuses(self, tasks: Sequence[Task]) -> Floats:
        return np.array(
            [self.environments[task.env_index].get_survival_bonus(task) for task in tasks]
        )

    def create_block_members(self, parameters: Floats) -> IdenticalMembers | None:
        if not self.evaluates_in_blocks:
            return None
        return IdenticalMembers(np.asarray(parameters, np.float32), self.policy_model.tensor_shapes)

    def get_block_size(self, batch: Batch) -> int | None:
        if batch.low_rank is not None:
            return self._config.block_size or 1
        return 1 if self._isolation.separates_episodes(batch.stream) else None

    def prepare_episodes(self, batch: Batch) -> list[str]:
        return self._isolation.prepare_episodes(batch.stream)

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        moments = moments if batch.updates_normaliser or batch.samples_inputs else moments[:0]
        if self._isolation.needs_new_instances(batch.stream):
            return np.concatenate(
                [self._run_in_new_instance(batch, i, poll) for i in range(start_index, stop_index)]
            )
        if batch.low_rank is not None:
            return self._blocks.run_episodes(batch, start_index, stop_index, moments, poll)
        return self._run_sequentially(
            self.environments, batch, start_index, stop_index, moments, poll
        )

    def close(self) -> None:
        self._exit_stack.close()

    def _run_in_new_instance(self, batch: Batch, index: int, poll: Poll) -> Floats:
        with self._isolation.open_new_instances() as copies:
            return self._run_sequentially(copies, batch, index, index + 1, create_moments(0), poll)

    def _run_sequentially(
        self,
        environments: Sequence[Environment],
        batch: Batch,
        start_index: int,
        stop_index: int,
        moments: Ints,
        poll: Poll,
    ) -> Floats:
        _, task_count, episode_count = batch.seeds.shape
        parameters, rows = batch.build_parameters(start_index, stop_index)
        seeds = batch.seeds.ravel()[start_index:stop_index]
        shared = batch.mean, batch.scale, batch.horizon, moments
        next_task_index = start_index - start_index % episode_count + episode_count
        boundaries = range(next_task_index, stop_index, episode_count) if task_count > 1 else ()
        records = []
        for start, stop in itertools.pairwise([start_index, *boundaries, stop_index]):
            task = batch.tasks[start // episode_count % task_count]
            part = slice(start - start_index, stop - start_index)
            episodes = Episodes(parameters, rows[part], seeds[part], *shared)
            environment = environments[task.env_index]
            records.append(environment.run_episodes(task, episodes, poll, batch.truncation_limit))
        return records[0] if len(records) == 1 else np.concatenate(records)


def get_search_step_limit(environments: Sequence[Environment]) -> int | None:
    return SEARCH_STEP_LIMIT if any(e.has_unbounded_episodes for e in environments) else None
