"""The arguments of `check`."""

from __future__ import annotations

import argparse

from doctor.cli import options
from doctor.commands.check import check
from doctor.errors import DoctorError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from doctor.model.report import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", help="a notebook, script or requirements file to judge, unrun"
    )
    options.add_python(parser)
    parser.add_argument(
        "--hosts",
        metavar="A,B,...",
        action="append",
        help="examine these machines through ssh instead, and compare them; --python then names theirs",
    )
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=float, help="how long each of --hosts may take (default: 30)"
    )
    options.add_ignore(parser)
    options.add_formats(parser)


def run(args: argparse.Namespace) -> Report:
    if args.hosts is None:
        if args.timeout is not None:
            raise DoctorError("--timeout goes with --hosts")
        return check(args.paths, python=args.python, ignore=args.ignore)
    if args.paths:
        raise DoctorError("--hosts examines machines, not files: check the files in a run of their own")
    from doctor.commands.hosts import hosts

    names = options.names_in(args.hosts)
    return hosts(names, python=args.python, ignore=args.ignore, timeout=args.timeout)
