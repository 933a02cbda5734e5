"""Chooses a run's strategy. docs/settings.md states the rules for users."""

from mpi_es.config.parsing import Overrides
from mpi_es.config.schema import STRATEGY_SETTINGS, Config
from mpi_es.errors import UserError
from mpi_es.planning.large_policy import is_large_policy
from mpi_es.planning.preset_files import has_budget_table, has_open_ended_budget
from mpi_es.planning.resolver import OBJECTIVE_DEFAULTS
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.network_model import NetworkModel
from mpi_es.storage.reader import Run
from mpi_es.strategies.auto import Auto
from mpi_es.strategies.loading import is_auto

GENERAL_ALGO = "nes"  # for the policies and the settings that `auto` does not support
MODULE_ALGO = "ars"  # it steps along z-scores, and stores no vector but the mean


def choose_strategy(specified: Overrides, draft: Config, model: PolicyModel | None) -> str:
    """`draft` has the preset's `algo` unless one is specified. An objective has no `model`."""
    if "algo" in specified and not is_auto(draft.algo):
        return draft.algo
    if draft.module:
        return MODULE_ALGO
    if model is None:
        return OBJECTIVE_DEFAULTS["algo"]
    if draft.perturbation_rank or is_large_policy(draft, model.dim):
        return GENERAL_ALGO
    fallback = GENERAL_ALGO if is_auto(draft.algo) else draft.algo
    if not isinstance(model, NetworkModel):
        return fallback
    if "algo" in specified:
        if restart_count := specified.get("restarts"):
            raise UserError(
                f"--restarts is {restart_count}, which auto does not support. Use --restart-after."
            )
        return draft.algo
    return Auto.name if _prefers_auto(specified, draft) and _suits_auto(specified) else fallback


def _prefers_auto(specified: Overrides, draft: Config) -> bool:
    if is_auto(draft.algo):
        return True
    if draft.warm_start:  # a preset's strategy is not tuned for the policy that `auto` chose
        return Run(draft.warm_start).config["algo"] == Auto.name
    return has_budget_table(draft.preset or "none") and has_open_ended_budget(specified)


def _suits_auto(specified: Overrides) -> bool:
    """Return False if `auto` would reject a specified setting."""
    other_names = set(STRATEGY_SETTINGS) - Auto.resolve(dim=1).keys()
    has_sigma_vector = isinstance(specified.get("sigma"), tuple)
    return other_names.isdisjoint(specified) and not (has_sigma_vector or specified.get("restarts"))
