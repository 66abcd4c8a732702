"""The pairs of torch_xla and torch that could work on a machine."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from packaging.version import Version

from doctor.model.derived import binaries_of, links_with_torch
from doctor.resolver.choice import Choice
from doctor.resolver.problem import Problem
from wheel_index.compatibility import Fit, drives_remote_tpu, torch_fit
from wheel_index.index import Index
from wheel_index.rows import Release
from wheel_index.versions import is_nightly
from wheel_index.wheels import WheelFile, below_floor, files_for, installs_on


class Pair(NamedTuple):
    xla: Choice | None
    torch: Choice
    release: Release | None = None
    untried: bool = False


def pairs(problem: Problem, index: Index) -> Iterator[Pair]:
    installed = problem.usable("torch")
    staying = Choice("torch", installed, stays=True) if installed else None
    if not problem.with_xla and not problem.includes("torch-xla"):
        yield from (Pair(None, torch) for torch in (staying, *_new_torches(problem, index, None)) if torch)
        return
    for xla, release in _xla_choices(problem, index):
        assert xla.version is not None
        if staying and installed and _torch_may_stay(problem, index, xla, release):
            proven = xla.stays and links_with_torch(problem.env, "torch-xla")
            untried = not proven and torch_fit(index, xla.version, installed) is Fit.PATCH
            yield Pair(xla, staying, release, untried)
        if release and not is_nightly(xla.version) and _abi(problem, xla, release) == release.cxx11_abi:
            for torch in _new_torches(problem, index, release):
                assert torch.version is not None
                yield Pair(xla, torch, release, torch_fit(index, xla.version, torch.version) is Fit.PATCH)


def _xla_choices(problem: Problem, index: Index) -> Iterator[tuple[Choice, Release | None]]:
    installed = problem.usable("torch-xla")
    if installed:
        release = index.release(installed)
        if release is None or (_knows_tpu(problem, release, installed) and _loads(problem, release)):
            yield Choice("torch-xla", installed, stays=True, unknown=release is None), release
    for release in index.releases:
        version = Version(release.version)
        if not problem.may_install("torch-xla", version) or below_floor(problem.target.glibc, release.glibc):
            continue
        wheel = _wheel(problem, index, release) if _knows_tpu(problem, release, version) else None
        if wheel:
            yield Choice("torch-xla", version, wheel=wheel), release


def _knows_tpu(problem: Problem, release: Release, version: Version) -> bool:
    tpu = problem.env.tpu
    if tpu and tpu.remote:
        return drives_remote_tpu(release, version)
    return tpu is None or not tpu.local or tpu.generation in (None, *release.generations)


def _loads(problem: Problem, release: Release) -> bool:
    """Whether this system's glibc will do for the installed torch_xla. Its binary outranks the table."""
    read = binaries_of(problem.env, "torch-xla")
    if read:
        return not any(gap.version.startswith("GLIBC_") for binary in read for gap in binary.missing_versions)
    return not below_floor(problem.target.glibc, release.glibc)


def _wheel(problem: Problem, index: Index, release: Release) -> WheelFile | None:
    """The plain build for this kind of TPU. Only a TPU Node is offered a link that is probably gone."""
    files = [file for file in files_for(index, release, problem.target) if "+" not in file.row.version]
    if problem.env.tpu and problem.env.tpu.remote:
        # Colab's remote TPU had a build of its own.
        uses = (
            ("colab", "tpu-node") if problem.env.system.platform in (None, "colab") else ("tpu-node", "colab")
        )
        found = (file for use in uses for file in files if file.row.use == use and file.row.status != "dead")
    else:
        found = (file for file in files if file.row.use == "tpu-vm" and not file.row.is_gone)
    return next(found, None)


def _torch_may_stay(problem: Problem, index: Index, xla: Choice, release: Release | None) -> bool:
    torch = problem.env.packages["torch"]
    assert xla.version is not None and torch.parsed is not None
    linked = links_with_torch(problem.env, "torch-xla")
    if xla.stays and linked is not None:
        return linked
    if linked is False and xla.version == problem.env.version_of("torch-xla"):
        return False  # the same wheel again would fail in the same way
    abi = _abi(problem, xla, release)
    if None not in (abi, torch.cxx11_abi) and abi != torch.cxx11_abi:
        return False
    fit = torch_fit(index, xla.version, torch.parsed)
    # A pair of nightlies is left alone, but no release is installed beside a nightly on a guess.
    return fit in (Fit.YES, Fit.PATCH) or (xla.stays and fit is Fit.UNKNOWN)


def _abi(problem: Problem, xla: Choice, release: Release | None) -> bool | None:
    table = release.cxx11_abi if release else None
    if not xla.stays or table is None:
        return table
    installed = problem.env.packages["torch-xla"]
    if installed.cxx11_abi is not None:
        return installed.cxx11_abi
    return table or "cxx11" in (installed.version or "")


def _new_torches(problem: Problem, index: Index, release: Release | None) -> Iterator[Choice]:
    for row in index.torch_series(Version(release.torch)) if release else index.torches:
        version = Version(row.version)
        if problem.may_install("torch", version) and installs_on(row, problem.target):
            yield Choice("torch", version)
