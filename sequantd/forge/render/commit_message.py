"""The message of the daemon's commits."""

from sequantd.forge.render.markup import commit_body, subject


def commit_message(subject_text: str, body_text: str = "", issue: int | None = None) -> str:
    """Return a message that names `issue`, and may close no other."""
    first_line = subject_text.strip().partition("\n")[0]
    parts = [subject(first_line, own=issue), commit_body(body_text, issue).strip("\n")]
    if issue:
        parts.append(f"Refs: #{issue}")
    return "\n\n".join(part for part in parts if part) + "\n"
