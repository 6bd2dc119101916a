"""The JSON schemas of the reports, as agents are shown them."""

from typing import Any

import msgspec

from sequantd.model.reports import Report, has_outcome


def report_schema(report: type[Report]) -> dict[str, Any]:
    """Return a report's JSON schema. With an outcome other than `done`, it requires the evidence and nothing else."""
    schema = _plain_schema(report)
    if not has_outcome(report):
        return schema
    # A tool's input may not have `anyOf` at its root.
    schema["if"] = {"properties": {"outcome": {"enum": ["impossible", "not_needed"]}}, "required": ["outcome"]}
    evidence = {"type": "string", "pattern": r"\S"}
    schema["then"] = {"properties": {"outcome_evidence": evidence}, "required": ["outcome_evidence"]}
    schema["else"] = {"required": schema.pop("required")}
    return schema


def strict_report_schema(report: type[Report]) -> dict[str, Any]:
    """Return the schema as OpenAI's strict mode takes it: every property is required, and no other is allowed."""
    schema = _plain_schema(report)
    for definition in (schema, *schema.get("$defs", {}).values()):
        definition["required"] = list(definition["properties"])
        definition["additionalProperties"] = False
        for field in definition["properties"].values():
            field.pop("default", None)
            if "enum" in field:
                field["type"] = "string"
    return schema


def _plain_schema(report: type[Report]) -> dict[str, Any]:
    """Return the schema of a report's type with its root inlined, since a tool's input must be of type object."""
    definitions = msgspec.json.schema(report)["$defs"]
    root: dict[str, Any] = definitions.pop(report.__name__)
    if definitions:
        root["$defs"] = definitions
    return root
