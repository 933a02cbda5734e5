"""Users' environments: factories, API violations, exceptions and resource cleanup."""

import functools

import gymnasium
import numpy as np
import pytest
from environments import CounterEnv, UnreliableEnv, make_scaled_pendulum

import mpi_es
from mpi_es.errors import UserError
from mpi_es.problems import trials
from mpi_es.problems.records import RETURN
from mpi_es.seeds import Stream


def create_defective_factory(reset=lambda *result: result, step=lambda *result: result):
    """A factory whose environment passes its results through `reset` and `step`."""

    class DefectiveEnv(CounterEnv):
        def reset(self, **options):
            return reset(*super().reset(**options))

        def step(self, action):
            return step(*super().step(action))

    return DefectiveEnv


@pytest.fixture
def instances(monkeypatch):
    """Every `CounterEnv` that the test creates."""
    created, initialize = [], CounterEnv.__init__

    @functools.wraps(initialize)
    def record_instance(self, **arguments):
        initialize(self, **arguments)
        created.append(self)

    monkeypatch.setattr(CounterEnv, "__init__", record_instance)
    return created


@pytest.mark.parametrize("factory", [make_scaled_pendulum, "environments:make_scaled_pendulum"])
def test_a_factory_gets_env_arg_and_keeps_its_wrappers(create_problem, factory):
    [expected] = create_problem("Pendulum-v1").run_seeds([0], horizon=20)
    problem = create_problem(factory, env_arg={"reward_scale": 2}, vary={"reward_scale": (4, 4)})
    assert problem.run_seeds([0]).tolist() == [[2 * expected[RETURN], 20, 0]]
    [task] = problem.sample_tasks(Stream.DRAWS, 0, 1)
    assert problem.run_seeds([0], task)[0, RETURN] == 4 * expected[RETURN]


def test_one_element_arrays_are_accepted_as_rewards_and_flags(create_problem):
    factory = create_defective_factory(
        step=lambda obs, reward, done, *rest: (obs, np.array([reward]), np.array([done]), *rest)
    )
    assert create_problem(factory).run_seeds([0]).tolist() == [[5, 5, 0]]


@pytest.mark.parametrize(("is_wrapped", "on_error"), [(False, "stop"), (True, "skip")])
@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ({"reset": lambda obs, info: (obs[:1], info)}, r"shape \(2,\), got shape \(1,\)"),
        ({"step": lambda obs, *rest: (obs[:1], *rest)}, r"shape \(2,\), got shape \(1,\)"),
        ({"reset": lambda obs, info: obs}, r"reset\(\) to return \(observation, info\), got array"),
        ({"reset": lambda obs, info: tuple(obs)}, r"reset\(\) to return \(observation, info\)"),
        ({"step": lambda *result: result[:4]}, r"step\(\) to return 5 values.*got 4"),
        ({"step": lambda *result: None}, r"step\(\) to return 5 values.*None"),
        ({"step": lambda obs, _, *rest: (obs, None, *rest)}, "scalar as reward, got None"),
        ({"step": lambda obs, _, *rest: (obs, obs, *rest)}, r"as reward, got shape \(2,\)"),
        ({"step": lambda obs, x, _, *rest: (obs, x, obs, *rest)}, "as terminated, got shape"),
    ],
)
def test_an_api_violation_gets_one_message(
    create_problem, register_environment, defect, message, is_wrapped, on_error
):
    factory = create_defective_factory(**defect)
    env = register_environment(factory, max_episode_steps=9) if is_wrapped else factory
    with pytest.raises(UserError, match=message):
        create_problem(env, on_error=on_error)


def test_a_wrapper_that_unpacks_a_reset_without_info_gets_one_message(create_problem):
    factory = create_defective_factory(reset=lambda obs, info: np.zeros(3))
    with pytest.raises(UserError, match=r"reset\(\) to return \(observation, info\)"):
        create_problem(lambda: gymnasium.wrappers.FlattenObservation(factory()))


def test_an_unpacking_error_in_the_environments_own_code_keeps_its_traceback(create_problem):
    def unpack_too_few(*result):
        _, _ = result

    with pytest.raises(ValueError, match="too many values") as error:
        create_problem(create_defective_factory(step=unpack_too_few))
    assert not isinstance(error.value, UserError)


