"""A step as the arguments of pip, or of uv where the environment has no pip."""

from __future__ import annotations

from doctor.model.plan import Step
from doctor.model.snapshot import Snapshot


def installer(env: Snapshot) -> tuple[str, ...]:
    return ("uv", "pip") if _needs_uv(env) else (env.python_command, "-m", "pip")


def command(step: Step, env: Snapshot) -> tuple[str, ...]:
    arguments = [*installer(env), step.action]
    if _needs_uv(env):
        arguments += ["--python", env.python_command]
    elif step.action == "uninstall":
        arguments.append("--yes")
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


def _needs_uv(env: Snapshot) -> bool:
    # `pip freeze` leaves pip out, so only a probed environment can be known to lack it.
    return env.origin != "paste" and env.lacks("pip")
