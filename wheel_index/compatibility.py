"""Do these versions go together? Answered here alone, for the rules and the resolver alike."""

from __future__ import annotations

from enum import Enum

from packaging.version import Version

from wheel_index.index import Index
from wheel_index.rows import Framework, Release
from wheel_index.versions import base, is_nightly, public, series, within

COMPANIONS = ("torchvision", "torchaudio", "torchtext")
LIBTPUS = ("libtpu", "libtpu-nightly")


class Fit(Enum):
    YES = "yes"
    PATCH = "patch"  # the right series, at a patch release that nobody is known to have tried
    DOUBTFUL = "doubtful"  # not what it was made for, though not known to fail
    NO = "no"
    UNKNOWN = "unknown"  # the index does not know a version, or one is a nightly


def torch_fit(index: Index, xla: Version, torch: Version) -> Fit:
    release = index.release(xla)
    if release is None:
        return Fit.UNKNOWN
    same_series = series(torch) == series(Version(release.torch))
    if is_nightly(xla) or is_nightly(torch):
        # Around a release, nightlies of neighbouring series can be days apart.
        return Fit.UNKNOWN if same_series else Fit.DOUBTFUL
    if not same_series:
        return Fit.NO
    return Fit.YES if base(torch) in map(Version, (release.torch, *release.also_torch)) else Fit.PATCH


def companion_fit(index: Index, name: str, companion: Version, torch: Version) -> Fit:
    if not index.behaves(f"{name}-is-compiled", companion):
        return Fit.YES
    known = {series(Version(getattr(row, name))) for row in index.torches if getattr(row, name)}
    row = index.torch(torch)
    if row is None or is_nightly(torch) or is_nightly(companion) or series(companion) > max(known):
        return Fit.UNKNOWN
    made_for_it = getattr(row, name)
    if made_for_it and base(companion) == Version(made_for_it):
        return Fit.YES
    siblings = [Version(getattr(row, name)) for row in index.torch_series(torch) if getattr(row, name)]
    if series(companion) not in map(series, siblings):
        return Fit.NO
    # Some releases serve several of torch, and the table names only one companion for each.
    return Fit.PATCH if base(companion) in siblings else Fit.UNKNOWN


def build_fit(companion: str | None, torch: str | None) -> Fit:
    """Builds are "cpu", "cu121", "cu12", "rocm6.2" and the like. A CPU companion works with any torch."""
    if companion is None or torch is None:
        return Fit.UNKNOWN
    if companion in ("cpu", torch):
        return Fit.YES
    if torch == "cpu":
        return Fit.NO
    if not (companion[2:].isdigit() and torch[2:].isdigit()):
        return Fit.UNKNOWN
    return Fit.YES if companion[:4] == torch[:4] else Fit.NO  # CUDA's major version


def numpy_window(index: Index, torch: Version) -> str | None:
    """The numpy that this torch can use; "" for any, None where the index cannot say."""
    rows = index.torch_series(torch)
    return rows[0].numpy if rows else None


def libtpu_fit(release: Release, libtpu: Version) -> Fit:
    pins = [Version(pin) for pin in release.libtpu]
    if not pins:
        return Fit.UNKNOWN
    # 0.0.21.1 is 0.0.21 built again. A nightly's local part names only its channel.
    if any(public(libtpu) == pin or (not pin.dev and libtpu.release[:3] == pin.release[:3]) for pin in pins):
        return Fit.YES
    return Fit.NO if release.bad_libtpu and within(release.bad_libtpu, libtpu) else Fit.DOUBTFUL


def is_libtpu_marker(version: Version | None) -> bool:
    """An empty libtpu-nightly, installed beside libtpu on purpose to clear the old one away."""
    return version is not None and "cleanup" in (version.local or "")


def framework_fit(framework: Framework | None, xla: Version) -> Fit:
    if framework is None:
        return Fit.UNKNOWN
    if within(framework.torch_xla, xla):
        return Fit.YES
    # A nightly may come from before the change that closed the window.
    return Fit.NO if framework.certain and not is_nightly(xla) else Fit.DOUBTFUL


def runtimes(release: Release, xla: Version) -> tuple[str, ...]:
    return ("xrt",) if xla.local == "xrt" else release.runtimes


def drives_remote_tpu(release: Release, xla: Version) -> bool:
    return release.tpu_node or "xrt" in runtimes(release, xla)
