"""Reject a run that exceeds a memory limit, before anything large is allocated."""

import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mpi_es.config.schema import Config
from mpi_es.distributed.shared_memory import SHARED_MEMORY_DIRECTORY
from mpi_es.errors import UserError
from mpi_es.formats import format_gigabytes
from mpi_es.planning.strategy_settings import estimate_strategy_memory, get_max_population
from mpi_es.policies.settings import DENSE_POLICIES
from mpi_es.problems.base import Problem
from mpi_es.problems.module_objective import ModuleProblem
from mpi_es.scheduling.portfolio import VARIANTS
from mpi_es.search.strategy_factory import count_noise_values
from mpi_es.strategies.loading import is_auto
from mpi_es.strategies.noise import compute_block_size
from mpi_es.strategies.optimizers import count_state_vectors

EPISODE_BYTES = 200  # an episode's seed, its record, and the record's copies in the allgather
PARAMETER_BYTES = 8 * 8  # the trainer's and the evaluator's copies of a parameter
SHARED_VECTOR_COUNT = 4  # the old and the new mean, the best policy and an earlier launch's
STARTUP_VECTOR_COUNT = 3  # of a resume, while each rank still holds the factory's parameters
BLOCK_BYTES = 4 * 4  # per member and noise value: its perturbations, a copy, and its activations
AUTO_SEARCH_COUNT = 1 + len(VARIANTS)  # the leading search and one candidate of each variant
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
PROCESS_DIRECTORY, CGROUP_ROOT = Path("/proc/self"), Path("/sys/fs/cgroup")


def require_memory(config: Config, dim: int, ranks_on_node: int) -> None:
    strategy_bytes, advice = estimate_strategy_memory(config, dim)
    search_count = max(config.searches, AUTO_SEARCH_COUNT if is_auto(config.algo) else 1)
    state_bytes = search_count * strategy_bytes + PARAMETER_BYTES * dim
    member_count = config.searches * get_max_population(config)
    episode_bytes = EPISODE_BYTES * member_count * config.episodes_per_member
    if episode_bytes > state_bytes:
        advice = "a smaller --population or fewer --episodes"
    block_bytes = 8 * dim * (config.block_size or 0)  # a vector environment's members
    if block_bytes > state_bytes + episode_bytes:
        advice = "a smaller --block-size"
    rank_bytes, noise_bytes = state_bytes + episode_bytes + block_bytes, 4 * compute_block_size(dim)
    _require_bytes(config, dim, rank_bytes, noise_bytes, ranks_on_node, advice)


def require_shared_state_memory(
    config: Config, problem: Problem, ranks_on_node: int, runs_on_node: int = 1
) -> None:
    """For a search with low-rank perturbations, whose vectors a node holds once per run."""
    assert config.block_size
    dim, noise_size = problem.dim, count_noise_values(config, problem)
    values = config.strategy_values
    vector_count = SHARED_VECTOR_COUNT + count_state_vectors(
        values["optimizer"], values["momentum"]
    )
    vector_count += bool(config.warm_start) + bool(config.smoothing)
    shared_bytes = 4 * (vector_count * dim + compute_block_size(noise_size))
    rank_bytes = BLOCK_BYTES * config.block_size * noise_size
    rank_bytes += 4 * dim * (config.policy not in DENSE_POLICIES)  # while a module is built
    rank_bytes += EPISODE_BYTES * get_max_population(config) * config.episodes_per_member
    advice = "fewer parameters" if shared_bytes > rank_bytes else "a smaller --block-size"
    phases, module_bytes = [(rank_bytes, shared_bytes)], 0
    if isinstance(problem, ModuleProblem):
        module_bytes, freed_bytes = problem.module_size
        advice = "a smaller module, or freeze some of its parameters"
        phases = [(rank_bytes + module_bytes - freed_bytes, shared_bytes)]
        phases += [(module_bytes, 4 * STARTUP_VECTOR_COUNT * dim)]
    for byte_counts in phases:
        _require_bytes(config, dim, *byte_counts, ranks_on_node, advice, runs_on_node, module_bytes)
    limit = shutil.disk_usage(SHARED_MEMORY_DIRECTORY).total
    shared_bytes *= min(runs_on_node, ranks_on_node - runs_on_node)  # a run on one rank uses none
    if shared_bytes > limit:
        raise UserError(
            f"{dim:,} parameters need {format_gigabytes(shared_bytes)} in "
            f"{SHARED_MEMORY_DIRECTORY}, which holds {format_gigabytes(limit)}. Enlarge it (in "
            "Docker, with --shm-size), or use fewer parameters."
        )


