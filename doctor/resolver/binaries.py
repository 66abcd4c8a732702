"""The compiled packages that follow from a pair: torch's companions, and libtpu."""

from __future__ import annotations

from typing import Iterator

from packaging.version import Version

from doctor.model.derived import build_of, bundles_libtpu, libtpu_packages, links_with_torch, own_libtpu_path
from doctor.resolver.choice import Choice, NoFit
from doctor.resolver.pairs import Pair
from doctor.resolver.problem import Problem
from wheel_index.compatibility import COMPANIONS, LIBTPUS, Fit, build_fit, companion_fit, libtpu_fit
from wheel_index.index import Index
from wheel_index.wheels import installs_on


def companions(problem: Problem, index: Index, pair: Pair, new_build: str | None) -> Iterator[Choice]:
    """`new_build` is the build that a newly installed torch would be."""
    assert pair.torch.version is not None
    row = index.torch(pair.torch.version)
    for name in filter(problem.includes, COMPANIONS):
        installed = problem.usable(name)
        made_for_it = Version(getattr(row, name)) if row and getattr(row, name) else None
        if installed and _companion_may_stay(problem, index, name, pair, new_build):
            yield Choice(name, installed, stays=True)
        elif made_for_it and problem.may_install(name, made_for_it):
            yield Choice(name, made_for_it)
        elif row and not made_for_it and not (problem.is_kept(name) or problem.is_wanted(name)):
            yield Choice(name, None)  # it ended before this torch, and cannot be imported beside it
        else:
            raise NoFit


def _companion_may_stay(problem: Problem, index: Index, name: str, pair: Pair, new_build: str | None) -> bool:
    env = problem.env
    package = env.packages[name]
    assert package.parsed is not None and pair.torch.version is not None
    fit = companion_fit(index, name, package.parsed, pair.torch.version)
    torch_build = build_of(env.packages["torch"]) if pair.torch.stays else new_build
    if build_fit(build_of(package), torch_build) is Fit.NO:
        return False
    if not pair.torch.stays:
        return fit is Fit.YES
    linked = links_with_torch(env, name)
    if linked is False:
        return False
    return fit in (Fit.YES, Fit.UNKNOWN) or (problem.is_kept(name) and (fit is Fit.PATCH or bool(linked)))


def libtpu(problem: Problem, index: Index, pair: Pair) -> Iterator[Choice]:
    """One libtpu at torch_xla's pin: added only beside a TPU, and put right wherever it is installed."""
    env, release = problem.env, pair.release
    if pair.xla is None or release is None or not release.libtpu:
        return
    present = libtpu_packages(env)
    wanted = any(map(problem.is_wanted, LIBTPUS))
    if (pair.xla.stays and bundles_libtpu(env.packages["torch-xla"])) or own_libtpu_path(env):
        return
    # Early releases take libtpu from the machine's image.
    from_image = pair.xla.stays and not index.behaves("libtpu-from-package", Version(release.version))
    if not (present or wanted or (env.tpu and env.tpu.local and not from_image)):
        return

    chosen = _libtpu_choice(problem, index, pair, alone=len(present) == 1)
    for package in present:
        if package.name != chosen.name:
            if problem.is_kept(package.name):
                raise NoFit
            yield Choice(package.name, None)
    if any(problem.is_wanted(name) for name in LIBTPUS if name != chosen.name):
        raise NoFit
    yield chosen


def _libtpu_choice(problem: Problem, index: Index, pair: Pair, *, alone: bool) -> Choice:
    assert pair.release is not None
    # Two packages share their files, so once one is removed the other must be installed anew.
    for package in libtpu_packages(problem.env) if alone else ():
        version = problem.usable(package.name)
        fit = libtpu_fit(pair.release, version) if version else Fit.NO
        if fit is Fit.YES or (fit is Fit.DOUBTFUL and problem.is_kept(package.name)):
            return Choice(package.name, version, stays=True)
    for row in index.libtpus_of(pair.release):
        if problem.may_install(row.package, Version(row.version)) and installs_on(row, problem.target):
            return Choice(row.package, Version(row.version), libtpu=row)
    raise NoFit
