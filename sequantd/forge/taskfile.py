"""Task files: Markdown files that stand for issues."""

from datetime import datetime
from pathlib import Path

import trio
import yaml

from sequantd.errors import DownloadError, StepError, UserError
from sequantd.forge.tracker import CommandListing, DependencyStatus, IssueSummary, Labelling, Tracker
from sequantd.markdown.criteria import CRITERIA_HEADING, read_criteria
from sequantd.markdown.front_matter import split_front_matter
from sequantd.markdown.non_goals import parse_non_goals
from sequantd.markdown.parser import MARKDOWN, plain_spaces
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.comment_commands import CommandComment
from sequantd.model.issue import Attachment, Issue
from sequantd.model.refs import IssueRef
from sequantd.model.reports import SpecReport
from sequantd.model.status_labels import StatusLabel
from sequantd.text import one_line, printable
from sequantd.userfile import read_user_file

MAX_CRITERIA = 15_000  # they are logged as one event, which holds the event loop


class TaskFiles(Tracker):
    """The tracker of task files. They have only their text: no comments, labels, dependencies or other authors."""

    has_comments = False

    async def read_issue(self, ref: IssueRef, digest: str | None = None, queued_at: datetime | None = None) -> Issue:
        assert ref.path and digest is None  # only a summary has a digest, and a task file has no summary
        return await trio.to_thread.run_sync(read_task, Path(ref.path), abandon_on_cancel=True)  # 1 MiB takes seconds

    async def read_pull(self, ref: IssueRef) -> Issue:
        raise UserError(f"{ref.full_name} is a task file, not a pull request", "Pass the number of a pull request.")

    async def read_as_of(self, ref: IssueRef, time: datetime) -> Issue:
        raise UserError(f"{ref.full_name} is a task file, which has no history", "Pass the number of an issue.")

    async def download(self, ref: IssueRef, attachment: Attachment, max_bytes: int) -> bytes:
        raise DownloadError("a task file has no attachments")

    async def summary(self, ref: IssueRef) -> IssueSummary | None:
        return None

    async def list_issues(
        self, page: str | None, since: datetime | None = None
    ) -> tuple[list[IssueSummary], str | None]:
        return [], None

    async def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        return ()

    async def read_dependency(self, ref: IssueRef) -> DependencyStatus | None:
        return None

    async def posted_plan(self, ref: IssueRef) -> SpecReport | None:
        return None

    async def plan_was_edited(self, ref: IssueRef, since: datetime) -> bool:
        return False

    async def put_comment(self, ref: IssueRef, kind: str, body: str) -> str:
        raise StepError("api_error", "A task file cannot be commented on.")

    async def list_commands(self, since: datetime) -> CommandListing:
        return CommandListing([], None)

    async def is_by_trusted_person(self, comment: CommandComment) -> bool:
        return False

    async def react(self, comment: CommandComment, *, accepted: bool) -> None:
        raise StepError("api_error", "A task file has no comments.")

    async def put_status_label(self, ref: IssueRef, label: StatusLabel | None) -> None:
        raise StepError("api_error", "A task file has no labels.")

    async def labelled(self, label: str) -> list[IssueSummary]:
        return []

    async def open_issues(self, limit: int) -> list[IssueSummary]:
        return []

    async def last_labelling(self, ref: IssueRef, label: str) -> Labelling | None:
        return None

    async def may_write(self) -> bool:
        return False

    async def outsider_can_edit(self, ref: IssueRef) -> bool:
        return False


def read_task(path: Path) -> Issue:
    """Read a task file. Its title is the front matter's, else the heading that it opens with, else its name."""
    text = plain_spaces(without_hidden_text(printable(read_user_file(path)))).lstrip("\n")
    if not text.strip():
        raise UserError(f"the task file {path} is empty", "Write a # title, and what is to be done.")
    fields, body = split_front_matter(text)
    reading = read_criteria(body)
    criteria = reading.criteria
    if len(criteria) > MAX_CRITERIA:
        message = f"the task file {path} has {len(criteria):,} criteria, and the most is {MAX_CRITERIA:,}"
        raise UserError(message, "Split it, or end its list of criteria with another heading.")
    title = _front_matter_title(fields)
    if not title:
        title, body = _split_heading(body)
    if not title:
        title = path.stem.replace("-", " ")
    return Issue(
        title=one_line(title, 256),
        body=body.strip(),
        criteria=criteria,
        non_goals=parse_non_goals(body),
        evidence_is_trusted=any(criterion.evidence for criterion in criteria),
        criteria_are_partial=reading.is_partial,
    )


def _front_matter_title(fields: list[str]) -> str:
    """Return the `title` field, or "".

    A title on one line is taken as typed, since YAML would refuse `Fix: the thing`, and cut `Fix #12` short.
    """
    for line in fields:
        if line.startswith("title:"):
            typed = line.removeprefix("title:").strip().strip("\"'")
            return _multiline_title(fields) or typed
    return ""


def _multiline_title(fields: list[str]) -> str | None:
    """Return the title as YAML reads it, if the front matter is valid and the title goes on past its first line."""
    try:
        document = yaml.compose("\n".join(fields), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    if not isinstance(document, yaml.MappingNode):
        return None
    for key, value in document.value:
        if key.value == "title":
            if isinstance(value, yaml.ScalarNode) and value.end_mark.line > key.start_mark.line:
                return str(value.value)
            break
    return None


def _split_heading(body: str) -> tuple[str, str]:
    """Return the heading that the text opens with, or "", and the text without it. That of the criteria stays."""
    tokens = [token for token in MARKDOWN.parse(body) if token.type != "html_block"]
    if not tokens or tokens[0].type != "heading_open" or tokens[0].map is None:
        return "", body
    heading = tokens[1].content
    if CRITERIA_HEADING.match(heading):
        return "", body
    start, end = tokens[0].map
    lines = body.split("\n")
    return heading, "\n".join(lines[:start] + lines[end:])
