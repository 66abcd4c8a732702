"""Real environments with torch and torch_xla, built once and kept in .envs/ (or $XLA_DOCTOR_TEST_ENVS)."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(os.environ.get("XLA_DOCTOR_TEST_ENVS") or Path(__file__).resolve().parent.parent / ".envs")

# name: (conda-forge packages, pip packages). conda-forge has CPU builds of torch, a fifth of the size.
RECIPES = {
    "healthy": (["python=3.11", "pytorch=2.9.1=cpu_generic*"], ["torch_xla==2.9.0"]),
    "new-torch": (["python=3.11"], ["torch==2.13.0", "torch_xla==2.9.0"]),
    "other-abi": (["python=3.8", "pytorch=2.1.0=cpu_generic*"], ["torch_xla==2.1.0"]),
    "old-xla": (["python=3.11", "pytorch=2.9.1=cpu_generic*"], ["torch_xla==2.8.1"]),
}


class RealEnv(NamedTuple):
    prefix: Path

    @property
    def python(self):
        return str(self.prefix / "bin" / "python")

    @property
    def variables(self):
        """Without the first two, importing torch_xla may ask a cloud's metadata service."""
        return {"PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1", "LD_LIBRARY_PATH": str(self.prefix / "lib")}


def build(name, prefix):
    conda, pip = RECIPES[name]
    assert shutil.which("micromamba"), "the real environments are built with micromamba, which is not on PATH"
    shutil.rmtree(prefix, ignore_errors=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]
    subprocess.run([*create, "--prefix", str(prefix), "pip", *conda], check=True)
    env = RealEnv(Path(prefix))
    subprocess.run([env.python, "-m", "pip", "install", "--quiet", *pip], check=True)
    return env


def get(name):
    FOLDER.mkdir(parents=True, exist_ok=True)
    built = FOLDER / f"{name}.built"
    with open(FOLDER / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test workers run side by side
        if not built.exists() or built.read_text() != repr(RECIPES[name]):
            build(name, FOLDER / name)
            built.write_text(repr(RECIPES[name]))
    return RealEnv(FOLDER / name)
