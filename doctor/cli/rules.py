"""The arguments of `rules`."""

from __future__ import annotations

import argparse

from doctor.cli import options
from doctor.commands.rules import rules
from doctor.model.report import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID|CAUSE", nargs="?", help="explain this rule, or those of this cause")
    options.add_formats(parser)


def run(args: argparse.Namespace) -> Report:
    return rules(args.id)
