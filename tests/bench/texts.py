"""How the time of each parser and renderer grows from GitHub's body limit to ten times that. Linear is 10."""

import time
from pathlib import Path

from sequantd.agents.text_report import parse_report
from sequantd.errors import UserError
from sequantd.forge.addresses import parse_issues
from sequantd.forge.render import markup
from sequantd.forge.render.pull_text import first_body, updated_text
from sequantd.markdown import links, markers
from sequantd.markdown.comment_commands import parse_command
from sequantd.markdown.criteria import parse_criteria
from sequantd.markdown.depends_on import depends_on
from sequantd.markdown.escape import strip_closing_keywords
from sequantd.markdown.non_goals import parse_non_goals
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.issue import Issue
from sequantd.model.refs import Repo
from sequantd.model.reports import QaReport
from sequantd.model.servers import Site
from sequantd.secret_patterns import KEY
from sequantd.server.listener import _decode
from sequantd.text import excerpt, one_line
from tests.support.posts import TEXT

REPO = Repo("github.com", "a", "b")
LARGEST = 10 * markup.BODY_LIMIT
PATTERNS = (
    *("a", " ", "\n", "`", "`a``b", "<!--", "<!-- SEQUANT_SPEC: ", "*", "[", "{", "#1,", "\x1b]", "fix ", "a/", "sk-"),
    *(
        "- AC-1: evidence " + "*" * 200 + "\n",
        "Depends on #1 (",
        "**Verdict:",
        "<!-- SEQUANT_SPEC: " + " " * 200 + "\n",
        "`" + "a" * 200 + "\n",
    ),
)


def refusing(read):
    def reader(text):
        try:
            return read(text)
        except UserError as refusal:
            return refusal.message

    return reader


SITE = Site("https://gitlab.com", has_nested_groups=True, has_pull_sign=True)
READERS = {
    "issue references": refusing(lambda text: parse_issues(text, Path("/nonexistent"))),
    "criteria": lambda text: (parse_criteria(f"## AC\n- {text}"), parse_non_goals(f"Non-goals:\n{text}")),
    "dependencies": lambda text: depends_on(Issue("", f"Depends on {text}"), REPO, SITE),
    "links": lambda text: (
        links.links_in(text),
        links.issues_named_in(text, REPO, SITE),
    ),
    "commands": lambda text: parse_command(f"/sequant {text}"),
    "edits of a body": lambda text: updated_text("", first_body(TEXT).replace("First.", text), TEXT),
    "markers": lambda text: (markers.recommended_phases(f"SEQUANT_SPEC {text}"), markers.without_markers(text)),
    "verdicts": lambda text: parse_report(QaReport, f"{text}\nVerdict: AC_NOT_MET", text_only=True),
    "socket requests": refusing(lambda text: _decode(text.encode(errors="replace"))),
    "hidden text": lambda text: without_hidden_text(f"{text}<!-- -->"),
    "keys": lambda text: KEY.findall(text),
    "for GitHub": lambda text: (
        markup.block(text, 8000),
        markup.code(text),
        markup.line(text),
        strip_closing_keywords(text, 1),
    ),
    "for a terminal": lambda text: (one_line(text), excerpt(text)),
}


def seconds(reader, pattern, size):
    text, start = pattern * (size // len(pattern)), time.process_time()
    reader(text)
    return time.process_time() - start


def run():
    for name, reader in READERS.items():
        large, pattern = max((seconds(reader, pattern, LARGEST), pattern) for pattern in PATTERNS)
        growth = large / min(seconds(reader, pattern, LARGEST // 10) for _ in range(3))
        print(f"{name:18} {large:5.2f} s on its worst text, {pattern[:20]!r}, which grows {growth:.0f} times")
