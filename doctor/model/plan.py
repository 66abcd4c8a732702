"""What the resolver answers, and what `apply` carries out."""

from __future__ import annotations

from typing import NamedTuple


class Change(NamedTuple):
    name: str
    old: str | None  # None: not installed
    new: str | None  # a version or a range; None: it is removed


class Step(NamedTuple):
    """One run of the installer."""

    action: str  # "install" or "uninstall"
    requirements: tuple[str, ...]  # "torch==2.9.0", "numpy<2", or a wheel's link; names, to uninstall
    # An index that serves this step alone. Where it is out of reach, the user's own index serves instead.
    index_url: str | None = None
    find_links: tuple[str, ...] = ()
    no_deps: bool = False
    reinstall: bool = False  # even where the version is already installed


class Plan(NamedTuple):
    requirements: dict[str, str]  # the working set: normalised name -> specifier
    steps: tuple[Step, ...] = ()
    commands: tuple[tuple[str, ...], ...] = ()  # the steps, as argument lists for the examined interpreter
    changes: tuple[Change, ...] = ()
