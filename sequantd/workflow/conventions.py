"""Branch names, commit subjects and pull request titles, from the repository's templates."""

import re

from sequantd.model.issue import Issue
from sequantd.model.names import digest, slug
from sequantd.model.phases import MERGER
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import PendingChange, State

# The rules of `git check-ref-format --branch`.
VALID_BRANCH = re.compile(r"(?![-/.])(?!.*(\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$))[^\s\x00-\x1f\x7f~^:?*\[\\]+")
# The start of a conventional commit's subject, such as `fix(parser)!: `.
CONVENTIONAL_TYPE = re.compile(
    r"(?P<type>feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert)(\([^()]*\))?(?P<breaking>!)?:\s+", re.I
)
DEFAULT_SUBJECTS = {"unfinished": "keep unfinished work", "by_hand": "add changes made by hand"}


def branch_name(ref: IssueRef, issue: Issue, template: str | None = None) -> str:
    if template:
        return _fill(template, ref, issue)
    if ref.is_task:
        return _fill("task/{slug}-{issue}", ref, issue)
    return _fill("feature/{issue}-{slug}", ref, issue)


def commit_subject(state: State, change: PendingChange) -> str:
    """Return the subject that the change is committed with."""
    template = state.run.options.conventions.commit_subject
    # A template that puts something before the subject takes the place of the conventional type.
    subject = proposed_subject(change, with_type=template.startswith("{subject}"))
    if state.workspace.conflict and (change.phase == MERGER or not subject):
        return f"Merge {state.base.built_on} into {state.run.target.remote_branch}"
    if not subject and template == "{subject}":
        return title(state)
    first_line = subject.partition("\n")[0]
    return _fill(template, state.ref, state.run.issue, first_line or state.run.issue.title)


def proposed_subject(change: PendingChange, *, with_type: bool = True) -> str:
    """Return the subject that an agent or a person gave the change, or else the daemon's own for it, if any."""
    source = change.subject_source
    subject = source.subject
    if source.default_subject:
        subject = f"chore: {DEFAULT_SUBJECTS[source.default_subject]}"
    if with_type:
        return subject
    return subject.removeprefix("chore: ")


def commit_body(change: PendingChange) -> str:
    """Return the text under the commit's subject. An agent that gives none has its summary there."""
    report = change.report
    if report and report.commit_body.strip():
        return report.commit_body
    if change.rejected:
        return commit_body(change.rejected)  # that is what most of the commit holds
    if report:
        return report.summary
    return ""


def title_template(state: State) -> str:
    if state.run.options.conventions.pr_title:
        return state.run.options.conventions.pr_title
    if state.ref.is_task:
        return "{type}: {subject}"
    return "{type}(#{issue}): {subject}"


def title(state: State) -> str:
    """Return the pull request's title. A conventional type that the agent put before its own becomes `{type}`."""
    template = title_template(state)
    issue = state.run.issue
    subject = state.implementation.pr_title.partition("\n")[0] or issue.title
    typed = CONVENTIONAL_TYPE.match(subject)
    if typed is None or "{type}" not in template:
        return _fill(template, state.ref, issue, subject, _earlier_type(state))
    if typed["breaking"] and template.startswith("{type}"):
        template = template.replace(": ", "!: ", 1)
    return _fill(template, state.ref, issue, subject[typed.end() :], typed["type"].lower())


def _earlier_type(state: State) -> str:
    """Return the conventional type of the latest title that had one, or else of exec's commit."""
    for earlier in reversed(state.implementation.titles):
        typed = CONVENTIONAL_TYPE.match(earlier)
        if typed:
            return typed["type"].lower()
    return ""


def _fill(template: str, ref: IssueRef, issue: Issue, subject: str = "", type: str = "") -> str:
    """Replace the template's placeholders, all at once, so that braces in a title stay as they are."""
    values = {
        "issue": str(ref.number),
        "slug": slug(issue.title) or "issue",
        "title": issue.title,
        "type": type or _type_by_labels(issue),
        "subject": subject,
    }
    if ref.is_task:
        values["issue"] = digest(ref)
        values["slug"] = slug(issue.title) or "task"
    if ref.is_numbered_apart:  # `#5` would name an issue that has nothing to do with it
        values["issue"] = ref.short_name
        template = template.replace("#{issue}", "{issue}")
    return re.sub(r"\{(\w+)\}", lambda placeholder: values[placeholder[1]], template)


def _type_by_labels(issue: Issue) -> str:
    if any(label.lower().startswith("bug") for label in issue.labels):
        return "fix"
    return "feat"
