"""What differs among several environments."""

from __future__ import annotations

from typing import NamedTuple


class Difference(NamedTuple):
    kind: str  # "system", "package", "variable" or "finding"
    name: str  # "glibc", "torch-xla", "PJRT_DEVICE", or a rule's id
    values: tuple[str | None, ...]  # one for each group; None: it is absent there


class Equal(NamedTuple):
    """Reports that say the same."""

    reports: tuple[str, ...]  # their labels: "today.json", "worker 3"
    errors: tuple[str, ...] = ()  # the ids of today's rules that find an error in them


class Diff(NamedTuple):
    pod: bool  # they were taken for the workers of one pod
    groups: tuple[Equal, ...]  # in the order in which they came
    odd: tuple[str, ...]  # the reports outside the largest group; none where no group is the largest
    differences: tuple[Difference, ...]
