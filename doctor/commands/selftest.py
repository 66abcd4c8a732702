"""The replication test, with the rules' explanation when it fails."""

from __future__ import annotations

from typing import Callable, Sequence

from doctor.commands.diagnose import diagnose
from doctor.current_index import current_index
from doctor.model.case import Case
from doctor.model.report import Report
from doctor.model.snapshot import Snapshot
from doctor.probe.launch import start
from doctor.selftest.run import check_limits, run_selftest
from wheel_index.index import Index


def selftest(
    *,
    python: str | None = None,
    replicas: int | None = None,
    timeout: float | None = None,
    ignore: Sequence[str] = (),
    say: Callable[[str], None] = lambda text: None,
) -> Report:
    check_limits(replicas, timeout)
    pending = start(python)
    index = current_index()
    return prove(pending.snapshot(index), index, replicas=replicas, timeout=timeout, ignore=ignore, say=say)


def prove(
    env: Snapshot,
    index: Index,
    *,
    replicas: int | None = None,
    timeout: float | None = None,
    ignore: Sequence[str] = (),
    say: Callable[[str], None] = lambda text: None,
) -> Report:
    """Run the selftest on a probed environment. The report holds its findings and those of the rules."""
    result, findings = run_selftest(env, index, replicas=replicas, timeout=timeout, say=say)
    return diagnose("selftest", Case((env,)), index, ignore, findings=findings)._replace(selftest=result)
