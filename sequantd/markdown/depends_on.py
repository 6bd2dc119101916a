"""What an issue says that it depends on. As with criteria, code, quotations and HTML comments are never read."""

import re
from collections.abc import Iterator

from sequantd.markdown.criteria import CODE_OR_COMMENT, MARKDOWN, plain_spaces
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef, Repo

MARKER = re.compile(r"[^\w…]{0,12}(?:x\] )?[*_]{0,3}(?:depends[ -]on|blocked[ -]by)(?![^\W_])", re.I)
NAME = r"[\w-]{1,39}/(?!\.+[/#])[\w.-]{1,100}"
REFERENCE = re.compile(
    rf"(?<![\w.&-])(?:(?P<name>{NAME})?#|https?://(?:www\.)?(?P<host>[\w.-]{{1,200}})/(?P<linked>{NAME})/(?:issues|pull)/)"
    r"(?P<number>[1-9]\d{0,9})(?![^\W_])",
    re.I | re.ASCII,
)
STRUCK = re.compile(r"~~[^~]{0,500}~~")
ASIDE = re.compile(r"(?<=\d) \([^()]{0,200}\)")  # about the issue before it
LINK_TEXT = re.compile(r"\[[^\[\]]{0,200}\](?=\(http)")
OTHER_MATTERS = re.compile(r"\b(?:not|but|see|related|unlike|cf)\b(?![/-])", re.I)
ANNOUNCES = re.compile(r"[\W_]*(?:(?:the following|these)\b.{0,40}|\(.{0,60}\))?[\W_]{0,9}|.{0,80}:[*_]{0,3}", re.I)
FILLER = re.compile(r"[\W_]|\band\b")
LABEL = re.compile(r"depends-on[-/]#?([1-9]\d{0,9})\b", re.I | re.ASCII)


def depends_on(issue: Issue, repo: Repo) -> tuple[IssueRef, ...]:
    """Refs, on the issue's own host only: its text must not be able to send the daemon to another."""
    numbers = (int(number) for label in issue.labels for number in LABEL.findall(label))
    named = (*_in_body(issue.body, repo), *(IssueRef.of_issue(repo, number) for number in numbers), *issue.blocked_by)
    return tuple(dict.fromkeys(named))


def _in_body(body: str, repo: Repo) -> Iterator[IssueRef]:
    for text in _statements(body):
        for found in REFERENCE.finditer(OTHER_MATTERS.split(ASIDE.sub("", LINK_TEXT.sub("", text)), maxsplit=1)[0]):
            owner, name = (found["name"] or found["linked"] or f"{repo.owner}/{repo.name}").split("/")
            if (found["host"] or repo.host).lower() == repo.host:
                yield IssueRef.of_issue(Repo(repo.host, owner, name), int(found["number"]))


def _statements(body: str) -> Iterator[str]:
    """What follows a marker: the rest of its sentence, lines of only references, and a list that it announces."""
    quoted, goes_on, announced = 0, False, False
    items: int | None = None  # the level of the text in that list
    for token in MARKDOWN.parse(plain_spaces(body)):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if token.type.endswith("_list_open") and announced and items is None:
            items = token.level + 3
        elif token.type.endswith("_list_close") and items == token.level + 3:
            items, announced = None, False
        if token.type not in ("inline", "html_block") or quoted:
            continue
        text = STRUCK.sub("", CODE_OR_COMMENT.sub(lambda found: "…" if found[1] else "", token.content))
        for at, line in enumerate(filter(None, map(str.strip, re.split(r"\n|(?<=[.;]) +(?=[A-Z*_])", text)))):
            if marker := MARKER.match(line):
                yield (rest := line[marker.end() :])
                announced = bool(ANNOUNCES.fullmatch(rest[:200]))
                goes_on = announced or rest.endswith((",", " and"))
            elif (items == token.level and at == 0) or (goes_on and not FILLER.sub("", REFERENCE.sub("", line))):
                yield line
            else:
                goes_on = announced = False
