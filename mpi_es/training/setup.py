"""From the user's settings, or a saved run's, to a resolved config and its problem."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from mpi_es.callbacks.tensorboard import require_tensorboard
from mpi_es.config import resolver
from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import Overrides, parse
from mpi_es.config.preset_files import get_budget_notes, has_own_policy
from mpi_es.config.schema import MUTABLE_ON_RESUME_SETTINGS, Config
from mpi_es.errors import UserError
from mpi_es.policies.factory import load_model
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.module_model import ModuleModel
from mpi_es.problems.base import Problem
from mpi_es.problems.factory import create_problem
from mpi_es.problems.fidelity import get_fidelity_notes, get_prepared_settings
from mpi_es.references import OBJECT_SETTINGS, Reference
from mpi_es.strategies.registry import load_strategy_class
from mpi_es.tasks.environments import get_reward_threshold, resolve_id
from mpi_es.training.auto.calibration import (
    CALIBRATED_SETTINGS,
    calibrate_settings,
    describe_choices,
)
from mpi_es.training.auto.delegation import get_delegation
from mpi_es.training.large_policy import find_block_conflict, get_implied_settings
from mpi_es.training.memory import require_memory, require_shared_state_memory
from mpi_es.training.pretrained import calibrate_sigma, get_module_settings, is_refinement
from mpi_es.training.strategy_setup import resolve_strategy
from mpi_es.training.warm_start import inherit_settings, load_saved_model, reduce_step_sizes

RUN_CRITERIA = {"generations", "steps", "target"}  # unlike `time_limit`, these span launches
RunOnce = Callable[[Callable[[], Any]], Any]


class Setup(NamedTuple):
    config: Config
    problem: Problem
    notes: list[str]
    calibrated: tuple[str, ...] = ()  # the settings that come from measurements

    def require_resources(self, ranks_on_node: int) -> None:
        if self.config.perturbation_rank:
            require_shared_state_memory(self.config, self.problem, ranks_on_node)
        else:
            require_memory(self.config, self.problem.dim, ranks_on_node)
        if self.config.tensorboard:
            require_tensorboard()

    def prepare(self) -> "Setup":
        """Compile and check the back ends, which decides the available fidelity levels."""
        notes = self.problem.prepare()
        config = replace(self.config, **get_prepared_settings(self.problem.fidelity_levels))
        if load_strategy_class(config.algo).is_self_tuning:
            notes += describe_choices(config, self.calibrated)
        return self._replace(config=config, notes=self.notes + notes)


def resolve_config(overrides: Overrides) -> tuple[Config, list[str]]:
    """Fill in every setting but the strategy's: the environments' versions, and the preset."""
    overrides, notes, threshold = inherit_settings(overrides), [], None
    if "objective" not in overrides:
        names = resolver.get_environments(overrides)
        ids = tuple(map(resolve_id, names))
        notes += [f"{a} means {b}" for a, b in zip(names, ids, strict=True) if a != b]
        overrides, threshold = overrides | {"env": ids}, get_reward_threshold(ids[0])
    config = resolver.resolve_settings(overrides, threshold)
    return config, notes


def resolve_setup(
    overrides: Overrides, rank_count: int = 1, run_once: RunOnce = lambda function: function()
) -> Setup:
    """`run_once` gives every rank one rank's result, since measurements may differ between them."""
    config, problem, notes = _create_problem(overrides)
    calibrated: Overrides = {}
    user_settings = overrides
    if not config.objective and load_strategy_class(config.algo).is_self_tuning:
        with closing(problem):
            overrides = _get_specified_settings(config, overrides)
            calibrated = run_once(partial(calibrate_settings, config, problem, overrides))
        config, problem, _ = _create_problem(overrides | calibrated)
    elif (config.block_size or 1) > 1:
        with _close_on_error(problem):
            note = run_once(
                partial(find_block_conflict, config, problem, "block_size" in overrides)
            )
        if note:
            problem.close()
            config, problem, _ = _create_problem(
                overrides | {"block_size": 1}, problem.policy_model
            )
            notes.append(note)
    with _close_on_error(problem):
        if isinstance(model := problem.policy_model, ModuleModel) and model.is_user_module:
            model.require_searchable()
        if is_refinement(vars(config), problem):
            notes.append(
                f"{config.policy} is pretrained, so it gets raw observations and small "
                "perturbations. For an untrained module, use --normalise"
            )
            if "sigma" not in overrides:
                calibrated = run_once(partial(calibrate_sigma, config, problem))
                config = replace(config, strategy_values=config.strategy_values | calibrated)
        rank_count = 1 if "population" in user_settings else rank_count
        config, strategy_notes = resolve_strategy(config, problem.dim, rank_count)
    config = reduce_step_sizes(config, overrides)
    notes += get_fidelity_notes(user_settings, vars(config))
    notes += get_budget_notes(config, user_settings)
    return Setup(config, problem, notes + strategy_notes, tuple(calibrated))


