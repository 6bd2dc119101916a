"""A Markdown file that stands for an issue."""

import re
from pathlib import Path

from sequantd.errors import StepError, UserError
from sequantd.forge.tracker import DependencyStatus, IssueSummary, Labelling, Tracker
from sequantd.markdown.criteria import MARKDOWN, OPENS, parse_criteria, plain_spaces
from sequantd.markdown.sanitize import visible
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef
from sequantd.model.reports import SpecReport
from sequantd.text import one_line, printable
from sequantd.userfile import FRONT_MATTER, read_user_file
from sequantd.workflow.review.findings import parse_non_goals


class TaskFiles(Tracker):
    """The tracker of task files. They have only their text: no comments, labels, dependencies or other authors."""

    has_comments = False

    async def read_issue(self, ref: IssueRef, digest: str | None = None) -> Issue:
        assert ref.path and digest is None  # only a summary has a digest, and a task file has no summary
        return read_task(Path(ref.path))

    async def summary(self, ref: IssueRef) -> IssueSummary | None:
        return None

    async def list_issues(self, page: str | None) -> tuple[list[IssueSummary], str | None]:
        return [], None

    def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        return ()

    async def read_dependency(self, ref: IssueRef) -> DependencyStatus | None:
        return None

    async def posted_plan(self, ref: IssueRef) -> SpecReport | None:
        return None

    async def put_comment(self, ref: IssueRef, kind: str, body: str) -> str:
        raise StepError("api_error", "A task file cannot be commented on.")

    async def labelled(self, label: str) -> list[IssueSummary]:
        return []

    async def last_labelling(self, ref: IssueRef, label: str) -> Labelling | None:
        return None

    async def may_write(self) -> bool:
        return False

    async def outsider_can_edit(self, ref: IssueRef) -> bool:
        return False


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
