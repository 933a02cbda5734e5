"""Gymnasium environments and a policy model as a `Problem`."""

import itertools
import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Space, flatdim

from mpi_es.arrays import Floats, Ints
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.policies.convolutional_model import ConvolutionalModel
from mpi_es.policies.factory import create_model
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.module_model import ModuleModel
from mpi_es.policies.move_scorer import MoveScorer
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.normaliser import CLIP, Normaliser
from mpi_es.policies.spaces import list_ignored_entries, remove_text_entries, require_same_spaces
from mpi_es.problems.backends.base import Episodes, Poll
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.blocks import BlockRunner
from mpi_es.problems.environment import Environment
from mpi_es.problems.fidelity import EXACT, FidelityLevel, create_fidelity_levels
from mpi_es.problems.records import MAX_EPISODE_STEPS
from mpi_es.problems.startup_checks import find_descriptor_size, select_backend
from mpi_es.problems.trials import TrialRunner
from mpi_es.problems.vary_check import require_effects
from mpi_es.seeds import Stream, create_generator
from mpi_es.tasks.randomization import NOMINAL_SAMPLE

SEARCH_STEP_LIMIT = 1000  # for an environment that has no step limit, and may never end
MAX_TRIAL_DIM = 10_000


class ControlProblem(Problem):
    policy_model: PolicyModel

    def __init__(
        self,
        config: Config,
        collects_descriptors: bool = False,
        checks_vary: bool = True,
        saved_model: PolicyModel | None = None,
        previous_model: PolicyModel | None = None,
    ) -> None:
        """With `checks_vary`, `prepare` rejects a `--vary` name that has no effect."""
        self._config, self.names = config, list(config.env)
        self._collects_descriptors, self._checks_vary = collects_descriptors, checks_vary
        with ExitStack() as stack:
            self.environments = [
                stack.enter_context(closing(Environment(name, config.env_arg, config.draws + 2)))
                for name in config.env
            ]
            self._randomizers = [
                e.create_randomizer(config.vary) for e in self.environments if config.vary
            ]
            self.policy_model = model = _create_model(config, self.environments, saved_model)
            if isinstance(model, ModuleModel) and isinstance(previous_model, ModuleModel):
                model.reuse_module(previous_model)
            self.dim, self.observation_size = model.dim, model.observation_size
            self._validate_settings()
            stack.enter_context(model.limit_threads())
            self._blocks = stack.enter_context(closing(BlockRunner(self.environments)))
            self._exit_stack = stack.pop_all()
        for environment in self.environments:
            environment.set_policy_model(model)
            if environment.has_unbounded_episodes:
                self.search_step_limit = SEARCH_STEP_LIMIT
        self.step_limit = self.environments[0].step_limit
        self.low_rank_block_size = config.block_size or 1

    def prepare(self) -> list[str]:
        model = self.policy_model
        if model.action_kernel and model.dim <= MAX_TRIAL_DIM:
            return self._check_environments()
        # Trials check the environment, so a linear policy can substitute for an expensive one.
        trial_model = NetworkModel("linear", (), True, model.observation_space, model.action_space)
        self._set_policy_model(trial_model)
        notes = self._check_environments()
        self._set_policy_model(model)
        return notes + model.prepare(self._config.perturbation_rank)

    def _set_policy_model(self, model: PolicyModel) -> None:
        for environment in self.environments:
            environment.set_policy_model(model)

    def _check_environments(self) -> list[str]:
        config, model, notes = self._config, self.policy_model, []
        can_compile = config.rollout == "auto"
        if can_compile and not (model.action_kernel or config.perturbation_rank):
            can_compile = False
            notes.append("the Gymnasium back end is used: the policy has no compiled kernel")
        runners = [TrialRunner(environment, config) for environment in self.environments]
        for environment, runner in zip(self.environments, runners, strict=True):
            if environment.has_unbounded_episodes:
                notes.append(
                    f"{environment.name} has no step limit. Search episodes end after "
                    f"{SEARCH_STEP_LIMIT:,} steps unless evaluation episodes end later, and those "
                    f"are truncated at {MAX_EPISODE_STEPS:,} (max_episode_steps sets a limit)"
                )
            if ignored := list_ignored_entries(environment.env.observation_space):
                notes.append(
                    f"the policy ignores the text in {environment.name}'s observations: "
                    + ", ".join(ignored)
                )
            notes += select_backend(runner, can_compile)
        if config.vary and self._checks_vary:
            for runner, randomizer in zip(runners, self._randomizers, strict=True):
                require_effects(runner, randomizer)
        if self._collects_descriptors:
            self.descriptor_size = _find_common_descriptor_size(runners)
        names = {"compiled" if e.is_compiled else "Gymnasium" for e in self.environments}
        self.backend_name = " and ".join(sorted(names))
        if config.cheap_substeps and self.backend_name == "compiled" and model.action_kernel:
            from mpi_es.tasks.mujoco.approximate import count_dynamics_evaluations

            exact_count = count_dynamics_evaluations(self.environments[0].env.unwrapped)
            self.fidelity_levels = create_fidelity_levels(config.to_dict(), exact_count)
        return notes

    def create_initial_parameters(self, rng: np.random.Generator) -> Floats:
        return self.policy_model.create_initial_parameters(rng)

    def create_normaliser(self) -> Normaliser:
        epsilon, groups = self.policy_model.observation_epsilon, self.policy_model.scale_groups
        return Normaliser(self.observation_size, self._config.input_weights, epsilon, groups)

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

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        moments = moments if batch.updates_normaliser or batch.samples_inputs else moments[:0]
        if batch.low_rank is not None:
            return self._blocks.run_episodes(batch, start_index, stop_index, moments, poll)
        _, task_count, episode_count = batch.seeds.shape
        parameters, rows = batch.build_parameters(start_index, stop_index)
        seeds = batch.seeds.ravel()[start_index:stop_index]
        shared = batch.mean, batch.scale, batch.horizon, moments, self.descriptor_size
        next_task_index = start_index - start_index % episode_count + episode_count
        boundaries = range(next_task_index, stop_index, episode_count) if task_count > 1 else ()
        records = []
        for start, stop in itertools.pairwise([start_index, *boundaries, stop_index]):
            task = batch.tasks[start // episode_count % task_count]
            part = slice(start - start_index, stop - start_index)
            episodes = Episodes(parameters, rows[part], seeds[part], *shared)
            records.append(self.environments[task.env_index].run_episodes(task, episodes, poll))
        return records[0] if len(records) == 1 else np.concatenate(records)

    def close(self) -> None:
        self._exit_stack.close()

    def _validate_settings(self) -> None:
        config, name = self._config, self.names[0]
        if len(config.input_weights) > self.observation_size:
            raise UserError(
                f"--input-weights has {len(config.input_weights)} numbers, and an observation of "
                f"{name} has {self.observation_size}. Give at most that many."
            )
        if config.cheap_substeps and not hasattr(self.environments[0].env.unwrapped, "frame_skip"):
            raise UserError(f"--cheap-substeps needs a MuJoCo task, not {name}. Remove it.")


def _find_common_descriptor_size(runners: Sequence[TrialRunner]) -> int:
    sizes = {runner.environment.name: find_descriptor_size(runner) for runner in runners}
    if len(set(sizes.values())) > 1:
        raise UserError(f"expected descriptors of one length in all environments, got {sizes}.")
    return max(sizes.values())


def _create_model(
    config: Config, environments: Sequence[Environment], saved_model: PolicyModel | None
) -> PolicyModel:
    first = environments[0]
    for other in environments:
        require_same_spaces(first.env, first.name, other.env, other.name)
    spaces = remove_text_entries(first.env.observation_space), first.env.action_space
    for kind, space in zip(("observation", "action"), spaces, strict=True):
        if not flatdim(space):
            fix = "an actuator" if kind == "action" else "an input"
            raise UserError(f"the {kind} space of {first.name} is empty: {space}. Add {fix}.")
    if not first.env.metadata.get("scores_moves"):
        return _create_network_model(config, spaces, saved_model)
    if config.policy != "linear" or config.bias or config.normalise or config.input_weights:
        raise UserError(
            f"the policy of {first.name} is a linear value function of unscaled features. "
            "Use --policy linear --no-bias --no-normalise, and no --input-weights."
        )
    return MoveScorer(*spaces)


def _create_network_model(
    config: Config, spaces: tuple[Space, Space], saved_model: PolicyModel | None
) -> PolicyModel:
    """A saved policy acts as it was trained only with the `clip` and `seed` of its model."""
    clip = CLIP if config.normalise else saved_model.clip if saved_model else math.inf
    seed = int(create_generator(config.seed, Stream.WEIGHTS).integers(2**32))
    seed = saved_model.seed if isinstance(saved_model, ModuleModel) else seed
    model = create_model(
        config.policy, config.hidden, config.bias, spaces, config.policy, clip, seed
    )
    if isinstance(model, ConvolutionalModel) and isinstance(saved_model, ConvolutionalModel):
        return replace(model, frame_version=saved_model.frame_version)
    return model
