"""Reads a file of instructions for agents, such as `CLAUDE.md`, with the files that it imports."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Sequence

import trio
from markdown_it import MarkdownIt

ROOT_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
MAX_DEPTH = 5
MAX_FILES = 50
MAX_IMPORTS = 200  # that are tried, of one file
FILE_CHARACTERS = 60_000
CUT = "\n[Cut here. Read the rest with: git show BASE_COMMIT:{path}]"
IMPORT = re.compile(r"(?<!\S)@([^\s@]+)")
# Unlike the shared parser, this one tells text from code spans. Emphasis would split `@__init__.py`.
INLINE_MARKDOWN = MarkdownIt("commonmark").disable("emphasis")

# Gives a file's real path and its text, or None if there is no such file.
ReadFile = Callable[[str], Awaitable[tuple[str, str] | None]]


async def read_instructions(read: ReadFile, roots: Sequence[str] = ROOT_FILES) -> dict[str, str]:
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
        if len(text) > FILE_CHARACTERS:
            text = text[:FILE_CHARACTERS] + CUT.format(path=real_path)
        texts[real_path] = text
        if depth >= MAX_DEPTH:
            return
        for name in await trio.to_thread.run_sync(_imports, text):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(real_path), name))
            if not target.startswith(("/", "../")):
                await visit(target, depth + 1)

    for root in roots:
        await visit(root, depth=0)
    return texts


def _imports(markdown: str) -> list[str]:
    """The paths that follow an `@` outside code."""
    paths = []
    for block in INLINE_MARKDOWN.parse(markdown):
        for token in block.children or ():
            if token.type == "text":
                paths += IMPORT.findall(token.content)
    return list(dict.fromkeys(paths))[:MAX_IMPORTS]
