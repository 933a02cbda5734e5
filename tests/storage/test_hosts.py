"""The host names and CPU models of each launch."""

import platform
import socket

import h5py
import pytest

import mpi_es
from mpi_es.distributed.communicator import Communicator
from mpi_es.training import provenance

SETTINGS = {"objective": "objectives:sphere", "dim": 3, "generations": 1, "quiet": True}


@pytest.fixture
def set_host(monkeypatch, tmp_path):
    def write_cpu_info(host_name, cpu_info):
        monkeypatch.setattr(socket, "gethostname", lambda: host_name)
        monkeypatch.setattr(provenance, "CPU_INFO_PATH", tmp_path / "cpuinfo")
        provenance.CPU_INFO_PATH.write_text(cpu_info)

    return write_cpu_info


@pytest.mark.parametrize(
    ("cpu_info", "expected"),
    [
        ("cpu family\t: 25\nmodel name\t: AMD  EPYC 7763\n", "AMD EPYC 7763"),
        ("processor\t: 0\ncpu\t\t: POWER9\n", "POWER9"),
        ("CPU implementer\t: 0x41\nCPU part\t: 0xd4f\n", "0x41 0xd4f"),
        ("", platform.machine()),
    ],
)
def test_cpu_model_is_read_on_each_architecture(set_host, cpu_info, expected):
    set_host("node1", cpu_info)
    assert provenance.gather_hosts(Communicator()) == {expected: ["node1"]}


def test_nodes_are_grouped_by_cpu_model(set_host):
    set_host("node1", "model name: Xeon")
    communicator = Communicator()
    communicator.allgather_objects = lambda x: [x, None, ("EPYC", "node2"), ("Xeon", "node3")]
    assert provenance.gather_hosts(communicator) == {"Xeon": ["node1", "node3"], "EPYC": ["node2"]}


def test_info_shows_every_launch(set_host, cli):
    set_host("node1", "model name: Xeon")
    mpi_es.train(SETTINGS, out="run")
    assert "hosts     node1 (Xeon)\n" in cli("info", "run")[1]
    set_host("node2", "model name: EPYC")
    for generation_count in (2, 3):
        mpi_es.resume("run", generations=generation_count)
    expected = "hosts     launch 1: node1 (Xeon)\n          launches 2 to 3: node2 (EPYC)\n"
    assert expected in cli("info", "run")[1]


def test_run_without_hosts_opens_and_resumes(set_host, cli):
    with h5py.File(mpi_es.train(SETTINGS, out="run").path, "r+") as file:
        del file.attrs["hosts"]
    exit_code, output, _ = cli("info", "run")
    assert exit_code == 0 and "\nhosts" not in output
    set_host("node1", "model name: Xeon")
    hosts = mpi_es.resume("run", generations=2).attrs["hosts"]
    assert hosts == [{"launch": 2, "cpus": {"Xeon": ["node1"]}}]
