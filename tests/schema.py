"""The published JSON Schema, as a check."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

import doctor

SCHEMA = json.loads((Path(doctor.__file__).parent / "report.schema.json").read_text())


def _closed(schema):
    """Readers must allow new fields. The doctor itself may print none that the schema does not describe."""
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    return {**closed, "additionalProperties": False} if "properties" in schema else closed


_STRICT = _closed(SCHEMA)
_STRICT["properties"]["index"] = SCHEMA["properties"]["index"]


def valid(report):
    Draft202012Validator(_STRICT).validate(report)
    return report
