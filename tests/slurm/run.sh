#!/bin/bash
# Start a one-node SLURM on localhost, run the tests marked `slurm`, and stop it again.
# Arguments go to pytest. The daemons run as the caller, with a config and a key of their own.
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin

if ! type slurmctld slurmd sbatch munged >/dev/null 2>&1; then
    sudo=$( ((EUID == 0)) || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        slurmctld slurmd slurm-client munge
fi

state_directory=$(mktemp -d /tmp/mpi_es-slurm.XXXXXX)
chmod 755 "$state_directory"  # munged requires a path that all users can traverse
unset "${!SLURM_@}" "${!SBATCH_@}"
export SLURM_CONF=$state_directory/slurm.conf MPI_ES_TEST_SLURM=1
daemons=() attempt_count=0

stop_slurm() {
    local exit_code=$?
    set +e
    if ((${#daemons[@]} == 3)); then
        timeout 10 scancel --user="$(id -un)"
        for _ in {1..20}; do
            [[ $(timeout 5 squeue --noheader) ]] || break
            sleep 1
        done
    fi
    kill "${daemons[@]}"
    wait
    ((exit_code == 0)) || tail -n 15 "$state_directory"/*.log
    rm -rf "$state_directory"
}
trap stop_slurm EXIT

read -r controller_port node_port < <(python -c '
import socket
servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in servers))')

# The node claims more CPUs than it may have, as the jobs mostly sleep. A requeued job waits for
# cred_expire seconds.
mkdir "$state_directory/state" "$state_directory/spool"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$state_directory/munge.socket,cred_expire=10
StateSaveLocation=$state_directory/state
SlurmdSpoolDir=$state_directory/spool
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=pmi2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
ReturnToService=2
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=32
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=test Nodes=node Default=YES State=UP PriorityTier=1 GraceTime=60
PartitionName=urgent Nodes=node State=UP PriorityTier=2
END

(umask 077 && head -c 128 /dev/urandom >"$state_directory/munge.key")
munged --foreground --key-file="$state_directory/munge.key" --socket="$state_directory/munge.socket" \
    --pid-file="$state_directory/munged.pid" --seed-file="$state_directory/munged.seed" >"$state_directory/munged.log" 2>&1 &
daemons+=($!)
for _ in {1..50}; do [[ -S $state_directory/munge.socket ]] || sleep 0.1; done
slurmctld -D >"$state_directory/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N node >"$state_directory/slurmd.log" 2>&1 &
daemons+=($!)

until [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; do
    ((++attempt_count < 60)) && kill -0 "${daemons[@]}" || { echo "SLURM did not start" >&2; exit 1; }
    sleep 1
done
python -m pytest -m slurm tests/slurm "$@"
