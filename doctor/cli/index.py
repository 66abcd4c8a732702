"""The arguments of `index`."""

from __future__ import annotations

import argparse

from doctor.cli import options
from doctor.commands.index import index_drift, show_index, update_index
from doctor.model.report import Report


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    show = actions.add_parser("show", help="print the index and its date")
    update = actions.add_parser("update", help="validate a newer index, and put it in use")
    update.add_argument("--from", dest="source", metavar="URL|FILE", required=True, help="where the index is")
    drift = actions.add_parser("drift", help="for maintainers: compare it with what is published")
    drift.add_argument("--index-url", metavar="URL", help="the package index (default: pip's own)")
    for action in (show, update, drift):
        options.add_formats(action)


def run(args: argparse.Namespace) -> Report:
    if args.action == "update":
        return update_index(args.source)
    return show_index() if args.action == "show" else index_drift(args.index_url)
