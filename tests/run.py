"""Make a virtual environment with the doctor and its test tools, and run the tests in it.

Arguments go to pytest. With --real, the tests on real torch and torch_xla run too.
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

if __name__ == "__main__":
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    # Older pips cannot install a project without setup.py in editable mode.
    for requirement in (["pip>=21.3"], ["--editable", ".[test]"]):
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *requirement], cwd=ROOT, check=True)
    sys.exit(subprocess.run([PYTHON, "-m", "pytest", "-n", "auto", *sys.argv[1:]], cwd=ROOT).returncode)
