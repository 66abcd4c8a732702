"""One package's place in a working set."""

from __future__ import annotations

from typing import NamedTuple

from packaging.version import Version

from wheel_index.rows import Libtpu, Release
from wheel_index.wheels import WheelFile


class Choice(NamedTuple):
    name: str
    version: Version | None  # None: it is removed
    stays: bool = False  # the installed files are left as they are
    specifier: str | None = None  # where pip is left to choose within a range
    wheel: WheelFile | None = None
    libtpu: Libtpu | None = None
    unknown: bool = False  # the index cannot vouch for it
    doubtful: bool = False  # it may fail with the rest, but the user would have no other


class WorkingSet(NamedTuple):
    choices: dict[str, Choice]
    release: Release | None
    untried_pair: bool  # torch is at a patch release that nobody is known to have tried with this torch_xla

    @property
    def moves(self) -> list[Choice]:
        return [choice for choice in self.choices.values() if not choice.stays]


class NoFit(Exception):
    """This pair of torch and torch_xla leaves some other package without a version."""
