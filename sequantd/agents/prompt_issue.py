"""The parts of a prompt that hold the issue: its text, its comments, what it links to, and its criteria."""

from collections.abc import Sequence
from pathlib import Path

from sequantd.agents.prompt_tags import tag
from sequantd.markdown.markers import without_markers
from sequantd.model.forge_words import ForgeWords
from sequantd.model.issue import Comment, LinkedIssue
from sequantd.workflow.evidence.commands import proposed_command
from sequantd.workflow.state import State


def issue_parts(state: State, attachments: Sequence[tuple[str, Path]], plan: str) -> list[str]:
    """Return the issue and all that comes with it. A comment that holds `plan` is not shown, since the plan is."""
    issue = state.run.issue
    parts = [tag("issue", f"# {issue.title}\n\n{issue.body}")]
    for comment in issue.comments:
        if without_markers(comment.body) != plan:
            parts.append(tag("comment", comment.body, _author(comment)))
    parts.append(tag("attachments", "\n".join(f"{name}: {path}" for name, path in attachments)))
    parts += [_linked(linked, state.run.target.forge) for linked in issue.background.linked]
    parts.append(tag("left-out", "\n".join(f"- {each}" for each in state.run.left_out)))
    parts.append(tag("criteria", criteria(state)))
    parts.append(tag("non-goals", "\n".join(issue.non_goals)))
    return parts


def criteria(state: State) -> str:
    """List the criteria, and say which of them are not the issue's own."""
    lines = []
    for criterion in state.criteria:
        line = f"{criterion.id}: {criterion.description}"
        if criterion.evidence:
            line += f" (evidence asked for: {criterion.evidence})"
        proposed = proposed_command(state, criterion)
        if proposed:
            line += f" (evidence that spec proposed: `{proposed}`)"
        lines.append(line)
    added = ", ".join(criterion.id for criterion in state.proposed_criteria)
    if added and state.criteria_are_proposed:
        lines.append("spec proposed these, since the issue states none. Where they differ, the issue counts.")
    elif added:
        lines.append(f"spec added {added}, from the rest of the issue's section. Where they differ, the issue counts.")
    elif lines and state.run.issue.criteria_are_partial:
        lines.append("The issue's section of criteria says more than could be listed here. The rest counts too.")
    return "\n".join(lines)


def _author(comment: Comment) -> str:
    if comment.by_reporter:
        return f"{comment.author}, who opened the issue and has no write access"
    return comment.author


def _linked(linked: LinkedIssue, forge: ForgeWords) -> str:
    kind = forge.pull if linked.is_pull else "issue"
    comments = [f"{comment.author} commented: {comment.body}" for comment in linked.comments]
    text = "\n\n".join([f"# {linked.title}", linked.body, *comments])
    return tag("linked", text, f"{linked.state} {kind} {linked.ref.short_name}")
