"""`check`: judge an environment, and files against it."""

from __future__ import annotations

from doctor.probe import launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

    from doctor.model.report import Report


def check(paths: Sequence[str] = (), *, python: str | None = None, ignore: Sequence[str] = ()) -> Report:
    # The probe works in its own process while this one imports the rest, and loads the index and the rules.
    probe = launch.start(python)

    from doctor.commands.diagnose import diagnose
    from doctor.commands.examine import examined
    from doctor.current_index import current_index
    from doctor.model.case import Case
    from doctor.rules.run import rules_of

    index = current_index()
    rules_of("environment")
    env = examined(probe, index)
    if not paths:
        return diagnose("check", Case((env,)), index, ignore)

    from doctor.commands.files import check_files

    return check_files(paths, env, index, ignore)
