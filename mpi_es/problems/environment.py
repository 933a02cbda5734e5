"""One environment of a run: an open instance, with its back end, for each recent task."""

import copy
import functools
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium

from mpi_es.arrays import Floats
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.spaces import require_same_spaces
from mpi_es.problems.backends.base import NO_LIMIT, Episodes, Poll, RolloutBackend
from mpi_es.problems.backends.compiled import CompiledBackend
from mpi_es.problems.backends.gymnasium import GymnasiumBackend
from mpi_es.problems.batch import Task
from mpi_es.problems.metrics import NO_METRICS, MetricLayout
from mpi_es.problems.records import MAX_EPISODE_STEPS, Status
from mpi_es.references import load_object
from mpi_es.tasks import environments
from mpi_es.tasks.compiled import UnsupportedTaskError, create_simulator
from mpi_es.tasks.randomization import DomainRandomizer, ModelScaler
from mpi_es.tasks.vector import FirstEnvironment, VectorSimulator

Approximation = tuple[int, str] | None  # fidelity key and integrator; None is exact physics


class InstanceKey(NamedTuple):
    sampled_arguments: tuple[tuple[str, float], ...] = ()
    approximation: Approximation = None
    size: int = 1  # of a vector environment


_NOMINAL_KEY = InstanceKey()
VECTOR_SIZE_COUNT = 4  # further open instances, since evaluations use smaller vector environments


@dataclass
class _Instance:
    env: gymnasium.Env
    scaler: ModelScaler
    backend: RolloutBackend | None = None


