"""Reads which issues an issue depends on, from phrases such as "Depends on #1" and from its labels.

As with criteria, code, quotations and HTML comments are never read.
"""

import re
from collections.abc import Iterator

from sequantd.markdown.parser import CODE_OR_COMMENT, MARKDOWN, plain_spaces
from sequantd.markdown.references import reference_pattern, references_in
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Site

CODE_PLACEHOLDER = "…"  # takes the place of a code span, so that what follows one does not start its sentence
KEYWORD = re.compile(
    rf"[^\w{CODE_PLACEHOLDER}]{{0,12}}(?:x\] )?[*_]{{0,3}}"  # punctuation, a ticked checkbox, emphasis
    r"(?:depends[ -]on|blocked[ -]by)(?![^\W_])",
    re.I,
)
LABEL = re.compile(r"depends-on[-/]#?([1-9]\d{0,9})\b", re.I | re.ASCII)

# Text whose references are not dependencies.
STRIKETHROUGH = re.compile(r"~~[^~]{0,500}~~")
PARENTHESIS_AFTER_REFERENCE = re.compile(r"(?<=\d) \([^()]{0,200}\)")
LINK_TEXT = re.compile(r"\[[^\[\]]{0,200}\](?=\(http)")  # the link's URL counts instead
CHANGE_OF_SUBJECT = re.compile(r"\b(?:not|but|see|related|unlike|cf)\b(?![/-])", re.I)

SENTENCE_BREAK = re.compile(r"\n|(?<=[.;]) +(?=[A-Z*_])")
# What can follow the keyword when the references come after its line.
INTRODUCES_LIST = re.compile(
    r"[\W_]*(?:(?:the following|these)\b.{0,40}|\(.{0,60}\))?[\W_]{0,9}"  # nothing, "the following" or a parenthesis
    r"|.{0,80}:[*_]{0,3}",  # or a few words and a colon
    re.I,
)
SEPARATOR = re.compile(r"[\W_]|\band\b")
ITEM_TEXT_DEPTH = 3  # a list holds an item, which holds a paragraph, which holds the text


def depends_on(issue: Issue, repo: Repo, site: Site) -> tuple[IssueRef, ...]:
    """Returns the issues that this one depends on, each once: from its body, its labels and its "blocked by" links."""
    refs: list[IssueRef] = []
    for statement in _dependency_statements(issue.body, site):
        refs += _dependencies_in(statement, repo, site)
    for label in issue.labels:
        refs += [IssueRef.of_issue(repo, int(number)) for number in LABEL.findall(label)]
    refs += issue.blocked_by
    return tuple(dict.fromkeys(refs))


def _dependencies_in(statement: str, repo: Repo, site: Site) -> Iterator[IssueRef]:
    text = LINK_TEXT.sub("", statement)
    text = PARENTHESIS_AFTER_REFERENCE.sub("", text)
    text = CHANGE_OF_SUBJECT.split(text, maxsplit=1)[0]
    return references_in(text, repo, site)


def _dependency_statements(body: str, site: Site) -> Iterator[str]:
    """Yields each piece of text whose references are dependencies.

    Those are the rest of a sentence that starts with the keyword, further lines that hold only references, and the
    first sentence of each item in a list that the keyword introduces.
    """
    quote_depth = 0
    expects_list = False
    expects_references = False
    item_level: int | None = None  # the nesting level of the items' text, while in such a list
    for token in MARKDOWN.parse(plain_spaces(body)):
        if token.tag == "blockquote":
            quote_depth += token.nesting
        if token.type.endswith("_list_open") and expects_list and item_level is None:
            item_level = token.level + ITEM_TEXT_DEPTH
        elif token.type.endswith("_list_close") and item_level == token.level + ITEM_TEXT_DEPTH:
            item_level = None
            expects_list = False
        if token.type not in ("inline", "html_block") or quote_depth:
            continue

        for index, sentence in enumerate(_sentences(token.content)):
            keyword = KEYWORD.match(sentence)
            starts_item = token.level == item_level and index == 0
            if keyword:
                rest = sentence[keyword.end() :]
                yield rest
                expects_list = bool(INTRODUCES_LIST.fullmatch(rest[:200]))
                expects_references = expects_list or rest.endswith((",", " and"))
            elif starts_item or (expects_references and _has_only_references(sentence, site)):
                yield sentence
            else:
                expects_list = False
                expects_references = False


def _sentences(markdown: str) -> list[str]:
    """Splits a block at the ends of lines and of sentences, without its code, comments and struck-out text."""

    def replacement(code_or_comment: re.Match[str]) -> str:
        if code_or_comment[1]:
            return CODE_PLACEHOLDER
        return ""

    text = CODE_OR_COMMENT.sub(replacement, markdown)
    text = STRIKETHROUGH.sub("", text)
    return [sentence.strip() for sentence in SENTENCE_BREAK.split(text) if sentence.strip()]


def _has_only_references(text: str, site: Site) -> bool:
    return not SEPARATOR.sub("", reference_pattern(site).sub("", text))
