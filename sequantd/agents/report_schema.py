"""The JSON schemas of the reports, as agents are shown them."""

from typing import Any

import msgspec

from sequantd.model.reports import Report


def report_schema(report: type[Report]) -> dict[str, Any]:
    """Return a report's JSON schema with its root inlined, since a tool's input must be of type object."""
    definitions = msgspec.json.schema(report)["$defs"]
    root: dict[str, Any] = definitions.pop(report.__name__)
    if definitions:
        root["$defs"] = definitions
    return root


def strict_report_schema(report: type[Report]) -> dict[str, Any]:
    """Return the schema as OpenAI's strict mode takes it: every property is required, and no other is allowed."""
    schema = report_schema(report)
    for definition in (schema, *schema.get("$defs", {}).values()):
        definition["required"] = list(definition["properties"])
        definition["additionalProperties"] = False
        for field in definition["properties"].values():
            field.pop("default", None)
            if "enum" in field:
                field["type"] = "string"
    return schema
