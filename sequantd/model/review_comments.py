"""What reviewers write on a pull request."""

from collections.abc import Container
from typing import Literal

from sequantd.model.reports import Finding
from sequantd.model.value import Identifier, Value

Speaker = Literal["trusted", "outsider", "bot", "daemon"]
SPEAKER_NOTES: dict[Speaker, str] = {
    "trusted": "",
    "outsider": " (who has no write access)",
    "bot": " (a bot)",
    "daemon": " (an agent's earlier reply)",
}


class ThreadComment(Value):
    """An earlier comment in a thread."""

    author: str
    speaker: Speaker
    body: str


class Thread(Value):
    """A conversation about some lines of the diff, or about a file."""

    id: Identifier
    first_line: int | None = None  # if it is about several
    on_old_side: bool = False  # the lines are the base's, which the change removes
    outdated: bool = False  # the lines have changed since, and the numbers are those that they had
    earlier: tuple[ThreadComment, ...] = ()


class ReviewComment(Value):
    """What a reviewer wrote on the pull request: a review's own text, or the latest comment in a thread."""

    id: Identifier
    author: str
    body: str
    path: str | None = None
    line: int | None = None  # the last that it is about
    context: str = ""  # the diff that ends at that line
    thread: Thread | None = None
    by_bot: bool = False

    @property
    def ids_covered(self) -> tuple[str, ...]:
        """Its own id, and that of its thread's first comment, which is no news either if this one is deleted."""
        if self.thread is None:
            return (self.id,)
        return (self.id, f"comment-{self.thread.id}")

    @property
    def heading(self) -> str:
        """Who wrote it, and about which lines."""
        text = f"Review by {self.author}"
        if self.by_bot:
            text += SPEAKER_NOTES["bot"]
        if self.path:
            text += f" on {self.path}"
        if self.path and self.line and self.thread and self.thread.first_line:
            text += f":{self.thread.first_line}-{self.line}"
        elif self.path and self.line:
            text += f":{self.line}"
        return text

    @property
    def earlier_comments(self) -> str:
        """What was said before it in its thread."""
        if self.thread is None or not self.thread.earlier:
            return ""
        said = [f"{each.author}{SPEAKER_NOTES[each.speaker]}: {each.body}" for each in self.thread.earlier]
        return "\n\n".join(["Earlier in the thread, oldest first:", *said])

    def is_in(self, threads: Container[str]) -> bool:
        return self.thread is not None and self.thread.id in threads

    def as_finding(self) -> Finding:
        """Return the comment in the form that loop is given its work in.

        A stored `phase_started` is known to pass the comment on by holding an equal finding, so the wording must stay.
        """
        parts = [self._place_in_diff(), self.context, self.earlier_comments]
        evidence = "\n".join(part for part in parts if part)
        return Finding("requirement_gap", f"{self.heading}: {self.body}", evidence, "fix_now")

    def _place_in_diff(self) -> str:
        thread = self.thread
        if thread is None:
            return ""
        if self.path is None:
            return f"Thread {thread.id}, about the whole change."
        if self.line is None:
            return f"Thread {thread.id}, about the whole file."
        lines = f"line {self.line}"
        if thread.first_line:
            lines = f"lines {thread.first_line} to {self.line}"
        side = "the new file (the diff's right side)"
        if thread.on_old_side:
            side = "the old file (the diff's left side)"
        if thread.outdated:
            side += ", as it was before later commits"
        return f"Thread {thread.id}, about {lines} of {side}. The diff up to there:"
