"""What aider prints and logs, in our own terms. It exits 0 whatever the API has said, so its words have to tell."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sequantd.agents.driver import Job, Observer
from sequantd.errors import StepError, TransientError
from sequantd.text import excerpt, one_line
from sequantd.workflow.results import Usage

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


class Sent(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0


class Logged(msgspec.Struct):
    event: str
    properties: Sent


class Listener:
    def __init__(self, job: Job, observer: Observer, usage_file: Path) -> None:
        self._job, self.observer, self._usage_file = job, observer, usage_file
        self._model: str | None = None
        self.usage: Usage | None = None
        self.unapplied = False

    def hear(self, line: str) -> None:
        if error := API_ERROR.match(line):
            raise failure(error[1], one_line(line, 1000))  # at once: it would try again by itself, for minutes
        if re.fullmatch(r"Model \S+ has hit a token limit!|Your estimated chat context of .* exceeds .*", line):
            raise StepError("context_overflow", line, "Split the issue")
        if self._model is None and (named := re.match(r"(?:Main m|M)odel: (\S+)", line)):
            self._model = named[1]
        if line.startswith("Tokens: "):
            self.observer.answered()
        if line.startswith("Applied edit to "):
            self.observer.progress(f"editing {line.removeprefix('Applied edit to ')}")
        if re.fullmatch(r"Only \d+ reflections allowed, stopping\.", line):
            self.unapplied = self._job.phase.writes

    def count(self) -> None:
        lines = self._usage_file.read_bytes().split(b"\n")[:-1] if self._usage_file.exists() else []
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
    message = f"aider stopped without an answer (exit {code}): {one_line(said[-1]) if said else 'it said nothing'}"
    if code in (2, 126, 127):  # its arguments, or the program itself
        return StepError("environment", message, "Mend run.aider", excerpt("\n".join(said)))
    return TransientError("unknown", message, output=excerpt("\n".join(said)))


def replies(history: Path) -> list[str]:
    """Every line of a message is marked with its role, so no text can pass for a heading there."""
    parts = re.split(r"^(TO LLM|LLM RESPONSE) \S+\n", history.read_text(errors="replace"), flags=re.M)
    said = (text for role, text in zip(parts[1::2], parts[2::2], strict=True) if role == "LLM RESPONSE")
    return [re.sub(r"^ASSISTANT ?", "", text, flags=re.M).strip() for text in said]


def without_edits(text: str) -> str:
    return EDIT.sub("", text)
