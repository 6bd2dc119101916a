"""Branch names, commit subjects and titles, from the repository's templates."""

import re

from sequantd.model.issue import Issue
from sequantd.model.phases import MERGER
from sequantd.model.refs import digest, issue_number, slug, task_path
from sequantd.workflow.state import CHORE, PendingChange, State

VALID_BRANCH = re.compile(r"(?![-/.])(?!.*(\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$))[^\s\x00-\x1f\x7f~^:?*\[\\]+")


def branch_name(ref: str, issue: Issue, template: str | None = None) -> str:
    default = "task/{slug}-{issue}" if task_path(ref) else "feature/{issue}-{slug}"
    return _fill(template or default, ref, issue)


def commit_subject(state: State, writing: PendingChange) -> str:
    template, given = state.run.options.conventions.commit_subject, writing.subject
    if state.work.merging and (writing.phase == MERGER or not given):
        return f"Merge {state.work.built_on} into {state.run.target.branch}"
    if not given and template == "{subject}":
        return title(state)
    if not template.startswith("{subject}"):
        given = given.removeprefix(CHORE)
    return _fill(template, state.ref, state.run.issue, given.partition("\n")[0] or state.run.issue.title)


def title(state: State) -> str:
    default = "{type}: {title}" if task_path(state.ref) else "{type}(#{issue}): {title}"
    return _fill(state.run.options.conventions.pr_title or default, state.ref, state.run.issue)


def _fill(template: str, ref: str, issue: Issue, subject: str = "") -> str:
    """In one pass, so that braces in a title stay as they are."""
    values = {
        "issue": str(issue_number(ref) or digest(ref)),
        "slug": slug(issue.title) or ("task" if task_path(ref) else "issue"),
        "title": issue.title,
        "type": "fix" if any(label.lower().startswith("bug") for label in issue.labels) else "feat",
        "subject": subject,
    }
    return re.sub(r"\{(\w+)\}", lambda name: values[name[1]], template)
