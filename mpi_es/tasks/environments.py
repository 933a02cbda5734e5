"""Finds and makes environments, from a registered Gymnasium id or from a factory."""

import inspect
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.envs import registration
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from mpi_es.compat.ale_reset import avoid_rom_reloads
from mpi_es.compat.mujoco_library import import_mujoco, silence_mujoco
from mpi_es.errors import UserError, make_unknown_name_error
from mpi_es.references import Reference, import_user_module, load_object
from mpi_es.tasks.vector import FirstEnvironment, VectorSimulator

_MUJOCO_LOAD_ERROR = re.compile(r"Error:|XML Error|XML parse error|ParseXML")  # of a ValueError


def resolve_id(name: str) -> str:
    """Return the id with its version and any `module:` prefix, or a factory's name unchanged.

    Where "module:Name" could mean either, it means the newest registered version of Name.
    """
    if isinstance(name, Reference):
        return name
    is_factory_name = is_factory(name)  # also imports the module, which registers its ids
    module_name, colon, env_id = name.rpartition(":")
    try:
        namespace, base, version = registration.parse_env_id(env_id)
        newest_version = registration.find_highest_version(namespace, base)
        newest_id = registration.get_env_id(namespace, base, newest_version)
    except gymnasium.error.Error:
        newest_id, version = env_id, None
    if newest_id not in gymnasium.registry:
        if is_factory_name:
            return name
        raise make_unknown_name_error("environment", env_id, gymnasium.registry)
    env_id = newest_id if version is None else env_id
    if env_id not in gymnasium.registry or _is_retired(gymnasium.registry[env_id]):
        raise UserError(f"Gymnasium {gymnasium.__version__} has no {env_id}. Use {newest_id}.")
    return module_name + colon + env_id


def is_factory(name: str) -> bool:
    """Return whether a resolved `name` refers to a callable rather than to a registered id."""
    module_name, colon, attribute = name.rpartition(":")
    if isinstance(name, Reference) or (colon and "<" in attribute):  # a lambda, for example
        return True
    if not colon:
        return False
    import_user_module(module_name, name)
    return attribute not in gymnasium.registry and all(map(str.isidentifier, attribute.split(".")))


def _get_spec(name: str) -> registration.EnvSpec:
    return gymnasium.spec(resolve_id(name).rpartition(":")[2])


def get_reward_threshold(name: str) -> float | None:
    """Return the registered reward threshold, or None for a factory."""
    return None if is_factory(name) else _get_spec(name).reward_threshold


def is_vector(name: str, rollout: str = "auto") -> bool:
    """Return whether `name` denotes a vector environment, under the setting `rollout`."""
    if rollout == "vector":
        return True
    if not is_factory(name):
        return _get_spec(name).entry_point is None
    with suppress(ValueError):  # some built-in callables have no signature
        return "num_envs" in inspect.signature(load_object(name, "env")).parameters
    return False


def make_environment(name: str, arguments: Mapping[str, Any], num_envs: int = 0) -> gymnasium.Env:
    """Call the factory, or `gymnasium.make`, with `arguments` as keywords.

    With `num_envs`, make a vector environment of that size, and return it as a `FirstEnvironment`.
    """
    try:
        if num_envs:
            return _make_vector(name, arguments, num_envs)
        env = _make_single(name, arguments)
    except UserError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        raise UserError(f"{name} needs a package that is missing: {error}") from None
    except (TypeError, ValueError, OSError, AssertionError, KeyError, ArithmeticError) as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        cause = " ".join(cause.split())
        if arguments:
            keywords = " ".join(f"{key}={value!r}" for key, value in arguments.items())
            raise UserError(f"{name} rejects {keywords}: {cause}. Correct --env-arg.") from None
        if isinstance(error, ValueError) and _MUJOCO_LOAD_ERROR.match(cause):
            raise UserError(f"MuJoCo cannot load the model of {name}: {cause}.") from None
        raise
    silence_mujoco()  # the environment may have imported it only now
    # A factory or a registered wrapper may have used or reconfigured the emulator.
    is_unused = not (is_factory(name) or _get_spec(name).additional_wrappers)
    avoid_rom_reloads(env.unwrapped, is_unused)
    try:
        _require_numeric_arguments(env, arguments)
    except UserError:
        env.close()
        raise
    return env


