"""Snapshots of imagined machines, for testing judgement without a probe."""

from doctor.model.case import Case
from doctor.model.snapshot import Package, PathPip, Python, Snapshot, System, Tpu
from doctor.rules.run import run_rules
from wheel_index.load import load_shipped

INDEX = load_shipped()
NO_TPU = Tpu(chips=0, holders=())


def tpu(name):
    if name is None:
        return NO_TPU
    if name == "node":
        return Tpu(chips=0, replicas=8, remote=True, holders=())
    kind = INDEX.tpu_type(name)
    return Tpu(kind.chips, kind.generation.name, kind.replicas, holders=())


def machine(packages="", *, python="3.11.7", glibc="2.35", on=None, variables=None, **fields):
    """`machine("torch==2.9.0 torch-xla==2.9.0", on="v5e-8")`. Its binaries were not read."""
    pairs = (item.split("==") for item in f"pip==24.1.2 {packages}".split())
    system = System("linux", "x86_64", "glibc", glibc, "tpu-vm" if on else "other", 48 * 10**9, False)
    defaults = {
        "python": Python(python, "/usr/bin/python3"),
        "system": system,
        "packages": {name: Package(name, version) for name, version in pairs},
        "packages_complete": True,
        "variables": variables or {},
        "variables_complete": True,
        "tpu": tpu(on),
        "modules": (),
        "leftovers": (),
        "path_pip": PathPip(None),
    }
    return Snapshot(**{**defaults, **fields})


def with_package(env, name, **fields):
    return env._replace(packages={**env.packages, name: env.packages[name]._replace(**fields)})


def with_system(env, **fields):
    return env._replace(system=env.system._replace(**fields))


def judge(*snapshots, **case):
    """The findings and skips of all rules, none of which may have crashed."""
    findings, skipped = run_rules(Case(snapshots, **case), INDEX)
    assert not [skip for skip in skipped if "the rule itself failed" in skip.reason]
    return findings, skipped
