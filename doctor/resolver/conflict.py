"""When nothing fits: the fewest constraints that collide, and each single change that would help."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from packaging.version import Version

from doctor.model.finding import ERROR, Finding, Remedy
from doctor.model.snapshot import Tpu
from doctor.resolver.choice import WorkingSet
from doctor.resolver.problem import Demand, Problem
from doctor.resolver.search import best_set, working_sets
from doctor.rules.outcomes.resolve import NO_WORKING_SET
from doctor.stack import spelt
from doctor.units import listed
from wheel_index.compatibility import COMPANIONS, LIBTPUS
from wheel_index.index import Index
from wheel_index.tags import Target
from wheel_index.versions import allows, parse_version, within
from wheel_index.wheels import pythons_of


class Constraint(NamedTuple):
    kind: str  # "system", "python", "glibc", "tpu", "demand" or "installed"
    text: str
    demand: Demand | None = None


def explain_conflict(problem: Problem, index: Index) -> Finding:
    colliding = _constraints(problem, index)
    for constraint in list(colliding):
        rest = [other for other in colliding if other != constraint]
        if not _solvable(problem, index, rest):
            colliding = rest
    texts = [constraint.text for constraint in colliding]
    message = f"No torch_xla release fits {listed(texts)}" + (" together" if len(texts) > 1 else "")
    evidence = [line for constraint in colliding for line in _evidence(constraint, problem, index)]
    changes = [change for constraint in colliding for change in _changes(constraint, problem, index)]
    changes += _successor(colliding, problem, index)
    changes[1:] = [f"Or {change[0].lower()}{change[1:]}" for change in changes[1:]]
    advice = " ".join(changes) or f"No single change helps. Begin with {texts[-1]}."
    finding = NO_WORKING_SET.finding(ERROR, message, tuple(evidence), Remedy(advice))
    return finding._replace(cause=_cause(colliding))


def _constraints(problem: Problem, index: Index) -> list[Constraint]:
    """Those that come first are the first to be found innocent."""
    target, tpu = problem.target, problem.env.tpu
    frameworks = sorted({row.package for row in index.frameworks})
    found = [
        Constraint("installed", f"the installed {name}", Demand(name, "", ""))
        for name in (*COMPANIONS, *LIBTPUS, "numpy", *frameworks)
        if name in problem.env.packages and not problem.is_kept(name)
    ]
    if target.glibc:
        found.append(Constraint("glibc", f"glibc {target.glibc}"))
    if tpu and (tpu.remote or tpu.generation):
        found.append(Constraint("tpu", "a TPU Node" if tpu.remote else f"a {tpu.generation} TPU"))
    standard = target.implementation == "cpython" and target.abi_tag == Target(target.python).abi_tag
    found.append(
        Constraint("python", f"Python {target.python_name}" + ("" if standard else f" ({target.abi})"))
    )
    system = " ".join(
        filter(None, (target.os, target.machine, "with musl" if target.libc == "musl" else None))
    )
    found.append(Constraint("system", system))
    return found + [Constraint("demand", demand.text, demand) for demand in problem.demands]


def _solvable(problem: Problem, index: Index, constraints: list[Constraint]) -> bool:
    return any(next(working_sets(variant, index), None) for variant in _variants(problem, index, constraints))


def _variants(problem: Problem, index: Index, constraints: list[Constraint]) -> Iterator[Problem]:
    """The problem under these constraints alone: once for each Python, if Python is not among them."""
    kinds = {constraint.kind for constraint in constraints}
    named = {constraint.demand.name for constraint in constraints if constraint.demand}
    target, env = problem.target, problem.env
    if "glibc" not in kinds:
        target = target._replace(glibc=None)
    if "system" not in kinds:
        target = target._replace(os=None, machine=None, libc=None)
    if "tpu" not in kinds and env.tpu and (env.tpu.remote or env.tpu.generation):
        env = env._replace(tpu=Tpu(chips=None))
    env = env._replace(packages={name: package for name, package in env.packages.items() if name in named})
    demands = tuple(item.demand for item in constraints if item.demand and item.kind == "demand")
    relaxed = problem._replace(env=env, target=target, demands=demands)
    if "python" in kinds:
        yield relaxed
    else:
        yield from (_with_python(relaxed, python) for python in _all_pythons(index))


def _all_pythons(index: Index) -> list[str]:
    return sorted({python for row in index.wheels for python in row.pythons}, key=Version)


def _with_python(problem: Problem, python: str) -> Problem:
    version = Version(python)
    target = problem.target._replace(
        python=(version.major, version.minor), abi=None, implementation="cpython"
    )
    return problem._replace(target=target)


def _evidence(constraint: Constraint, problem: Problem, index: Index) -> Iterator[str]:
    """Which releases this constraint allows by itself."""
    if constraint.kind == "system":
        yield "Every wheel of torch_xla is for Linux on x86_64, with glibc."
        return
    variants = _variants(problem, index, [constraint])
    allowed = {working.release for variant in variants for working in working_sets(variant, index)}
    versions = [release.version for release in index.releases if release in allowed]
    if versions:
        span = listed(versions) if len(versions) < 3 else f"{versions[0]} to {versions[-1]}"
        yield f"{constraint.text} allows torch_xla {span}."
    elif constraint.kind == "python":
        pythons = pythons_of(index)
        yield f"The wheels that can still be had are for CPython {pythons[0]} to {pythons[-1]}."
    elif constraint.demand and _is_beyond_index(constraint.demand, index):
        yield index.not_known(constraint.text) + "."
    else:
        newest = index.releases[-1]
        yield f"As of {index.date}, the newest release is {newest.version}, for torch {newest.torch}."


def _is_beyond_index(demand: Demand, index: Index) -> bool:
    known = {
        "torch-xla": [row.version for row in index.releases],
        "torch": [row.version for row in index.torches],
    }.get(demand.name)
    return known is not None and not any(allows(demand.specifier, Version(version)) for version in known)


def _changes(constraint: Constraint, problem: Problem, index: Index) -> Iterator[str]:
    if constraint.kind == "system":
        yield "Install on the TPU machine: 'xla-doctor resolve --python-version X.Y' gives its commands."
    elif constraint.kind == "python":
        yield from _other_python(problem, index)
    elif constraint.kind == "glibc":
        floors = {row.glibc for row in index.releases} | {row.glibc for row in index.libtpus}
        for glibc in sorted(map(Version, filter(None, floors))):
            found = best_set(problem._replace(target=problem.target._replace(glibc=glibc)), index)
            if found:
                yield f"Use a system with glibc {glibc} or later, which gets {_gets(found)}."
                return
    elif constraint.kind == "tpu":
        found = best_set(problem._replace(env=problem.env._replace(tpu=Tpu(chips=None))), index)
        if found and found.release:
            names = listed([name for name in found.release.generations if name != "unnamed"], "or")
            yield f"Use a TPU VM or a TPU runtime ({names}), which gets {_gets(found)}."
    elif constraint.demand:
        name = constraint.demand.name
        # The package stays wanted; only the demand on its version goes.
        loose = constraint.demand._replace(specifier="", keeps=False)
        demands = tuple(loose if demand == constraint.demand else demand for demand in problem.demands)
        found = best_set(problem._replace(demands=demands), index)
        if found:
            yield f"Drop {constraint.text}, which gets {_gets(found, name)}."
            return
        env = problem.env._replace(packages={k: v for k, v in problem.env.packages.items() if k != name})
        demands = tuple(demand for demand in problem.demands if demand.name != name)
        found = best_set(problem._replace(env=env, demands=demands), index)
        if found:
            yield f"Do without {spelt(name)}, which gets {_gets(found)}."


def _other_python(problem: Problem, index: Index) -> Iterator[str]:
    # Another Python starts empty, so what was to be kept becomes a version to install.
    held = {name: problem.env.version_of(name) for name in problem.env.packages if problem.is_kept(name)}
    demands = [demand for demand in problem.demands if not demand.keeps]
    demands += [
        Demand(name, f"=={version.public}", "", adds=True) for name, version in held.items() if version
    ]
    empty = problem._replace(env=problem.env._replace(packages={}, binaries=None), demands=tuple(demands))
    working = {python: best_set(_with_python(empty, python), index) for python in _all_pythons(index)}
    pythons = [python for python, found in working.items() if found]
    nearest = min(pythons, key=lambda name: abs(Version(name).minor - problem.target.python[1]), default=None)
    found = working[nearest] if nearest else None
    if found:
        yield f"Use Python {nearest}, which gets {_gets(found)}."
    runtimes = [runtime for runtime in index.colab_runtimes if runtime.python in pythons]
    if runtimes and problem.env.system.platform in (None, "colab") and not (problem.env.tpu or Tpu(0)).remote:
        runtime = runtimes[-1]
        yield f"On Colab, choose the earlier runtime version {runtime.name} (Python {runtime.python})."


def _successor(colliding: list[Constraint], problem: Problem, index: Index) -> Iterator[str]:
    successor = index.successor
    kept = problem.env.version_of("torch") if problem.is_kept("torch") else None
    torches = [kept] if kept else [parse_version(row.version) for row in index.torches]
    takes_torch = any(t and within(successor.torch, t) and problem.allows("torch", t) for t in torches)
    blames_torch = any(
        item.demand and item.demand.name in ("torch", successor.package, *COMPANIONS) for item in colliding
    )
    python_too_new = [item.kind for item in colliding] == [
        "python"
    ] and problem.target.python_name in successor.pythons
    if takes_torch and (blames_torch or python_too_new):
        pythons = f"Python {successor.pythons[0]} to {successor.pythons[-1]}"
        yield (
            f"Use {successor.package} {successor.version}, the successor of torch_xla, in an environment of "
            f"its own: it takes torch{successor.torch} on {pythons}."
        )


def _gets(working: WorkingSet, also: str = "torch") -> str:
    choices = [working.choices.get(name) for name in dict.fromkeys(("torch-xla", also))]
    return " with ".join(
        f"{spelt(choice.name)} {choice.version}" for choice in choices if choice and choice.version
    )


def _cause(colliding: list[Constraint]) -> str:
    kinds = {constraint.kind for constraint in colliding}
    names = {constraint.demand.name for constraint in colliding if constraint.demand}
    if kinds & {"system", "python"} or (kinds == {"demand"} and names == {"torch-xla"}):
        return "wheel-python-mismatch"
    if kinds & {"glibc", "tpu"}:
        return "missing-system-library" if "glibc" in kinds else "runtime-not-configured"
    for members, cause in (
        (COMPANIONS, "companion-mismatch"),
        (LIBTPUS, "libtpu-mismatch"),
        (("numpy",), "numpy-abi"),
    ):
        if names & set(members):
            return cause
    return "torch-xla-mismatch" if names <= {"torch", "torch-xla", "torch-tpu"} else "framework-mismatch"
