"""Stages an environment and a machine on disk, for tests that run the real probe.

env = Env(tmp_path / "env")
env.torch("2.9.0")
env.torch_xla("2.9.0", imports=[*TORCH_SYMBOLS, "_ZN5torch4goneEv"])
machine = Machine(tmp_path / "root").tpu("v5e", chips=8)
cli("check", "--python", env.python, env=machine.variables)
"""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.elf_files import write_library

CXX11_SYMBOL = "_ZN3c105ErrorC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
OLD_ABI_SYMBOL = "_ZN3c105ErrorC1ESs"
TORCH_SYMBOLS = ("_ZN2at4_ops3add4callEv", "_ZN5torch4lazy4NodeD2Ev", "_ZTVN5torch4lazy4NodeE")
TORCH_LIBRARIES = ("libc10.so", "libtorch_cpu.so", "libtorch_python.so")
# generation: PCI device, subsystem, and whether its nodes are under /dev/vfio
TPUS = {
    "v2": ("0x0027", "0x004e", False),
    "v3": ("0x0027", "0x004f", False),
    "v4": ("0x005e", "0x0050", False),
    "v5e": ("0x0063", "0x00af", True),
    "v5p": ("0x0062", "0x00ad", True),
    "v6e": ("0x006f", "0x00d1", True),
    "7x": ("0x0076", "0x00f2", True),
}

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def write(path, text="", *, executable=False):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    if executable:
        path.chmod(0o755)
    return path


def interpreter(version):
    """A real Python such as "3.6", from pyenv or PATH. The test is skipped where there is none."""
    return _find_interpreter(version) or pytest.skip(f"needs Python {version}")


@functools.lru_cache(maxsize=None)
def _find_interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for path in [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]:
        if path and subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return str(path)
    return None


_MAKE_VENV = """
import importlib.machinery, json, sys, venv
venv.create(sys.argv[1], symlinks=True, with_pip=sys.argv[2] == "True")
print(json.dumps([sys.version_info[:2], importlib.machinery.EXTENSION_SUFFIXES[0]]))
"""


