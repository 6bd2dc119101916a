"""Wraps each part of a prompt in a tag, which no text inside it can close."""

import re

OUR_TAGS = (
    "issue|comment|criteria|non-goals|plan|phases|findings|conflicts|setup|checks|check|output|output-on-base|claims"
    "|evidence-commands|base-tests|tests-on-old-source|hunks|mutations|logs|report|diff|instructions|note|review"
    "|messages"
)


def tag(name: str, text: str, source: str = "") -> str:
    """Wrap a text in a tag, or return nothing if it is blank."""
    if not text.strip():
        return ""
    # Text that closed one of our tags could pass for the daemon's own words.
    text = re.sub(rf"<(?=/(?:{OUR_TAGS})\s*>)", r"<\\", text.strip("\n"), flags=re.IGNORECASE)
    if source:
        return f"<{name} from={source!r}>\n{text}\n</{name}>"
    return f"<{name}>\n{text}\n</{name}>"
