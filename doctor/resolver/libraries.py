"""The frameworks and numpy, of which the index knows runs of releases rather than each one."""

from __future__ import annotations

from typing import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from doctor.resolver.choice import Choice, NoFit
from doctor.resolver.pairs import Pair
from doctor.resolver.problem import Problem
from wheel_index.compatibility import Fit, framework_fit, numpy_window
from wheel_index.index import Index
from wheel_index.rows import Needs
from wheel_index.versions import allows, base, parse_version, within


def libraries(problem: Problem, index: Index, pair: Pair, *, installing: bool) -> Iterator[Choice]:
    """`installing`: pip will run anyway, and might bring in a numpy of its own choosing."""
    assert pair.torch.version is not None
    numpy = [numpy_window(index, pair.torch.version) or ""]
    accelerate: Version | None = None
    # accelerate comes first, since transformers sets a floor under it.
    for name in sorted({row.package for row in index.frameworks}):
        if problem.includes(name):
            choice = _framework(problem, index, name, pair, accelerate)
            run = _run_of(index, name, choice.version)
            numpy.append(run.numpy if run else "")
            accelerate = choice.version if name == "accelerate" else accelerate
            installing = installing or not choice.stays
            yield choice
    window = ",".join(dict.fromkeys(filter(None, numpy)))
    undeclared = pair.release is not None and "numpy" in pair.release.undeclared
    if problem.includes("numpy") or (installing and (window or undeclared)):
        yield _numpy(problem, index, window)


def _framework(problem: Problem, index: Index, name: str, pair: Pair, accelerate: Version | None) -> Choice:
    def suits(version: Version, *, strictly: bool, new: bool = True) -> bool:
        assert pair.torch.version is not None
        run, row = _run_of(index, name, version), index.framework(name, version)
        # What is installed and left beside the same torch is not for the resolver to second-guess.
        if run and (new or not pair.torch.stays) and strictly and not within(run.torch, pair.torch.version):
            return False
        if run and new and strictly and accelerate and not allows(run.accelerate, accelerate):
            return False
        if run and not strictly and name != "transformers" and not within(run.torch, pair.torch.version):
            return False  # transformers alone does not require torch: its range is an extra's
        if pair.xla is None or pair.xla.version is None or pair.xla.unknown:
            return True
        fit = framework_fit(row, pair.xla.version)
        flawed = strictly and row is not None and row.flaw is not None and _may_have_tpu(problem)
        return not flawed and (fit in (Fit.YES, Fit.UNKNOWN) or (fit is Fit.DOUBTFUL and not strictly))

    package, installed = problem.installed(name), problem.usable(name)
    if package and package.parsed is None and name not in problem.unusable:
        return Choice(name, None, stays=True)
    # Where the user's own demands leave nothing flawless, what merely may fail is still an answer.
    for strictly in (True, False):
        if installed and suits(installed, strictly=strictly, new=False):
            return Choice(name, installed, stays=True, doubtful=not strictly)
        options = [choice for choice in _options(problem, index, name) if choice.version]
        options = [
            choice for choice in options if choice.version and suits(choice.version, strictly=strictly)
        ]
        if options:
            # A new major version would break the user's code for no need.
            major = package.parsed.major if package and package.parsed else None
            same_major = [choice for choice in options if choice.version and choice.version.major == major]
            return (same_major or options)[0]._replace(doubtful=not strictly)
        if not (problem.specifier(name) or problem.is_kept(name)):
            break
    raise NoFit


def _may_have_tpu(problem: Problem) -> bool:
    tpu = problem.env.tpu
    return tpu is None or tpu.local or tpu.remote


def _numpy(problem: Problem, index: Index, window: str) -> Choice:
    package, installed = problem.installed("numpy"), problem.usable("numpy")
    if package and package.parsed is None and "numpy" not in problem.unusable:
        return Choice("numpy", None, stays=True)
    if installed and within(window, installed):
        return Choice("numpy", installed, stays=True)
    for choice in _options(problem, index, "numpy"):
        if choice.version and within(window, choice.version):
            # A range, since other packages have their own views on numpy.
            specifier = ",".join(filter(None, (window, problem.specifier("numpy"))))
            return choice._replace(specifier=specifier, unknown=False)
    raise NoFit


def _options(problem: Problem, index: Index, name: str) -> Iterator[Choice]:
    """What could be installed, newest first: one choice for each run that the demands leave open."""
    demanded = problem.specifier(name)
    named = _versions_near(demanded)
    python = Version(problem.target.python_name)
    runs = [run for run in index.needs if run.package == name]
    current = problem.env.version_of(name)
    if current and name in problem.unusable and problem.may_install(name, base(current)):
        run = _run_of(index, name, current)
        if run and allows(run.python, python):
            yield Choice(name, base(current))  # only its files were at fault
    for run in reversed(runs):
        first, last = Version(run.first), Version(run.last)
        inside = (version for version in (last, *named, first) if first <= version <= last)
        version = next((version for version in inside if problem.may_install(name, version)), None)
        if version and allows(run.python, python):
            exact = version == last or f"=={version}" in demanded.split(",")
            yield Choice(name, version, specifier=None if exact else f"{demanded},>={first},<={last}")
    # The user may ask for a version that the index does not know. It is passed on, with a warning.
    beyond = [version for version in named if _run_of(index, name, version) is None]
    known = any(problem.allows(name, Version(edge)) for run in runs for edge in (run.first, run.last))
    for version in () if known else beyond:
        if problem.may_install(name, version):
            yield Choice(name, version, specifier=demanded, unknown=True)


def _versions_near(specifier: str) -> list[Version]:
    """The versions that a specifier names, each with the one just after it. If any version meets the
    specifier, one of these or an end of a run does."""
    named = (parse_version(clause.version.replace(".*", "")) for clause in SpecifierSet(specifier))
    after = (
        (version, Version(f"{version.major}.{version.minor}.{version.micro + 1}"))
        for version in named
        if version
    )
    return [version for pair in sorted(after, reverse=True) for version in pair]


def _run_of(index: Index, name: str, version: Version | None) -> Needs | None:
    runs = (run for run in index.needs if run.package == name and version is not None)
    return next(
        (run for run in runs if version and Version(run.first) <= base(version) <= Version(run.last)), None
    )
