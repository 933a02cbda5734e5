"""Resolves a new run's settings in one pass: task, policy, strategy, and then their defaults.

Each step adds settings that the user did not specify, and none revises an earlier step.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import Config
from mpi_es.planning import resolver
from mpi_es.planning.calibration import CALIBRATED_SETTINGS, calibrate_settings
from mpi_es.planning.job_size import adapt_to_rank_count
from mpi_es.planning.large_policy import (
    check_block_size,
    get_image_settings,
    get_low_rank_settings,
    get_module_search_settings,
)
from mpi_es.planning.module_search import plan_module_search
from mpi_es.planning.preset_files import has_own_policy
from mpi_es.planning.pretrained import calibrate_sigma, get_module_settings, is_refinement
from mpi_es.planning.setup import Setup
from mpi_es.planning.strategy_choice import choose_strategy
from mpi_es.planning.vector_settings import describe_idle_ranks, get_vector_settings
from mpi_es.planning.warm_start import inherit_settings, load_saved_model, reduce_step_sizes
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.module_model import ModuleModel
from mpi_es.policies.spaces import remove_text_entries
from mpi_es.problems.base import Problem
from mpi_es.problems.environment import Environment, open_environments
from mpi_es.problems.factory import create_problem, get_control_problem_class
from mpi_es.problems.fidelity import get_fidelity_notes
from mpi_es.problems.module_objective import ModuleProblem
from mpi_es.problems.policy_model import create_policy_model
from mpi_es.strategies.loading import is_auto
from mpi_es.tasks.environments import get_reward_threshold, resolve_id

# Runs a function on one rank and gives every rank its result, as measurements may differ by rank.
RunOnce = Callable[[Callable[[], Any]], Any]


def resolve_setup(
    overrides: Overrides, rank_count: int = 1, run_once: RunOnce = lambda function: function()
) -> Setup:
    planner = Planner(overrides)
    if planner.get_config().module:
        config, problem = planner.plan_module(run_once)
    elif planner.get_config().objective:
        config, problem = planner.plan_objective()
    else:
        config, problem = planner.plan_control_problem(run_once)
    try:
        config = planner.calibrate_module(config, problem, run_once)
        config, strategy_notes = adapt_to_rank_count(config, problem.dim, rank_count, overrides)
    except BaseException:
        problem.close()
        raise
    config = reduce_step_sizes(config, planner.fixed_names)
    notes = planner.notes + get_fidelity_notes(overrides, vars(config)) + strategy_notes
    if problem.is_vector:
        notes += describe_idle_ranks(config, rank_count)
    return Setup(config, problem, notes, tuple(planner.calibrated))


class Planner:
    """Accumulates the settings that the user's imply, and the notes that explain them."""

    def __init__(self, overrides: Overrides) -> None:
        self.notes: list[str] = []
        self.calibrated: Overrides = {}
        self._implied: Overrides = {}
        self._specified = inherit_settings(overrides)
        self._reward_threshold = None
        if "objective" not in self._specified:
            names = resolver.get_environments(self._specified)
            ids = tuple(map(resolve_id, names))
            self.notes += [f"{a} means {b}" for a, b in zip(names, ids, strict=True) if a != b]
            self._specified = self._specified | {"env": ids}
            if self._specified.get("constraints"):  # they apply to whole episodes
                self._specified = {"horizon": 0} | self._specified
            self._reward_threshold = get_reward_threshold(ids[0])

    @property
    def fixed_names(self) -> set[str]:
        """The settings whose values a warm start must not reduce."""
        return self._specified.keys() | self._implied.keys() - self.calibrated.keys()

    def get_config(self) -> Config:
        """Return the preset, overridden by the settings so far. The strategy's are unresolved."""
        return resolver.resolve_settings(self._implied | self._specified, self._reward_threshold)

    def plan_objective(self) -> tuple[Config, Problem]:
        self._choose_strategy(None)
        return (config := self.get_config()), create_problem(config)

    def plan_module(self, run_once: RunOnce) -> tuple[Config, Problem]:
        self._choose_strategy(None)
        self._implied |= get_module_search_settings(self.get_config())
        with ExitStack() as cleanup:
            problem = cleanup.enter_context(closing(ModuleProblem(self.get_config())))
            plan = run_once(partial(plan_module_search, problem, self._specified))
            self.notes += plan.notes
            self.calibrated = plan.calibrated
            self._implied |= plan.calibrated
            self._specified = self._specified | plan.settings
            problem.config = self.get_config()
            problem.tensor_shapes, problem.module_size = plan.tensor_shapes, plan.module_size
            cleanup.pop_all()
        return problem.config, problem

    def plan_control_problem(self, run_once: RunOnce) -> tuple[Config, Problem]:
        draft = self.get_config()
        with open_environments(draft) as environments:
            space = remove_text_entries(environments[0].env.observation_space)
            self._implied |= get_image_settings(self._specified, space)
            saved_model = load_saved_model(draft)
            model = create_policy_model(self.get_config(), environments, saved_model)
            self._choose_strategy(model)
            # The strategy selects a table of the preset, which may change the policy's settings.
            model = create_policy_model(self.get_config(), environments, saved_model, model)
            config, is_vector = self.get_config(), environments[0].is_vector
            if is_vector:  # its blocks do not depend on the kind of noise
                config = replace(config, block_size=None)
            self._implied |= get_low_rank_settings(config, model)
            with model.limit_threads():
                self._implied |= get_module_settings(self._specified, model)
            self._check_blocks(environments, run_once)
            self._calibrate_auto(environments, run_once)
            config = self.get_config()
            model = create_policy_model(config, environments, saved_model, model)
            if is_vector:
                self._implied |= get_vector_settings(config, environments[0], self._specified)
                config = self.get_config()
            return config, get_control_problem_class(environments)(config, environments, model)

    def _choose_strategy(self, model: PolicyModel | None) -> None:
        algo = choose_strategy(self._specified, self.get_config(), model)
        if self._specified.get("algo", algo) != algo:
            self.notes.append(f"auto uses {algo} for this kind of problem or policy")
        self._specified = self._specified | {"algo": algo}

    def _check_blocks(self, environments: Sequence[Environment], run_once: RunOnce) -> None:
        config, is_specified = self.get_config(), "block_size" in self._specified
        check = partial(check_block_size, config, environments, is_specified)
        if (config.block_size or 1) > 1 and (note := run_once(check)):
            self._implied["block_size"] = 1
            self.notes.append(note)

    def _calibrate_auto(self, environments: Sequence[Environment], run_once: RunOnce) -> None:
        """The calibration keeps the preset's settings, as it does the specified ones."""
        if not is_auto((config := self.get_config()).algo):
            return
        values, defaults = config.to_dict(), Config().to_dict()
        kept = {x: values[x] for x in CALIBRATED_SETTINGS if values.get(x) != defaults.get(x)}
        if has_own_policy(values["preset"], self._specified):
            kept["policy"] = config.policy
        calibrate = partial(calibrate_settings, config, environments, kept | self._specified)
        self.calibrated = run_once(calibrate)
        self._implied |= kept | self.calibrated

    def calibrate_module(self, config: Config, problem: Problem, run_once: RunOnce) -> Config:
        """Return `config` with a sigma that suits a pretrained module, if it has one."""
        model = problem.policy_model
        if isinstance(model, ModuleModel) and model.is_user_module:
            model.require_searchable()
        if not is_refinement(vars(config), model):
            return config
        self.notes.append(
            f"{config.policy} is pretrained, so it gets raw observations and small "
            "perturbations. For an untrained module, use --normalise"
        )
        if "sigma" not in self._specified:
            self.calibrated = run_once(partial(calibrate_sigma, config, problem))
        return replace(config, strategy_values=config.strategy_values | self.calibrated)
