"""Chooses what an agent is told of a repository's instructions, rules and guides.

The caller reads them from the base commit, where no agent can change them. Instruction files are given in this order,
as long as there is room:

1. those of the root;
2. those for a directory or for globs that the work touches;
3. the rules that hold everywhere;
4. the others, for which there is less room.

A file that is not given is named.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import trio

from sequantd.agents.instructions import ROOT_FILES, ReadFile, read_instructions
from sequantd.agents.path_scopes import covers_any, mentioned_paths
from sequantd.markdown.front_matter import split_front_matter
from sequantd.model.forge_words import DEFAULT_WORDS, ForgeWords
from sequantd.text import clip, one_line

TOTAL_CHARACTERS = 100_000
UNTOUCHED_CHARACTERS = 16_000
FILE_OVERHEAD = 100  # what a file's tag takes of those, roughly
MAX_RULES = 300  # that are read for their globs
MAX_UNTOUCHED = 30  # that are read to see whether they fit
MAX_TOUCHED_PATHS = 1000
MAX_SKILLS = 40
MAX_GLOBS = 30  # of one rule
FRONT_MATTER_CHARACTERS = 8000
DESCRIPTION_CHARACTERS = 250

INSTRUCTION_NAMES = ("CLAUDE.md", "AGENTS.md")
RULES = "/.claude/rules/"
SKILL = re.compile(r"(?:^|/)\.(?:claude|agents)/skills/[^/]+/SKILL\.md$")
CONTRIBUTING = re.compile(
    r"(?:\.(?:github|gitea|forgejo|gitlab)/|docs/)?contributing(?:\.(?:md|markdown|rst|txt|adoc))?", re.IGNORECASE
)
GLOB = re.compile(r"""(?:\{[^{}]*\}|[^,"'])+""")  # a comma separates two globs, except in braces


@dataclass(frozen=True)
class Source:
    """An instruction file or a rule, and what it is for."""

    path: str
    directory: str = ""  # with a slash at its end, unless it is the root
    globs: tuple[str, ...] = ()  # within the directory

    @property
    def scope(self) -> str:
        """What it applies to, which is nothing in particular for the whole repository."""
        return ", ".join(self.directory + glob for glob in self.globs) or self.directory

    def applies_to_any(self, paths: Sequence[str]) -> bool:
        inside = [path.removeprefix(self.directory) for path in paths if path.startswith(self.directory)]
        if not self.globs:
            return bool(inside)
        return any(covers_any(glob, inside) for glob in self.globs)


@dataclass
class Instructions:
    """The text of one file. It has several scopes if several directories import it, link to it or have a copy."""

    path: str
    text: str
    scopes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Guide:
    """A file that the agent is only pointed to."""

    path: str
    about: str


@dataclass(frozen=True)
class Knowledge:
    """What an agent is told of the repository."""

    given: Sequence[Instructions] = ()
    left_out: Sequence[Source] = ()  # the most relevant first
    guides: Sequence[Guide] = ()


async def read_knowledge(
    read: ReadFile,
    files: Sequence[str],
    *,
    changed: Sequence[str],
    about: str,
    template: str | None = None,
    forge: ForgeWords = DEFAULT_WORDS,
) -> Knowledge:
    """Return the knowledge for a piece of work.

    `files` are all of the commit's paths, and `template` is that of its pull request template. The work touches the
    `changed` paths, and those that the text `about` it mentions.
    """
    sources, skills, contributing = await trio.to_thread.run_sync(_find, files)
    mentioned = await trio.to_thread.run_sync(mentioned_paths, about, files)
    touched = [*mentioned[:MAX_TOUCHED_PATHS], *changed[:MAX_TOUCHED_PATHS]]
    sources = await _with_globs(read, sources)
    relevant, untouched = await trio.to_thread.run_sync(_by_relevance, sources, touched)

    chosen = _Chosen(read)
    for source in (*map(Source, ROOT_FILES), *relevant):
        await chosen.add(source)
    chosen.room = min(chosen.room, UNTOUCHED_CHARACTERS)
    for source in untouched[:MAX_UNTOUCHED]:
        await chosen.add(source)

    guides = [Guide(path, "how to contribute") for path in contributing]
    if template:
        guides.append(Guide(template, f"the {forge.pull} template"))
    guides += await _skills(read, skills)
    return Knowledge(list(chosen.by_text.values()), [*chosen.left_out, *untouched[MAX_UNTOUCHED:]], guides)


def _find(files: Sequence[str]) -> tuple[list[Source], list[str], list[str]]:
    """Return the nested instruction files and the rules, the skills, and the guides for contributors."""
    sources = []
    skills = []
    markdown = [path for path in files if path.endswith(".md") and path not in ROOT_FILES]
    for path in sorted(markdown, key=lambda path: (path.count("/"), path)):
        above, is_rule, _ = f"/{path}".partition(RULES)
        directory, name = posixpath.split(f"/{path}")
        if is_rule:
            sources.append(Source(path, f"{above}/"[1:]))
        elif name in INSTRUCTION_NAMES:
            sources.append(Source(path, f"{directory.removesuffix('/.claude')}/"[1:]))
        elif SKILL.search(path):
            skills.append(path)
    return sources, skills, list(filter(CONTRIBUTING.fullmatch, files))


def _is_rule(path: str) -> bool:
    return RULES in f"/{path}"


async def _with_globs(read: ReadFile, sources: list[Source]) -> list[Source]:
    """Add to each rule the globs of its `paths`."""
    globs = {}
    for path in [source.path for source in sources if _is_rule(source.path)][:MAX_RULES]:
        globs[path] = _globs(_field(await _front_matter(read, path), "paths"))
    return [Source(source.path, source.directory, globs.get(source.path, ())) for source in sources]


def _globs(value: str) -> tuple[str, ...]:
    """Return the globs in a list of either of YAML's kinds, or in a text with commas."""
    if value.startswith("["):
        value = value[1:].removesuffix("]")
    items = [line.removeprefix("- ") for line in value.split("\n")]
    globs = [glob.strip() for item in items for glob in GLOB.findall(item)]
    return tuple(filter(None, globs))[:MAX_GLOBS]


def _by_relevance(sources: list[Source], touched: list[str]) -> tuple[list[Source], list[Source]]:
    """Return the sources that apply to the work, those for its own paths first, and then the other sources."""
    for_its_paths = []
    everywhere = []
    untouched = []
    for source in sources:
        if not source.scope:
            everywhere.append(source)
        elif source.applies_to_any(touched):
            for_its_paths.append(source)
        else:
            untouched.append(source)
    return [*for_its_paths, *everywhere], untouched


class _Chosen:
    """Collects files while there is room. No text is given twice."""

    def __init__(self, read: ReadFile) -> None:
        self._read = read
        self.room = TOTAL_CHARACTERS
        self.by_text: dict[str, Instructions] = {}
        self.left_out: list[Source] = []

    async def add(self, source: Source) -> None:
        """Add a file and those that it imports, or note them as left out."""
        if self.room <= FILE_OVERHEAD and source.path not in ROOT_FILES:
            self.left_out.append(source)
            return
        texts = await read_instructions(self._read, [source.path])
        for position, (path, text) in enumerate(texts.items()):
            if _is_rule(path):
                _, text = await trio.to_thread.run_sync(split_front_matter, text)
            if not text.strip():
                continue
            size = len(source.scope)
            if text not in self.by_text:
                size += FILE_OVERHEAD + len(path) + len(text)
            if size <= self.room:
                self.room -= size
                self.by_text.setdefault(text, Instructions(path, text)).scopes.append(source.scope)
                continue
            self.left_out.append(Source(path, source.directory, source.globs))
            if position == 0:  # its imports make no sense without it
                return


async def _skills(read: ReadFile, paths: list[str]) -> list[Guide]:
    guides = []
    for path in paths[:MAX_SKILLS]:
        fields = await _front_matter(read, path)
        name = _field(fields, "name").strip("\"'") or posixpath.basename(posixpath.dirname(path))
        description = _field(fields, "description").lstrip("|>+-\n").strip("\"'")
        guides.append(Guide(path, one_line(f"the skill {name}. {description}", DESCRIPTION_CHARACTERS)))
    if len(paths) > MAX_SKILLS:
        guides.append(Guide(paths[MAX_SKILLS], f"the first of {len(paths) - MAX_SKILLS} more skills"))
    return guides


async def _front_matter(read: ReadFile, path: str) -> list[str]:
    file = await read(path)
    if file is None:
        return []
    _, text = file
    fields, _ = split_front_matter(clip(text, FRONT_MATTER_CHARACTERS) + "\n")
    return fields


def _field(lines: list[str], name: str) -> str:
    """Return a field's value, unindented. A YAML parser would refuse what people write, such as `paths: *.py`."""
    value = []
    is_inside = False
    for line in lines:
        if not line.startswith((" ", "\t", "- ")):
            is_inside = line.startswith(f"{name}:")
            line = line.removeprefix(f"{name}:")
        if is_inside:
            value.append(line.partition(" # ")[0].strip())
    return "\n".join(value).strip()
