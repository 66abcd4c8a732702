"""All that the readers gathered, and all that the rules may judge."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from doctor.model.snapshot import Snapshot

if TYPE_CHECKING:
    from doctor.model.code import Program
    from doctor.model.log import Log


class Case(NamedTuple):
    # One for a live machine; one for each attempt in a thread; one more for each file's install lines.
    snapshots: tuple[Snapshot, ...] = ()
    log: Log | None = None
    programs: tuple[Program, ...] = ()
