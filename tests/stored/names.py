"""Describe the encoded shape of everything that is stored or sent, one name to a line.

No Python name appears in a shape, so renaming a class, or a field that keeps its `name=`, changes no line.
"""

import json
from typing import get_args

import msgspec
from msgspec import inspect

from sequantd import __version__, protocol
from sequantd.agents.report_schema import report_schema
from sequantd.markdown import markers
from sequantd.model.events import EVENT_TYPES
from sequantd.model.forge_words import ForgeWords
from sequantd.model.phases import PHASES
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.scheduler.daemon_state import DaemonState
from sequantd.settings.run_files import RunFiles
from sequantd.workflow import steps
from sequantd.workflow.watch import Watch

CONSTRAINTS = ("ge", "gt", "le", "lt", "min_length", "max_length", "pattern", "tz")
# JSON in the log's other tables, in files and in comments. A status row has the shape of an issue in a reply.
OTHER_STORED = {
    "table account": DaemonState,
    "table status.ties": Relations,
    "table status.forge": ForgeWords,
    "table watches": Watch,
    "file kit": RunFiles,
    f"marker {markers.SPEC_MARKER}": markers.SpecMarker,
    f"marker {markers.GAPS_MARKER}": markers.GapsMarker,
    f"marker {markers.MUTATION_MARKER}": markers.MutationMarker,
}


def names():
    """List the lines of names.txt."""
    messages = {
        "event": EVENT_TYPES.values(),
        "request": get_args(protocol.AnyRequest),
        "reply": get_args(protocol.AnyReply),
    }
    lines = [f"step {step.stored_name}" for step in get_args(steps.Step)]
    for group, classes in messages.items():
        for info in inspect.multi_type_info(list(classes)):
            assert isinstance(info.tag, str), f"{info.cls} needs a tag"
            lines += shape(f"{group} {info.tag}", info)
    for path, stored in OTHER_STORED.items():
        lines += shape(path, inspect.type_info(stored))
    return sorted(lines)


def shape(path, info, suffix=""):
    """List a line for the value at the path, and one for each field inside it."""
    inner = []
    return [f"{path}: {type_text(path, info, inner)}{suffix}", *inner]


def type_text(path, info, inner):
    """Describe a type as JSON has it, and add the lines of any fields to `inner`."""
    match info:
        case inspect.Metadata():
            unmasked = " unmasked" if (info.extra or {}).get("identifier") else ""
            return type_text(path, info.type, inner) + unmasked
        case inspect.UnionType():
            return " | ".join(sorted(type_text(path, member, inner) for member in info.types))
        case inspect.LiteralType():
            return " | ".join(sorted(map(json.dumps, info.values)))
        case inspect.StructType():
            for field in info.fields:
                inner += shape(f"{path}.{field.encode_name}", field.type, default_text(field))
            return object_text(info)
        case inspect.CollectionType():
            text = f"array[{type_text(f'{path}[]', info.item_type, inner)}]"
        case inspect.TupleType():
            items = (type_text(f"{path}[{index}]", item, inner) for index, item in enumerate(info.item_types))
            text = f"tuple[{', '.join(items)}]"
        case inspect.DictType():
            text = f"map[{type_text(path, info.key_type, inner)}, {type_text(f'{path}[]', info.value_type, inner)}]"
        case inspect.CustomType() if info.cls is IssueRef:
            text = "str unmasked"
        case _:
            assert not hasattr(info, "cls"), f"the shape of {info} cannot be described yet"
            text = type(info).__name__.removesuffix("Type").lower()
    limits = [f"{name}={value}" for name in CONSTRAINTS if (value := getattr(info, name, None)) is not None]
    return f"{text}({', '.join(limits)})" if limits else text


def object_text(info):
    assert not info.array_like, "the order of the fields is not described"
    traits = {
        f"{info.tag_field}={info.tag}": info.tag is not None,
        "omits defaults": info.cls.__struct_config__.omit_defaults,
        "forbids unknown fields": info.forbid_unknown_fields,
    }
    present = [trait for trait, holds in traits.items() if holds]
    return f"object({', '.join(present)})" if present else "object"


def default_text(field):
    if field.required:
        return ""
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    if field.encode_name == "version" and default == __version__:
        return " = the daemon's version"
    return f" = {msgspec.json.encode(default, order='sorted').decode()}"


def report_schemas():
    """List the lines of report-schemas.txt: the JSON schemas that the model is shown."""
    reports = {phase.report for phase in PHASES.values()}
    return sorted(line for report in reports for line in schema_lines(report.stored_name, report_schema(report)))


def schema_lines(path, node):
    if not isinstance(node, dict):
        return [f"{path}: {json.dumps(node, sort_keys=True)}"]
    # A field that is called `description` has an object as its schema, and stays.
    kept = {key: value for key, value in node.items() if not (key == "description" and isinstance(value, str))}
    return [line for key, value in kept.items() for line in schema_lines(f"{path}.{key}", value)]
