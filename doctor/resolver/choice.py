"""One package's place in a working set."""

from __future__ import annotations

from typing import NamedTuple

from packaging.version import Version

from wheel_index.compatibility import COMPANIONS, LIBTPUS
from wheel_index.rows import Libtpu, Release
from wheel_index.wheels import WheelFile

# Their builds must match, so the resolver chooses their files, whatever link the user gives.
COMPILED = ("torch", "torch-xla", *COMPANIONS, *LIBTPUS)


class Choice(NamedTuple):
    name: str
    version: Version | None  # None: it is removed
    stays: bool = False  # the installed files are left as they are
    specifier: str | None = None  # where pip is left to choose within a range
    wheel: WheelFile | None = None
    libtpu: Libtpu | None = None
    unknown: bool = False  # the index cannot vouch for it
    doubts: tuple[str, ...] = ()  # why it may fail with the rest, where the user would have no other


class WorkingSet(NamedTuple):
    choices: dict[str, Choice]
    release: Release | None
    untried_pair: bool  # torch is at a patch release that nobody is known to have tried with this torch_xla

    @property
    def moves(self) -> list[Choice]:
        return [choice for choice in self.choices.values() if not choice.stays]

    @property
    def xla_link(self) -> str | None:
        """Where torch_xla is to come from, if that is not the package index."""
        xla = self.choices.get("torch-xla")
        return xla.wheel.url if xla and xla.wheel else None


class NoFit(Exception):
    """This pair of torch and torch_xla leaves some other package without a version."""
