"""Reads the `/sequant` command in a comment. It must start a line, outside code, quotations and lists."""

import re
from collections.abc import Iterator

from sequantd.markdown.parser import MARKDOWN, plain_spaces
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.comment_commands import Command, CommandName
from sequantd.model.phases import PHASES

ADDRESS = re.compile(r"[ \t]{0,3}[/@]sequant(?:[:,]?[ \t]+|[:,]?$)", re.I)
KEYWORDS: dict[str, CommandName] = {"run": "run", "retry": "retry", "cancel": "cancel", "approve": "approve"}
PHASE_NAME = re.compile(r"[a-z][a-z0-9-]{0,39}")
BACKTICKS = re.compile(r"`+")
QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.I)


def parse_command(body: str) -> Command | None:
    """Return the comment's command, or None if it does not address the daemon."""
    if "sequant" not in body.lower():
        return None
    lines = plain_spaces(without_hidden_text(body)).split("\n")
    commands = []
    for number in list(_plain_lines(lines)):
        address = ADDRESS.match(lines[number])
        if address:
            lines[number] = lines[number][address.end() :]
            commands.append(_command_on_line(lines[number]))
    if not commands:
        return None

    text = "\n".join(lines).strip()
    if all(command.name == "request" for command in commands) and text:
        return Command("request", text)
    if len(commands) > 1 or not text:
        return Command("unclear", text)
    return Command(commands[0].name, text, commands[0].phases)


def says_more(command: Command) -> bool:
    """Return whether the comment has any text besides a command's own words."""
    return command.name == "request" or "\n" in command.text


def _command_on_line(rest: str) -> Command:
    """A keyword with other words after it, as in `cancel the timer on exit`, begins a request."""
    word, _, arguments = " ".join(rest.lower().rstrip(" \t.!").split()).partition(" ")
    if word in KEYWORDS and not arguments:
        return Command(KEYWORDS[word])
    phases = _phase_list(arguments)
    if word == "run" and phases:
        return Command("run", phases=phases)
    return Command("request")


def _phase_list(arguments: str) -> tuple[str, ...]:
    """Return the phases, if that is what the words are: names between commas, or built-in ones between spaces."""
    between_commas = tuple(name.strip() for name in arguments.split(","))
    if all(PHASE_NAME.fullmatch(name) for name in between_commas):
        return between_commas
    words = tuple(arguments.replace(",", " ").split())
    if all(word in PHASES for word in words):
        return words
    return ()


def _plain_lines(lines: list[str]) -> Iterator[int]:
    """Yield the numbers of the lines that begin in a paragraph's own text."""
    open_tags = 0
    for token in MARKDOWN.parse("\n".join(lines)):
        if token.level or token.map is None or token.type not in ("paragraph_open", "html_block"):
            continue
        open_ticks = ""  # of a code span that goes on over the end of a line
        for number in range(*token.map):
            if token.type == "paragraph_open" and not open_tags and not open_ticks:
                yield number
            for ticks in BACKTICKS.findall(lines[number]):
                if not open_ticks:
                    open_ticks = ticks
                elif ticks == open_ticks:
                    open_ticks = ""
            for slash in QUOTING_TAG.findall(lines[number]):
                if slash:
                    open_tags = max(open_tags - 1, 0)
                else:
                    open_tags += 1