@pytest.mark.parametrize("kind", ["action", "observation"])
def test_an_empty_space_is_rejected(create_problem, instances, monkeypatch, kind):
    monkeypatch.setattr(CounterEnv, f"{kind}_space", gymnasium.spaces.Box(-1, 1, (0,)))
    with pytest.raises(UserError, match=f"the {kind} space of .* is empty"):
        create_problem(CounterEnv)
    assert [env.is_closed for env in instances] == [True]


def test_an_exception_at_start_up_names_on_error_skip(create_problem):
    with pytest.raises(RuntimeError, match="did not converge") as error:
        create_problem(UnreliableEnv)
    assert "--on-error skip" in error.value.__notes__[0]


@pytest.mark.parametrize("blocks", [False, True])
def test_start_up_tolerates_failing_episodes_under_skip(create_problem, monkeypatch, blocks):
    monkeypatch.setattr(trials, "TIMEOUT_MARGIN_SECONDS", 0.0)
    create_problem(CounterEnv)  # compiles the kernels, which the margin would cover
    settings = {"on_error": "skip", "episode_timeout": 0.1, "vary": {"gain": (1.0, 2.0)}}
    problem = create_problem(
        UnreliableEnv, env_arg={"blocks": blocks}, collects_descriptors=True, **settings
    )
    assert problem.metric_layout.size == 2
    assert "two results" not in str(problem.notes)


def test_an_interrupted_episode_leaves_no_state_behind(create_problem):
    problem = create_problem(UnreliableEnv, on_error="skip")
    with pytest.raises(RuntimeError):
        problem.run_seeds([3])
    assert not problem.moments.any()
    assert problem.run_seeds([1]).tolist() == [[5, 5, 0]]


def test_every_opened_environment_is_closed(create_problem, instances):
    problem = create_problem(CounterEnv, vary={"gain": (1.0, 2.0)}, draws=2)
    for task in problem.sample_tasks(Stream.DRAWS, 0, 20):
        problem.run_seeds([0], task)
    assert len(instances) > 20
    assert sum(not env.is_closed for env in instances) == 5  # the nominal one, and draws + 2
    with pytest.raises(ZeroDivisionError):
        problem.run_seeds([0], poll=lambda: 1 / 0)
    problem.close()
    assert all(env.is_closed for env in instances)


def test_environments_are_closed_when_a_later_one_is_rejected(create_problem, instances):
    with pytest.raises(UserError, match="to return a gymnasium"):
        create_problem(CounterEnv, "builtins:object")
    assert [env.is_closed for env in instances] == [True]


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
def test_the_box2d_environment_of_each_episode_is_closed(create_problem, monkeypatch):
    problem, closed = create_problem("BipedalWalker-v3"), []
    env_type = type(problem.environments[0].env.unwrapped)
    monkeypatch.setattr(env_type, "close", lambda self: closed.append(self))
    problem.run_seeds([0, 1, 2], horizon=2)
    assert len(set(closed)) == 3


TARGET_SETTINGS = {
    "env": "environments:Target-v0",
    "algo": "cmaes",
    "sigma": 0.3,
    "generations": 60,
}


@pytest.mark.parametrize(
    "env_arg",
    [
        {"offset": 5.4e6, "scale": 5},
        {"offset": 1.7e12, "scale": 1000},
        {"scale": 1e-9},
        {"offset": 2000, "scale": 1000, "infinite_index": 1},
        {"offset": 1e6, "scale": 10, "infinite_index": 0},
    ],
)
def test_training_succeeds_with_offset_tiny_and_infinite_inputs(tmp_path, env_arg):
    run = mpi_es.train(TARGET_SETTINGS, env_arg=env_arg, out=tmp_path / "run", quiet=True)
    assert run.score > -0.5  # a policy that ignores its input scores -3.3


def test_normalising_infinite_inputs_is_independent_of_the_rank_count(program, tmp_path):
    settings = TARGET_SETTINGS | {"generations": 8}
    flags = [word for key, value in settings.items() for word in (f"--{key}", value)]
    program(*flags, "--env-arg", "offset=5.4e6", "infinite_index=1", "--out", "two", ranks=2)
    env_arg = {"offset": 5.4e6, "infinite_index": 1}
    run = mpi_es.train(settings, env_arg=env_arg, out=tmp_path / "one", quiet=True)
    expected = run.history["fitness"]
    assert np.array_equal(mpi_es.load_run(tmp_path / "two").history["fitness"], expected)
