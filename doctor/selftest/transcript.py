"""What the child said and how it ended, gathered as it runs."""

from __future__ import annotations

import json
from collections import deque
from typing import Any, NamedTuple

MARK = "@xla-doctor-selftest "  # as in `child`, which nothing imports
_LINES_KEPT = 400  # of each end of the output: a first error and a last gasp both matter


class Replica(NamedTuple):
    ordinal: int
    world: int
    device: str


class Weights(NamedTuple):
    digest: str
    low: float
    high: float


class Failure(NamedTuple):
    text: str
    replica: int | None


class Transcript:
    def __init__(self) -> None:
        self.importing: str | None = None
        self.loaded = False
        self.method: str | None = None
        self.device: str | None = None  # the one that torch_xla chose, before any replica ran
        self.hosts = 1
        self.replicas: list[Replica] = []
        self.sums: dict[int, int] = {}
        self.weights: dict[int, Weights] = {}
        self.failure: Failure | None = None  # the first: the rest follow from it
        self.signal: int | None = None  # that killed the child or a worker
        self.done = False
        self.timed_out = False
        self.exit_code: int | None = None
        self._first_lines: list[str] = []
        self._last_lines: deque[str] = deque(maxlen=_LINES_KEPT)

    @property
    def output(self) -> list[str]:
        return [*self._first_lines, *self._last_lines]

    @property
    def over(self) -> bool:
        """Whether the outcome is known, though processes may still run."""
        return bool(self.done or self.failure or self.signal)

    @property
    def stage(self) -> str:
        """What the slowest replica is doing."""
        if not self.loaded:
            return f"importing {self.importing}" if self.importing else "starting Python"
        if not self.replicas:
            return "starting the runtime"
        if self.method != "one-device" and len(self.sums) < len(self.replicas):
            return "summing across the replicas"
        return "taking a training step" if len(self.weights) < len(self.replicas) else "finishing"

    def hear(self, line: str) -> None:
        if line.startswith(MARK):
            try:
                self._record(json.loads(line[len(MARK) :]))
                return
            except (ValueError, KeyError, TypeError):
                pass  # cut short by a crash, so it is only output
        if line.strip():
            (self._first_lines if len(self._first_lines) < _LINES_KEPT else self._last_lines).append(line)

    def _record(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind == "importing":
            self.importing = event["module"]
        elif kind == "loaded":
            self.loaded = True
        elif kind == "method":
            self.method, self.device, self.hosts = event.get("method"), event["device"], event.get("hosts", 1)
        elif kind == "replica":
            self.replicas.append(Replica(event["replica"], event["world"], event["device"]))
        elif kind == "sum":
            self.sums[event["replica"]] = event["sum"]
        elif kind == "weights":
            self.weights[event["replica"]] = Weights(event["digest"], event["low"], event["high"])
        elif kind == "killed":
            self.signal = self.signal or event["signal"]
        elif kind == "error":
            self.failure = self.failure or Failure(event["text"], event.get("replica"))
        elif kind == "done":
            self.done = True
