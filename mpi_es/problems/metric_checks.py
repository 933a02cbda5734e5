"""Finds an environment's metrics at start-up, from the `info` of trial episodes."""

from collections.abc import Sequence
from functools import partial

from mpi_es.config.metric_values import MetricName
from mpi_es.errors import UserError
from mpi_es.problems.backends.checks import TRIAL_STEPS, create_trial_episodes
from mpi_es.problems.batch import Task
from mpi_es.problems.environment import Environment
from mpi_es.problems.metrics import (
    DESCRIPTOR_KEY,
    NO_METRICS,
    SUCCESS_KEY,
    InfoSizes,
    Metric,
    MetricLayout,
    create_layout,
    find_key,
    list_requested_names,
)
from mpi_es.problems.records import MAX_EPISODE_STEPS
from mpi_es.problems.settings import MetricSettings
from mpi_es.problems.trials import TrialRunner

# A key may appear only in an episode's last step, or only after a rare event.
TRIAL_HORIZONS = (TRIAL_STEPS, MAX_EPISODE_STEPS, *[1000] * 6)


def find_metrics(
    runners: Sequence[TrialRunner], settings: MetricSettings, collects_descriptors: bool
) -> MetricLayout:
    """Return the requested metrics, or else the descriptor if `collects_descriptors`."""
    names = list_requested_names(settings)
    if not (names or collects_descriptors):
        return NO_METRICS
    layouts = {
        runner.environment.name: _find_requested(runner, names)
        if names
        else _find_descriptor(runner)
        for runner in runners
    }
    first, *others = layouts.values()
    if any(layout.metrics != first.metrics for layout in others):
        sizes = {name: [x.size for x in layout.metrics] for name, layout in layouts.items()}
        noun = "metrics" if names else "descriptors"
        raise UserError(f"expected {noun} of one length in all environments, got {sizes}.")
    return first


def may_report_success(environment: Environment) -> bool:
    """A Python environment may report `is_success` in any episode, so no trial can rule it out."""
    return not environment.is_compiled or SUCCESS_KEY in _run_trial(environment, 0, 1)


def _find_requested(runner: TrialRunner, names: Sequence[MetricName]) -> MetricLayout:
    sizes = _find_info_sizes(runner, names, TRIAL_HORIZONS)
    return create_layout(names, sizes, f"the info of {runner.environment.name}'s steps")


def _find_descriptor(runner: TrialRunner) -> MetricLayout:
    sizes = _find_info_sizes(runner, [MetricName(DESCRIPTOR_KEY, "")], TRIAL_HORIZONS[:2])
    size = sizes.get(DESCRIPTOR_KEY)
    return MetricLayout([Metric(DESCRIPTOR_KEY, "last", size, is_implicit=True)] if size else [])


def _find_info_sizes(
    runner: TrialRunner, names: Sequence[MetricName], horizons: Sequence[int]
) -> InfoSizes:
    """Run an episode of a random policy for each of `horizons`, until all `names` have appeared."""
    environment = runner.environment

    def run_trial(index: int, attempt: int) -> InfoSizes:
        with runner.limit_time(episode_count=1):
            return _run_trial(environment, attempt * len(horizons) + index, horizons[index])

    sizes: dict[str, int] = {}
    for index in range(len(horizons)):
        sizes |= runner.run_check(partial(run_trial, index)) or {}
        if all(find_key(name, sizes) for name in names):
            break
    environment.reopen()  # so that no state of the trials reaches the run
    return sizes


def _run_trial(environment: Environment, seed: int, horizon: int) -> InfoSizes:
    episodes = create_trial_episodes(environment.policy_model, [seed], horizon)
    return environment.get_backend(Task(0)).find_info_sizes(episodes)
