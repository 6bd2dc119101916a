"""Puts together what an agent says about one tool call, which arrives in pieces and differs between agents."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import trio

from sequantd.agents.acp.messages import ToolCallUpdate

EDITING = ("edit", "delete", "move")
READING = ("read", "search")
VERBS = {"execute": "running", "read": "reading", "search": "searching", "fetch": "fetching"}
VERBS |= dict.fromkeys(EDITING, "editing")
# The protocol does not name the fields of a tool's input. These are the usual ones.
PATH_FIELDS = ("filePath", "file_path", "absolute_path", "path")
DIRECTORY_FIELDS = ("workdir", "dir_path", "directory", "cwd")
DIRECTORY_NOTE = re.compile(r"\[in (?P<directory>[^\]]+)\]")  # Gemini CLI sends no input, and says this instead


@dataclass
class ToolCall:
    """One tool call, as far as it is known."""

    kind: str = "other"
    title: str = ""
    status: str = "pending"
    input: dict[str, Any] = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    text: str = ""  # a description at first, and in the end the result
    started_at: float | None = None  # by trio's clock
    in_progress: trio.Event = field(default_factory=trio.Event)
    is_transcribed: bool = False

    def update(self, news: ToolCallUpdate) -> None:
        if news.kind and news.kind != "other":  # opencode asks about a call's directory with this kind
            self.kind = news.kind
        self.title = news.title or self.title
        if isinstance(news.raw_input, dict):
            self.input |= news.raw_input
        self.locations += [location.path for location in news.locations or ()]
        if news.content is not None:
            self.locations += [part.path for part in news.content if part.path]
            self.text = "\n".join(part.content.text or "" for part in news.content if part.content)

    def start(self) -> None:
        if self.started_at is None:
            self.started_at = trio.current_time()

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def command(self) -> str:
        """The shell command of a call that executes one."""
        command = self.input.get("command") or self.input.get("cmd") or self.title
        if isinstance(command, list):
            return shlex.join(map(str, command))
        return str(command)

    @property
    def paths(self) -> list[str]:
        """The files that it reads or changes."""
        return list(dict.fromkeys([*self._texts(PATH_FIELDS), *self.locations]))

    def directory(self, worktree: Path) -> Path:
        """Return where its command runs."""
        named = self._texts(DIRECTORY_FIELDS)
        if named:
            return worktree / named[0]
        note = DIRECTORY_NOTE.match(self.text)
        if note:
            return worktree / note["directory"]
        return worktree

    def summary(self, worktree: Path) -> str:
        """Describe it as progress, such as "reading src/app.py"."""
        target = self.title
        if self.kind == "execute":
            target = self.command
        elif self.paths:
            target = self.paths[0]
        return f"{VERBS.get(self.kind, 'calling')} {target}".replace(f"{worktree}/", "")

    def arguments_text(self) -> str:
        """Format its input for the transcript."""
        lines = []
        for name, value in self.input.items():
            if not isinstance(value, str):
                value = json.dumps(value)
            lines.append(f"{name}: {value}")
        return "\n".join(lines) or self.title

    def _texts(self, fields: tuple[str, ...]) -> list[str]:
        values = [self.input.get(name) for name in fields]
        return [value for value in values if value and isinstance(value, str)]
