"""Putting our text into a pull request without losing what people have edited there.

The body has four parts, each after a hidden marker: the line that closes the issue, the evidence, the description and
the details. A last marker records a digest of each part and of the title, as we wrote them. So an edit shows.

- An edited title, closing line or description is the person's from then on. The agent's newer description is folded
  among the details.
- The evidence and the details must be true of the head. If they were edited, the new ones go before the edited ones.
- Ticking a checkbox is no edit. The tick is carried over to the new description.
- Text before and after our parts is left alone.
"""

import re
from dataclasses import dataclass, replace

from sequantd.forge.render.markup import BODY_LIMIT, END, document, folded
from sequantd.model.names import digest

CLOSING = "begin"  # its marker opens our text
EVIDENCE = "evidence"
DESCRIPTION = "description"
DETAILS = "details"
EDITED = "edited"  # a part that we no longer write
PART_MARKER = re.compile(rf"^<!-- sequantd:({CLOSING}|{EVIDENCE}|{DESCRIPTION}|{DETAILS}|{EDITED}) -->[ \t]*$", re.M)
RECORD = re.compile(r"^<!-- sequantd:written ([\w= ]*) -->[ \t]*$", re.M)
CHECKBOX = re.compile(r"^([ \t]{0,20}(?:[-*+]|\d{1,9}[.)])[ \t]{1,4})\[([ xX])\](.*)$", re.M)
EARLIER_VERSION = "*A person edited what follows, which is about an earlier version of this change.*"
PART_LIMIT = 20_000  # of the evidence and of the description. The details get the room that is left
MIN_ROOM = 1000


@dataclass(frozen=True)
class PullText:
    """The title and the parts of the body, as the daemon would write them now."""

    title: str
    closing_line: str
    evidence: str
    description: str
    details: str
    was_published: bool = False  # an earlier version was, so a person has removed whatever is missing
    earlier_title: str = ""  # by the log, for a body that has lost its record


@dataclass(frozen=True)
class _Part:
    name: str
    text: str


@dataclass(frozen=True)
class _Body:
    """A body that is split at our markers."""

    before: str
    parts: tuple[_Part, ...]
    record: dict[str, str]  # the digests by name, and `ticks`
    after: str


def first_body(text: PullText) -> str:
    """Return the body of a new pull request."""
    return _written(_with_all_parts(_Body("", (), {"title": digest(text.title)}, ""), text), text.details)


def updated_text(title: str, body: str, text: PullText) -> tuple[str, str]:
    """Return the title and the body that a pull request should have, given those that it has."""
    existing = _split(body.replace("\r\n", "\n"))
    if existing.record.get("title") == digest(title) or title == text.earlier_title:
        title = text.title
        existing = replace(existing, record=existing.record | {"title": digest(title)})

    has_unrecorded_text = len(existing.parts) == 1 and DETAILS not in existing.record
    if has_unrecorded_text or not (existing.parts or text.was_published):
        # An older daemon wrote it, which replaced its part whole. Or a person opened the pull request.
        new_body = _written(_with_all_parts(existing, text), text.details)
    else:
        new_body = _with_edits_kept(existing, text)
    if len(new_body) > BODY_LIMIT:
        return title, body  # people's text leaves no room
    return title, new_body


def _with_all_parts(body: _Body, text: PullText) -> _Body:
    parts = (
        _Part(CLOSING, text.closing_line),
        _Part(EVIDENCE, _fitted(text.evidence, PART_LIMIT)),
        _Part(DESCRIPTION, _fitted(text.description, PART_LIMIT)),
        _Part(DETAILS, ""),
    )
    record = body.record | {part.name: _digest(part.text) for part in parts}
    return replace(body, parts=parts, record=record | {"ticks": _ticks(parts[2].text)})


