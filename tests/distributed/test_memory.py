"""The memory check reads every limit that applies to the process."""

import os
import resource
from contextlib import closing

import psutil
import pytest

from mpi_es import UserError
from mpi_es.config.parsing import parse
from mpi_es.config.schema import Config
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.shared_memory import open_shared_file
from mpi_es.planning import memory
from mpi_es.planning.planner import resolve_setup
from mpi_es.sweep.plan import parse_request, plan_runs

DIM, GIB = 2000, 2**30
CONFIG = Config(objective="faulty:compute_sphere", dim=DIM, algo="cmaes", population=26)
CGROUPS = {
    "v2-container": ("0::/", {"memory.max": GIB}),
    "v2-parent": ("0::/job/step", {"job/memory.max": GIB, "job/step/memory.max": "max"}),
    "v1": (
        "5:cpu:/other\n4:memory:/job\n0::/",
        {"memory/job/memory.limit_in_bytes": GIB, "memory/other/memory.limit_in_bytes": 1},
    ),
    "v1-container": ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": GIB}),
}


@pytest.fixture
def set_base_memory(monkeypatch, tmp_path):
    """Replaces the memory of the test process, which depends on the tests that ran before."""

    def write_status(private_mebibytes, library_mebibytes):
        sizes = {"RssAnon": private_mebibytes, "RssFile": library_mebibytes}
        lines = [f"{name}:\t{1024 * size:8} kB\n" for name, size in sizes.items()]
        (tmp_path / "status").write_text("".join(lines))
        monkeypatch.setattr(memory, "PROCESS_DIRECTORY", tmp_path)

    return write_status


def assert_limit_counts_every_rank(source):
    memory.require_memory(CONFIG, DIM, 1)
    with pytest.raises(UserError, match=rf"{source} allows 1\.1 GB.*lm-maes, or fewer ranks"):
        memory.require_memory(CONFIG, DIM, 64)


@pytest.mark.parametrize(
    "variables", [{"MEM_PER_NODE": "1024"}, {"MEM_PER_CPU": "256", "CPUS_ON_NODE": "4"}], ids=str
)
def test_the_slurm_limit_applies(monkeypatch, set_base_memory, variables):
    set_base_memory(70, 100)
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert_limit_counts_every_rank("SLURM")


@pytest.mark.parametrize("layout", CGROUPS)
def test_the_cgroup_limit_applies(monkeypatch, tmp_path, layout):
    membership, limits = CGROUPS[layout]
    for name, text in (limits | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert_limit_counts_every_rank("the cgroup")


def test_private_memory_counts_per_rank_and_libraries_once(monkeypatch, set_base_memory):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "400")
    set_base_memory(70, 100)
    memory.require_memory(CONFIG, 3, 4)
    with pytest.raises(UserError, match=r"490 MB \(73 MB per rank\).* 419 MB. Use a higher memory"):
        memory.require_memory(CONFIG, 3, 5)


def test_base_memory_is_measured(monkeypatch):
    usage = psutil.Process().memory_info()
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(3 * usage.rss // 2**20))
    memory.require_memory(CONFIG, 3, 2)
    with pytest.raises(UserError, match="fewer ranks per node"):
        memory.require_memory(CONFIG, 3, 4 * usage.rss // (usage.rss - usage.shared))


def test_vectors_that_a_resume_has_loaded_count_once(monkeypatch, set_base_memory):
    setup = resolve_setup(parse({"env": "Pendulum-v1", "preset": "none", "hidden": [4000, 4000]}))
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "600")
    with closing(setup.problem):
        set_base_memory(70 + 4 * 4 * setup.problem.dim // 2**20, 100)
        setup.require_resources(1)


def test_the_address_space_limit_applies_to_each_process():
    previous = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + GIB, previous[1]))
    try:
        memory.require_memory(CONFIG, DIM, 8)
        with pytest.raises(UserError, match="`ulimit -v` allows"):
            memory.require_memory(CONFIG, 4 * DIM, 1)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, previous)


def test_a_shared_file_takes_its_space_before_it_is_written():
    with open_shared_file(Communicator(), 2**20) as file:
        assert 512 * os.fstat(file.fileno()).st_blocks >= 2**20


def test_a_sweep_counts_the_shared_vectors_of_each_concurrent_run(monkeypatch, set_base_memory):
    set_base_memory(70, 100)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1024")
    communicator = Communicator()
    communicator.size, communicator.node_ranks = 16, range(8)
    flags = {"env": "Pendulum-v1", "preset": "none", "hidden": [4000, 4000], "out": "sweep"}
    with pytest.raises(UserError, match="for 4 concurrent runs on this node, where SLURM"):
        plan_runs(parse_request(["seed=0,1,2,3,4,5,6,7"], None, flags), communicator)
