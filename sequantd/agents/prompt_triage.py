"""The parts that only triage's prompt has: the issues that may be about the same thing, and the limits on size."""

from sequantd.agents.prompt_tags import tag
from sequantd.model.triage import RelatedIssue, ScopeLimits, TriageBrief

STATES = {"open": "open", "completed": "closed as done", "dropped": "closed without being done"}


def parts(brief: TriageBrief) -> list[str]:
    return [*map(_related, brief.related), tag("size-limits", _limits(brief.limits))]


def _related(issue: RelatedIssue) -> str:
    return tag("related", f"# {issue.title}\n\n{issue.body}", f"{issue.ref.short_name}, {STATES[issue.state]}")


def _limits(limits: ScopeLimits | None) -> str:
    if limits is None:
        return ""
    lines = [
        f"{limits.features.red} features",
        f"{limits.criteria.red} acceptance criteria",
        f"{limits.directories.red} directories, apart from those of tests and documents",
        f"{limits.files.red} files",
    ]
    return "\n".join(lines)
