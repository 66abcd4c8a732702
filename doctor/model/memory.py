"""Whether the replicas of a model fit."""

from __future__ import annotations

from typing import NamedTuple


class Usage(NamedTuple):
    need_bytes: int
    capacity_bytes: int

    @property
    def share(self) -> float:
        return self.need_bytes / self.capacity_bytes


class Change(NamedTuple):
    """One way to make it fit, and the needs that follow from it."""

    text: str
    options: tuple[str, ...]  # of `xla-doctor memory`, to be added to those given
    host: Usage
    device: Usage | None


class Memory(NamedTuple):
    model: str | None  # None: only a count was given
    parameters: int
    counted: str  # where that number comes from
    replicas: int  # on one host
    dtype: str
    optimizer: str
    sharding: str
    start_method: str
    load: str
    tpu: str | None  # the generation
    fits: bool
    host: Usage
    device: Usage | None  # of each device's HBM; None where that is not known
    changes: tuple[Change, ...]  # empty where it fits with room to spare
    notes: tuple[str, ...]  # what was assumed, and what was not counted
