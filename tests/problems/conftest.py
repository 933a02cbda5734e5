import gymnasium
import numpy as np
import pytest

from mpi_es.config.schema import Config
from mpi_es.policies.normaliser import create_moments
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.environment import open_environments
from mpi_es.problems.metrics import IMPLICIT_SUCCESS
from mpi_es.problems.policy_model import create_policy_model
from mpi_es.references import create_reference


class ProblemFixture(ControlProblem):
    """A prepared problem with one random policy. An environment is an id or a factory."""

    def __init__(self, *env, collects_descriptors=False, **settings):
        names = tuple(create_reference(x) if callable(x) else x for x in env)
        config = Config(env=names, **settings)
        with open_environments(config) as environments:
            model = create_policy_model(config, environments)
            super().__init__(config, environments, model, collects_descriptors)
        self.notes = self.prepare()
        self.parameters = np.random.default_rng(0).normal(0, 0.1, self.dim)
        self.moments = create_moments(self.observation_size)
        self.normaliser = np.zeros(self.observation_size), np.ones(self.observation_size)

    def run_seeds(self, seeds, task=None, poll=lambda: None, **options):
        """One record per seed, without the `is_success` column that nobody requested."""
        tasks, seeds = [task or Task(0)], np.reshape(seeds, (1, 1, -1))
        options = {"updates_normaliser": True, **options}
        batch = Batch(lambda _: self.parameters[None], tasks, seeds, *self.normaliser, **options)
        records = self.run_episodes(batch, 0, seeds.size, self.moments, poll)
        return records[:, :-1] if IMPLICIT_SUCCESS in self.metric_layout.metrics else records


@pytest.fixture
def create_problem():
    return ProblemFixture


@pytest.fixture(params=["auto", "gymnasium"])
def rollout(request):
    return request.param


@pytest.fixture
def register_environment():
    """Registers an environment for one test, and returns its id."""

    def register_environment(entry_point, **options):
        gymnasium.register("Trial-v0", entry_point, **options)
        return "Trial-v0"

    yield register_environment
    gymnasium.registry.pop("Trial-v0", None)
