"""`load_module`: the result of a run with `--module`."""

import os
from collections.abc import Callable
from typing import Any

from mpi_es.errors import UserError
from mpi_es.references import create_reference, load_object
from mpi_es.storage.reader import Run


def load_module(run: Run | str | os.PathLike[str], factory: str | Callable[[], Any]) -> Any:
    """Return the `torch.nn.Module` of `factory`, with the best parameters of `run`.

    `factory` is the run's `module`, as a callable or as "MODULE:FACTORY". It is required, since a
    run file holds no code and nothing that it names is imported.
    """
    from mpi_es.policies.modules.searched_module import SearchedModule

    run = run if isinstance(run, Run) else Run(run)
    if "module" not in run.config:
        reader = "load_run(RUN).parameters" if "objective" in run.config else "load_policy(RUN)"
        raise UserError(f"{run.folder} was trained without --module. Use mpi_es.{reader}.")
    name = factory if isinstance(factory, str) else create_reference(factory)
    module = SearchedModule(name, load_object(name, "module"))
    if module.dim != run.config["dim"]:
        raise UserError(
            f"{name} has {module.dim:,} trainable parameters, and {run.folder} has "
            f"{run.config['dim']:,}. Pass the factory that it was trained with, "
            f"{run.config['module']}."
        )
    return module.load_parameters(run.parameters)
