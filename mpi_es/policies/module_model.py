"""The policy models that run a PyTorch module: the user's own, and `cnn`.

Their spaces and description need no torch, which is imported when the module is first built.
"""

import importlib.util
import inspect
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from mpi_es.arrays import Float32s, Floats, Perturbation, Shapes, State, nest_state
from mpi_es.errors import UserError
from mpi_es.policies.model import Factory, MemberBlock, PolicyModel
from mpi_es.policies.normaliser import CLIP
from mpi_es.references import load_object

if TYPE_CHECKING:
    from mpi_es.policies.modules.member import ModuleMember
    from mpi_es.policies.modules.network import ModuleNetwork

MAX_FLOAT32_INTEGER = 2**24


@dataclass(frozen=True)
class ModuleModel(PolicyModel):
    """A PyTorch policy. Its vector is the trainable parameters, in `named_parameters` order."""

    kind: str  # cnn, or the name of the factory
    hidden: tuple[int, ...]
    bias: bool
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    factory: str | Factory | None
    clip: float = CLIP
    seed: int = 0  # seeds the global generators during the factory's call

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
        if self.is_user_module:
            return self._network.tensor_shapes
        self._require_torch()
        from mpi_es.policies.modules.network import compute_tensor_shapes

        return compute_tensor_shapes(self._get_module_factory())  # allocates no parameters

    @property
    def is_user_module(self) -> bool:
        return ":" in self.kind

    @property
    def is_pretrained(self) -> bool:
        return self.is_user_module and self._network.is_pretrained

    @property
    def reads_indices(self) -> bool:
        """Whether the observations are indices such as token ids, which must stay integers."""
        if np.int64 not in self._get_input_dtypes():
            return False
        return self._network.has_embedding or np.float32 not in self._network.input_dtypes

    @property
    def input_dtype(self) -> type:
        return self._network.input_dtypes[0] if self.clip == math.inf else np.float32

    def reuse_module(self, other: "ModuleModel") -> None:
        """Take a user's module from a model with the same factory, spaces and seed."""
        if self.is_user_module:
            vars(self)["_network"] = other._network

    def require_searchable(self) -> None:
        if self.input_dtype not in self._network.input_dtypes:
            raise UserError(f"the module of {self.kind} takes only integers. Use --no-normalise.")
        self._network.require_searchable()

    def measure_derivatives(
        self, parameters: Float32s, inputs: Floats, rng: np.random.Generator
    ) -> tuple[Float32s, Float32s]:
        from mpi_es.policies.modules.block import measure_derivatives

        return measure_derivatives(self._network, parameters, inputs.astype(self.input_dtype), rng)

    def limit_threads(self) -> AbstractContextManager[None]:
        self._require_torch()
        from mpi_es.policies.modules.network import use_one_thread

        return use_one_thread()

    def prepare(self, perturbation_rank: int | None) -> list[str]:
        if perturbation_rank and (incompatibility := self._vmap_incompatibility):
            return [
                f"{self.kind} runs one member at a time, since torch.vmap cannot: {incompatibility}"
            ]
        return []

    def write_initial_parameters(self, zeros: np.ndarray, rng: np.random.Generator) -> None:
        """Write the module's initial values, which depend on `seed` and not on `rng`."""
        self._network.write_initial_parameters(zeros)

    def create_state(self, mean: Floats, scale: Floats) -> "ModuleMember":
        from mpi_es.policies.modules.member import ModuleMember

        return ModuleMember(self._network, self, mean, scale)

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

        self._network.release_initial_parameters()
        return ModuleBlock(self._network, mean, perturbations, not self._vmap_incompatibility)

    def create_dense_block(self, members: np.ndarray) -> MemberBlock:
        """Each member is the zero vector, with its parameters as full-rank noise."""
        bounds = np.cumsum([math.prod(shape) for shape in self.tensor_shapes])[:-1]
        parts = np.split(members.astype(np.float32), bounds, axis=1)
        return self.create_block(np.zeros(self.dim, np.float32), [(part,) for part in parts])

    def describe(self) -> dict[str, Any]:
        names = "kind", "hidden", "bias", "observation_space", "action_space", "seed"
        return {name: getattr(self, name) for name in names} | {"scores_moves": False}

    def load_module(self, parameters: Floats) -> Any:
        """Return a new `torch.nn.Module` that holds a copy of `parameters`."""
        return self._network.load_module(parameters)

    def export_state_dict(self, parameters: Floats) -> State:
        return self._network.export_state_dict(np.asarray(parameters, np.float32))

    def export_parameters(self, parameters: Floats) -> State:
        arrays = nest_state(state_dict=self.export_state_dict(parameters))
        return {"memory": np.array(self._network.state_size), **arrays}

    def export_onnx(self, parameters: Floats, opset: int) -> bytes:
        """Return the module as ONNX, without the normaliser and the action's decoding."""
        from mpi_es.policies.modules.onnx_export import convert_to_onnx

        return convert_to_onnx(
            self._network, np.asarray(parameters, np.float32), self.input_dtype, opset
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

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

    def _get_input_dtypes(self) -> tuple[type, ...]:
        """Return the dtypes to try as input. float32 is first, unless it rounds an integer."""
        space = self.observation_space
        if not (
            self.is_user_module
            and isinstance(space, gymnasium.spaces.Box)
            and np.dtype(space.dtype).kind in "iu"
        ):
            return (np.float32,)
        is_exact = max(-int(space.low.min()), int(space.high.max())) <= MAX_FLOAT32_INTEGER
        return (np.float32, np.int64) if is_exact else (np.int64, np.float32)

    def _require_torch(self) -> None:
        if not importlib.util.find_spec("torch"):
            raise UserError(
                f"the policy {self.kind} needs PyTorch: run `pip install torch`, which is in the "
                "extra mpi_es[torch]. The policies linear, mlp and rnn do not need it."
            )

    @cached_property
    def _network(self) -> "ModuleNetwork":
        self._require_torch()
        from mpi_es.policies.modules.network import ModuleNetwork, ModuleSpec

        interface = self.input_shape, self._get_input_dtypes(), self.output_count
        return ModuleNetwork(
            ModuleSpec(self.kind, self._get_module_factory(), self.seed, *interface)
        )

    @cached_property
    def _vmap_incompatibility(self) -> str | None:
        from mpi_es.policies.modules.block import find_vmap_incompatibility

        return find_vmap_incompatibility(self._network, self.input_dtype)
