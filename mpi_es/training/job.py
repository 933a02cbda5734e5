"""One launch of a run: checks its setup, assembles its parts and hands them to the trainer."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from mpi_es.arrays import State, extract_group
from mpi_es.callbacks.base import Callback
from mpi_es.callbacks.group import CallbackGroup, create_callbacks, get_callback_names
from mpi_es.callbacks.progress import ProgressCallback
from mpi_es.callbacks.tensorboard import TensorBoardCallback
from mpi_es.config.parsing import Overrides
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.compilation import report_compilation
from mpi_es.distributed.compilation_order import run_compiling_once_per_node
from mpi_es.distributed.executor import RolloutExecutor
from mpi_es.distributed.shared_noise import SharedNoise
from mpi_es.distributed.shared_vectors import run_and_share
from mpi_es.distributed.startup import INSTALL_HINT
from mpi_es.distributed.stop_signals import StopSignalMonitor
from mpi_es.distributed.synchronization import compute_checksum
from mpi_es.formats import format_plural
from mpi_es.planning.planner import resolve_setup
from mpi_es.planning.resumption import restore_setup
from mpi_es.planning.setup import Setup
from mpi_es.planning.warm_start import create_origin
from mpi_es.search.strategy_factory import count_noise_values
from mpi_es.training.agreement import require_equal_settings
from mpi_es.training.checkpoints import Checkpointer
from mpi_es.training.output import RunOutput
from mpi_es.training.precompile import precompile_update
from mpi_es.training.provenance import HostsByCpu, collect_provenance, gather_hosts
from mpi_es.training.run_directory import RunDirectory, SavedRun
from mpi_es.training.state import TrainingState
from mpi_es.training.timer import PhaseTimer, create_scaling_model
from mpi_es.training.trainer import Trainer


class Job:
    def __init__(
        self, communicator: Communicator, stop_monitor: StopSignalMonitor, cleanup: ExitStack
    ) -> None:
        self._communicator, self._stop_monitor, self._cleanup = communicator, stop_monitor, cleanup
        self.directory = RunDirectory(cleanup)

    def start(self, overrides: Overrides, callbacks: Sequence[Callback]) -> None:
        communicator = self._communicator
        communicator.stall_monitor.timeout = overrides.get("stall_timeout")
        require_equal_settings(communicator, overrides)
        get_callback_names(callbacks)
        self._report_compilation(overrides)
        run_startup = partial(
            self._stop_monitor.run_startup, time_limit=overrides.get("time_limit")
        )

        def run_once(function: Callable[[], Any]) -> Any:
            return communicator.run_on_root(lambda: run_startup(function))

        setup = self._validate_setup(resolve_setup(overrides, communicator.size, run_once))
        origin = run_and_share(communicator, lambda: create_origin(setup.config, setup.problem))
        communicator.run_on_root(lambda: self.directory.create(setup.config))
        self._train(setup, origin, None, callbacks)

    def resume(
        self, path: str | os.PathLike[str], changes: Overrides, callbacks: Sequence[Callback] | None
    ) -> None:
        require_equal_settings(self._communicator, changes | {"path": os.fspath(path)})
        saved = run_and_share(self._communicator, lambda: self.directory.reopen(path))
        if callbacks is None:
            callbacks = create_callbacks(saved.attributes["callbacks"].split())
        get_callback_names(callbacks)
        self._report_compilation(saved.attributes["config"] | changes)
        origin = extract_group(saved.state, "origin")
        dim = len(saved.policy.arrays["parameters"])  # the strategy's mean omits fixed coordinates
        setup = restore_setup(saved.attributes["config"], changes, dim, saved.architecture)
        self._train(self._validate_setup(setup), origin, saved, callbacks)

    def _report_compilation(self, settings: Overrides) -> None:
        if self._communicator.rank == 0 and not settings.get("quiet"):
            self._cleanup.enter_context(report_compilation())

    def _validate_setup(self, setup: Setup) -> Setup:
        self._cleanup.callback(setup.problem.close)
        setup.require_resources(len(self._communicator.node_ranks))
        return setup

    def _prepare(self, setup: Setup) -> Setup:
        setup = self._stop_monitor.run_startup(setup.prepare, setup.config.time_limit)
        if self._communicator.size > 1:
            precompile_update(setup.config.algo, setup.problem.observation_size > 0)
        return setup

    def _train(
        self,
        setup: Setup,
        origin: State,
        saved: SavedRun | None,
        user_callbacks: Sequence[Callback],
    ) -> None:
        communicator, stop_monitor = self._communicator, self._stop_monitor
        communicator.stall_monitor.timeout = setup.config.stall_timeout
        setup = run_compiling_once_per_node(communicator, partial(self._prepare, setup))
        config, problem, notes = setup.config, setup.problem, setup.notes
        model = create_scaling_model(communicator) if communicator.rank == 0 else None
        noise = SharedNoise(communicator, config.seed, count_noise_values(config, problem), model)
        executor = RolloutExecutor(communicator, problem, stop_monitor, config, model)
        previous = saved.attributes if saved else {}
        output, hosts = RunOutput(CallbackGroup()), gather_hosts(communicator)
        if communicator.rank == 0:
            output = self._create_output(
                setup, hosts, previous, compute_checksum([noise.block]), user_callbacks
            )
        executor.on_note = output.emit_note
        timer = PhaseTimer(
            executor.seconds, stop_monitor.launch_time, communicator.size, previous, model
        )
        training = TrainingState(config, problem, noise, origin, timer, output.callbacks)
        if saved:
            training.load_state(saved.state, saved.policy._replace(arrays={**saved.policy.arrays}))
            saved.release_arrays()
        for note in (*notes, *communicator.stall_monitor.get_notes()):
            output.emit_note(note)
        if config.time_limit:
            stop_monitor.deadline = stop_monitor.launch_time + config.time_limit
        Trainer(training, communicator, executor, stop_monitor, output).train()

    def _create_output(
        self,
        setup: Setup,
        hosts: HostsByCpu,
        previous: dict[str, Any],
        noise_checksum: int,
        user_callbacks: Sequence[Callback],
    ) -> RunOutput:
        communicator, config, writer = self._communicator, setup.config, self.directory.writer
        attributes = collect_provenance(setup, communicator, hosts, previous)
        attributes["noise_checksum"] = noise_checksum
        attributes["callbacks"] = " ".join(get_callback_names(user_callbacks))
        displays: list[Callback] = []
        if not config.quiet:
            nodes = format_plural(communicator.node_count, "node")
            description = f"{communicator.size} on {nodes}, MPI: {communicator.library}"
            launch_time = self._stop_monitor.launch_time
            displays.append(ProgressCallback(description, launch_time, self.directory.get_path))
        if config.tensorboard:
            displays.append(TensorBoardCallback(writer.directory / "tensorboard"))
        output = RunOutput(
            CallbackGroup(displays, user_callbacks), Checkpointer(writer, attributes)
        )
        if communicator.library == "none":
            output.emit_note(
                f"no MPI library, so one process does all the work. For more, {INSTALL_HINT}"
            )
        if previous.get("noise_checksum", noise_checksum) != noise_checksum:
            output.emit_note(
                "NumPy's random numbers have changed, so the run continues on new noise"
            )
        return output
