"""The rules: a list by cause or, for one rule or one cause, each in full."""

from __future__ import annotations

from itertools import groupby

from doctor.model.report import Report
from doctor.model.rule import RuleInfo
from doctor.render.blocks import Block, Group, Heading, Paragraph, Quote, Table


def blocks(report: Report) -> list[Block]:
    assert report.rules is not None
    causes = [(cause, list(infos)) for cause, infos in groupby(report.rules, lambda info: info.cause)]
    if len(causes) == 1:
        return [in_full(info) for info in report.rules]
    listing: list[Block] = [
        Group(Heading(cause or "other"), (Table((), tuple((info.id, info.summary) for info in infos)),))
        for cause, infos in causes
    ]
    return [*listing, Paragraph("'xla-doctor rules ID' explains one.", "quiet")]


def in_full(info: RuleInfo) -> Group:
    body: list[Block] = [Paragraph(text) for text in (info.summary, *info.explanation.split("\n\n")) if text]
    if info.looks_like:
        body += [Paragraph("It looks like:"), Quote(info.looks_like)]
    return Group(Heading(info.id, label=info.cause or ""), tuple(body))
