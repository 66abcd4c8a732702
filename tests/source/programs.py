"""Writing small notebooks and scripts, and judging them with the code rules."""

import json
import textwrap

from doctor.model.case import Case
from doctor.model.finding import Finding
from doctor.rules.run import rules_of
from doctor.source.play import play
from doctor.source.read import read_cells
from tests.snapshots import INDEX, machine

STACK = "torch==2.9.0 torch-xla==2.9.0 libtpu==0.0.21"
TPU = machine(STACK, on="v5e-8")
IMPORTS = (
    "import os, sys, torch, torch_xla, torch_xla.core.xla_model as xm;"
    " import torch_xla.distributed.xla_multiprocessing as xmp\n"
)


def script(text):
    """Its imports take line 1. `xr` is left to be understood, since old releases lack it."""
    return read_cells("train.py", [IMPORTS + textwrap.dedent(text).lstrip("\n")], notebook=False)


def notebook(*cells):
    return read_cells("train.ipynb", [textwrap.dedent(cell).lstrip("\n") for cell in cells])


def write_notebook(path, *cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(True), "outputs": []} for cell in cells]
    path.write_text(json.dumps({"nbformat": 4, "cells": cells, "metadata": {}}, indent=1))
    return str(path)


def verdicts(program, env=TPU):
    """Findings and unknowns. Without `env`, as for a pasted thread that shows no environment."""
    assert not program.unread
    if env is not None:
        program = program._replace(snapshot=play(program, env, INDEX)[0])
    case = Case((env,) if env else (), programs=(program,))
    return [
        verdict._replace(rule=info.id, cause=verdict.cause or info.cause)
        if isinstance(verdict, Finding)
        else verdict
        for info, check in rules_of("code")
        for verdict in check(case, INDEX)
    ]


def found(program, env=TPU):
    """Each finding as "rule severity line", or "rule severity cell:line"."""
    return [
        f"{each.rule} {each.severity} {':'.join(part.split()[1] for part in each.where.split(', ')[1:])}"
        for each in verdicts(program, env)
        if isinstance(each, Finding)
    ]
