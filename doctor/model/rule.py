"""A rule's entry in the reference."""

from __future__ import annotations

from typing import NamedTuple


class RuleInfo(NamedTuple):
    id: str  # stable once released
    cause: str | None  # one of `finding.CAUSES`
    summary: str  # one line
    explanation: str  # why it happens and what cures it
    looks_like: tuple[str, ...] = ()  # the error texts that people search for
