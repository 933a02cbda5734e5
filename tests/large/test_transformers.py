"""`--module` with tiny random models of `transformers`, which only the example depends on."""

import runpy

import numpy as np
import pytest
import torch

from mpi_es.policies.modules.member_tensor import BlockError
from tests.large.test_member_tensors import assert_members_match, run_trial

transformers = pytest.importorskip("transformers")
SIZES = {"vocab_size": 50, "hidden_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = SIZES | {"intermediate_size": 48, "num_key_value_heads": 1, "head_dim": 20}


def create_factory(model_class, model_type, **settings):
    return lambda: model_class.from_config(
        transformers.AutoConfig.for_model(model_type, **settings)
    )


def score_generation(model, seed, member_count=1):
    prompts = torch.tensor([[0, 5, 9], [7, 8, 3]]).repeat(member_count, 1)
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    result = model.generate(prompts, attention_mask=(prompts > 0).long(), **options)
    return result.logits[-1].exp().view(member_count, -1)[:, ::7].mean(dim=1)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [("llama", DECODER | {"tie_word_embeddings": True}), ("gemma", DECODER), ("gpt2", SIZES)],
)
def test_members_share_a_call_of_generate(model_type, settings):
    factory = create_factory(transformers.AutoModelForCausalLM, model_type, **settings)
    assert np.ptp(run_trial(factory, score_generation)) < 1e-5
    for member_count in (1, 4):
        assert_members_match(factory, score_generation, member_count)


def test_members_share_a_call_of_a_classifier():
    def score_labels(model, seed, member_count=1):
        tokens = torch.tensor([[4, 5, 9, 6], [7, 8, 3, 6]]).repeat(member_count, 1)
        return model(tokens).logits.exp().view(member_count, -1).mean(dim=1)

    model_class = transformers.AutoModelForSequenceClassification
    factory = create_factory(model_class, "bert", **SIZES, intermediate_size=48)
    assert np.ptp(run_trial(factory, score_labels)) < 1e-5
    assert_members_match(factory, score_labels, 4)


def test_relative_positions_fail_the_trial_and_are_exact_for_one_member():
    settings = SIZES | {
        "d_ff": 48,
        "d_kv": 20,
        "num_decoder_layers": 2,
        "decoder_start_token_id": 0,
    }
    factory = create_factory(transformers.AutoModelForSeq2SeqLM, "t5", **settings)
    with pytest.raises(BlockError, match="relative_attention_bias"):
        run_trial(factory, score_generation)
    assert_members_match(factory, score_generation, 1)


@pytest.mark.slow
def test_the_example_saves_the_model_that_it_trained(tmp_path, monkeypatch, capsys):
    """This downloads the tokenizer, and replaces the pretrained model by a random one."""
    import mpi_es

    model_class, train = transformers.AutoModelForCausalLM, mpi_es.train
    factory = create_factory(model_class, "llama", **DECODER | {"vocab_size": 49152})
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(model_class, "from_pretrained", lambda *_, **__: factory())
        patch.setattr(mpi_es, "train", lambda *x, **y: train(*x, **y, generations=1, out="run"))
        runpy.run_module("examples.language_model", run_name="__main__")
    assert "held-out accuracy after" in capsys.readouterr().out
    saved = torch.nn.utils.parameters_to_vector(
        model_class.from_pretrained("run/model").parameters()
    )
    np.testing.assert_array_equal(saved.detach(), mpi_es.load_run("run").parameters)