def iterate_wrappers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def get_step_limit(env: gymnasium.Env) -> int | None:
    """Return the `TimeLimit` wrappers' limit, since a factory's environment may have no `spec`."""
    if isinstance(env, FirstEnvironment):
        return _get_vector_step_limit(env.simulator.env.unwrapped)
    time_limits = [w for w in iterate_wrappers(env) if isinstance(w, gymnasium.wrappers.TimeLimit)]
    return min((wrapper._max_episode_steps for wrapper in time_limits), default=None)


def get_survival_bonus(env: gymnasium.Env) -> float:
    """Return the constant reward for each step in a healthy state."""
    return float(getattr(env.unwrapped, "_healthy_reward", 0.0))


def has_persistent_box2d_world(env: gymnasium.Env) -> bool:
    """Return whether a Box2D world outlives `reset`, so past episodes affect its contact order."""
    world = getattr(env.unwrapped, "world", None)
    if type(world).__name__ != "b2World":
        return False
    env.reset(seed=0)
    return env.unwrapped.world is world  # type: ignore[attr-defined]


def _get_vector_step_limit(env: Any) -> int | None:
    if isinstance(env, SyncVectorEnv):
        return get_step_limit(env.envs[0])
    spec = env.get_attr("spec")[0] if isinstance(env, AsyncVectorEnv) else env.spec
    owners = env, spec, getattr(spec, "config", None)  # the last is EnvPool's
    limit = next(filter(None, (getattr(x, "max_episode_steps", None) for x in owners)), None)
    return int(limit) if limit and limit < 2**31 - 1 else None  # EnvPool's value for no limit


def _make_single(name: str, arguments: Mapping[str, Any]) -> gymnasium.Env:
    if not is_factory(name):
        return _make_registered(name, arguments)
    env = _call_factory(name, arguments)
    if isinstance(env, VectorEnv):
        raise UserError(
            f"{name} returned a vector environment, and has no parameter num_envs. "
            "Add that parameter, or use --rollout vector if it takes any keyword."
        )
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"expected {name} to return a gymnasium.Env, got {type(env).__name__}.")
    return env


def _make_vector(name: str, arguments: Mapping[str, Any], num_envs: int) -> FirstEnvironment:
    if "num_envs" in arguments:
        raise UserError(
            f"the run chooses num_envs for {name}. Replace --env-arg num_envs with --block-size."
        )
    if is_factory(name):
        env = _call_factory(name, arguments, num_envs=num_envs)
    elif (spec := _get_spec(name)).vector_entry_point:
        env = gymnasium.make_vec(spec, num_envs, "vector_entry_point", **arguments)
    else:
        raise UserError(
            f"{name} has no vector_entry_point. Use --rollout auto, or give --env a factory "
            "with a num_envs parameter."
        )
    return FirstEnvironment(VectorSimulator(env, name, num_envs))


def _make_registered(name: str, arguments: Mapping[str, Any]) -> gymnasium.Env:
    spec = _get_spec(name)
    if "mujoco" in str(spec.entry_point):
        import_mujoco()
    silence_mujoco()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # for a v4 id, once per rank
        return gymnasium.make(spec.id, **{"disable_env_checker": True, **arguments})


def _call_factory(name: str, arguments: Mapping[str, Any], **size: int) -> Any:
    factory, arguments = load_object(name, "env"), {**arguments, **size}
    try:
        with suppress(ValueError):  # some built-in callables have no signature
            inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        fix = "Use --rollout auto" if "'num_envs'" in str(error) else "Correct --env-arg"
        raise UserError(f"cannot call {name} with {arguments}: {error}. {fix}.") from None
    return factory(**arguments)


def _require_numeric_arguments(env: gymnasium.Env, arguments: Mapping[str, Any]) -> None:
    """Reject non-numbers for Gymnasium's numeric arguments, which would fail only in `step`."""
    env_type = type(env.unwrapped)
    if arguments and env_type.__module__.startswith("gymnasium."):
        for key, parameter in inspect.signature(env_type).parameters.items():
            value, accepts_text = arguments.get(key), "str" in str(parameter.annotation)
            is_numeric = type(parameter.default) in (int, float) and not accepts_text
            if is_numeric and isinstance(value, str | tuple):
                raise UserError(f"--env-arg {key} takes a number, not {value!r}.")


def _is_retired(spec: registration.EnvSpec) -> bool:
    """Return whether `spec` is an old id that Gymnasium keeps only to raise an error."""
    return getattr(spec.entry_point, "__name__", "").startswith("_raise_mujoco")
