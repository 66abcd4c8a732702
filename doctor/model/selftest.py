"""What the replication test showed."""

from __future__ import annotations

from typing import NamedTuple


class Selftest(NamedTuple):
    passed: bool
    device: str | None = None  # "TPU" or "CPU"; None: torch_xla never got as far as choosing
    replicas: int = 0  # how many started on this host
    sums: tuple[int, ...] = ()  # what the collective gave each, when replica i contributes 2^i
    expected_replicas: int | None = None  # on this host; None: as many as the runtime has
    world_size: int | None = None  # the replicas of all hosts
    weights_agree: bool | None = None  # None: the training step did not finish everywhere
    method: str | None = None  # "spawn", "spmd" or "one-device"
    not_tested: tuple[str, ...] = ()
    seconds: float = 0.0
