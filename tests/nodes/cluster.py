"""Test hosts on this machine, each with its own network, host name, /dev/shm and scratch directory.

They are connected only to each other. The namespaces have no names: each belongs to a process that
exits when its input closes, so the kernel removes them even if the tests are killed.
"""

import os
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.distributed.conftest import Job
from tests.distributed.support import wait_until

HOST_NAMES = ("alpha", "beta", "gamma")
RANK_COUNTS = (2, 1, 3)

# The launchers call this in place of ssh: options, a host name, then a shell command.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
read -r pid <"${0%/*}/$1.pid"
shift
exec nsenter --target "$pid" --net --uts --ipc --mount --wd="$PWD" sh -c "$*"
"""


class Namespaces:
    def __init__(self, *unshare_flags):
        self._process = subprocess.Popen(
            ["unshare", *unshare_flags, "sh", "-c", "echo ready; read line"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must leave the namespaces until they are empty
        )
        assert self._process.stdout.readline(), "creating namespaces needs root"
        self.pid = self._process.pid
        self._network_id = os.readlink(f"/proc/{self.pid}/ns/net")
        self.prefix = ["nsenter", f"--target={self.pid}", *unshare_flags]

    def run_script(self, script):
        return subprocess.check_output([*self.prefix, "sh", "-ec", script], text=True)

    def find_processes(self):
        """The live processes in this network namespace, all of which the tests have started."""
        processes = []
        for pid in set(psutil.pids()) - {self.pid}:
            with suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{pid}/ns/net") == self._network_id:
                    processes.append(psutil.Process(pid))
        return processes

    def kill_processes(self):
        def kill_remaining():
            processes = self.find_processes()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            return not processes

        wait_until(kill_remaining)

    def close(self):
        self.kill_processes()
        self._process.communicate()


class Cluster:
    """`directory` is shared by the hosts, and `scratch_directory` is a different one on each."""

    def __init__(self, mpi_name, directory, cleanup, host_names=HOST_NAMES):
        self.mpi_name, self.directory, self.jobs, self.hosts = mpi_name, directory, [], {}
        self.scratch_directory, self._files = directory / "scratch", directory / "cluster"
        for path in (self.scratch_directory, self._files):
            path.mkdir()
        (self._files / "ssh").write_text(REMOTE_SHELL)
        (self._files / "ssh").chmod(0o755)
        self._addresses = {name: f"192.0.2.{index}" for index, name in enumerate(host_names, 1)}
        entries = [f"{address} {name}\n" for name, address in self._addresses.items()]
        (self._files / "hosts").write_text("".join(["127.0.0.1 localhost\n", *entries]))
        (self._files / "nsswitch.conf").write_text("hosts: files\n")  # no DNS
        self._switch = Namespaces("--net")
        cleanup.callback(self._switch.close)
        self._switch.run_script("ip link add switch up type bridge")
        for name in host_names:
            self.hosts[name] = Namespaces("--net", "--uts", "--ipc", "--mount")
            cleanup.callback(self.hosts[name].close)
            self._configure_host(name)

    def start_command(self, *command, rank_counts=RANK_COUNTS):
        """Start mpirun on the first host."""
        slots = ",".join(f"{x}:{n}" for x, n in zip(self.hosts, rank_counts, strict=False))
        launcher, env = self._get_launcher(slots)
        prefix = (*self.hosts["alpha"].prefix, f"--wd={self.directory}")
        arguments = [*map(str, (*prefix, *launcher, "-n", sum(rank_counts), *command))]
        log_path = self.directory / f"log{len(self.jobs)}"
        self.jobs.append(Job(arguments, self.directory, os.environ | env, log_path))
        return self.jobs[-1]

    def start_program(self, *arguments, **options):
        return self.start_command(sys.executable, "-m", "mpi_es", *arguments, **options)

    def find_rank_processes(self, host_name):
        processes = self.hosts[host_name].find_processes()
        return [process for process in processes if process.name().startswith("python")]

    def disconnect_host(self, name):
        """The switch drops the host's packets, and the host's interface stays up."""
        self._switch.run_script(f"ip link set {name} nomaster")

    def connect_host(self, name):
        self._switch.run_script(f"ip link set {name} master switch up")

    def isolate_hosts(self, *names):
        """These hosts cannot reach each other, but can still reach the others."""
        for name in names:
            self._switch.run_script(f"bridge link set dev {name} isolated on")

    @contextmanager
    def delay_packets(self, seconds):
        """Delay each packet between two hosts. They are disconnected after the block."""
        script = Path(__file__).with_name("delay_line.py")
        command = [*self._switch.prefix, sys.executable, script, str(seconds), *self.hosts]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline(), "delaying packets needs /dev/net/tun"
            yield

    def _configure_host(self, name):
        host, files = self.hosts[name], self._files
        (files / f"{name}.pid").write_text(f"{host.pid}\n")
        # UCX uses shared memory between processes that have the same boot id.
        (files / f"{name}.boot_id").write_text(f"{uuid.uuid4()}\n")
        self._switch.run_script(f"ip link add {name} type veth peer name eth0 netns {host.pid}")
        self.connect_host(name)
        host.run_script(f"""
            hostname {name}
            ip address add {self._addresses[name]}/24 dev eth0
            ip link set eth0 up
            ip link set lo up
            mount -t tmpfs shm /dev/shm
            mount -t tmpfs scratch '{self.scratch_directory}'
            mount --bind '{files}/hosts' /etc/hosts
            mount --bind '{files}/nsswitch.conf' /etc/nsswitch.conf
            mount --bind '{files}/{name}.boot_id' /proc/sys/kernel/random/boot_id
        """)

    def _get_launcher(self, slots):
        """The start of the mpirun command, and its environment variables."""
        remote_shell = self._files / "ssh"
        if self.mpi_name == "mpich":
            command = [Path(sys.executable).with_name("mpiexec.hydra"), "-hosts", slots]
            command += ["-iface", "eth0", "-launcher", "ssh", "-launcher-exec", remote_shell]
            return command, {"UCX_TLS": "self,sm,tcp", "UCX_NET_DEVICES": "eth0"}
        return ["mpirun.openmpi", "--host", slots, "--bind-to", "none"], {
            "MPI4PY_LIBMPI": str(min(Path("/usr/lib").glob("*/libmpi.so.40"))),
            "OMPI_MCA_plm_rsh_agent": str(remote_shell),
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader,tcp",
            "OMPI_MCA_mpi_yield_when_idle": "1",  # the hosts share this machine's cores
            "TMPDIR": "/dev/shm",  # Open MPI's session directory must be local to the host
        }
