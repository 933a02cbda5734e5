import numpy as np
import pytest

from mpi_es.errors import UserError
from mpi_es.strategies import CEM, NES, PGPE, STRATEGIES


@pytest.mark.parametrize("dim", [1, 33, 10**9])
def test_resolve_gives_plain_values_and_is_idempotent(algo, dim):
    resolved = STRATEGIES[algo].resolve(dim, sigma=np.float32(0.5), population=None)
    assert resolved["sigma"] == 0.5 and resolved["population"] >= 2
    assert {type(value) for value in resolved.values()} <= {int, float, bool, str}
    assert STRATEGIES[algo].resolve(dim, **resolved) == resolved


def test_the_min_population_works_with_default_settings(algo, create_strategy):
    search = create_strategy(algo, 3, population=STRATEGIES[algo].min_population)
    for _ in range(30):
        search.tell(np.asarray(search.ask())[:, 0])
    assert search.mean[0] > 0
    assert np.isfinite(search.spread)


def test_defaults_follow_the_given_settings():
    plain = NES.resolve(5, optimizer="sgd")
    assert plain["momentum"] == plain["weight_decay"] == plain["max_speed"] == 0
    assert PGPE.resolve(5, max_speed=0.015)["learning_rate"] == 0.0075
    assert PGPE.resolve(5, learning_rate=0.0075)["max_speed"] == 0.015
    assert CEM.resolve(22, sigma=10)["extra_variance"] == 4


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("cmaes", {"learning_rate": 0.1}, "no setting 'learning_rate'.*population, sigma"),
        ("nes", {"population": 7}, "odd. Use 8"),
        ("ars", {"population": 7}, "odd"),
        ("snes", {"population": 7, "mirrored": True}, "odd"),
        ("cmaes", {"population": 3}, "4 or more"),
        ("ga", {"population": 1}, "integer from 2"),
        ("ga", {"population": 4.5}, "integer from 2"),
        ("cem", {"population": 9, "elite": 0.1}, "none of the 9 members"),
        ("ga", {"elite": 0.001}, "selects none"),
        ("ars", {"population": 8, "elite": 0.2}, "none of the 4 pairs"),
        ("cem", {"elite": 1.5}, "at most 1"),
        ("cem", {"extra_variance": -1}, "at least 0"),
        ("nes", {"sigma": 0}, "at least 1e-30"),
        ("nes", {"sigma": "wide"}, "number"),
        ("nes", {"learning_rate": np.nan}, "above 0"),
        ("nes", {"momentum": 1}, "below 1"),
        ("nes", {"mirrored": "maybe"}, "true or false"),
        ("nes", {"optimizer": "adamw"}, "Did you mean 'adam'"),
        ("pgpe", {"learning_rate": 0.5, "weight_decay": 2}, "would zero the mean"),
    ],
)
def test_invalid_settings_are_rejected(algo, settings, message):
    with pytest.raises(UserError, match=message):
        STRATEGIES[algo].resolve(5, **settings)


@pytest.mark.parametrize("mean", [[], [[0.0]], [np.nan], 0.0])
def test_the_mean_must_be_a_finite_vector(mean):
    with pytest.raises(UserError):
        NES(mean)
