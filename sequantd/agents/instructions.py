"""Collects a repository's instructions for agents: `CLAUDE.md`, `AGENTS.md` and the files that they import.

The caller reads them from the base commit, where no agent can change them.
"""

import posixpath
import re
from collections.abc import Awaitable, Callable

from markdown_it import MarkdownIt

ROOT_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
MAX_DEPTH = 5
MAX_FILES = 50
IMPORT = re.compile(r"(?<!\S)@([^\s@]+)")
# Unlike the shared parser, this one tells text from code spans. Emphasis would split `@__init__.py`.
INLINE_MARKDOWN = MarkdownIt("commonmark").disable("emphasis")

# Gives a file's real path and its text, or None if there is no such file.
ReadFile = Callable[[str], Awaitable[tuple[str, str] | None]]


async def read_instructions(read: ReadFile) -> dict[str, str]:
    """Returns the text of each instruction file by its real path, following `@path` imports within the repository."""
    texts: dict[str, str] = {}

    async def visit(path: str, depth: int) -> None:
        file = await read(path)
        if file is None and depth > 0:  # an import in a sentence may have punctuation after it
            file = await read(path.rstrip(".,;:)"))
        if file is None:
            return
        real_path, text = file
        if real_path in texts or len(texts) >= MAX_FILES:
            return
        texts[real_path] = text
        if depth >= MAX_DEPTH:
            return
        for name in _imports(text):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(real_path), name))
            if not target.startswith(("/", "../")):
                await visit(target, depth + 1)

    for root in ROOT_FILES:
        await visit(root, depth=0)
    return texts


def _imports(markdown: str) -> list[str]:
    """The paths that follow an `@` outside code."""
    paths = []
    for block in INLINE_MARKDOWN.parse(markdown):
        for token in block.children or ():
            if token.type == "text":
                paths += IMPORT.findall(token.content)
    return paths
