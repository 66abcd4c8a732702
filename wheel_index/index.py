"""The index, and looking things up in it."""

import re
from typing import NamedTuple, Optional, Tuple

from packaging.version import Version

from wheel_index.rows import (
    Api,
    Behaviour,
    ColabRuntime,
    Framework,
    Generation,
    Libtpu,
    Link,
    Needs,
    Release,
    ShippedPair,
    Successor,
    Torch,
    Vendor,
    Wheel,
)
from wheel_index.versions import base, parse_version, series, within

INDEX_FORMAT = 1


class TpuType(NamedTuple):
    """One host of a TPU such as "v5e-8"."""

    generation: Generation
    chips: Optional[int]
    replicas: Optional[int]
    hosts: int = 1


class Index(NamedTuple):
    format: int
    date: str
    releases: Tuple[Release, ...]  # oldest first, as are the other tables of versions
    wheels: Tuple[Wheel, ...]
    torches: Tuple[Torch, ...]
    libtpus: Tuple[Libtpu, ...]
    frameworks: Tuple[Framework, ...]
    needs: Tuple[Needs, ...]
    generations: Tuple[Generation, ...]
    behaviours: Tuple[Behaviour, ...]
    successor: Successor
    links: Tuple[Link, ...]
    apis: Tuple[Api, ...] = ()
    vendors: Tuple[Vendor, ...] = ()
    colab_runtimes: Tuple[ColabRuntime, ...] = ()
    shipped_pairs: Tuple[ShippedPair, ...] = ()

    def release(self, version: Optional[Version]) -> Optional[Release]:
        """The torch_xla release with this version, or the one that this nightly led to."""
        wanted = base(version) if version else None
        return next((row for row in self.releases if parse_version(row.version) == wanted), None)

    def torch(self, version: Optional[Version]) -> Optional[Torch]:
        wanted = base(version) if version else None
        return next((row for row in self.torches if parse_version(row.version) == wanted), None)

    def torch_series(self, version: Version) -> Tuple[Torch, ...]:
        return tuple(row for row in self.torches if series(Version(row.version)) == series(version))

    def wheels_of(self, release: Release) -> Tuple[Wheel, ...]:
        return tuple(row for row in self.wheels if row.version.partition("+")[0] == release.version)

    def libtpus_of(self, release: Release) -> Tuple[Libtpu, ...]:
        return tuple(row for pin in release.libtpu for row in self.libtpus if row.version == pin)

    def framework(self, package: str, version: Version) -> Optional[Framework]:
        rows = (row for row in self.frameworks if row.package == package)
        return next((row for row in rows if within(row.versions, version)), None)

    def generation(self, name: Optional[str]) -> Optional[Generation]:
        return next((row for row in self.generations if name in (row.name, *row.aliases)), None)

    def generation_of(self, pci_device: str, pci_subsystem: Optional[str]) -> Optional[Generation]:
        rows = (row for row in self.generations if row.pci_device == pci_device)
        return next((row for row in rows if row.pci_subsystem in (None, pci_subsystem)), None)

    def tpu_type(self, text: str) -> Optional[TpuType]:
        """Read "v3", "v5e-8" or "v5litepod-16". Without a size it means the largest single host."""
        match = re.fullmatch(r"(?:tpu[ -]?)?([a-z0-9]+)(?:-([1-9]\d{0,5}))?", text.strip().lower())
        generation = self.generation(match[1]) if match else None
        if match is None or generation is None:
            return None
        chips, hosts = generation.chips_per_host, 1
        if match[2] and chips and generation.suffix_per_chip:
            total = max(1, int(match[2]) // generation.suffix_per_chip)
            chips = total if total <= chips else generation.chips_per_pod_host or chips
            hosts = total // chips
        replicas = chips * generation.devices_per_chip if chips and generation.devices_per_chip else None
        return TpuType(generation, chips, replicas, hosts)

    def behaves(self, name: str, version: Version) -> bool:
        """Whether this version of the behaviour's package has the named behaviour."""
        return within(self.behaviour(name).versions, version)

    def behaviour(self, name: str) -> Behaviour:
        return {row.name: row for row in self.behaviours}[name]

    def link(self, name: str) -> str:
        return {row.name: row.url for row in self.links}[name]

    def not_known(self, what: str) -> str:
        return f"{what} is not known to the index of {self.date}"
