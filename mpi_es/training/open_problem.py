"""`open_problem`: this package's MPI rollouts, for any other optimizer."""

import operator
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mpi_es.arrays import Floats, Ints
from mpi_es.config import parsing
from mpi_es.config.schema import Config
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.executor import RolloutExecutor, StopRequested
from mpi_es.distributed.startup import join_job
from mpi_es.distributed.synchronization import compute_checksum
from mpi_es.errors import UserError
from mpi_es.planning.planner import Planner
from mpi_es.planning.warm_start import create_origin, load_saved_model
from mpi_es.policies.policy import Policy
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.factory import create_problem
from mpi_es.scores import aggregate_tasks, compute_mean, get_sign
from mpi_es.seeds import Stream
from mpi_es.training.agreement import require_equal_settings


class PopulationResults(NamedTuple):
    """One row per parameter vector."""

    returns: Floats  # averaged over episodes, and combined over environments as `aggregate` says
    step_counts: Ints  # summed over episodes
    descriptors: Floats  # (vectors, descriptor_size), averaged over episodes


class DistributedProblem:
    def __init__(
        self,
        config: Config,
        problem: Problem,
        communicator: Communicator,
        executor: RolloutExecutor,
    ) -> None:
        self._config, self._problem = config, problem
        self._communicator, self._executor = communicator, executor
        self._origin = communicator.run_on_root(lambda: create_origin(config, problem))
        self.initial_parameters = self._origin["parameters"].copy()
        self.dim, self.descriptor_size = problem.dim, problem.metric_layout.size
        self.rank = communicator.rank

    def evaluate(self, parameters: ArrayLike | None, seed: int = 0) -> PopulationResults:
        """Run each row of `parameters` on the seeds `seed`, `seed + 1`, ..., one per episode.

        Call it on every rank, with the same arguments, or with None on all ranks but rank 0.
        """
        config, problem = self._config, self._problem
        matrix, seed = self._share_arguments(parameters, seed)
        tasks = problem.get_tasks()
        if config.vary:
            tasks = problem.sample_tasks(Stream.DRAWS, seed, config.draws)
        seeds = np.tile(seed + np.arange(config.episodes), (len(matrix), len(tasks), 1))
        normaliser = self._origin["mean"], self._origin["scale"]
        batch = Batch(matrix.__getitem__, tasks, seeds, *normaliser)
        [(records, _)] = self._executor.run_episodes([batch])
        returns = aggregate_tasks(compute_mean(records["return"]), config.aggregate)
        return PopulationResults(
            get_sign(config.minimize) * returns,
            records["steps"].sum(axis=(1, 2)).astype(np.int64),
            records["metrics"].mean(axis=(1, 2)),
        )

    def create_policy(self, parameters: Floats) -> Policy:
        """The callable that `evaluate` runs for one parameter vector."""
        if not self._problem.policy_model:
            raise UserError("an objective has no policy: its parameter vector is the result.")
        normaliser = self._origin["mean"], self._origin["scale"]
        return Policy(self._problem.policy_model, parameters, *normaliser)

    def _share_arguments(self, parameters: ArrayLike | None, seed: int) -> tuple[Floats, int]:
        communicator = self._communicator
        matrix = np.ascontiguousarray(np.empty(0) if parameters is None else parameters, np.float64)
        key = matrix.shape, compute_checksum([matrix]), operator.index(seed)
        root_key, *keys = communicator.allgather_objects(None if parameters is None else key)
        if root_key is None:
            raise UserError("evaluate got parameters=None on rank 0. Pass the matrix there.")
        if any(other not in (None, root_key) for other in keys):
            raise UserError(
                "evaluate got different parameters or seeds on different ranks. Seed the "
                "optimizer identically on all ranks, or pass None on all ranks but rank 0."
            )
        shape, _, seed = root_key
        if len(shape) != 2 or shape[1] != self.dim or not shape[0]:
            raise UserError(
                f"expected parameters.shape == (n, {self.dim}) with n > 0, got {shape}."
            )
        if seed < 0:
            raise UserError(f"expected seed >= 0, got {seed}.")
        return communicator.run_on_root(lambda: matrix) if None in keys else matrix, seed


@contextmanager
def open_problem(
    config: parsing.Source = None, *, comm: Any = None, **settings: Any
) -> Iterator[DistributedProblem]:
    """Takes the problem and policy settings of `train`, with no preset by default.

    Enter it on every rank of `comm`. A stop signal raises KeyboardInterrupt in `evaluate`.
    """
    with join_job(None, comm) as (communicator, stop_monitor):
        overrides = {"preset": "none"} | parsing.merge_sources(config, settings)
        require_equal_settings(communicator, overrides)
        # Each row is a whole member, whatever a training's config says.
        resolved = replace(Planner(overrides).get_config(), perturbation_rank=None)
        if ":" in resolved.policy and not resolved.warm_start:  # there are no statistics to apply
            resolved = replace(resolved, normalise=bool(overrides.get("normalise")))
        saved_model = load_saved_model(resolved)
        problem = create_problem(resolved, collects_descriptors=True, saved_model=saved_model)
        with closing(problem):
            communicator.run_on_node_roots_first(problem.prepare)
            executor = RolloutExecutor(communicator, problem, stop_monitor, resolved)
            try:
                yield DistributedProblem(resolved, problem, communicator, executor)
                return
            except StopRequested:
                pass
    raise KeyboardInterrupt
