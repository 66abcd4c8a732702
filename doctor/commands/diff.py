"""`diff`: what differs between reports."""

from __future__ import annotations

import re
import sys
from typing import NamedTuple, Sequence

from doctor.commands.ignore import ignored_names
from doctor.compare.groups import compare, grouped
from doctor.compare.pod import pod_findings
from doctor.current_index import current_index
from doctor.errors import DoctorError
from doctor.model.case import Case
from doctor.model.diff import Diff, Equal
from doctor.model.finding import ERROR, WARNING, Finding, Remedy
from doctor.model.report import Report
from doctor.model.snapshot import Snapshot
from doctor.paste.reports import Scan, scan_reports
from doctor.privacy import scrub
from doctor.rank import rank
from doctor.rules.outcomes.pod import REPORT_UNREAD
from doctor.rules.run import run_rules
from doctor.textfile import MB, read_stream, read_text
from doctor.units import count, listed

LIMIT = 64 * MB
_STDIN = "standard input"
_COLOUR = r"\x1b\[[0-9;?]{0,30}[A-Za-z]"
_GCLOUD_WORKER = r"(?:Attempting to connect to|Command execution on) worker (\d{1,6})"
_MOST_NAMED = 12


class _Source(NamedTuple):
    name: str
    scan: Scan
    workers: frozenset[str]  # those that gcloud says it called


def diff(sources: Sequence[str], *, pod: bool = False, ignore: Sequence[str] = ()) -> Report:
    """Each source is a file, or "-" for standard input. `pod`: the reports are of one pod's workers."""
    if list(sources).count("-") > 1:
        raise DoctorError("standard input can be read only once")
    ignored = ignored_names(ignore)
    read = [_read(source) for source in sources]
    envs = [report.snapshot for source in read for report in source.scan.reports]
    unread = [finding for source in read for finding in _unread(source)]
    if len(envs) < 2:
        why = f". {unread[0].message} ({unread[0].evidence[0].rstrip('.')})" if unread else ""
        raise DoctorError(f"diff needs two reports, and could read {len(envs) or 'none'}{why}")

    def kept(findings: Sequence[Finding]) -> list[Finding]:
        return [finding for finding in findings if ignored.isdisjoint((finding.rule, finding.cause))]

    index = current_index()
    judged = [kept(rank(run_rules(Case((env,)), index)[0])) for env in envs]
    comparison = compare(envs, judged)
    labels, pod = _labels(read, envs), pod or _is_one_pod(read, envs)
    differing = pod_findings(envs, comparison, lambda at: _named([labels[n] for n in at])) if pod else []
    groups = tuple(
        Equal(
            tuple(labels[place] for place in group),
            tuple(dict.fromkeys(finding.rule for finding in judged[group[0]] if finding.severity == ERROR)),
        )
        for group in comparison.groups
    )
    part = Diff(pod, groups, tuple(labels[place] for place in comparison.odd), comparison.differences)
    findings = tuple(rank(kept([*differing, *unread])))
    verdict = _verdict(part, len(envs), whole=not any(finding.severity == ERROR for finding in unread))
    return Report("diff", findings, verdict=verdict, index_date=index.date, local=False, diff=part)


def _read(source: str) -> _Source:
    if source != "-":
        text = read_text(source, LIMIT)
    elif sys.stdin is None:
        raise DoctorError("standard input is closed")
    else:
        text = read_stream(sys.stdin.buffer, _STDIN, LIMIT)
    name = _STDIN if source == "-" else source
    scan = scan_reports(re.sub(_COLOUR, "", text).replace("\r\n", "\n").replace("\r", "\n"))
    if not scan.reports and not scan.unread:
        raise DoctorError(f"{name} holds no report: make one with 'xla-doctor check --json' or '--markdown'")
    return _Source(name, scan, frozenset(re.findall(_GCLOUD_WORKER, text)))


def _unread(source: _Source) -> list[Finding]:
    """A report that is missing may be the odd one, so none is passed over."""
    scan, findings = source.scan, []
    again = Remedy("Make the reports again with --json, into a pipe or a file, and without ssh's -t.")
    silent = max(0, len(source.workers) - len(scan.reports) - len(scan.unread))
    reasons = grouped(enumerate((*scan.unread, *["the worker printed none"] * silent)))
    if reasons:
        evidence = [f"{count(len(places), 'report')}: {reason}." for reason, places in reasons.items()]
        ids = {_worker_id(report.snapshot) for report in scan.reports}
        if "" not in ids and ids < source.workers:
            absent = [f"worker {number}" for number in sorted(source.workers - ids, key=int)]
            evidence.append(f"Nothing is known of {_named(absent)}.")
        message = f"{count(len(scan.unread) + silent, 'report')} in {source.name} could not be read"
        findings.append(REPORT_UNREAD.finding(ERROR, message, tuple(evidence), again))
    if any(report.tangled for report in scan.reports):
        message = f"Reports in {source.name} were printed into each other"
        doubt = ("They were put together again, but a fact may now stand under the wrong one.",)
        findings.append(REPORT_UNREAD.finding(WARNING, message, doubt, again))
    return findings


def _worker_id(env: Snapshot) -> str:
    number = env.variable("TPU_WORKER_ID") or ""
    return number if re.fullmatch(r"[0-9]{1,6}", number) else ""


def _has_own_ids(envs: Sequence[Snapshot]) -> bool:
    """Colab calls its one machine worker 0, so a number counts only if no other report has it."""
    ids = list(filter(None, map(_worker_id, envs)))
    return len(set(ids)) == len(ids)


def _is_one_pod(read: Sequence[_Source], envs: Sequence[Snapshot]) -> bool:
    if len(read) == 1 and read[0].workers:
        return True
    # Two runs over a pod, in a file each, are two days.
    if not _has_own_ids(envs) or (len(read) > 1 and any(source.workers for source in read)):
        return False
    one_stream = len(read) == 1 and not any(report.markdown for report in read[0].scan.reports)
    return all(map(_worker_id, envs)) or (one_stream and all(env.tpu and env.tpu.local for env in envs))


def _labels(read: Sequence[_Source], envs: Sequence[Snapshot]) -> list[str]:
    labels = []
    for source in read:
        own = [report.snapshot for report in source.scan.reports]
        by_id = _has_own_ids(own) and (len(own) > 1 or len(read) == 1)
        for number, env in enumerate(own, 1):
            label = f"worker {_worker_id(env)}" if by_id and _worker_id(env) else f"report {number}"
            if len(read) == 1:
                labels.append(label)
            elif len(own) > 1:
                labels.append(f"{label} of {source.name}")
            elif _has_own_ids(envs) and all(map(_worker_id, envs)):
                labels.append(f"worker {_worker_id(env)} ({source.name})")
            else:
                labels.append(source.name)
    # Files named after addresses look alike once those are hidden.
    if len(set(scrub(labels, local=False))) < len(labels):
        return [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    return labels


def _named(labels: list[str]) -> str:
    rest = labels[_MOST_NAMED:]
    return listed([*labels[:_MOST_NAMED], *([f"{len(rest)} more"] if rest else [])])


def _verdict(part: Diff, total: int, *, whole: bool) -> str:
    reports = count(total, "worker" if part.pod else "report") + ("" if whole else " that could be read")
    if not part.differences:
        said = f"the {reports} are alike"
    elif part.odd:
        said = f"of {reports}, {_named(list(part.odd))} {'differs' if len(part.odd) == 1 else 'differ'}"
    else:
        said = f"the {reports} differ"
    return f"xla-doctor diff: {said}"