def _with_edits_kept(existing: _Body, text: PullText) -> str:
    fresh = _with_all_parts(existing, text)
    record = dict(existing.record)
    parts = []
    replaced = set()
    for part in existing.parts:
        new = next((each for each in fresh.parts if each.name == part.name), None)
        is_intact = _digest(part.text) == existing.record.get(part.name)
        if new is None or part.name in replaced:
            parts.append(_Part(EDITED, part.text))
        elif is_intact:
            if part.name == DESCRIPTION:
                new = _Part(DESCRIPTION, _with_ticks_of(part.text, existing.record.get("ticks", ""), new.text))
            parts.append(new)
            replaced.add(part.name)
        elif part.name in (EVIDENCE, DETAILS):
            parts += [new, _Part(EDITED, f"{EARLIER_VERSION}\n\n{part.text}")]
            replaced.add(part.name)
        else:
            parts.append(part)
    for new in fresh.parts:
        if new.name in (EVIDENCE, DETAILS) and new.name not in replaced:
            parts.append(new)
            replaced.add(new.name)
    if not any(part.name == CLOSING for part in parts):
        parts.insert(0, _Part(CLOSING, ""))

    record |= {name: fresh.record[name] for name in replaced}
    details = text.details
    if DESCRIPTION in replaced:
        record["ticks"] = fresh.record["ticks"]
    elif fresh.record[DESCRIPTION] != record.get(DESCRIPTION):
        latest = folded("The agent's description of the latest commit", fresh.parts[2].text)
        details = f"{latest}\n\n{details}"
    return _written(replace(existing, parts=tuple(parts), record=record), details)


# Reading and writing the markers


def _split(body: str) -> _Body:
    record = {}
    recorded = RECORD.search(body)
    start = PART_MARKER.search(body)
    if recorded:
        record = dict(pair.partition("=")[::2] for pair in recorded[1].split())
    if start is None:
        return _Body(RECORD.sub("", body).replace(END, ""), (), record, "")
    ours, _, after = RECORD.sub("", body[start.start() :]).partition(END)
    _, *pieces = PART_MARKER.split(ours)
    parts = tuple(_Part(name, text.strip("\n")) for name, text in zip(pieces[::2], pieces[1::2], strict=True))
    return _Body(body[: start.start()], parts, record, after)


def _written(body: _Body, details: str) -> str:
    """Return the body, with as much of the details as there is room for."""
    details = _fitted(details, max(BODY_LIMIT - len(_joined(body)) - 100, MIN_ROOM))
    parts = tuple(_Part(DETAILS, details) if part.name == DETAILS else part for part in body.parts)
    return _joined(replace(body, parts=parts, record=body.record | {DETAILS: _digest(details)}))


def _joined(body: _Body) -> str:
    record = " ".join(f"{name}={value}" for name, value in body.record.items())
    parts = [f"<!-- sequantd:{part.name} -->\n{part.text}" for part in body.parts]
    pieces = [body.before.rstrip(), *parts, f"<!-- sequantd:written {record} -->\n{END}"]
    return "\n\n".join(piece for piece in pieces if piece) + body.after


def _fitted(text: str, limit: int) -> str:
    return document([text], limit=limit).strip("\n")


def _digest(text: str) -> str:
    """Return a digest that neither a tick nor an editor's treatment of blank space changes."""
    return digest(" ".join(CHECKBOX.sub(r"\1[ ]\3", text).split()))


# Checkboxes


def _ticks(text: str) -> str:
    """Return a digit for each checkbox: 1 if it is ticked."""
    return "".join("0" if box[2] == " " else "1" for box in CHECKBOX.finditer(text))


def _with_ticks_of(old: str, our_ticks: str, new: str) -> str:
    """Give each checkbox of the new text the state that a person has given it in the old one."""
    by_person = {}
    for box, ours, now in zip(CHECKBOX.finditer(old), our_ticks, _ticks(old), strict=False):
        if now != ours:
            by_person[box[3].strip()] = box[2]
    return CHECKBOX.sub(lambda box: f"{box[1]}[{by_person.get(box[3].strip(), box[2])}]{box[3]}", new)
