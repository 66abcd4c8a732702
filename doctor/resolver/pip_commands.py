"""A step as the arguments of pip, or of uv where the environment has no pip."""

from __future__ import annotations

from doctor.model.derived import installer_command
from doctor.model.plan import Step
from doctor.model.snapshot import Snapshot


def command(step: Step, env: Snapshot) -> tuple[str, ...]:
    arguments = list(installer_command(env, step.action))
    if step.reinstall:
        arguments.append("--force-reinstall")
    if step.no_deps:
        arguments.append("--no-deps")
    arguments += step.requirements
    if step.index_url:
        arguments += ["--index-url", step.index_url]
    for link in step.find_links:
        arguments += ["--find-links", link]
    return tuple(arguments)
