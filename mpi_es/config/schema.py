"""The flat `Config`, composed of the components' settings. Flags and keys derive from it."""

from dataclasses import field
from typing import Any

from mpi_es.callbacks.settings import OutputSettings
from mpi_es.config.fields import SettingsGroup, get_fields
from mpi_es.distributed.settings import ExecutorSettings
from mpi_es.evaluation.settings import EvaluationSettings
from mpi_es.policies.settings import PolicySettings
from mpi_es.problems.settings import (
    EnvironmentSettings,
    FidelitySettings,
    MetricSettings,
    ObjectiveSettings,
)
from mpi_es.search.settings import EpisodeHeuristicSettings, SearchSettings
from mpi_es.strategies.settings import StrategyChoice, StrategySettings
from mpi_es.training.settings import RunSettings, TerminationSettings

GROUPS = {  # the sections of --help
    "environment": get_fields(EnvironmentSettings),
    "objective": get_fields(ObjectiveSettings),
    "metrics and constraints": get_fields(MetricSettings),
    "policy": get_fields(PolicySettings),
    "strategy (unset: the preset's, or the strategy's own)": get_fields(
        StrategyChoice, StrategySettings
    ),
    "episodes and search heuristics": get_fields(SearchSettings, EpisodeHeuristicSettings),
    "approximate physics": get_fields(FidelitySettings),
    "termination (the first one met; specifying any replaces the preset's)": get_fields(
        TerminationSettings
    ),
    "evaluation": get_fields(EvaluationSettings),
    "job": get_fields(RunSettings, ExecutorSettings, OutputSettings),
}
SETTINGS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
CALLBACK_SETTINGS = tuple(get_fields(OutputSettings))
EVALUATION_SETTINGS = tuple(get_fields(EvaluationSettings))
STRATEGY_SETTINGS = tuple(get_fields(StrategySettings))
TERMINATION_SETTINGS = tuple(get_fields(TerminationSettings))
MUTABLE_ON_RESUME_SETTINGS = tuple(
    get_fields(TerminationSettings, ExecutorSettings, OutputSettings)
)
OBJECTIVE_ONLY = tuple(get_fields(ObjectiveSettings))
OBJECTIVE_PROBLEM = tuple(name for name in OBJECTIVE_ONLY if name != "start")
NETWORK_ONLY = ("perturbation_rank", "block_size")  # of a policy, or of an objective's module
ENVIRONMENT_ONLY = tuple(
    name
    for group in (EnvironmentSettings, PolicySettings, EpisodeHeuristicSettings, FidelitySettings)
    for name in get_fields(group)
    if name not in NETWORK_ONLY
)


class Config(
    EnvironmentSettings,
    ObjectiveSettings,
    MetricSettings,
    PolicySettings,
    StrategyChoice,
    SearchSettings,
    EpisodeHeuristicSettings,
    FidelitySettings,
    TerminationSettings,
    EvaluationSettings,
    RunSettings,
    ExecutorSettings,
    OutputSettings,
):
    """All settings of a run. Keywords that are not fields go to `strategy_values`."""

    strategy_values: dict[str, Any] = field(default_factory=dict)

    def __init__(self, strategy_values: dict[str, Any] | None = None, **values: Any) -> None:
        field_values = {
            name: values.pop(name) for name in values.keys() & self.__dataclass_fields__
        }
        merged = (strategy_values or {}) | values
        SettingsGroup.__init__(
            self,
            strategy_values={name: x for name, x in merged.items() if x is not None},
            **field_values,
        )

    @property
    def population(self) -> int | None:
        """The initial population; restarts may increase it."""
        return self.strategy_values.get("population")

    @property
    def sigma(self) -> float | tuple[float, ...] | None:
        return self.strategy_values.get("sigma")

    @property
    def episodes_per_member(self) -> int:
        return len(self.env) * (self.draws if self.vary else 1) * self.episodes

    def get_strategy_settings(self) -> dict[str, Any]:
        return dict(self.strategy_values)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings that are set, as the run file stores and `--config` reads them."""
        unused = ("strategy_values", *(ENVIRONMENT_ONLY if self.objective else OBJECTIVE_ONLY))
        values = dict.fromkeys(SETTINGS) | vars(self) | self.strategy_values
        return {name: x for name, x in values.items() if x is not None and name not in unused}
