"""`sequant`'s markers, `<!-- NAME: {json} -->`, wherever they are meant and not merely quoted."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec

from sequantd.markdown.parser import MARKDOWN
from sequantd.model.reports import GapAction, GapCategory, Mutation
from sequantd.model.value import Value

T = TypeVar("T")
Said = Annotated[str, msgspec.Meta(pattern=r"\S")]
COMMENT_OR_CODE = re.compile(r"(<!--.*?-->)|(?<!`)(`+)(?!`)(?:(?!\n\s*\n).)*?(?<!`)\2(?!`)", re.S)
SPEC_MARKER, GAPS_MARKER, MUTATION_MARKER = "SEQUANT_SPEC", "SEQUANT_QA_GAPS", "SEQUANT_MUTATION"


class SpecMarker(Value):
    phases: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Gap(Value, rename="camel", omit_defaults=True):
    category: GapCategory
    description: Said
    evidence: Said
    recommended_action: GapAction
    affected_acs: tuple[str, ...] = ()
    non_goal: bool | None = None


class GapsMarker(Value):
    findings: tuple[Gap, ...]


class MutationMarker(Value, rename="camel"):
    ac: Said
    mutation: Said
    failed_test: Said


def outside_code(markdown: str) -> str:
    lines = re.split(r"\r\n?|\n", markdown)
    for token in MARKDOWN.parse("\n".join(lines)):
        if token.type == "fence" and token.map:
            lines[token.map[0] : token.map[1]] = [""] * (token.map[1] - token.map[0])
    return "\n".join(lines)


def outside_spans(markdown: str) -> str:
    """A comment that is never closed is defused too, or each search would read on from it to the end."""
    closed, end, rest = outside_code(markdown).rpartition("-->")
    return COMMENT_OR_CODE.sub(lambda found: found[1] or "", closed + end + rest.replace("<!--", "<! --"))


def without_comments(markdown: str) -> str:
    closed, end, rest = markdown.rpartition("-->")
    return re.sub(r"(?s)<!--.*?-->", "", closed + end) + rest


def without_markers(markdown: str) -> str:
    end = max((found.end() for found in re.finditer(r"(?m)-->[ \t]*$", markdown)), default=0)
    return (re.sub(r"(?ms)^<!--\s*SEQUANT_\w+:.*?-->[ \t]*$", "", markdown[:end]) + markdown[end:]).strip()


def payloads(markdown: str, name: str) -> list[str]:
    found = re.findall(rf"<!--\s*{name}:(.*?)-->", outside_spans(markdown), re.S) if name in markdown else []
    return [payload.strip() for payload in found]


def valid(found: Iterable[str], kind: type[T]) -> Iterator[T]:
    for payload in found:
        with suppress(msgspec.DecodeError, UnicodeError):
            yield msgspec.json.decode(payload, type=kind)


def recommended(markdown: str) -> tuple[str, ...] | None:
    """By the last marker alone. An older one is for a plan that was replaced."""
    return next((marker.phases for marker in valid(payloads(markdown, SPEC_MARKER)[-1:], SpecMarker)), None)


def mutations(markdown: str) -> tuple[Mutation, ...]:
    found = valid(payloads(markdown, MUTATION_MARKER), MutationMarker)
    return tuple(Mutation(marker.ac, marker.mutation, marker.failed_test) for marker in found)
