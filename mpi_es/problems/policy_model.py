"""Creates the policy model that a config describes, for the spaces of its environments."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gymnasium.spaces import Space, flatdim

from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.policies.convolutional_model import ConvolutionalModel
from mpi_es.policies.factory import create_model
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.module_model import ModuleModel
from mpi_es.policies.move_scorer import MoveScorer
from mpi_es.policies.normaliser import CLIP
from mpi_es.policies.spaces import remove_text_entries, require_same_spaces
from mpi_es.problems.environment import Environment
from mpi_es.seeds import Stream, create_generator


def create_policy_model(
    config: Config,
    environments: Sequence[Environment],
    saved_model: PolicyModel | None = None,
    draft_model: PolicyModel | None = None,
) -> PolicyModel:
    """Return the model, and give it to the `environments`.

    `saved_model` describes a saved policy, which must act as it was trained.
    `draft_model` may hold a user's module, so that its factory is called only once.
    """
    model = _create_model(config, environments, saved_model)
    if isinstance(model, ModuleModel) and isinstance(draft_model, ModuleModel):
        model.reuse_module(draft_model)
    if len(config.input_weights) > model.observation_size:
        raise UserError(
            f"--input-weights has {len(config.input_weights)} numbers, and an observation of "
            f"{config.env[0]} has {model.observation_size}. Give at most that many."
        )
    for environment in environments:
        environment.set_policy_model(model)
    return model


def _create_model(
    config: Config, environments: Sequence[Environment], saved_model: PolicyModel | None
) -> PolicyModel:
    first = environments[0]
    for other in environments:
        require_same_spaces(first.env, first.name, other.env, other.name)
    spaces = remove_text_entries(first.env.observation_space), first.env.action_space
    for kind, space in zip(("observation", "action"), spaces, strict=True):
        if not flatdim(space):
            fix = "an actuator" if kind == "action" else "an input"
            raise UserError(f"the {kind} space of {first.name} is empty: {space}. Add {fix}.")
    if not first.env.metadata.get("scores_moves"):
        return _create_network_model(config, spaces, saved_model)
    if config.policy != "linear" or config.bias or config.normalise or config.input_weights:
        raise UserError(
            f"the policy of {first.name} is a linear value function of unscaled features. "
            "Use --policy linear --no-bias --no-normalise, and no --input-weights."
        )
    return MoveScorer(*spaces)


def _create_network_model(
    config: Config, spaces: tuple[Space, Space], saved_model: PolicyModel | None
) -> PolicyModel:
    """A saved policy acts as it was trained only with the `clip` and `seed` of its model."""
    clip = CLIP if config.normalise else saved_model.clip if saved_model else math.inf
    seed = int(create_generator(config.seed, Stream.WEIGHTS).integers(2**32))
    seed = saved_model.seed if isinstance(saved_model, ModuleModel) else seed
    model = create_model(
        config.policy, config.hidden, config.bias, spaces, config.policy, clip, seed
    )
    if isinstance(model, ConvolutionalModel) and isinstance(saved_model, ConvolutionalModel):
        return replace(model, frame_version=saved_model.frame_version)
    return model
