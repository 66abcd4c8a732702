"""The hosts of a pod. Their names are here alone: everywhere else a host is its number, counted from 1."""

from __future__ import annotations

from typing import NamedTuple

from doctor.model.diff import Difference
from doctor.model.snapshot import Snapshot


class Host(NamedTuple):
    number: int
    name: str  # as the user gave it
    examined: bool
    said: str = ""  # where it was not examined: the last words of ssh, which may name machines


class EqualHosts(NamedTuple):
    hosts: tuple[int, ...]
    snapshot: Snapshot  # of the first


class Hosts(NamedTuple):
    asked: tuple[Host, ...]
    groups: tuple[EqualHosts, ...]
    odd: tuple[int, ...]  # the hosts outside the largest group; none where no group is the largest
    differences: tuple[Difference, ...]


def hosts_text(numbers: tuple[int, ...]) -> str:
    """ "host 2", or "hosts 1, 3-6"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    parts = (f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return f"host{'s' * (len(numbers) > 1)} {', '.join(parts)}"
