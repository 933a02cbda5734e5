"""A function of a `torch.nn.Module` as a `Problem`: a member's call is an episode of one step."""

import importlib.util
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mpi_es.arrays import Float32s, Floats, Ints, Perturbation, Shapes
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.problems.backends.base import Poll
from mpi_es.problems.backends.info import read_objective_mapping
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.objective import convert_values, find_metric_layout
from mpi_es.problems.records import METRICS, RETURN, STEPS
from mpi_es.references import find_signature_error, load_object
from mpi_es.scores import get_sign

if TYPE_CHECKING:
    from mpi_es.policies.modules.searched_module import ModuleSize, SearchedModule


class ModuleProblem(Problem):
    """It builds the module on first use, so that one rank can check the node's memory first."""

    backend_name = "PyTorch"

    def __init__(self, config: Config) -> None:
        assert config.objective and config.module
        if not importlib.util.find_spec("torch"):
            raise UserError(
                "--module needs PyTorch: run `pip install torch`, which is in the extra "
                "mpi_es[torch]."
            )
        from mpi_es.policies.modules.network import use_one_thread

        self.config, self.names = config, [config.objective]
        self._function = load_object(config.objective, "objective")
        _require_signature(self._function, config)
        self._conflict = ""  # why the members of a block first had to run separately
        self._has_reported_conflict = False
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(use_one_thread())

    @cached_property
    def module(self) -> "SearchedModule":
        from mpi_es.policies.modules.searched_module import SearchedModule

        assert self.config.module
        return SearchedModule(self.config.module, load_object(self.config.module, "module"))

    @cached_property
    def tensor_shapes(self) -> Shapes:  # type: ignore[override]
        return self.module.tensor_shapes

    @cached_property
    def module_size(self) -> "ModuleSize":
        return self.module.size

    @cached_property
    def dim(self) -> int:  # type: ignore[override]
        return sum(map(math.prod, self.tensor_shapes))

    def prepare(self) -> list[str]:
        if self.module.tensor_shapes != self.tensor_shapes:
            raise UserError(
                f"the parameters of {self.config.module} differ between the ranks. "
                "Return the same module on each."
            )

        def call_unperturbed(seed: int) -> Any:
            return self.module.call_function(self._bind_arguments(seed, 1), seed, None)

        self.metric_layout = find_metric_layout(self.config, call_unperturbed)
        return []

    def write_initial_parameters(self, zeros: np.ndarray, rng: np.random.Generator) -> None:
        self.module.write_initial_parameters(zeros)

    def create_initial_parameters(self, rng: np.random.Generator) -> Floats:
        self.write_initial_parameters(parameters := np.zeros(self.dim), rng)
        return parameters

    def get_block_size(self, batch: Batch) -> int | None:
        # An evaluation has one member, whose calls differ in their seeds.
        return self.config.block_size if len(batch.seeds) > 1 else 1

    def prepare_episodes(self, batch: Batch) -> list[str]:
        if not self._conflict or self._has_reported_conflict:
            return []
        self._has_reported_conflict = True
        return [f"{self.names[0]} {self._conflict}, so such a block's members run one at a time"]

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        members = np.arange(start_index, stop_index) // batch.seeds[0].size
        seeds = batch.seeds.ravel()[start_index:stop_index]
        records = np.zeros((len(seeds), self.record_size))
        for seed in np.unique(seeds).tolist():
            records[seeds == seed] = self._run_members(batch, members[seeds == seed], seed, poll)
        return records

    def compute_records(
        self,
        seed: int,
        mean: Float32s | None,
        perturbations: Sequence[Perturbation] = (),
        is_trial: bool = False,
    ) -> Floats:
        """Return one call's records. `SearchedModule.call_function` describes the arguments."""
        count, name = len(perturbations[0][0]) if perturbations else 1, self.names[0]
        function = self._bind_arguments(seed, count)
        result = self.module.call_function(function, seed, mean, perturbations, is_trial)
        records = np.zeros((count, self.record_size))
        result = read_objective_mapping(result, self.metric_layout, records[:, METRICS:], name)
        texts = "the module", "one number"
        if self.config.vectorized:
            texts = f"a member_count of {count}", f"one number per member, shape ({count},)"
        records[:, RETURN] = get_sign(self.config.minimize) * convert_values(
            result, count, name, *texts
        )
        records[:, STEPS] = 1
        return records

    def close(self) -> None:
        self._exit_stack.close()

    def _bind_arguments(self, seed: int, member_count: int) -> Callable[[Any], Any]:
        arguments = (seed, member_count) if self.config.vectorized else (seed,)
        return lambda module: self._function(module, *arguments, **self.config.objective_arg)

    def _run_members(self, batch: Batch, members: Ints, seed: int, poll: Poll) -> Floats:
        from mpi_es.policies.modules.member_tensor import BlockError

        if len(members) > 1:
            try:
                return self.compute_records(seed, *self._get_parameters(batch, members))
            except BlockError as error:  # it depends on values, so the start-up trial missed it
                self._conflict = self._conflict or str(error)
        records = []
        for member in members[:, None]:
            poll()
            records.append(self.compute_records(seed, *self._get_parameters(batch, member)))
        return np.concatenate(records)

    def _get_parameters(self, batch: Batch, members: Ints) -> tuple[Float32s, list[Perturbation]]:
        """Return the members as a mean and perturbations."""
        if batch.low_rank is not None:
            return batch.low_rank.mean, batch.low_rank.get_perturbations(members)
        rows = batch.build(members).astype(np.float32, copy=False)
        if len(rows) == 1:
            return rows[0], []
        bounds = np.cumsum([math.prod(shape) for shape in self.tensor_shapes[:-1]], dtype=int)
        return rows[0], [(noise,) for noise in np.split(rows - rows[0], bounds, axis=1)]


def _require_signature(function: Callable[..., Any], config: Config) -> None:
    names = ["module", "seed", *["member_count"] * config.vectorized]
    if error := find_signature_error(function, *names, **config.objective_arg):
        keywords = [f"{name}=..." for name in config.objective_arg]
        raise UserError(
            f"the objective {config.objective} cannot be called as "
            f"f({', '.join(names + keywords)}): {error}. It gets a member_count if and only if "
            "the run is --vectorized."
        )
