"""Teach a language model the past tense from a verifiable reward, and save it for `transformers`.

pip install transformers
python -m examples.language_model
"""

import random

import torch
from mpi4py import MPI
from transformers import AutoModelForCausalLM, AutoTokenizer

import mpi_es

MODEL_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZER = AutoTokenizer.from_pretrained(MODEL_NAME, padding_side="left")
# A token that starts with Ġ starts a word. A regular verb is a word that takes -ed and -ing.
WORDS = {x[1:] for x in TOKENIZER.get_vocab() if x[0] == "Ġ" and x[1:].islower() and len(x) > 4}
VERBS = sorted(x for x in WORDS if {f"{x}ed", f"{x}ing"} <= WORDS)
TEST_VERBS = VERBS[::3]
TRAINING_VERBS = [x for x in VERBS if x not in TEST_VERBS]


def create_model() -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(MODEL_NAME, dtype=torch.float32)


def check_answers(model, verbs: list[str]) -> torch.Tensor:
    """Return 1 for each verb whose past tense the model generates, and 0 for the others."""
    inputs = TOKENIZER([f"go: went, {x}:" for x in verbs], return_tensors="pt", padding=True)
    tokens = model.generate(**inputs.to(model.device), max_new_tokens=1, do_sample=False)
    answers = TOKENIZER.batch_decode(tokens[:, inputs.input_ids.shape[1] :])
    return torch.tensor([float(a == f" {x}ed") for a, x in zip(answers, verbs, strict=True)])


def compute_accuracy(model, seed: int, member_count: int) -> torch.Tensor:
    verbs = random.Random(seed).sample(TRAINING_VERBS, 8)
    return check_answers(model, verbs * member_count).view(member_count, -1).mean(dim=1)


def fine_tune(**settings) -> mpi_es.Run:
    defaults = {"vectorized": True, "target": 0.5, "generations": 150}
    return mpi_es.train(defaults, module=create_model, objective=compute_accuracy, **settings)


if __name__ == "__main__":
    run = fine_tune()
    if MPI.COMM_WORLD.rank == 0:
        print(f"held-out accuracy before: {check_answers(create_model(), TEST_VERBS).mean():.1%}")
        model = mpi_es.load_module(run, create_model)
        print(f"held-out accuracy after: {check_answers(model, TEST_VERBS).mean():.1%}")
        model.save_pretrained(run.folder / "model")
        TOKENIZER.save_pretrained(run.folder / "model")
