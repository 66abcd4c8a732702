"""Loading and unloading. The rest is imported on use, so that `%load_ext doctor` costs next to nothing."""

from __future__ import annotations

import contextlib
from typing import Any

MAGIC = "xla_doctor"

# A cell's text -> the id that the notebook gave the cell. It outlives `%reload_ext`.
cell_ids: dict[str, str] = {}


def load(shell: Any) -> None:
    def xla_doctor(line: str, cell: str | None = None) -> None:
        """Run xla-doctor inside this kernel, with the arguments of the command line.

        `%xla_doctor check` judges the environment, the kernel and the cells run so far.
        `%xla_doctor fix` installs what works, and sets or clears the kernel's variables.
        `%xla_doctor selftest` proves that the replicas work together.
        `%xla_doctor explain` names the cause of the last exception.
        `%%xla_doctor explain` does so for a log that is pasted into the rest of the cell.
        """
        from doctor.notebook.magic import run_magic

        run_magic(line, cell, shell.history_manager.input_hist_raw, cell_ids)

    unload(shell)
    shell.register_magic_function(xla_doctor, magic_kind="line_cell", magic_name=MAGIC)
    for event, callback in _CALLBACKS.items():
        shell.events.register(event, callback)


def unload(shell: Any) -> None:
    for magics in shell.magics_manager.magics.values():
        magics.pop(MAGIC, None)
    for event, callback in _CALLBACKS.items():
        with contextlib.suppress(ValueError):
            shell.events.unregister(event, callback)


def _before_cell(info: Any = None) -> None:
    with contextlib.suppress(Exception):
        cell_id = getattr(info, "cell_id", None) or _id_in_request()
        if cell_id:
            cell_ids[info.raw_cell.strip()] = str(cell_id)


def _id_in_request() -> object:
    """Colab's IPython is too old to pass the id on."""
    from IPython import get_ipython

    metadata = get_ipython().parent_header["metadata"]
    return metadata.get("cellId") or metadata["colab"]["cell_id"]


def _after_cell(result: Any = None) -> None:
    # Unasked for, so whatever goes wrong here must not add to the user's trouble.
    with contextlib.suppress(Exception, KeyboardInterrupt):
        if isinstance(result.error_in_exec, Exception):
            from doctor.notebook.failure import show_brief

            show_brief(result.error_in_exec)


_CALLBACKS = {"pre_run_cell": _before_cell, "post_run_cell": _after_cell}
