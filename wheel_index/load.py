"""Reading an index: the shipped data files, or one JSON document with the same tables."""

from __future__ import annotations

import json
import os
from functools import lru_cache
from typing import Any

from wheel_index.index import INDEX_FORMAT, Index
from wheel_index.records import RecordError, from_json

_DATA = os.path.join(os.path.dirname(__file__), "data")


@lru_cache(maxsize=1)
def load_shipped() -> Index:
    """Each data file holds some tables, or some rows of a table."""
    document: dict[str, Any] = {}
    for name in sorted(name for name in os.listdir(_DATA) if name.endswith(".json")):
        with open(os.path.join(_DATA, name), encoding="utf-8") as file:
            for table, rows in json.load(file).items():
                document[table] = document[table] + rows if table in document else rows
    return from_json(Index, document, "index")


def parse_index(text: str) -> Index:
    """Read an index file, or the output of `index show --json`. Raises `RecordError`."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"it is not JSON ({error})") from error
    if isinstance(document, dict):
        document = document.get("index", document)
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise RecordError("it is not a wheel index: it has no 'format' that is a whole number")
    if version > INDEX_FORMAT:
        raise RecordError(f"it has format {version}, which needs a newer xla-doctor")
    return from_json(Index, document, "index")


def with_missing_behaviours(index: Index, shipped: Index) -> Index:
    """Rules ask for behaviours by name, and an index from before a rule was written lacks its name."""
    names = {row.name for row in index.behaviours}
    links = {row.name for row in index.links}
    return index._replace(
        behaviours=(*index.behaviours, *(row for row in shipped.behaviours if row.name not in names)),
        links=(*index.links, *(row for row in shipped.links if row.name not in links)),
    )
