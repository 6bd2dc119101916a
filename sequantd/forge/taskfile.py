"""A Markdown file that stands for an issue."""

import re
from pathlib import Path

from sequantd.errors import UserError
from sequantd.markdown.criteria import MARKDOWN, OPENS, parse_criteria, plain_spaces
from sequantd.markdown.sanitize import visible
from sequantd.model.issue import Issue
from sequantd.text import one_line, printable
from sequantd.userfile import FRONT_MATTER, read_user_file
from sequantd.workflow.review.findings import parse_non_goals


def read_task(path: Path) -> Issue:
    """The title is the front matter's, else the heading that the file opens with, else the file's name."""
    body = plain_spaces(visible(printable(read_user_file(path)))).lstrip("\n")
    if not body.strip():
        raise UserError(f"the task file {path} is empty", "Write a # title, and what is to be done.")
    title = ""
    if front := FRONT_MATTER.match(body):
        named = re.search(r"^title:(.*)", front[1], re.M)
        title, body = named[1].strip().strip("\"'") if named else "", body[front.end() :]
    criteria = parse_criteria(body)
    tokens = [token for token in MARKDOWN.parse(body) if token.type != "html_block"]
    if not title and tokens and tokens[0].type == "heading_open" and not OPENS.match(tokens[1].content):
        start, end = tokens[0].map or (0, 0)
        lines = body.split("\n")
        title, body = tokens[1].content, "\n".join(lines[:start] + lines[end:])
    return Issue(
        one_line(title or path.stem.replace("-", " "), 256), body.strip(), criteria, non_goals=parse_non_goals(body)
    )