class Environment:
    policy_model: PolicyModel  # set before the first episode

    def __init__(
        self, name: str, arguments: Mapping[str, Any], cache_size: int, is_vector: bool = False
    ) -> None:
        """Besides the nominal instance, up to `cache_size` modified ones stay open.

        If it `is_vector`, each instance is a `FirstEnvironment`. Trials use it like any other.
        """
        self.name, self._arguments, self.is_vector = name, dict(arguments), is_vector
        self._cache_size = cache_size + VECTOR_SIZE_COUNT * is_vector
        self._instances: OrderedDict[InstanceKey, _Instance] = OrderedDict()
        self.is_compiled = False
        self.metric_layout = NO_METRICS
        self._is_copy = False  # a copy only steps episodes, which needs no kernel of the policy
        env = self.env
        self.step_limit = environments.get_step_limit(env)
        always_terminates = env.metadata.get("ends_by_itself")
        self.has_unbounded_episodes = self.step_limit is None and not always_terminates
        self._survival_bonus = environments.get_survival_bonus(env)
        self.skips_finished_episodes = (
            not isinstance(env, FirstEnvironment) or env.simulator.skips_finished_episodes
        )

    @property
    def env(self) -> gymnasium.Env:
        """The instance with the run's own arguments."""
        return self._get_instance(_NOMINAL_KEY).env

    def create_randomizer(self, ranges: Mapping[str, tuple[float, float]]) -> DomainRandomizer:
        env = self.env
        if environments.is_factory(self.name):
            return DomainRandomizer(env, load_object(self.name, "env"), self._arguments, ranges)
        base = env.simulator.env if isinstance(env, FirstEnvironment) else env
        arguments = base.spec.kwargs if base.spec else {}
        return DomainRandomizer(env, type(base.unwrapped), arguments, ranges)

    def get_survival_bonus(self, task: Task) -> float:
        return dict(task.sample.arguments).get("healthy_reward", self._survival_bonus)

    def run_episodes(
        self, task: Task, episodes: Episodes, poll: Poll, truncation_limit: int = NO_LIMIT
    ) -> Floats:
        horizon, status = self.limit_horizon(episodes.horizon, truncation_limit)
        if status:
            episodes = episodes._replace(horizon=horizon, horizon_status=status.value)
        try:
            return self.get_backend(task).run_episodes(episodes, poll)
        except BaseException:
            self.discard_instance(task)
            raise

    def limit_horizon(self, horizon: int, truncation_limit: int) -> tuple[int, Status]:
        """Return the step count that ends an episode, and the status of one that reaches it."""
        truncation_limit = min(truncation_limit, MAX_EPISODE_STEPS)
        if self.has_unbounded_episodes and horizon >= truncation_limit:
            return truncation_limit, Status.TRUNCATED
        return horizon, Status.COMPLETED

    def create_copy(self) -> "Environment":
        """The same environment and back end, with instances of its own."""
        other = copy.copy(self)
        other._instances, other._is_copy = OrderedDict(), True
        return other

    def set_policy_model(self, model: PolicyModel) -> None:
        if model is getattr(self, "policy_model", None):
            return
        self.policy_model = model
        self._discard_backends()

    def set_metric_layout(self, layout: MetricLayout) -> None:
        self.metric_layout = layout
        self._discard_backends()

    @contextmanager
    def substitute_model(self, model: PolicyModel) -> Iterator[None]:
        original = self.policy_model
        self.set_policy_model(model)
        try:
            yield
        finally:
            self.set_policy_model(original)

    def get_backend(self, task: Task) -> RolloutBackend:
        key = _get_instance_key(task)
        instance = self._get_instance(key)
        if instance.backend is None:
            instance.backend = self._create_backend(instance.env, key)
        instance.scaler.apply(task.sample.factors)
        return instance.backend

    def get_simulator(self, task: Task, size: int) -> VectorSimulator:
        """Return the instance of a vector environment that has `size` sub-environments."""
        key = _get_instance_key(task)._replace(size=size)
        env = self._get_instance(key).env
        assert isinstance(env, FirstEnvironment)
        if env.simulator.is_usable:
            return env.simulator
        self._discard_instance(key)
        return self.get_simulator(task, size)

    def create_compiled_backend(
        self, env: gymnasium.Env, approximation: Approximation = None
    ) -> CompiledBackend:
        """Raises `UnsupportedTaskError` if the environment needs the Gymnasium back end."""
        if environments.is_factory(self.name):
            raise UnsupportedTaskError("a factory may modify the environment in any way")
        simulator = create_simulator(env)
        if approximation:
            from mpi_es.tasks.mujoco.approximate import apply_approximate_physics

            simulator = apply_approximate_physics(simulator, env.unwrapped, *approximation)
        step_limit = environments.get_step_limit(env)
        return CompiledBackend(simulator, self.policy_model, step_limit, self.metric_layout)

    def discard_instance(self, task: Task) -> None:
        """An exception can leave state that `reset` does not clear, so the instance is replaced."""
        self._discard_instance(_get_instance_key(task))

    def reopen(self) -> None:
        """Replace the instances of an environment that is not compiled by an unused one."""
        if not self.is_compiled:
            self.close()
            self._get_instance(_NOMINAL_KEY)

    def close(self) -> None:
        with ExitStack() as stack:  # closes the others even if one raises
            while self._instances:
                stack.callback(self._instances.popitem()[1].env.close)

    def _discard_instance(self, key: InstanceKey) -> None:
        if instance := self._instances.pop(key, None):
            with suppress(Exception):  # must not hide the original exception
                instance.env.close()

    def _discard_backends(self) -> None:
        for instance in self._instances.values():
            instance.backend = None

    def _get_instance(self, key: InstanceKey) -> _Instance:
        instances = self._instances
        if key in instances:
            instances.move_to_end(key)
            return instances[key]
        modified_keys = [other for other in instances if other != _NOMINAL_KEY]
        if key != _NOMINAL_KEY and len(modified_keys) >= self._cache_size:
            instances.pop(modified_keys[0]).env.close()  # the least recently used
        env = self._make_env(key)
        instances[key] = _Instance(env, ModelScaler(env))
        return instances[key]

    def _make_env(self, key: InstanceKey) -> gymnasium.Env:
        arguments = self._arguments | dict(key.sampled_arguments)
        return environments.make_environment(self.name, arguments, key.size * self.is_vector)

    def _create_backend(self, env: gymnasium.Env, key: InstanceKey) -> RolloutBackend:
        sampled_arguments, approximation, _ = key
        if sampled_arguments:
            keywords = " ".join(f"{name}={value:g}" for name, value in sampled_arguments)
            require_same_spaces(self.policy_model, self.name, env, f"its sample with {keywords}")
        if self.is_compiled and (self._is_copy or self.policy_model.action_kernel):
            with suppress(UnsupportedTaskError):  # raised for an unsupported sampled argument
                return self.create_compiled_backend(env, approximation)
        make_episode_env = None
        if environments.has_persistent_box2d_world(env):
            make_episode_env = functools.partial(self._make_env, key)
        return GymnasiumBackend(env, self.policy_model, self.metric_layout, make_episode_env)


@contextmanager
def open_environments(config: Config) -> Iterator[list[Environment]]:
    """Yield a run's environments. They are closed only if the block raises."""
    names = {environments.is_vector(name, config.rollout): name for name in config.env}
    if len(names) > 1:
        raise UserError(
            f"{names[True]} is a vector environment, and {names[False]} is not. "
            "Give --env environments of one kind."
        )
    arguments = config.env_arg, config.draws + 2, True in names
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Environment(name, *arguments))) for name in config.env]
        stack.pop_all()


def _get_instance_key(task: Task) -> InstanceKey:
    approximation = (task.fidelity_key, task.integrator) if task.fidelity_key else None
    return InstanceKey(task.sample.arguments, approximation)
