"""A document whose commands can be copied into a notebook's cell."""

from __future__ import annotations

import re
from typing import Iterable, Iterator

from doctor.render.blocks import Block, Code, Folded, Group, Heading, Paragraph

SCRIPT = "!xla-doctor"
MAGIC = "%xla_doctor"

_SETS_A_VARIABLE = re.compile(r"^(export|unset) ", re.MULTILINE)


def for_cell(blocks: Iterable[Block], doctor: str = SCRIPT) -> tuple[Block, ...]:
    """`doctor` is how the reader runs the doctor itself."""
    return tuple(new for block in blocks for new in _rewritten(block, doctor))


def _rewritten(block: Block, doctor: str) -> Iterator[Block]:
    if isinstance(block, (Group, Folded)):
        yield block._replace(blocks=for_cell(block.blocks, doctor))
    elif isinstance(block, (Heading, Paragraph)):
        yield block._replace(text=block.text.replace("'xla-doctor ", f"'{doctor} "))
    elif not isinstance(block, Code) or block.language != "sh":
        yield block
    elif _SETS_A_VARIABLE.search(block.text):
        yield Paragraph("Not in a cell, but in the shell that starts the program or Jupyter:")
        yield block
    else:
        yield Code("\n".join(_line(line, doctor) for line in block.text.split("\n")), "python")


def _line(line: str, doctor: str) -> str:
    if line.startswith("xla-doctor "):
        return line.replace("xla-doctor", doctor, 1)
    return line if line[:1] in ("", "!", "%", "#") else f"!{line}"
