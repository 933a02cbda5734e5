"""Selects the `PolicyModel` implementation that a config or a run file describes."""

import json
import math
from dataclasses import replace

from gymnasium import Space

from mpi_es.policies.convolutional_model import ConvolutionalModel
from mpi_es.policies.model import Factory, PolicyModel
from mpi_es.policies.module_model import ModuleModel
from mpi_es.policies.move_scorer import MoveScorer
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.normaliser import CLIP
from mpi_es.policies.settings import DENSE_POLICIES
from mpi_es.policies.spaces import create_space


def create_model(
    kind: str,
    hidden: tuple[int, ...],
    bias: bool,
    spaces: tuple[Space, Space],
    factory: str | Factory | None,
    clip: float = CLIP,
    seed: int = 0,
) -> PolicyModel:
    """Create a model. Only `factory` is ever imported, since `kind` may come from a run file."""
    if kind in DENSE_POLICIES:
        return NetworkModel(kind, hidden, bias, *spaces, clip)
    model_type = ConvolutionalModel if kind == "cnn" else ModuleModel
    return model_type(kind, hidden, bias, *spaces, factory, clip, seed)


def load_model(text: str, factory: str | Factory | None = None) -> PolicyModel:
    """Rebuild a model from the result of `PolicyModel.to_json`."""
    values = json.loads(text)
    spaces = create_space(values["observation_space"]), create_space(values["action_space"])
    if values["scores_moves"]:
        return MoveScorer(*spaces)
    layers = values["kind"], tuple(values["hidden"]), values["bias"]
    clip = math.inf if values.get("raw_inputs") else CLIP
    model = create_model(*layers, spaces, factory, clip, values.get("seed", 0))
    if isinstance(model, ConvolutionalModel):
        return replace(model, frame_version=values["frame_version"])
    return model
