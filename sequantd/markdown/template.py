"""Removes the instructions of a pull request template from a description that fills it in."""

import re

from sequantd.markdown.parser import MARKDOWN

COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.S)


def without_instructions(description: str, template: str) -> str:
    """Removes each HTML comment that the template has too, however it is wrapped. One that is quoted as code stays."""
    instructions = {"".join(comment.split()) for comment in COMMENT.findall(template)}
    if not instructions:
        return description

    def replacement(comment: re.Match[str]) -> str:
        is_quoted = comment.string.endswith("`", 0, comment.start()) and comment.string.startswith("`", comment.end())
        if is_quoted or "".join(comment[0].split()) not in instructions:
            return comment[0]
        return ""

    lines = [f"{line}\n" for line in description.split("\n")]
    parts = []
    position = 0
    for token in MARKDOWN.parse(description):
        if token.type == "fence" and token.map:
            start, end = token.map
            parts += [COMMENT.sub(replacement, "".join(lines[position:start])), *lines[start:end]]
            position = end
    parts.append(COMMENT.sub(replacement, "".join(lines[position:])))
    return "".join(parts).removesuffix("\n")
