"""Settings that define a policy's architecture and inputs, and how its members are computed."""

from typing import Any

from mpi_es.config.fields import SettingsGroup, setting
from mpi_es.config.values import (
    SWITCH,
    ValueType,
    count,
    list_of,
    match_name,
    number,
    text,
    vector_of,
)

DENSE_POLICIES = ("linear", "mlp", "rnn")  # every other one is a PyTorch module
DEFAULT_HIDDEN = {"linear": (), "mlp": (64, 64), "rnn": (32,), "cnn": ()}


def _parse_policy(value: Any) -> str:
    name = text("").parse(value)
    return name if ":" in name else match_name(name, [*DEFAULT_HIDDEN, "MODULE:FACTORY"], "policy")


class PolicySettings(SettingsGroup):
    policy: str = setting(
        "linear",
        ValueType(_parse_policy, "NAME"),
        f"{', '.join(DEFAULT_HIDDEN)}, or the MODULE:FACTORY of a torch.nn.Module (images: cnn)",
    )
    hidden: tuple[int, ...] = setting((), list_of(count(1), min_length=0), "hidden layer widths")
    bias: bool = setting(True, SWITCH, "give each layer biases")
    normalise: bool = setting(
        True, SWITCH, "standardize and clip observations (a pretrained module: off)"
    )
    input_weights: tuple[float, ...] = setting(
        (),
        vector_of(number(0, 1e6)),
        "factors on the observation's first entries (3x0.5: 0.5 three times); the rest are ignored",
    )
    perturbation_rank: int | None = setting(
        None, count(0, 1024), "rank of a weight matrix's noise (0: full; large policies: 1)"
    )
    block_size: int | None = setting(
        None,
        count(1, 2**16),
        "episodes that a rank steps together, in a vector environment or with low-rank noise",
    )