class Env:
    """A real virtual environment, with fake distributions in it."""

    def __init__(self, prefix, python=sys.executable, *, pip=False):
        self.prefix = Path(prefix)
        made = subprocess.check_output([python, "-I", "-c", _MAKE_VENV, str(prefix), str(pip)])
        (major, minor), self.suffix = json.loads(made)
        self.python = str(self.prefix / "bin" / "python")
        self.site = self.prefix / "lib" / f"python{major}.{minor}" / "site-packages"
        self.abi = f"cp{major}{minor}{'m' if minor < 8 else ''}"
        self.tag = f"cp{major}{minor}-{self.abi}-linux_{os.uname().machine}"

    def install(
        self, name, version, *, files=None, requires=(), tag="py3-none-any", installer="pip", into=None
    ):
        """Gives the .dist-info. `files` maps paths to text, or to the arguments of `elf_files.library`."""
        site, module = Path(into or self.site), name.replace("-", "_")
        files = {f"{module}/__init__.py": ""} if files is None else files
        for path, content in files.items():
            if isinstance(content, dict):
                write_library(site / path, **content)
            else:
                write(site / path, content)
        info = site / f"{module}-{version}.dist-info"
        headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        write(info / "METADATA", "\n".join([*headers, *(f"Requires-Dist: {each}" for each in requires), ""]))
        write(info / "WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
        write(info / "INSTALLER", f"{installer}\n")
        own = [f"{info.name}/{file}" for file in ("METADATA", "WHEEL", "INSTALLER", "RECORD")]
        write(info / "RECORD", "".join(f"{path},,\n" for path in [*files, *own]))
        return info

    def torch(self, version, *, exports=TORCH_SYMBOLS, cxx11_abi=True, needs=(), cuda=None, **options):
        """`exports` and `needs` are libtorch_cpu's."""

        def own(name, **content):
            return {f"torch/lib/{name}": {"soname": name, "runpath": "$ORIGIN", **content}}

        files = {
            "torch/__init__.py": "",
            "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = None\n",
            f"torch/_C{self.suffix}": {"needs": ["libtorch_python.so"], "runpath": "$ORIGIN/lib"},
            **own("libtorch_global_deps.so", needs=needs),
            **own("libc10.so", exports=[CXX11_SYMBOL if cxx11_abi else OLD_ABI_SYMBOL]),
            **own("libtorch_cpu.so", needs=["libc10.so", *needs], exports=exports),
            **own("libtorch_python.so", needs=["libtorch_cpu.so"]),
        }
        return self.install("torch", version, files=files, **{"tag": self.tag, **options})

    def torch_xla(
        self,
        version,
        *,
        imports=TORCH_SYMBOLS,
        cxx11_abi=True,
        needs=(),
        needs_versions=None,
        suffix=None,
        **options,
    ):
        """`imports`, `needs`, `needs_versions` and `suffix` are _XLAC's."""
        extension = {
            "needs": [*TORCH_LIBRARIES, *needs],
            "imports": [*imports, CXX11_SYMBOL if cxx11_abi else OLD_ABI_SYMBOL],
            "needs_versions": needs_versions,
        }
        files = {
            "torch_xla/__init__.py": "",
            "torch_xla/version.py": f"__version__ = {version!r}\n",
            f"_XLAC{suffix or self.suffix}": extension,
        }
        return self.install("torch-xla", version, files=files, **{"tag": self.tag, **options})

    def torchvision(self, version, *, imports=TORCH_SYMBOLS, needs=(), build=None, **options):
        files = {
            "torchvision/__init__.py": "",
            "torchvision/version.py": f"__version__ = '{version}{'+' + build if build else ''}'\n",
            "torchvision/_C.so": {"needs": [*TORCH_LIBRARIES, *needs], "imports": imports},
        }
        return self.install("torchvision", version, files=files, **{"tag": self.tag, **options})

    def libtpu(self, version, *, name="libtpu", **content):
        return self.install(name, version, files={"libtpu/__init__.py": "", "libtpu/libtpu.so": content})

    def at_start(self, code):
        """Have the interpreter run this as it starts."""
        write(self.site / "staged_start.py", code)
        write(self.site / "staged_start.pth", "import staged_start\n")


class Machine:
    """A /sys, /proc and /dev, which the probe reads when it has `variables`. It starts with no TPU."""

    def __init__(self, root, *, ram_bytes=48 * 2**30):
        self.root = Path(root)
        self.variables = {"XLA_DOCTOR_SYSROOT": str(root)}
        self._slots = 0
        self.write("/proc/meminfo", f"MemTotal:       {ram_bytes // 1024} kB\n")
        self.write("/dev/null")
        self.pci("0x8086", "0x1237")
        self.process(1, "init")

    def write(self, path, text=""):
        return write(self.root / path.lstrip("/"), text)

    def pci(self, vendor, device, subsystem="0x0000", *, kind="0xff0000", group=None, function=0):
        """A `function` above 0 joins the slot before it."""
        self._slots += not function
        folder = f"/sys/bus/pci/devices/0000:00:{self._slots:02x}.{function}"
        values = {"vendor": vendor, "device": device, "subsystem_device": subsystem, "class": kind}
        for name, value in values.items():
            self.write(f"{folder}/{name}", value + "\n")
        if group is not None:
            (self.root / folder[1:] / "iommu_group").symlink_to(f"../../../kernel/iommu_groups/{group}")
            self.write(f"/dev/vfio/{group}")
            self.write("/dev/vfio/vfio")
        return self

    def tpu(self, generation, chips):
        """Its nodes are /dev/accel0 or /dev/vfio/0, and up."""
        device, subsystem, vfio = TPUS[generation]
        functions = 2 if generation == "7x" else 1
        for n in range(chips * functions):
            self.pci("0x1ae0", device, subsystem, group=n if vfio else None, function=n % functions)
            if not vfio:
                self.write(f"/dev/accel{n}")
        return self

    def process(self, pid, name, *open_files):
        folder = self.write(f"/proc/{pid}/comm", name + "\n").parent / "fd"
        folder.mkdir()
        for number, target in enumerate(["/dev/null", *open_files]):
            (folder / str(number)).symlink_to(target)
        return self
