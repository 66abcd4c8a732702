"""The installed packages of the stack."""

import os
import re
import sys

from .elf import Elf, ElfError
from .files import MEGABYTE, Facts, names_in
from .layout import EXTENSIONS, declared_in_source, main_extension
from .metadata import Distribution
from .site_folders import Site

WITH_BUILDS = ("torch", "torchvision", "torchaudio", "torchtext")
# These move and rename files after a wheel's RECORD and WHEEL were written.
REPACKAGERS = ("conda", "debian", "dpkg", "rpm")
_TORCH_LIBRARIES = ("c10", "shm", "torch", "torch_cpu", "torch_python", "torch_global_deps")
KEY_FILES = {
    "torch": ("version.py", "nn/__init__.py", *(f"lib/lib{name}.so" for name in _TORCH_LIBRARIES)),
    "torch-xla": ("version.py", "core/xla_model.py", "distributed/xla_multiprocessing.py"),
    "libtpu": ("libtpu.so",),
    "libtpu-nightly": ("libtpu.so",),
}


def describe(site: Site, homes: "dict[str, str]") -> "dict[str, Facts]":
    """`homes` holds the folder of each package's module."""
    return {name: _package(site, copies, homes.get(name)) for name, copies in site.copies.items()}


def _package(site: Site, copies: "list[Distribution]", home: "str | None") -> Facts:
    first = copies[0]
    installer = first.installer() or ("conda" if _conda_lists(first) else None)
    repackaged = installer in REPACKAGERS
    module = "libtpu" if first.name == "libtpu-nightly" else site.wanted[first.name]
    facts: Facts = {
        "name": first.name,
        "version": first.version,
        "location": first.location,
        "tags": [] if repackaged else first.tags(),
        "installer": installer,
        "requires": site.stack_requirements(first),
        "other_copies": [{"version": copy.version, "location": copy.location} for copy in copies[1:]],
        "missing_files": _missing_files(first, module, repackaged) if module else [],
        "metadata_error": first.error,
    }
    if first.name in WITH_BUILDS:
        facts["build"] = _build(first, home)
    if first.name == "torch-xla" and home:
        facts["bundles_libtpu"] = os.path.isfile(os.path.join(home, "lib", "libtpu.so"))
    return facts


def _conda_lists(distribution: Distribution) -> bool:
    """Older conda packages have an .egg-info, which names no installer."""
    name = "pytorch" if distribution.name == "torch" else distribution.name
    start = f"{name}-{(distribution.version or '').partition('+')[0].partition('.post')[0]}-"
    records = names_in(os.path.join(sys.prefix, "conda-meta"))
    return distribution.location.startswith(sys.prefix) and any(each.startswith(start) for each in records)


def _missing_files(distribution: Distribution, module: str, repackaged: bool) -> "list[str]":
    """The key files that RECORD lists and the disk lacks. torch's is long, so it is read only on a doubt."""
    home = os.path.join(distribution.location, module)
    names = ["__init__.py", *(() if repackaged else KEY_FILES.get(distribution.name, ()))]
    absent = [re.escape(f"{module}/{name}") for name in names if not os.path.exists(f"{home}/{name}")]
    if not repackaged and not main_extension(distribution.name, home):
        for stem in EXTENSIONS.get(distribution.name, ()):
            path = stem[3:] if stem.startswith("../") else f"{module}/{stem}"
            absent.append(re.escape(path) + r"\.(?:[\w-]+\.)?(?:so|pyd)")
    if not absent:
        return []
    return re.findall("\n({}),".format("|".join(absent)), "\n" + distribution.text("RECORD", 8 * MEGABYTE))[
        :5
    ]


def _build(distribution: Distribution, home: "str | None") -> "str | None":
    source = declared_in_source(home) if home else {}
    for version in (distribution.version or "", source.get("__version__", "")):
        match = re.search(r"\+(cpu|xpu|cu\d+|rocm\d+(?:\.\d+)*)", version)
        if match:
            return match.group(1)
    if distribution.name == "torch" and "cuda" in source:
        if source["cuda"]:
            return "cu" + "".join(source["cuda"].split(".")[:2])
        if source.get("hip"):
            return "rocm" + ".".join(source["hip"].split(".")[:2])
        return "xpu" if source.get("xpu") else "cpu"
    # torch's own extension is a stub that needs the same libraries in every build.
    extension = main_extension(distribution.name, home) if home and distribution.name != "torch" else None
    return _build_by_libraries(extension) if extension else None


def _build_by_libraries(extension: str) -> "str | None":
    """Libraries tell only CUDA's major version: "cu12", or "cu" where not even that."""
    try:
        with Elf(extension) as elf:
            needed = " ".join(elf.needed)
    except (ElfError, OSError):
        return None
    runtime = re.search(r"libcudart\S*\.so\.(\d+)", needed)
    if runtime or "_cuda" in needed:
        return "cu" + (runtime.group(1) if runtime else "")
    return "rocm" if "hip" in needed else "cpu" if "libtorch" in needed or "libc10" in needed else None
