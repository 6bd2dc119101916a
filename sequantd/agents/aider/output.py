"""Read what aider prints and logs. It exits 0 even when the API has failed, so only its output shows what happened."""

import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sequantd.agents.aider import CAPABILITIES
from sequantd.agents.driver import Observer
from sequantd.errors import UNDER_SYSTEMD, StepError, TransientError
from sequantd.model.results import Usage
from sequantd.text import excerpt, one_line

API_ERROR = re.compile(r"litellm\.(\w+Error|Timeout): .*")
TRANSIENT_ERRORS = (
    "APIConnectionError",
    "APIError",
    "BadGatewayError",
    "InternalServerError",
    "ServiceUnavailableError",
    "Timeout",
)
EDIT = re.compile(r"^(?:.*\n)?(?:```.*\n)?<{5,9} SEARCH\n(?s:.*?)^>{5,9} REPLACE(?:\n```$)?", re.MULTILINE)
# The name of the file above an edit, in the search-and-replace and diff formats, and in the whole-file format.
EDITED_FILE = re.compile(r"^([^\s`]\S*)\n(?:```.*\n)?<{5,9} SEARCH$|^\+\+\+ (?:b/)?(\S+)\n@@", re.MULTILINE)
WHOLE_FILE = re.compile(r"^([\w./-]+\.\w+)\n```", re.MULTILINE)
TOO_LONG = re.compile(r"Model \S+ has hit a token limit!|Your estimated chat context of .* exceeds .*")
MODEL_LINE = re.compile(r"(?:Main m|M)odel: (\S+)")
GAVE_UP = re.compile(r"Only \d+ reflections allowed, stopping\.")
HISTORY_HEADING = re.compile(r"^(TO LLM|LLM RESPONSE) \S+\n", re.MULTILINE)
APPLIED = "Applied edit to "


class _RequestUsage(msgspec.Struct):
    """What one request to the model used."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0


class _AnalyticsEvent(msgspec.Struct):
    """A line of aider's analytics log."""

    event: str
    properties: _RequestUsage


class OutputReader:
    """Follows aider's output during one attempt, and reports it to the observer.

    The output mixes aider's own lines with the model's. The history file in `scratch` tells them apart.
    """

    def __init__(self, observer: Observer, scratch: Path) -> None:
        self.observer = observer
        self.scratch = scratch
        self.lines: deque[str] = deque(maxlen=50)  # the latest
        self.usage: Usage | None = None
        self.gave_up = False
        self._model: str | None = None
        self._edited_files: set[str] = set()
        self._edits_whole_files = False

    def on_line(self, line: str) -> None:
        """Handle a line of output. An error is raised at once, since aider would retry by itself for minutes."""
        self.lines.append(line)
        error = API_ERROR.match(line)
        if error and self._is_from_aider(line):
            raise api_error(error[1], one_line(line, 1000))
        if TOO_LONG.fullmatch(line) and line not in "\n".join(self.replies()):
            raise StepError("context_overflow", line, "Split the issue")
        if self._model is None:
            self._on_startup_line(line)
        if line.startswith("Tokens: "):
            self.observer.answered()
        if line.startswith(APPLIED):
            name = line.removeprefix(APPLIED)
            self._edited_files.add(name)
            self.observer.progress(f"editing {name}")
        if GAVE_UP.fullmatch(line):
            self.gave_up = True

    def _on_startup_line(self, line: str) -> None:
        model = MODEL_LINE.match(line)
        if model:
            self._model = model[1]
            self._edits_whole_files = " whole edit format" in line
        elif "does not support 'reasoning_effort'" in line:
            self.observer.ignores_effort()

    def replies(self) -> list[str]:
        """Return the model's complete replies so far."""
        texts = [text for heading, text in self._history() if heading == "LLM RESPONSE"]
        return [re.sub(r"^ASSISTANT ?", "", text, flags=re.MULTILINE).strip() for text in texts]

    def lost_edits(self, replies: list[str]) -> list[str]:
        """Return the files that these replies edit, and that aider has not changed."""
        pattern = WHOLE_FILE if self._edits_whole_files else EDITED_FILE
        lost = set()
        for reply in replies:
            for match in pattern.finditer(reply):
                name = "".join(match.groups(default="")).strip("`*: ")
                if name and not any(edited.endswith(name) for edited in self._edited_files):
                    lost.add(name)
        return sorted(lost)

    def report_usage(self) -> None:
        """Add up the analytics log, and give the observer the total if any request was answered."""
        file = self.scratch / "usage"
        if not file.exists():
            return
        complete_lines = file.read_bytes().split(b"\n")[:-1]
        requests = [
            msgspec.json.decode(line, type=_AnalyticsEvent).properties
            for line in complete_lines
            if b'"message_send"' in line
        ]
        if not requests:
            return
        self.usage = Usage(
            model=self._model,
            input_tokens=sum(request.prompt_tokens for request in requests),
            output_tokens=sum(request.completion_tokens for request in requests),
            cost_usd=round(sum(request.cost for request in requests), 8),
        )
        self.observer.usage(self.usage)

    def _is_from_aider(self, line: str) -> bool:
        """Tell whether aider wrote a line itself, and is not showing what the model wrote."""
        history = self._history()
        if history and history[-1][0] == "TO LLM":
            return False  # a reply is streaming in
        return not any(line in reply for reply in self.replies())

    def _history(self) -> list[tuple[str, str]]:
        """Return the heading and the text of each entry in the history file.

        Every line of a message is prefixed with its role there, so no text can pass for a heading.
        """
        file = self.scratch / "replies"
        if not file.exists():
            return []
        parts = HISTORY_HEADING.split(file.read_text(errors="replace"))
        return list(zip(parts[1::2], parts[2::2], strict=True))


def api_error(kind: str, message: str) -> StepError:
    """Return the error for a failed API request. `kind` is the name of litellm's exception."""
    if kind in ("AuthenticationError", "PermissionDeniedError"):
        return StepError(
            "auth",
            f"aider is not signed in: {message}",
            f"Restart the daemon with the provider's API key {UNDER_SYSTEMD}",
        )
    if re.search(r"credit balance|insufficient.(quota|credits)", message, re.IGNORECASE):
        return StepError("billing", message, f"Add credit to {CAPABILITIES.account}")
    if kind == "RateLimitError":
        return TransientError("rate_limit", message, "Wait a few minutes")
    if kind in TRANSIENT_ERRORS:
        return TransientError("api_error", message)
    return StepError("api_error", message)


def crash_error(exit_code: int, output: Iterable[str]) -> StepError:
    """Return the error for a run of aider that ended without an answer."""
    lines = [line for line in output if line.strip()]
    for line in reversed(lines):
        error = API_ERROR.match(line)
        if error:
            return api_error(error[1], one_line(error[0], 1000))
    last_line = one_line(lines[-1]) if lines else "it said nothing"
    message = f"aider stopped without an answer (exit {exit_code}): {last_line}"
    if exit_code in (2, 126, 127):  # its arguments are wrong, or the program cannot be run
        return StepError("environment", message, "Fix run.aider", excerpt("\n".join(lines)))
    return TransientError("unknown", message, output=excerpt("\n".join(lines)))


def without_edits(text: str) -> str:
    """Return a reply without its search-and-replace blocks."""
    return EDIT.sub("", text)
