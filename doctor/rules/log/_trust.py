"""Keeping pasted text out of what a reply tells its reader to run.

A stored snapshot's paths and a thread's code are a stranger's words, and rules may build remedies from them.
"""

from __future__ import annotations

import re

from doctor.model.finding import Finding

_PIP_ARGUMENT = re.compile(r"[\w.,<>=!~+\[\]-]+")
_VALUE = re.compile(r"[\w,:;]*")


def without_pasted_words(finding: Finding) -> Finding:
    remedy = finding.remedy
    pip_arguments = (command[3:] for command in remedy.commands if command[1:3] == ("-m", "pip"))
    commands = tuple(
        ("python", "-m", "pip", *arguments)
        for arguments in pip_arguments
        if all(map(_PIP_ARGUMENT.fullmatch, arguments))
    )
    variables = {name: value for name, value in remedy.variables.items() if _VALUE.fullmatch(value or "")}
    return finding._replace(remedy=remedy._replace(commands=commands, code="", variables=variables))
