"""The message of the daemon's commits."""

from sequantd.forge.render.markup import commit_body, subject
from sequantd.model.refs import IssueRef


def commit_message(subject_text: str, body_text: str = "", ref: IssueRef | None = None) -> str:
    """Return a message that names `ref`, and may close no other issue."""
    own = None
    if ref:
        own = ref.issue_number
    first_line = subject_text.strip().partition("\n")[0]
    parts = [subject(first_line, own=own), commit_body(body_text, own).strip("\n")]
    if ref and not ref.is_task:
        parts.append(f"Refs: {ref.short_name}")
    return "\n\n".join(part for part in parts if part) + "\n"
