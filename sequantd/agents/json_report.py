"""Asks for a report as JSON in an agent's last message, and validates it."""

import json
import re
from collections.abc import Iterable, Iterator

import msgspec

from sequantd.agents.prompt import text_of
from sequantd.agents.report_schema import report_schema
from sequantd.model.reports import (
    InspectionReport,
    QaReport,
    Report,
    ReportWithOutcome,
    SpecReport,
    has_outcome,
    with_only_outcome,
)
from sequantd.text import excerpt

MAX_REMINDERS = 2  # in one attempt, after a last message that is no valid report
CODE_BLOCK = re.compile(r"^ {0,3}(`{3,})[^`\n]*\n(?P<code>.*?)^ {0,3}\1[ \t]*\r?$", re.M | re.S)
LIKE_JSON = re.compile(r"""\{\s*["']""")
OBJECT_START = re.compile(r"^\{", re.M)


class InvalidReportError(Exception):
    """A message is no valid report. The error's text says why, for the model."""


def with_report_format(prompt: str, kind: type[Report]) -> str:
    """Return the prompt, followed by how to report and the report's schema."""
    return f"{prompt}\n\n{text_of('json/report')}\n\n{json.dumps(report_schema(kind))}"


def reminder(error: InvalidReportError) -> str:
    """Return the prompt that asks for the report again."""
    return text_of("json/reminder").format(error=error)


def read_report(kind: type[Report], message: str) -> Report:
    """Return the report that a message ends with, or raise `InvalidReportError`."""
    try:
        written = msgspec.json.decode(_json_in(message).encode(errors="replace"))
        report = to_report(kind, written)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidReportError(str(error)) from error
    if isinstance(report, ReportWithOutcome) and report.outcome != "done" and not report.outcome_evidence:
        raise InvalidReportError(f"the outcome `{report.outcome}` needs its `outcome_evidence`")
    if isinstance(report, QaReport | InspectionReport):  # findings under another key would be lost
        unknown = list(_unknown_keys(written, msgspec.to_builtins(report)))
        if unknown:
            raise InvalidReportError(f"the schema has no key `{unknown[0]}`")
    return report


def to_report(kind: type[Report], written: object) -> Report:
    """Return the report that decoded JSON holds, or raise `msgspec.ValidationError`.

    With an outcome other than `done`, any other field may be missing or empty. A repository's own prompt may not know
    of `outcome_evidence`, so the summary or the plan can stand in for it.
    """
    if not (has_outcome(kind) and isinstance(written, dict) and written.get("outcome") in ("not_needed", "impossible")):
        return msgspec.convert(written, kind)
    blank = msgspec.to_builtins(with_only_outcome(kind, written["outcome"], ""))
    given = {key: value for key, value in written.items() if value}
    report = msgspec.convert(blank | given, kind)
    said = report.plan if isinstance(report, SpecReport) else report.summary
    return msgspec.structs.replace(report, outcome_evidence=excerpt(report.outcome_evidence) or excerpt(said))


def prose(messages: Iterable[str]) -> str:
    """Join the messages, to be read as a report in plain text. There is nothing if any was an attempt at JSON.

    A broken report may hold findings, or take back a verdict, and must not be passed over.
    """
    text = "\n\n".join(messages)
    if LIKE_JSON.search(text):
        return ""
    return text


def _unknown_keys(written: object, read: object) -> Iterator[str]:
    """Yield the keys of the model's JSON that are not in the report which was read from it."""
    if isinstance(written, dict) and isinstance(read, dict):
        for key, value in written.items():
            if key in read:
                yield from _unknown_keys(value, read[key])
            else:
                yield key
    elif isinstance(written, list) and isinstance(read, tuple):
        for written_item, read_item in zip(written, read, strict=True):
            yield from _unknown_keys(written_item, read_item)


def _json_in(message: str) -> str:
    """Return the message's last code block, or else all from the first line that opens an object."""
    message = message.strip()
    blocks = [block["code"] for block in CODE_BLOCK.finditer(message)]
    if blocks and not message.endswith("}"):
        return blocks[-1]
    start = OBJECT_START.search(CODE_BLOCK.sub(lambda block: " " * len(block[0]), message))
    if start is None:
        raise InvalidReportError("it holds no JSON object")
    return message[start.start() :]
