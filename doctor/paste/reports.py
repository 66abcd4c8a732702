"""Finding xla-doctor's own reports, JSON or Markdown, in any text."""

from __future__ import annotations

import html
import json
import re
from typing import Any, NamedTuple

from doctor.errors import DoctorError
from doctor.model.snapshot import Snapshot, load_snapshot
from wheel_index.records import RecordError

# A quoted reply puts "> " before each line, and a web page turns each quotation mark into an entity.
_START = re.compile(r'\{[\s>]{0,200}(?:"|&quot;|“)schema(?:"|&quot;|”) ?: ?\d')
_MARKDOWN_START = re.compile(r"^[> ]*#* ?[✗!✓ix+] xla-doctor ", re.MULTILINE)
_LONGEST_REPORT = 200_000
_MOST_ATTEMPTS = 2_000
_STRAIGHT_QUOTES = str.maketrans("“”", '""')


class Stored(NamedTuple):
    snapshot: Snapshot
    start: int
    end: int  # of the whole report in the text, its prose included


def find_reports(text: str) -> list[Stored]:
    """Raises `DoctorError` for a report whose snapshot cannot be read: passing it over would lose it."""
    found: list[Stored] = []
    position = 0
    for _ in range(_MOST_ATTEMPTS):
        start = _START.search(text, position)
        if start is None:
            break
        data, length = _decode(text[start.start() : start.start() + _LONGEST_REPORT])
        previous_end, position = found[-1].end if found else 0, start.start() + max(length, 1)
        if not isinstance(data, dict) or "snapshot" not in data:
            continue
        try:
            snapshot = load_snapshot(data["snapshot"])
        except RecordError as error:
            raise DoctorError(f"the xla-doctor report in this text cannot be read: {error}") from error
        headings = (
            [] if "findings" in data else list(_MARKDOWN_START.finditer(text, previous_end, start.start()))
        )
        begin = headings[-1].start() if headings else start.start()
        found.append(Stored(snapshot, begin, position))
    return found


def _decode(text: str) -> tuple[Any, int]:
    """The JSON object at the start of the text, and how many characters it takes."""
    decoder = json.JSONDecoder(strict=False)
    try:
        return decoder.raw_decode(text)
    except (ValueError, RecursionError):
        pass
    mended = re.sub(r"(?m)^[> \t]*>", "", html.unescape(text).replace("\xa0", " ")).translate(
        _STRAIGHT_QUOTES
    )
    try:
        data, length = decoder.raw_decode(mended)
    except (ValueError, RecursionError):
        return None, 0
    # Mending keeps the lines, so the object ends on the same line as before.
    lines = text.split("\n", mended.count("\n", 0, length) + 1)
    return data, len(text) - len(lines[-1]) if len(lines) > mended.count("\n", 0, length) + 1 else len(text)
