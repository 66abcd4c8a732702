"""The rows of the index. Each names its source. A window is a specifier, read by `versions.within`."""

from typing import Dict, NamedTuple, Optional, Tuple


class Release(NamedTuple):
    """A release of torch_xla."""

    version: str
    date: str
    torch: str  # the release that it was built for
    runtimes: Tuple[str, ...]  # "pjrt", "xrt"; the default first
    generations: Tuple[str, ...]  # the local TPUs that it recognises
    source: str
    tpu_node: bool = False  # it can drive a remote TPU
    glibc: Optional[str] = None  # what its extension really needs, whatever its tag says
    cxx11_abi: Optional[bool] = None
    also_torch: Tuple[str, ...] = ()  # patch releases that are known to load it
    libtpu: Tuple[str, ...] = ()  # the pin first, then releases that stand in for it
    bad_libtpu: Optional[str] = None  # the window that is known to abort with it
    undeclared: Tuple[str, ...] = ()  # what it imports, torch aside, without requiring it


class Wheel(NamedTuple):
    """The torch_xla files of one release, folder and platform: one for each of `pythons`."""

    version: str  # as in the file name: "2.1.0+libtpu"
    pythons: Tuple[str, ...]
    platform: str
    use: str  # one of `WHEEL_USES`
    status: str  # one of `LINK_STATUSES`
    source: str
    folder: Optional[str] = None  # the link without the file name; None: on the package index
    beside: Dict[str, str] = {}  # the packages, and their versions, that its recipe adds

    @property
    def is_gone(self) -> bool:
        """Certainly or probably."""
        return self.status in ("likely-dead", "dead")


WHEEL_USES = ("tpu-vm", "colab", "tpu-node", "cuda")  # "colab" is its remote TPU, which had its own build
# Best first. "seen": a Colab image installed it. "documented": upstream's docs give it.
LINK_STATUSES = ("published", "seen", "documented", "likely-dead", "dead")


class Torch(NamedTuple):
    """A release of torch, with the companions that were built for it."""

    version: str
    pythons: Tuple[str, ...]
    source: str
    torchvision: Optional[str] = None
    torchaudio: Optional[str] = None
    torchtext: Optional[str] = None
    numpy: str = ""  # the window that it can use
    glibc: Optional[str] = None  # of its wheel's tag


class Libtpu(NamedTuple):
    version: str
    package: str  # "libtpu" or "libtpu-nightly"
    source: str
    pythons: Tuple[str, ...] = ()  # empty: any
    glibc: Optional[str] = None
    find_links: Optional[str] = None
    url: Optional[str] = None


class Framework(NamedTuple):
    """A run of releases of a library that calls torch_xla."""

    package: str
    versions: str  # a window
    torch_xla: str  # the window that they work with
    source: str
    breaks: str = ""  # what happens with a newer torch_xla
    needs: str = ""  # what happens with an older one
    certain: bool = True  # False: outside the window only some code paths fail
    flaw: Optional[str] = None  # a fault of their own on TPUs


class Needs(NamedTuple):
    """What releases of a package that the resolver may choose ask of Python, torch and numpy."""

    package: str
    first: str
    last: str  # the newest that is known; the run holds all between the two
    python: str
    source: str
    torch: str = ""
    numpy: str = ""
    accelerate: str = ""


class Generation(NamedTuple):
    name: str
    pci_device: str
    source: str
    pci_subsystem: Optional[str] = None  # None: any
    aliases: Tuple[str, ...] = ()
    devices_per_chip: Optional[int] = None
    replicas_per_process: int = 1  # as threads
    hbm_gib: Optional[int] = None  # for each device
    suffix_per_chip: Optional[int] = None  # the 8 of "v3-8" counts cores, two to a chip
    chips_per_host: Optional[int] = None  # on the largest single host
    chips_per_pod_host: Optional[int] = None
    ram_gb_per_chip: Optional[int] = None


class Api(NamedTuple):
    """A name in torch_xla that not every release has."""

    name: str  # dotted, in full
    source: str
    since: Optional[str] = None
    gone: Optional[str] = None
    instead: Optional[str] = None  # for releases from `gone` on
    before: Optional[str] = None  # for releases before `since`


class Behaviour(NamedTuple):
    """Something that a window of a package's versions does, named so that no rule holds a version."""

    name: str
    package: str
    versions: str
    source: str


class Vendor(NamedTuple):
    """A maker of other accelerators that ships its own build of the stack."""

    name: str
    packages: Tuple[str, ...]
    source: str
    local_versions: Tuple[str, ...] = ()  # how the local part of its torch_xla version starts


class Successor(NamedTuple):
    package: str
    version: str
    pythons: Tuple[str, ...]
    glibc: str
    torch: str
    libtpu: str
    numpy: str
    source: str


class ColabRuntime(NamedTuple):
    """An earlier runtime that Colab's users can pin."""

    name: str
    python: str
    source: str


class ShippedPair(NamedTuple):
    """A libtpu that Colab shipped beside a torch_xla, off its pin."""

    torch_xla: str
    libtpu: str
    source: str


class Link(NamedTuple):
    name: str
    url: str
    source: str
