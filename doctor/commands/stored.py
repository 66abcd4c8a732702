"""What `explain` owes to stored reports, beyond judging each snapshot."""

from __future__ import annotations

from doctor.compare.groups import compare
from doctor.compare.pod import pod_findings
from doctor.compare.sources import is_one_pod, labels_of, read_source
from doctor.model.finding import Finding, Skipped
from doctor.rules.run import catalogue, rules_of
from doctor.units import listed


def beyond_snapshots(text: str) -> tuple[list[Finding], list[Skipped]]:
    """How a pod's workers differ, and the reports' errors that cannot be judged again."""
    source = read_source("the text", text)
    envs, labels = [member.snapshot for member in source.members], labels_of([source])
    findings = []
    if len(envs) > 1 and is_one_pod([source]):
        comparison = compare(envs, [()] * len(envs))
        findings = pod_findings(envs, comparison, lambda places: listed(labels[n] for n in places))
    judged = {rule.info.id for rule in rules_of("environment")} | {finding.rule for finding in findings}
    named = {rule for report in source.scan.reports for rule in report.errors} - judged
    reason = "the report names this error, but it was found in what a snapshot does not hold"
    return findings, [Skipped(info.id, reason) for info in catalogue() if info.id in named]
