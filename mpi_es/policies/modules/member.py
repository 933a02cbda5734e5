"""One member of a PyTorch policy, as evaluations and `load_policy` run it."""

import numpy as np
import torch

from mpi_es.arrays import Floats
from mpi_es.policies.actions import decode_action_kernel
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.modules.network import ModuleNetwork, Tensors
from mpi_es.policies.normaliser import normalise_kernel


class ModuleMember:
    def __init__(
        self, network: ModuleNetwork, model: PolicyModel, mean: Floats, scale: Floats
    ) -> None:
        self._network, self._model, self._mean, self._scale = network, model, mean, scale
        self._inputs: np.ndarray = np.zeros(len(mean), model.input_dtype)
        self._parameters: np.ndarray | None = None
        self._tensors: Tensors = {}
        self.reset()

    def reset(self) -> None:
        self._state = torch.zeros(self._network.state_size, dtype=torch.float32)

    def compute_action(
        self, parameters: np.ndarray, observation: Floats, sums: Floats, action: Floats
    ) -> None:
        if parameters is not self._parameters:
            self._parameters = parameters
            self._tensors = self._network.split_parameters(parameters)
        normalise_kernel(observation, self._mean, self._scale, sums, self._inputs, self._model.clip)
        with torch.no_grad():
            # The inputs are copied, since the module may return its input as its state.
            inputs = torch.tensor(self._inputs)
            outputs, self._state = self._network.run_step(self._tensors, inputs, self._state)
        decode_action_kernel(self._model.action_head, outputs.float().contiguous().numpy(), action)
