"""A repository's own instructions for agents, read from the base commit, where no agent can change them."""

import posixpath
import re
from collections.abc import Awaitable, Callable

from markdown_it import MarkdownIt

ROOTS = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
MAX_DEPTH = 5
MAX_FILES = 50
IMPORT = re.compile(r"(?<!\S)@([^\s@]+)")
MARKDOWN = MarkdownIt("commonmark").disable("emphasis")  # which would split `@__init__.py`

ReadFile = Callable[[str], Awaitable[tuple[str, str] | None]]


async def instructions(read: ReadFile) -> dict[str, str]:
    """Each file once, by path, with what it imports through `@path`. `read` gives a file's real path and text."""
    found: dict[str, str] = {}

    async def visit(path: str, depth: int) -> None:
        file = await read(path) or (await read(path.rstrip(".,;:)")) if depth else None)
        if file is None or file[0] in found or len(found) >= MAX_FILES:
            return
        path, found[path] = file[0], file[1]
        for name in _imports(file[1]) if depth < MAX_DEPTH else ():
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            if not target.startswith(("/", "../")):
                await visit(target, depth + 1)

    for root in ROOTS:
        await visit(root, 0)
    return found


def _imports(markdown: str) -> list[str]:
    spans = (span for token in MARKDOWN.parse(markdown) for span in token.children or ())
    return [name for span in spans if span.type == "text" for name in IMPORT.findall(span.content)]
