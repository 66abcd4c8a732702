"""Commands as a person would type them."""

from __future__ import annotations

import re
import shlex
from typing import Sequence

# What `privacy` put in place of a name stays outside the quotes, so that the shell puts the name back.
_EXPANDED = r"(^~/|\$\{USER\})"


def shell_line(command: Sequence[str]) -> str:
    return " ".join(map(_quote, command))


def shell_lines(commands: Sequence[Sequence[str]]) -> str:
    return "\n".join(map(shell_line, commands))


def variable_lines(variables: dict[str, str | None], *, notebook: bool) -> str:
    """In a notebook `!export` changes nothing: only the kernel can set its own variables."""
    if notebook:
        lines = (
            f"os.environ.pop({name!r}, None)" if value is None else f"os.environ[{name!r}] = {value!r}"
            for name, value in variables.items()
        )
        return "\n".join(("import os", *lines))
    return "\n".join(
        f"unset {name}" if value is None else f"export {name}={_quote(value)}"
        for name, value in variables.items()
    )


def _quote(argument: str) -> str:
    parts = re.split(_EXPANDED, argument)
    return "".join(part if n % 2 or not part else shlex.quote(part) for n, part in enumerate(parts)) or "''"
