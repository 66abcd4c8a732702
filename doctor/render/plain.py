"""Making text safe to show."""

from __future__ import annotations

# Control characters, and those that reorder or hide text. A pasted escape code must not reach a terminal.
_UNSEEN = (
    *range(0x09),
    *range(0x0B, 0x20),
    *range(0x7F, 0xA0),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
)
_REPLACEMENTS = {**dict.fromkeys(_UNSEEN, "?"), 0x09: " ", 0x2028: " ", 0x2029: " "}


def printable(text: str) -> str:
    """Line feeds stay. A lone surrogate, from a path that is not UTF-8, becomes a question mark."""
    return text.translate(_REPLACEMENTS).encode("utf-8", "replace").decode("utf-8")


def one_line(text: str) -> str:
    return " ".join(printable(text).split("\n")).strip()
