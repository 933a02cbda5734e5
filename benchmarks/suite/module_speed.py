"""The tokens per second of a search with `--module`, beside two ways to generate the same tokens.

The model has random weights and the shape of SmolLM2-135M, so the benchmark needs no download.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpi_es
from benchmarks.harness import Fields, create_grid
from benchmarks.harness.tables import format_markdown, format_number, group_rows

CASES = create_grid(
    device=["cpu"], dtype=["float32"], block_size=[16], prompts=[4], generations=[9]
)
MODEL_SHAPE = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
MODEL_SHAPE |= {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
PROMPT_LENGTH, NEW_TOKEN_COUNT, SIGMA = 12, 8, 1e-3
REFERENCES = {
    "batched": "unperturbed batch",
    "in_place": "in place",
    "in_place_rank_1": "in place, rank 1",
}


def create_model(dtype: str) -> Any:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(**MODEL_SHAPE, tie_word_embeddings=True, eos_token_id=None)
    return LlamaForCausalLM(config).to(getattr(torch, dtype)).eval()


def score_tokens(model: Any, seed: int, member_count: int, prompt_count: int) -> list[float]:
    """Return each member's mean token id, which differs between members, so updates are made."""
    import torch

    shape, generator = (prompt_count, PROMPT_LENGTH), torch.Generator().manual_seed(seed)
    prompts = torch.randint(MODEL_SHAPE["vocab_size"], shape, generator=generator)
    prompts = prompts.repeat(member_count, 1).to(model.device)
    options = {"max_new_tokens": NEW_TOKEN_COUNT, "do_sample": False}
    tokens = model.generate(prompts, attention_mask=torch.ones_like(prompts), **options)
    return tokens.view(member_count, -1).float().mean(dim=1).tolist()


def score_in_place(model: Any, prompt_count: int, is_rank_1: bool) -> None:
    """Add one member's noise to the weights, score it, and subtract the noise again."""
    import torch

    def add_noise(scale: float) -> None:
        generator = torch.Generator(model.device).manual_seed(0)
        options = {"generator": generator, "device": model.device, "dtype": model.dtype}
        for x in model.parameters():
            if is_rank_1 and x.ndim == 2:
                x.data.addr_(*(torch.randn(length, **options) for length in x.shape), alpha=scale)
            else:
                x.data.add_(torch.randn(x.shape, **options), alpha=scale)

    add_noise(SIGMA)
    score_tokens(model, 0, 1, prompt_count)
    add_noise(-SIGMA)


class InterleavedTimer(mpi_es.Callback):
    """Times the references between generations, so that a drift in speed affects all sides."""

    def __init__(self, case: Fields) -> None:
        self._case, self._model = case, create_model(case["dtype"]).to(case["device"])
        # A GPU's work takes no CPU time. Each function ends by copying its result to the CPU.
        self._clock = time.process_time if case["device"] == "cpu" else time.perf_counter
        self.member_seconds: dict[str, list[float]] = defaultdict(list)
        self._start_time = self._clock()

    def on_generation(self, record: Fields) -> None:
        seconds = self._clock() - self._start_time
        self.member_seconds["search"].append(seconds / len(record["fitness"]))
        model, size, prompt_count = self._model, self._case["block_size"], self._case["prompts"]
        if record["generation"] % 2:
            self._time("batched", size, lambda: score_tokens(model, 0, size, prompt_count))
        if record["generation"] % 4 == 1:
            self._time("in_place", 1, lambda: score_in_place(model, prompt_count, False))
            self._time("in_place_rank_1", 1, lambda: score_in_place(model, prompt_count, True))
        self._start_time = self._clock()

    def _time(self, name: str, member_count: int, function: Callable[[], Any]) -> None:
        start_time = self._clock()
        function()
        self.member_seconds[name].append((self._clock() - start_time) / member_count)


def measure_case(case: Fields, directory: Path) -> Fields:
    import torch

    torch.set_num_threads(1)
    timer = InterleavedTimer(case)
    mpi_es.train(
        module=lambda: create_model(case["dtype"]),
        objective=score_tokens,
        objective_arg={"prompt_count": case["prompts"]},
        vectorized=True,
        population=2 * case["block_size"],
        block_size=case["block_size"],
        generations=case["generations"],
        sigma=SIGMA,
        final_episodes=1,
        callbacks=timer,
        out=directory,
        quiet=True,
    )
    # The first times include the start-up. The next eight generations have one evaluation.
    token_count = case["prompts"] * NEW_TOKEN_COUNT
    return {name: token_count / statistics.mean(x[1:]) for name, x in timer.member_seconds.items()}


def format_table(rows: list[Fields]) -> str:
    fields, lines = ["device", "dtype", "block_size", "prompts"], []
    for labels, [row] in group_rows(rows, *fields).items():
        cells = [f"{format_number(row[x])} ({row['search'] / row[x]:.2f}×)" for x in REFERENCES]
        lines.append([*labels, row["search"], *cells])
    header = [*(x.replace("_", " ") for x in fields), "search", *REFERENCES.values()]
    return format_markdown(header, lines)
