"""Asks for a report as JSON in an agent's last message, and validates it."""

import json
import re
from collections.abc import Iterable

import msgspec

from sequantd.agents.prompt import text_of
from sequantd.agents.report_schema import report_schema
from sequantd.model.reports import Report

MAX_REMINDERS = 2  # in one attempt, after a last message that is no valid report
CODE_BLOCK = re.compile(r"^ {0,3}(`{3,})[^`\n]*\n(?P<code>.*?)^ {0,3}\1[ \t]*\r?$", re.M | re.S)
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
        return msgspec.json.decode(_json_in(message).encode(errors="replace"), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidReportError(str(error)) from error


def prose(messages: Iterable[str]) -> str:
    """Join the messages that hold no JSON object. A broken report must not pass by its verdict alone."""
    return "\n\n".join(message for message in messages if not OBJECT_START.search(message.strip()))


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
