"""The Markdown report for a bug tracker: short enough to post, with the snapshot folded below."""

from __future__ import annotations

import json

from doctor.model.report import Report
from doctor.model.snapshot import Snapshot
from doctor.render.as_json import SCHEMA, snapshot_json
from doctor.render.blocks import Code, Folded, Paragraph
from doctor.render.document import document
from doctor.render.markdown import markdown
from doctor.units import count
from doctor.version import __version__

LIMIT = 16_000  # characters
_LONGEST_TEXT = 300
_LONGEST_LIST = 12


def issue_markdown(report: Report) -> str:
    """Where it would be too long, the least telling findings give way, and the snapshot last."""
    blocks = document(report)
    if report.rules or report.index:
        return markdown(blocks)
    folded = _snapshot(report.snapshot) if report.snapshot and report.local else ""
    pieces = [markdown([block]) for block in blocks]
    room = LIMIT - len(folded) - 200
    kept = []
    for piece in pieces:
        if len(piece) < room:
            kept.append(piece)
            room -= len(piece) + 1
    if len(kept) < len(pieces):
        left_out = count(len(pieces) - len(kept), "more item")
        kept.append(markdown([Paragraph(f"{left_out} did not fit here: --json has everything.")]))
    return "\n".join((*kept, folded) if folded else kept)


def _snapshot(snapshot: Snapshot) -> str:
    whole = snapshot_json(snapshot)
    for data in (whole, _shortened(whole)):
        # ASCII on one line, without "<": nothing in it for an editor or a sanitiser to reflow or mend.
        stored = {"schema": SCHEMA, "xla_doctor": __version__, "snapshot": data}
        text = json.dumps(stored, separators=(",", ":")).replace("<", "\\u003c")
        if len(text) < LIMIT * 0.7:
            return markdown([Folded("Snapshot, for xla-doctor explain and diff", (Code(text, "json"),))])
    return markdown([Paragraph("The snapshot is too large to show here: attach the output of --json.")])


def _shortened(value: object) -> object:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value[:_LONGEST_LIST]]
    return value[:_LONGEST_TEXT] if isinstance(value, str) else value