def _create_problem(
    overrides: Overrides, previous_model: PolicyModel | None = None
) -> tuple[Config, Problem, list[str]]:
    """`previous_model` holds a user's module, so that its factory is called only once."""
    config, notes = resolve_config(overrides)
    problem = create_problem(
        config, saved_model=load_saved_model(config), previous_model=previous_model
    )
    with _close_on_error(problem):
        delegation = get_delegation(overrides, config, problem)
        implied = delegation or get_implied_settings(overrides, config, problem)
        implied = implied or get_module_settings(inherit_settings(overrides), problem)
    if not implied:
        return config, problem, notes
    problem.close()
    config, problem, notes = _create_problem(overrides | implied, problem.policy_model)
    if delegation and "algo" in overrides:
        notes.append(f"auto uses {config.algo} for this kind of problem or policy")
    return config, problem, notes


def _get_specified_settings(config: Config, overrides: Overrides) -> Overrides:
    """`overrides`, with what a warm start implies, and with the preset's calibrated settings."""
    values, defaults = config.to_dict(), Config().to_dict()
    from_preset = {x: values[x] for x in CALIBRATED_SETTINGS if values.get(x) != defaults.get(x)}
    if has_own_policy(values["preset"], overrides):
        from_preset["policy"] = config.policy
    return from_preset | inherit_settings(overrides) | {"algo": config.algo}


def restore_setup(
    stored: dict[str, Any], changes: Overrides, dim: int, architecture: str | None = None
) -> Setup:
    """A saved run's setup. Specifying any of RUN_CRITERIA replaces all three."""
    previous = parse(stored)
    objects = {name for name in changes.keys() & OBJECT_SETTINGS if _is_object(changes[name])}
    if fixed := changes.keys() - MUTABLE_ON_RESUME_SETTINGS - objects:
        raise UserError(
            f"a resumed run keeps its {format_flag(min(fixed))}. Use --warm-start for a new one."
        )
    settings = previous | changes
    if not RUN_CRITERIA.isdisjoint(changes):
        settings = {name: x for name, x in previous.items() if name not in RUN_CRITERIA} | changes
        if previous.get("restart_after", 0) == _get_default_restart_after(previous):
            settings["restart_after"] = _get_default_restart_after(settings)
    config = Config(**settings)
    saved_model = load_model(architecture) if architecture else None
    with _close_on_error(
        create_problem(config, is_resumed=True, saved_model=saved_model)
    ) as problem:
        if problem.dim != dim:
            raise UserError(
                f"{problem.names[0]} now needs {problem.dim} parameters, and the run has {dim}. "
                "Restore the environment that it was trained on."
            )
    return Setup(config, problem, [])


def _get_default_restart_after(settings: Overrides) -> int:
    """A preset's restarts depend on whether there is a target."""
    others = {name: x for name, x in settings.items() if name != "restart_after"}
    return resolver.resolve_settings(others).restart_after


def _is_object(value: Any) -> bool:
    values = value if isinstance(value, tuple) else (value,)
    return any(isinstance(x, Reference) for x in values)


@contextmanager
def _close_on_error(problem: Problem) -> Iterator[Problem]:
    try:
        yield problem
    except BaseException:
        problem.close()
        raise
