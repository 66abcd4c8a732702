"""`check`: judge an environment, and files against it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from doctor.probe import launch

if TYPE_CHECKING:
    from doctor.model.case import Case
    from doctor.model.finding import Finding
    from doctor.model.report import Report


def check(paths: Sequence[str] = (), *, python: str | None = None, ignore: Sequence[str] = ()) -> Report:
    # The probe works in its own process while this one imports the rest.
    pending = launch.start(python)

    from doctor.commands.diagnose import diagnose
    from doctor.current_index import current_index
    from doctor.model.case import Case

    index = current_index()
    env = pending.snapshot(index)
    if not paths:
        return diagnose("check", Case((env,)), index, ignore)

    from doctor.source.read import read_files

    reading = read_files(paths, env, index)
    case = Case((env, *reading.snapshots), programs=reading.programs)
    report = diagnose("check", case, index, ignore, skipped=reading.skipped)
    return report._replace(findings=_as_the_files_have_it(report.findings, case))


def _as_the_files_have_it(findings: Sequence[Finding], case: Case) -> tuple[Finding, ...]:
    """The environment's rules know nothing of a file's comments, or that an install line may not run."""
    from doctor.model.finding import ERROR, WARNING
    from doctor.rank import rank

    kept = []
    for finding in findings:
        if not any(program.silences(finding.where, finding.rule, finding.cause) for program in case.programs):
            doubtful = finding.snapshot and finding.likely and finding.severity == ERROR
            kept.append(finding._replace(severity=WARNING) if doubtful else finding)
    return tuple(rank(kept))
