"""A block of members gives what each member gives with its weights written into a plain module."""

import module_objectives as inputs
import numpy as np
import pytest
import torch
from torch import nn

from mpi_es.arrays import copy_to_shared_vector, create_zero_perturbations
from mpi_es.policies.modules.member_tensor import BlockError, Terms
from mpi_es.policies.modules.searched_module import SearchedModule
from mpi_es.strategies.low_rank_noise import LowRankPopulation, NoiseLayout

SEED = 5
SHARING_CASES = [
    (inputs.LanguageModel, inputs.compute_likelihood),
    *((factory, inputs.compute_fit) for factory in (inputs.create_network, inputs.Adapted)),
    *((factory, inputs.compute_fit) for factory in (inputs.RawParameters, inputs.ClassToken)),
    *((factory, inputs.compute_fit) for factory in (inputs.create_convolutional, inputs.Attention)),
    (inputs.create_closure, inputs.compute_fit),
]
SEPARATE_FACTORIES = [inputs.Recurrent, inputs.create_scripted, lambda: inputs.Attention(False)]
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


def create_members(module, member_count, rank):
    module.write_initial_parameters(mean := np.zeros(module.dim, np.float32))
    layout, rng = NoiseLayout(module.tensor_shapes, rank), np.random.default_rng(0)
    block = rng.standard_normal(layout.noise_size + 1000, np.float32)
    offsets, scales = rng.integers(1000, size=member_count), np.full(member_count, 0.05)
    return LowRankPopulation(layout, block, copy_to_shared_vector(mean), offsets, scales)


def call_plain_module(factory, function, vector):
    module = SearchedModule("plain", factory).load_parameters(vector.astype(np.float32))
    torch.manual_seed(SEED)
    with torch.no_grad():
        return float(function(module, SEED))


def assert_members_match(factory, function, member_count, rank=1):
    module = SearchedModule("searched", factory)
    members = create_members(module, member_count, rank)
    mean, perturbations = members.mean.copy(), members.get_perturbations(np.arange(member_count))
    actual = module.call_function(
        lambda x: function(x, SEED, member_count), SEED, members.mean, perturbations
    )
    expected = [call_plain_module(factory, function, vector) for vector in members]
    np.testing.assert_allclose(actual, expected, rtol=2e-5)
    assert not np.isclose(expected[0], call_plain_module(factory, function, mean), rtol=2e-4)
    np.testing.assert_array_equal(members.mean, mean)


def run_trial(factory, function):
    module = SearchedModule("searched", factory)
    perturbations = create_zero_perturbations(module.tensor_shapes, 3)
    return module.call_function(lambda x: function(x, SEED, 3), SEED, None, perturbations, True)


@pytest.mark.parametrize(("member_count", "rank"), [(1, 1), (4, 2)])
@pytest.mark.parametrize(("factory", "function"), SHARING_CASES)
def test_members_match_plain_modules(factory, function, member_count, rank):
    assert_members_match(factory, function, member_count, rank)


@pytest.mark.parametrize(("factory", "function"), SHARING_CASES)
def test_the_trial_accepts_a_leading_batch_axis(factory, function):
    assert np.ptp(run_trial(factory, function)) < 1e-5


@pytest.mark.parametrize("factory", SEPARATE_FACTORIES)
def test_a_module_that_fails_the_trial_is_exact_for_one_member(factory):
    with pytest.raises((BlockError, RuntimeError)):
        run_trial(factory, inputs.compute_fit)
    assert_members_match(factory, inputs.compute_fit, 1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, _, n: m(torch.randn(3, 40).repeat_interleave(n, 0)), "does not repeat one"),
        (lambda m, _, n: m(torch.randn(2, 40)), r"shape \(2, 40\)"),
        (lambda m, _, n: m[0].weight.norm().item(), "calls item on 0.weight"),
        (lambda m, _, n: m[0].weight.mul_(2), "calls mul_ on 0.weight"),
    ],
)
def test_the_trial_names_what_members_cannot_share(function, message):
    with pytest.raises(BlockError, match=message):
        run_trial(inputs.create_network, function)


def test_linear_layers_and_embeddings_build_no_members_weights(monkeypatch):
    built_names, build_member = set(), Terms.build_member

    def record_name(terms, index):
        built_names.add(terms.name)
        return build_member(terms, index)

    monkeypatch.setattr(Terms, "build_member", record_name)
    run_trial(inputs.LanguageModel, inputs.compute_likelihood)
    assert built_names == {"norm.weight", "norm.bias", "positions.weight"}


def test_an_embedding_with_max_norm_leaves_the_mean_unchanged():
    module = SearchedModule("searched", lambda: nn.Embedding(40, 40, max_norm=1))
    mean = create_members(module, 1, 1).mean
    expected = mean.copy()
    rows = module.call_function(lambda x: x(torch.arange(40)), SEED, mean)
    assert np.linalg.norm(rows, axis=1).max() < 1.001
    np.testing.assert_array_equal(mean, expected)
