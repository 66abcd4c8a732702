"""The cells that nbconvert leaves as strings in a script: `get_ipython().run_cell_magic(...)`."""

from __future__ import annotations

import ast
from typing import Iterator

from doctor.source.cells import Cell, parse_cell


def parts_of(cell: Cell) -> Iterator[tuple[Cell, int | None]]:
    """The cell in runs of statements. One that was a string comes with the line that holds it."""
    if cell.tree is None:
        yield cell, None
        return
    yield Cell(silenced=cell.silenced), None
    plain: list[ast.stmt] = []
    for statement in cell.tree.body:
        source = _source_of(statement)
        if source is None:
            plain.append(statement)
            continue
        yield Cell(ast.Module(plain, [])), None
        yield on_line(parse_cell(source), statement.lineno), statement.lineno
        plain = []
    yield Cell(ast.Module(plain, [])), None


def on_line(cell: Cell, line: int) -> Cell:
    """With all its code, and its comments, on one line."""
    for node in ast.walk(cell.tree) if cell.tree else ():
        if hasattr(node, "lineno"):
            node.lineno = line
    comments = list(cell.silenced.values())
    names = frozenset().union(*comments) if all(comments) else frozenset()
    return cell._replace(silenced={line: names} if comments else {})


def _source_of(statement: ast.stmt) -> str | None:
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
        return None
    texts = [
        each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]
    if call.func.attr == "run_cell_magic" and len(texts) == 3:
        return "%%{} {}\n{}".format(*texts)
    if call.func.attr == "run_line_magic" and len(texts) == 2 and texts[0] == "time":
        return f"%time {texts[1]}"
    return None
