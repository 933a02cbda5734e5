# Each target sets up what it needs. For example: make run RANKS=4 ARGS="--env Ant-v5"
PYTHON ?= python3
ARGS ?=
RANKS ?= $(shell .venv/bin/python -c "$(PHYSICAL_CORES)" 2>/dev/null || sysctl -n hw.physicalcpu)

# Of the CPUs that this process may use, hyperthreads of one core count once.
PHYSICAL_CORES = import os; print(len({ \
    open(f'/sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list').read() \
    for n in os.sched_getaffinity(0)}))
IN_VENV = PATH="$(CURDIR)/.venv/bin:$$PATH"
# Open MPI rejects root, as in a container, and more ranks than the cores that it counts.
MPIRUN = $(IN_VENV) OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe mpirun
PYTEST = $(IN_VENV) python -m pytest -n auto --maxprocesses 8 --dist worksteal
BENCHMARKS = $(IN_VENV) python -m benchmarks

.PHONY: run setup test test-slow test-nodes test-slurm lint peers benchmarks

run: .venv/installed
	$(MPIRUN) -n $(RANKS) python -m mpi_es $(ARGS)

setup: .venv/installed-dev

test: setup
	$(PYTEST) $(ARGS)

test-slow: setup
	$(PYTEST) -m "slow and not slurm" $(ARGS)

# As root on Linux, with iproute2 and Open MPI installed. The tests also use MPICH from PyPI.
test-nodes: setup
	.venv/bin/python -m pip install --quiet mpich
	$(IN_VENV) python -m pytest -m nodes tests/nodes $(ARGS)

test-slurm: setup
	$(IN_VENV) bash tests/slurm/run.sh $(ARGS)

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

peers: .venv/installed-baselines

# The README's figures. The Go1 needs a clone of MuJoCo Menagerie in this directory.
benchmarks: peers
	$(BENCHMARKS) run time_against_ranks --only task=Hopper-v5,HalfCheetah-v5
	$(BENCHMARKS) run time_to_target --only task=Hopper-v5,HalfCheetah-v5 method=mpi_es,envpool_ars
	$(BENCHMARKS) run time_to_target --only task=Swimmer-v5 method=mpi_es,sb3_ars
	$(BENCHMARKS) run inference_cost --only task=Pendulum-v1 width=1024
	$(BENCHMARKS) run quadruped
	$(BENCHMARKS) report

.venv/bin/pip:
	$(PYTHON) -m venv .venv

# The system's MPI serves if its launcher and its library make one job of two processes.
.venv/installed: setup.cfg | .venv/bin/pip
	.venv/bin/python -m pip install --quiet --editable .
	$(MPIRUN) -n 2 python -c "from mpi4py import MPI; assert MPI.COMM_WORLD.size == 2" \
	    </dev/null >/dev/null 2>&1 || .venv/bin/python -m pip install --quiet mpich
	touch $@

.venv/installed-dev: .venv/installed
	.venv/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

.venv/installed-baselines: benchmarks/requirements.txt .venv/installed-dev
	.venv/bin/python -m pip install --quiet --requirement $<
	touch $@
