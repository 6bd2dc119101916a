"""Reads `sequant`'s markers: HTML comments of the form `<!-- NAME: {json} -->`.

A marker in a fenced code block or a code span is only quoted, and does not count.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec

from sequantd.markdown.parser import MARKDOWN
from sequantd.model.reports import GapAction, GapCategory, Mutation
from sequantd.model.value import Value

SPEC_MARKER = "SEQUANT_SPEC"
GAPS_MARKER = "SEQUANT_QA_GAPS"
MUTATION_MARKER = "SEQUANT_MUTATION"
TRIAGE_MARKER = "SEQUANT_TRIAGE"

COMMENT_OR_CODE_SPAN = re.compile(
    r"(<!--.*?-->)"  # a comment, matched so that the backticks in it open no span
    r"|(?<!`)(`+)(?!`)"  # or a run of backticks,
    r"(?:(?!\n\s*\n).)*?"  # text within one paragraph,
    r"(?<!`)\2(?!`)",  # and a run of the same length
    re.S,
)
COMMENT = re.compile(r"<!--.*?-->", re.S)
MARKER_LINES = re.compile(r"^<!--\s*SEQUANT_\w+:.*?-->[ \t]*$", re.M | re.S)
COMMENT_END_OF_LINE = re.compile(r"-->[ \t]*$", re.M)

T = TypeVar("T")
NonBlank = Annotated[str, msgspec.Meta(pattern=r"\S")]


class SpecMarker(Value):
    """The phases that a plan recommends."""

    phases: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Gap(Value, rename="camel", omit_defaults=True):
    """One finding of a review, in `sequant`'s format."""

    category: GapCategory
    description: NonBlank
    evidence: NonBlank
    recommended_action: GapAction
    affected_acs: tuple[str, ...] = ()
    non_goal: bool | None = None


class GapsMarker(Value):
    """The findings of a review."""

    findings: tuple[Gap, ...]


class MutationMarker(Value, rename="camel"):
    """A deliberate break of the code for one criterion, and the test that caught it."""

    ac: NonBlank
    mutation: NonBlank
    failed_test: NonBlank


def without_code_blocks(markdown: str) -> str:
    """Blanks the lines of each fenced code block."""
    lines = re.split(r"\r\n?|\n", markdown)
    for token in MARKDOWN.parse("\n".join(lines)):
        if token.type == "fence" and token.map:
            for number in range(*token.map):
                lines[number] = ""
    return "\n".join(lines)


def without_code(markdown: str) -> str:
    """Removes fenced code blocks and code spans. Backticks inside an HTML comment stay."""
    closed, rest = _split_after_last_comment(without_code_blocks(markdown))
    # Break up the comments that are never closed, or a search would read on from each of them to the end.
    rest = rest.replace("<!--", "<! --")
    # A span leaves a space, or the text on its two sides could join up as a marker.
    return COMMENT_OR_CODE_SPAN.sub(lambda found: found[1] or " ", closed + rest)


def without_comments(markdown: str) -> str:
    """Removes every HTML comment that is closed."""
    closed, rest = _split_after_last_comment(markdown)
    return COMMENT.sub("", closed) + rest


def without_markers(markdown: str) -> str:
    """Removes the markers that stand on lines of their own."""
    # No marker ends after this point. Searching no further keeps the time linear.
    end = max((found.end() for found in COMMENT_END_OF_LINE.finditer(markdown)), default=0)
    return (MARKER_LINES.sub("", markdown[:end]) + markdown[end:]).strip()


def payloads(markdown: str, name: str) -> list[str]:
    """Returns the text, which should be JSON, of each marker with this name."""
    if name not in markdown:
        return []
    found = re.findall(rf"<!--\s*{name}:(.*?)-->", without_code(markdown), re.S)
    return [payload.strip() for payload in found]


def recommended_phases(markdown: str) -> tuple[str, ...] | None:
    """Returns the phases that the last spec marker recommends, or None if it is missing or invalid.

    An earlier marker never counts, because it belongs to a plan that was replaced.
    """
    last_payload = payloads(markdown, SPEC_MARKER)[-1:]
    for marker in _decode_valid(last_payload, SpecMarker):
        return marker.phases
    return None


def mutations(markdown: str) -> tuple[Mutation, ...]:
    """Returns the mutation in each valid mutation marker."""
    found = _decode_valid(payloads(markdown, MUTATION_MARKER), MutationMarker)
    return tuple(Mutation(marker.ac, marker.mutation, marker.failed_test) for marker in found)


def _decode_valid(texts: Iterable[str], kind: type[T]) -> Iterator[T]:
    for text in texts:
        with suppress(msgspec.DecodeError, UnicodeError):
            yield msgspec.json.decode(text, type=kind)


def _split_after_last_comment(markdown: str) -> tuple[str, str]:
    before, comment_end, after = markdown.rpartition("-->")
    return before + comment_end, after
