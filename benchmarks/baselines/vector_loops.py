"""Loops over a batched simulator. Each is a generator that yields its new environment steps."""

import itertools
import logging
from collections.abc import Callable, Iterator

import numpy as np
import torch
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv

from mpi_es.policies.model import PolicyModel
from mpi_es.policies.network_model import NetworkModel

Factory = Callable[..., VectorEnv]
Network = Callable[[np.ndarray], np.ndarray]
CALLS_PER_YIELD = 10


def run_bare_loop(env: VectorEnv, run_network: Network) -> Iterator[int]:
    """Step every row, with no normaliser and no records."""
    observations, space = env.reset()[0], env.single_action_space
    is_torch, is_discrete = isinstance(observations, torch.Tensor), isinstance(space, Discrete)
    while True:
        for _ in range(CALLS_PER_YIELD):
            if isinstance(observations, dict):
                observations = np.hstack(list(observations.values()))
            outputs = run_network(np.asarray(observations, np.float32))
            actions = outputs.argmax(axis=1) if is_discrete else outputs.clip(-1, 1)
            observations = env.step(torch.from_numpy(actions) if is_torch else actions)[0]
        yield CALLS_PER_YIELD * env.num_envs


def run_evotorch(create_env: Factory, population: int, model: NetworkModel) -> Iterator[int]:
    """Run generations of PGPE on `VecGymNE`, with the same layers and with no evaluation."""
    from evotorch.algorithms import PGPE
    from evotorch.neuroevolution import VecGymNE

    logging.getLogger("evotorch").setLevel(logging.WARNING)
    shapes = itertools.pairwise(model.layer_sizes)
    network = " >> Tanh() >> ".join(f"Linear({inputs}, {outputs})" for inputs, outputs in shapes)
    problem = VecGymNE(create_env, network, observation_normalization=True)
    rates = {"center_learning_rate": 0.05, "stdev_learning_rate": 0.1}
    search = PGPE(problem, popsize=population, stdev_init=0.1, **rates)
    while True:
        previous_count = problem.interaction_count
        search.step()
        yield problem.interaction_count - previous_count


def create_shared_network(model: PolicyModel) -> Network:
    """Return one float32 network for all rows."""
    parameters = np.random.default_rng(0).normal(0, 0.1, model.dim).astype(np.float32)
    if not isinstance(model, NetworkModel):
        module = model.load_module(0.1 * parameters).requires_grad_(False)
        return lambda inputs: module(torch.from_numpy(inputs)).numpy()
    return _chain_layers(model.split_layers(parameters))


def create_member_networks(model: NetworkModel, count: int) -> Network:
    """Return one float32 network per row, as ordinary noise requires."""
    rng = np.random.default_rng(0)
    run_network = _chain_layers(
        [
            tuple(0.1 * rng.standard_normal((count, n, width), np.float32) for n in (size, 1))
            for size, width in itertools.pairwise(model.layer_sizes)
        ]
    )
    return lambda inputs: run_network(inputs[:, None])[:, 0]


def _chain_layers(layers: list[tuple[np.ndarray, np.ndarray]]) -> Network:
    *hidden_layers, (output_weights, output_biases) = layers

    def run_network(values: np.ndarray) -> np.ndarray:
        for weights, biases in hidden_layers:
            values = np.tanh(values @ weights + biases)
        return values @ output_weights + output_biases

    return run_network
