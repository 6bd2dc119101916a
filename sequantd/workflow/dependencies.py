"""What an issue says that it depends on. As with criteria, code, quotations and HTML comments are never read."""

import re
from collections.abc import Iterator

from sequantd.workflow.criteria import CODE_OR_COMMENT, MARKDOWN, plain_spaces
from sequantd.workflow.issue import Issue, Repo
from sequantd.workflow.names import issue_ref

MARKER = re.compile(r"(?:\[[ x]\] +)?[*_]{0,3}(?:depends[ -]on|blocked[ -]by)(?![^\W_])[*_: \t]*", re.I)
NAME = r"[\w-]{1,39}/(?!\.+[/#])[\w.-]{1,100}"
REFERENCE = re.compile(
    r"(?:\[[ x]\] +)?[*_]{0,3}(?:issues? |PR )?(?:\[[^\[\]]{0,200}\]\((?=http)|[\[<])?"
    rf"(?:(?P<name>{NAME})?#|https?://(?:www\.)?(?P<host>[\w.-]{{1,200}})/(?P<linked>{NAME})/(?:issues|pull)/)"
    r"(?P<number>[1-9]\d{0,9})(?![^\W_])(?(host)[^\s,;)>]{0,200})[)>\]*_]{0,4}",
    re.I | re.ASCII,
)
BETWEEN = re.compile(r"(?: *\([^()]{0,200}\))?(?:[\s,;&+/]|and\b)*", re.I)
LABEL = re.compile(r"depends-on[-/]#?([1-9]\d{0,9})\b", re.I | re.ASCII)


def depends_on(issue: Issue, repo: Repo) -> tuple[str, ...]:
    """Refs, on the issue's own host only: its text must not be able to send the daemon to another."""
    numbers = (int(number) for label in issue.labels for number in LABEL.findall(label))
    named = (*_in_body(issue.body, repo), *(issue_ref(repo, number) for number in numbers), *issue.blocked_by)
    return tuple(dict.fromkeys(named))


def _in_body(body: str, repo: Repo) -> Iterator[str]:
    listing = False  # under a marker that has its line to itself, as a heading does, or that has more to say
    for line in _lines(body):
        marker = MARKER.match(line)
        found = list(_references(line, marker.end() if marker else 0)) if marker or listing else []
        listing = marker.end() == len(line) or bool(found and line.endswith((",", " and"))) if marker else bool(found)
        for each in found:
            owner, name = (each["name"] or each["linked"] or f"{repo.owner}/{repo.name}").split("/")
            if (each["host"] or repo.host).lower() == repo.host:
                yield issue_ref(Repo(repo.host, owner, name), int(each["number"]))


def _lines(body: str) -> Iterator[str]:
    quoted = 0
    for token in MARKDOWN.parse(plain_spaces(body)):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if token.type in ("inline", "html_block") and not quoted:
            text = CODE_OR_COMMENT.sub(lambda found: "…" if found[1] else "", token.content)
            yield from filter(None, map(str.strip, text.split("\n")))


def _references(line: str, at: int) -> Iterator[re.Match[str]]:
    """Up to the first word that is none, since `#5, but not #6` depends on one."""
    while found := REFERENCE.match(line, at):
        yield found
        at = gap.end() if (gap := BETWEEN.match(line, found.end())) else len(line)
