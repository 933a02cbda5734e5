"""The policy models that run a PyTorch module: the user's own, and `cnn`.

Their spaces and description need no torch, which is imported when the module is first built.
"""

import importlib.util
import inspect
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from mpi_es.arrays import Float32s, Floats, Perturbation, Shapes, State, nest_state
from mpi_es.errors import UserError
from mpi_es.policies.model import Factory, MemberBlock, PolicyModel
from mpi_es.references import load_object

if TYPE_CHECKING:
    from mpi_es.policies.modules.member import ModuleMember
    from mpi_es.policies.modules.network import ModuleBuilder, ModuleNetwork


@dataclass(frozen=True)
class ModuleModel(PolicyModel):
    """The parameters are the module's trainable ones, in the order of `named_parameters`."""

    kind: str  # cnn, or the name of the factory
    hidden: tuple[int, ...]
    bias: bool
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    factory: str | Factory | None

    parameter_dtype = np.float32

    @property
    def input_shape(self) -> tuple[int, ...]:
        space = self.observation_space
        is_box = isinstance(space, gymnasium.spaces.Box)
        return (is_box and space.shape) or (self.observation_size,)

    @cached_property
    def dim(self) -> int:  # type: ignore[override]
        return sum(map(math.prod, self.tensor_shapes))

    @cached_property
    def tensor_shapes(self) -> Shapes:  # type: ignore[override]
        template = self._builder.template
        from mpi_es.policies.modules.network import get_tensor_shapes

        return get_tensor_shapes(template)

    def limit_threads(self) -> AbstractContextManager[None]:
        from mpi_es.policies.modules.network import use_one_thread

        return use_one_thread()

    def prepare(self, perturbation_rank: int | None) -> list[str]:
        if perturbation_rank and (incompatibility := self._vmap_incompatibility):
            return [
                f"{self.kind} runs one member at a time, since torch.vmap cannot: {incompatibility}"
            ]
        return []

    def write_initial_parameters(self, zeros: np.ndarray, rng: np.random.Generator) -> None:
        from mpi_es.policies.modules.network import write_parameters

        write_parameters(self._builder.build(int(rng.integers(2**32))), zeros)

    def create_state(self, mean: Floats, scale: Floats) -> "ModuleMember":
        from mpi_es.policies.modules.member import ModuleMember

        return ModuleMember(self._network, self.action_head, mean, scale)

    @staticmethod
    def reset_state(state: "ModuleMember") -> None:
        state.reset()

    @staticmethod
    def compute_action(
        state: "ModuleMember", parameters: Floats, observation: Floats, sums: Floats, action: Floats
    ) -> None:
        state.compute_action(parameters, observation, sums, action)

    def create_block(self, mean: Float32s, perturbations: list[Perturbation]) -> MemberBlock:
        from mpi_es.policies.modules.block import ModuleBlock

        return ModuleBlock(self._network, mean, perturbations, not self._vmap_incompatibility)

    def describe(self) -> dict[str, Any]:
        names = "kind", "hidden", "bias", "observation_space", "action_space"
        return {name: getattr(self, name) for name in names} | {"scores_moves": False}

    def load_module(self, parameters: Floats) -> Any:
        """A new `torch.nn.Module` that holds a copy of `parameters`."""
        from mpi_es.policies.modules.network import load_module

        return load_module(self._builder, parameters)

    def export_state_dict(self, parameters: Floats) -> State:
        return {name: x.numpy() for name, x in self.load_module(parameters).state_dict().items()}

    def export_parameters(self, parameters: Floats) -> State:
        arrays = nest_state(state_dict=self.export_state_dict(parameters))
        return {"memory": np.array(self._network.state_size), **arrays}

    def export_onnx(self, parameters: Floats, opset: int) -> bytes:
        """The module alone, without the normaliser and the action's decoding."""
        from mpi_es.policies.modules.onnx_export import convert_to_onnx

        return convert_to_onnx(self.load_module(parameters), self.input_shape, opset)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        spaces = self.observation_space, self.action_space
        return type(self), (self.kind, self.hidden, self.bias, *spaces, self.factory)

    def _get_module_factory(self) -> Callable[[], Any]:
        if self.factory is None:
            raise UserError(
                f"this policy is the PyTorch module of {self.kind}, and a run file holds no code. "
                f"If you trust it, pass it: mpi_es.load_policy(RUN, factory={self.kind!r}), or "
                "--policy for `export`."
            )
        factory = self.factory if callable(self.factory) else load_object(self.factory, "policy")
        spaces = self.observation_space, self.action_space
        try:
            inspect.signature(factory).bind(*spaces)
        except TypeError as error:
            raise UserError(
                f"cannot call {self.kind}(observation_space, action_space): {error}. "
                "Give it these two parameters."
            ) from None
        return lambda: factory(*spaces)

    @cached_property
    def _builder(self) -> "ModuleBuilder":
        if not importlib.util.find_spec("torch"):
            raise UserError(
                f"the policy {self.kind} needs PyTorch: run `pip install torch`, which is in the "
                "extra mpi_es[torch]. The policies linear, mlp and rnn do not need it."
            )
        from mpi_es.policies.modules.network import ModuleBuilder

        create_module = self._get_module_factory()
        return ModuleBuilder(self.kind, create_module, self.input_shape, self.output_count)

    @cached_property
    def _network(self) -> "ModuleNetwork":
        from mpi_es.policies.modules.network import ModuleNetwork

        return ModuleNetwork(self._builder)

    @cached_property
    def _vmap_incompatibility(self) -> str | None:
        from mpi_es.policies.modules.block import find_vmap_incompatibility

        return find_vmap_incompatibility(self._network, self.tensor_shapes)
