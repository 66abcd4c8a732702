"""The arguments of `check`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from doctor.cli import options
from doctor.commands.check import check

if TYPE_CHECKING:
    from doctor.model.report import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", help="a notebook, script or requirements file to judge, unrun"
    )
    options.add_python(parser)
    options.add_ignore(parser)
    options.add_formats(parser)


def run(args: argparse.Namespace) -> Report:
    return check(args.paths, python=args.python, ignore=args.ignore)
