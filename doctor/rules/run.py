"""Finding the rules, and running them on a case."""

from __future__ import annotations

import importlib
import os

from doctor.model.case import Case
from doctor.model.finding import Finding, Skipped
from doctor.rules.define import Rule, Unknown
from wheel_index.index import Index

FAMILIES = ("environment", "code", "log")


def rules_of(family: str) -> list[Rule]:
    """The rules in a family's modules: each `Rule` defined there, and those in a list named `RULES`."""
    # os.listdir, because pkgutil imports inspect, which alone would add a tenth to `check`.
    files = sorted(os.listdir(os.path.join(os.path.dirname(__file__), family)))
    found: dict[str, Rule] = {}
    for name in (file[:-3] for file in files if file.endswith(".py") and not file.startswith("_")):
        names = vars(importlib.import_module(f"doctor.rules.{family}.{name}"))
        for value in (*names.values(), *names.get("RULES", ())):
            if isinstance(value, Rule):
                found[value.info.id] = value
    return list(found.values())


def run_rules(case: Case, index: Index) -> tuple[list[Finding], list[Skipped]]:
    material = {"environment": case.snapshots, "code": case.programs, "log": case.log}
    rules = [rule for family in FAMILIES if material[family] for rule in rules_of(family)]
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    for info, check in rules:
        try:
            for verdict in check(case, index):
                if isinstance(verdict, Unknown):
                    skipped.append(Skipped(info.id, verdict.reason))
                else:
                    findings.append(verdict._replace(rule=info.id, cause=verdict.cause or info.cause))
        except Exception as error:  # One broken rule must not cost the user the rest.
            skipped.append(Skipped(info.id, f"the rule itself failed: {type(error).__name__}: {error}"))
    return findings, list(dict.fromkeys(skipped))
