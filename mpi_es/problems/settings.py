"""Settings that define a problem and how its episodes are simulated."""

from typing import Any

from mpi_es.config.compound_values import ARGUMENTS, BOUNDS, INDICES, MAX_COORDINATE, RANGES
from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.metric_values import CONSTRAINTS, METRIC_NAMES
from mpi_es.config.values import SWITCH, choice, count, list_of, number, text, vector_of


class EnvironmentSettings(SettingsGroup):
    env: tuple[str, ...] = setting(
        ("Hopper-v5",), list_of(text("ID")), "Gymnasium ids or factories; several are aggregated"
    )
    env_arg: dict[str, Any] = setting({}, ARGUMENTS, "passed to gymnasium.make or the factory")
    vary: dict[str, tuple[float, float]] = setting(
        {},
        RANGES,
        "domain randomization: scale mass, friction, damping, gear, gravity or another MuJoCo "
        "model field, or sample a constructor argument",
    )
    draws: int = setting(4, count(1, 10**4), "randomized environments per generation")
    aggregate: str = setting("mean", choice("mean", "worst"), "how environments and draws combine")
    rollout: str = setting(
        "auto",
        choice("auto", "gymnasium", "vector"),
        "gymnasium disables the compiled back end; vector uses an id's vector_entry_point",
    )


class ObjectiveSettings(SettingsGroup):
    objective: str | None = setting(
        None, text("MODULE:FUNCTION"), "optimize f(x) instead of an episode return"
    )
    module: str | None = setting(
        None, text("MODULE:FACTORY"), "search a torch.nn.Module, with the objective f(module, seed)"
    )
    dim: int | None = setting(None, count(1), "length of x")
    start: tuple[float, ...] = setting(
        (),
        vector_of(number(-MAX_COORDINATE, MAX_COORDINATE)),
        "starting point: one value, or one per coordinate (the bounds' midpoint, or 0)",
    )
    minimize: bool = setting(False, SWITCH, "minimize the function instead of maximizing it")
    bounds: tuple[tuple[float, float], ...] = setting(
        (), BOUNDS, "inclusive bounds of x: one pair, or one per coordinate (equal ones fix it)"
    )
    integers: tuple[int, ...] = setting((), INDICES, "zero-based indices of integer coordinates")
    objective_arg: dict[str, Any] = setting({}, ARGUMENTS, "keyword arguments of the function")
    vectorized: bool = setting(False, SWITCH, "the function evaluates several members per call")


class MetricSettings(SettingsGroup):
    metrics: tuple[str, ...] = setting(
        (),
        METRIC_NAMES,
        "per-episode values from the steps' info or the objective's mapping; NAME:mean, NAME:last "
        "or NAME:max replaces the sum over the steps",
    )
    constraints: tuple[str, ...] = setting(
        (), CONSTRAINTS, "limits on metrics' expected values, as 'NAME<=X' or 'NAME>=X'"
    )


class FidelitySettings(SettingsGroup):
    physics: str = setting("auto", choice("auto", "exact"), "exact disables approximate physics")
    cheap_substeps: int = setting(
        0, count(0, 1000), "first-order steps per action during the search (0: exact)"
    )
    cheap_integrators: tuple[str, ...] = setting(
        ("euler",),
        list_of(choice("euler", "discrete")),
        "integrators of the first-order steps; several alternate by generation",
    )
    cheap_tolerance: float = setting(
        0.2, number(0, 1), "largest accepted shortfall of the exact return, as a fraction"
    )
    rk4_substeps: int = setting(
        0, count(0, 1000), "RK4 steps per action at the next fidelity level (0: no such level)"
    )
    refine_after: int = setting(
        0, count(0), "leave first-order steps after this many stagnant generations (0: never)"
    )
