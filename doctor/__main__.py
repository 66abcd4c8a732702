"""`python -m doctor`, for where the `xla-doctor` script is not on PATH."""

import os
import sys

# `-m` puts the current folder first, where a user's `json.py` or `rich.py` would be run in place of ours.
if sys.path[0] in ("", os.getcwd()):
    del sys.path[0]

from doctor.cli.main import script

sys.exit(script())
