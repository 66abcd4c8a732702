"""The arguments of `diff`."""

from __future__ import annotations

import argparse

from doctor.cli import options
from doctor.commands.diff import diff
from doctor.model.report import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reports",
        metavar="REPORT",
        nargs="+",
        help="a file that holds one or more JSON or Markdown reports, or - for standard input",
    )
    parser.add_argument(
        "--pod", action="store_true", help="the reports are of one pod's workers, which must be alike"
    )
    options.add_ignore(parser)
    options.add_formats(parser)


def run(args: argparse.Namespace) -> Report:
    return diff(args.reports, pod=args.pod, ignore=args.ignore)
