"""What aider prints and logs, in our own terms. It exits 0 whatever the API has said, so its words have to tell."""

import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sequantd.agents.driver import Job, Observer
from sequantd.errors import StepError, TransientError
from sequantd.model.results import Usage
from sequantd.text import excerpt, one_line

API_ERROR = re.compile(r"litellm\.(\w+Error|Timeout): .*")
PASSING = (
    "APIConnectionError",
    "APIError",
    "BadGatewayError",
    "InternalServerError",
    "ServiceUnavailableError",
    "Timeout",
)
EDIT = re.compile(r"^(?:.*\n)?(?:```.*\n)?<{5,9} SEARCH\n(?s:.*?)^>{5,9} REPLACE(?:\n```$)?", re.M)
EDITED_FILE = re.compile(r"^([^\s`]\S*)\n(?:```.*\n)?<{5,9} SEARCH$|^\+\+\+ (?:b/)?(\S+)\n@@", re.M)
WHOLE_FILE = re.compile(r"^([\w./-]+\.\w+)()\n```", re.M)
TOO_LONG = re.compile(r"Model \S+ has hit a token limit!|Your estimated chat context of .* exceeds .*")
APPLIED = "Applied edit to "


class Sent(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0


class Logged(msgspec.Struct):
    event: str
    properties: Sent


class Listener:
    """Its output mixes its own lines with the model's, and its files in `scratch` tell them apart."""

    def __init__(self, job: Job, observer: Observer, scratch: Path) -> None:
        self._job, self.observer, self.scratch = job, observer, scratch
        self._model: str | None = None
        self._applied: set[str] = set()
        self._whole_files = False
        self.lines: deque[str] = deque(maxlen=50)
        self.usage: Usage | None = None
        self.gave_up = False

    def hear(self, line: str) -> None:
        self.lines.append(line)
        if (error := API_ERROR.match(line)) and self._is_aiders(line):
            raise failure(error[1], one_line(line, 1000))  # at once: it would try again by itself, for minutes
        if TOO_LONG.fullmatch(line) and line not in "\n".join(self.replies()):
            raise StepError("context_overflow", line, "Split the issue")
        if self._model is None and (named := re.match(r"(?:Main m|M)odel: (\S+)", line)):
            self._model, self._whole_files = named[1], " whole edit format" in line
        if self._model is None and "does not support 'reasoning_effort'" in line:
            self.observer.ignores_effort()
        if line.startswith("Tokens: "):
            self.observer.answered()
        if line.startswith(APPLIED):
            self._applied.add(line.removeprefix(APPLIED))
            self.observer.progress(f"editing {line.removeprefix(APPLIED)}")
        if re.fullmatch(r"Only \d+ reflections allowed, stopping\.", line):
            self.gave_up = True

    def replies(self) -> list[str]:
        said = (text for role, text in self._history() if role == "LLM RESPONSE")
        return [re.sub(r"^ASSISTANT ?", "", text, flags=re.M).strip() for text in said]

    def lost_edits(self, replies: list[str]) -> list[str]:
        pattern = WHOLE_FILE if self._whole_files else EDITED_FILE
        named = {"".join(groups).strip("`*: ") for reply in replies for groups in pattern.findall(reply)}
        return sorted(name for name in named if name and not any(done.endswith(name) for done in self._applied))

    def _is_aiders(self, line: str) -> bool:
        history = self._history()
        streaming = history and history[-1][0] == "TO LLM"
        return not streaming and not any(line in reply for reply in self.replies())

    def _history(self) -> list[tuple[str, str]]:
        """Every line of a message is marked with its role, so no text can pass for a heading there."""
        file = self.scratch / "replies"
        parts = re.split(
            r"^(TO LLM|LLM RESPONSE) \S+\n", file.read_text(errors="replace") if file.exists() else "", flags=re.M
        )
        return list(zip(parts[1::2], parts[2::2], strict=True))

    def count(self) -> None:
        file = self.scratch / "usage"
        lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
        events = (msgspec.json.decode(line, type=Logged) for line in lines if b'"message_send"' in line)
        if sent := [event.properties for event in events]:
            tokens = (sum(each.prompt_tokens for each in sent), sum(each.completion_tokens for each in sent))
            self.usage = Usage(self._model, *tokens, cost_usd=round(sum(each.cost for each in sent), 8))
            self.observer.usage(self.usage)


def failure(kind: str, said: str) -> StepError:
    if kind in ("AuthenticationError", "PermissionDeniedError"):
        return StepError("auth", f"aider is not signed in: {said}", "Restart the daemon with the provider's API key")
    if re.search(r"credit balance|insufficient.(quota|credits)", said, re.I):
        return StepError("billing", said, "Add credit to the provider's account")
    if kind == "RateLimitError":
        return TransientError("rate_limit", said, "Wait a little")
    return (TransientError if kind in PASSING else StepError)("api_error", said)


def crash(code: int, lines: Iterable[str]) -> StepError:
    said = [line for line in lines if line.strip()]
    if error := next(filter(None, map(API_ERROR.match, reversed(said))), None):
        return failure(error[1], one_line(error[0], 1000))
    message = f"aider stopped without an answer (exit {code}): {one_line(said[-1]) if said else 'it said nothing'}"
    if code in (2, 126, 127):  # its arguments, or the program itself
        return StepError("environment", message, "Fix run.aider", excerpt("\n".join(said)))
    return TransientError("unknown", message, output=excerpt("\n".join(said)))


def without_edits(text: str) -> str:
    return EDIT.sub("", text)