def _require_bytes(
    config: Config,
    dim: int,
    rank_bytes: int,
    shared_bytes: int,
    ranks_on_node: int,
    advice: str,
    runs_on_node: int = 1,
    module_bytes: int = 0,
) -> None:
    """`rank_bytes` includes `module_bytes`, which this process may already hold."""
    subject = f"{config.algo} with {dim:,} parameters and {config.population:,} members needs"
    if config.module:
        subject = f"{config.module} has {dim:,} trainable parameters, and its search needs"
    # This is the memory of the interpreter, the libraries and the problem.
    base_bytes = max(_read_status_bytes("RssAnon") - module_bytes, 0)
    if config.perturbation_rank and ranks_on_node == 1:
        # A single rank that resumes already holds its shared vectors, in private memory.
        base_bytes = max(base_bytes - shared_bytes, 0)
    # The ranks map the same library files, whose pages the node holds once.
    node_base_bytes = ranks_on_node * base_bytes + _read_status_bytes("RssFile")
    node_bytes = node_base_bytes + ranks_on_node * rank_bytes + runs_on_node * shared_bytes
    limit, source = min(_get_node_limits())
    if node_bytes > limit:
        detail = ""
        if ranks_on_node > 1 and shared_bytes < limit:
            detail = f" ({_format_size(base_bytes + rank_bytes)} per rank)"
            detail = f" for {runs_on_node} concurrent runs" if runs_on_node > 1 else detail
            advice += ", or fewer ranks per node"
        if node_base_bytes > max(limit, node_bytes / 2):  # a smaller search would not help
            advice = "a higher memory limit" + ", or fewer ranks per node" * (ranks_on_node > 1)
        raise UserError(
            f"{subject} {_format_size(node_bytes)}{detail} on this node, where {source} "
            f"allows {_format_size(limit)}. Use {advice}."
        )

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    process_bytes = _read_status_bytes("VmSize") + rank_bytes + shared_bytes
    if limit != resource.RLIM_INFINITY and process_bytes > limit:
        raise UserError(
            f"{subject} {format_gigabytes(process_bytes)} of address space per process, and "
            f"`ulimit -v` allows {format_gigabytes(limit)}. Raise that limit, or use {advice}."
        )


def _get_node_limits() -> Iterator[tuple[int, str]]:
    """(bytes, source) of each limit that the ranks of this node share."""
    yield PAGE_SIZE * os.sysconf("SC_PHYS_PAGES"), "physical memory"
    per_cpu, cpu_count, per_node = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_CPU", "CPUS_ON_NODE", "MEM_PER_NODE")
    )
    if mebibytes := per_node or per_cpu * cpu_count:
        yield 2**20 * mebibytes, "SLURM"
    for path in _get_cgroup_limit_paths():
        with suppress(OSError, ValueError):  # version 2 writes "max" for no limit
            yield int(path.read_text()), "the cgroup"


def _get_cgroup_limit_paths() -> Iterator[Path]:
    """The limits of a cgroup's ancestors apply too. A container mounts its own as the root."""
    with suppress(OSError):
        for line in (PROCESS_DIRECTORY / "cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            cgroup = Path(name.lstrip("/"))
            for directory in (cgroup, *cgroup.parents):
                if not controllers:  # version 2
                    yield CGROUP_ROOT / directory / "memory.max"
                elif "memory" in controllers.split(","):
                    yield CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes"


def _read_status_bytes(field: str) -> int:
    """One memory size of this process, from Linux's `status` file. 0 where it is unknown."""
    with suppress(OSError):
        for line in (PROCESS_DIRECTORY / "status").read_text(errors="replace").splitlines():
            if line.startswith(f"{field}:"):
                return 1024 * int(line.split()[1])
    return 0


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 1e6:.0f} MB" if byte_count < 1e9 else format_gigabytes(byte_count)
