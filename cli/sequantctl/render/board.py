"""The list of issues that `status` shows: a table where that fits, and else a few lines for each issue."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TextIO

from sequantctl.render.agents import stand_in
from sequantctl.render.console import format_duration, format_time, styled
from sequantctl.render.issue_status import (
    STATUS_GROUPS,
    brief_phases_text,
    cost_if_started,
    cost_text,
    group_of,
    next_action,
    phases_text,
    status_text,
)
from sequantctl.render.layout import GAP, cells, column_widths, columns, hanging, pad, truncate, wrap, wrap_advice
from sequantd.model.statuses import Status
from sequantd.protocol import IssueView
from sequantd.text import one_line

DEFAULT_ROWS = 30
MIN_TITLE_WIDTH = 20
MAX_TITLE_WIDTH = 60
MIN_NEXT_WIDTH = 34
MAX_PHASES_WIDTH = 26
USUAL_MAX_LINES = 4  # for one issue
NO_ADVICE = ("queued", "nothing")  # the values of `next` that add nothing to the status
HEADINGS = ("ISSUE", "TITLE", "STATUS", "PHASES", "TIME", "COST")


def board(views: Sequence[IssueView], width: int, rows: int | None, unsent: int = 0) -> list[str]:
    """Return the lines for up to `rows` issues. `unsent` counts those that the daemon left out of `views`."""
    return _Board(views, width, None, unsent).lines(_by_priority(views)[:rows])


def board_within(views: Sequence[IssueView], width: int, height: int, stream: TextIO, unsent: int = 0) -> list[str]:
    """Return the lines for as many issues as fit in `height`, and for one at least."""
    layout = _Board(views, width, stream, unsent)
    shown = _by_priority(views)[: max(height, 1)]
    while True:
        lines = layout.lines(shown)
        excess = len(lines) - height
        if excess <= 0 or len(shown) <= 1:
            return lines
        to_drop = max(excess // USUAL_MAX_LINES, 1)
        shown = shown[: max(len(shown) - to_drop, 1)]


def group_counts(views: Sequence[IssueView], unsent: Mapping[Status, int]) -> str:
    """Return a text such as `2 stopped, 1 working`."""
    by_status = Counter(view.status for view in views) + Counter(unsent)
    counts = []
    for group in STATUS_GROUPS:
        count = sum(by_status[status] for status in group.statuses)
        if count:
            counts.append(f"{count} {group.name}")
    return ", ".join(counts)


def display_names(views: Sequence[IssueView]) -> dict[str, str]:
    """Return a name for each ref. It includes the repository only if there are several."""
    repos = {view.ref.repo for view in views if view.ref.repo}
    names: dict[str, str] = {}
    for view in views:
        if view.ref.repo and len(repos) > 1:
            names[view.ref] = one_line(view.ref)
        else:
            names[view.ref] = one_line(view.ref.short_name)
    return names


def summary_line(view: IssueView) -> str:
    """Return an issue's state on one line, without its name."""
    parts = [status_text(view.status), phases_text(view), cost_text(view), *_reasons(view), _advice(view)]
    return GAP.join(parts)


def _by_priority(views: Sequence[IssueView]) -> list[IssueView]:
    """Sort issues by their right to a row. The groups take rows in turn, so that a long one hides no other."""
    ranked = []
    for group_index, group in enumerate(STATUS_GROUPS):
        members = [view for view in views if view.status in group.statuses]
        for position, view in enumerate(members, start=1):
            rank = (group.low_priority, position / group.share, group_index)
            ranked.append((rank, view))
    ranked.sort(key=lambda pair: pair[0])
    return [view for _, view in ranked]


class _Board:
    """Lays out some of a list of issues, for one width and stream."""

    def __init__(self, views: Sequence[IssueView], width: int, stream: TextIO | None, unsent: int) -> None:
        self._names = display_names(views)
        self._total = len(views) + unsent
        self._width = width
        self._stream = stream

    def lines(self, shown: list[IssueView]) -> list[str]:
        """Return the widest layout that fits, and a line that counts the issues left out."""
        shown = sorted(shown, key=lambda view: STATUS_GROUPS.index(group_of(view)))
        lines = self._table(shown, phases_text)
        if lines is None:
            lines = self._table(shown, _short_phases)
        if lines is None:
            lines = self._narrow(shown)
        left_out = self._total - len(shown)
        if left_out:
            lines.append(self._dim(f"{left_out} more: sequantctl status --all"))
        return lines

    def _table(self, views: list[IssueView], phases: Callable[[IssueView], str]) -> list[str] | None:
        """Return a row for each issue, or None if that leaves too little room for TITLE and NEXT."""
        headings = [self._dim(heading) for heading in HEADINGS]
        rows = [
            [self._name(view), "", self._status(view), phases(view), _elapsed(view), cost_if_started(view)]
            for view in views
        ]
        width_without_titles = sum(column_widths([headings, *rows])) - len("TITLE")
        room = self._width - width_without_titles - len(GAP) * len(HEADINGS)
        if room < MIN_TITLE_WIDTH + MIN_NEXT_WIDTH:
            return None
        title_width = min(max(room * 2 // 5, MIN_TITLE_WIDTH), MAX_TITLE_WIDTH)
        for row, view in zip(rows, views, strict=True):
            row[1] = truncate(one_line(view.title), title_width)

        heading, *prefixes = (line + GAP for line in columns([headings, *rows], align_right=(4, 5)))
        lines = [heading + self._dim("NEXT")]
        for prefix, view in zip(prefixes, views, strict=True):
            room = self._width - cells(prefix)
            last_column = _reason_lines(view, room) + _advice_lines(view, room)
            lines += hanging(prefix, last_column or [""])
        return lines

    def _narrow(self, views: list[IssueView]) -> list[str]:
        """Return each issue's title and status on one line, and its phases and next action below."""
        name_column = columns([[self._name(view), ""] for view in views])
        status_rows = [["", self._status(view), _elapsed(view), cost_if_started(view)] for view in views]
        status_column = columns(status_rows, align_right=(2, 3))
        phases_column = columns([[self._dim(_short_phases(view)), ""] for view in views])
        lines = []
        for view, name, status, phases in zip(views, name_column, status_column, phases_column, strict=True):
            room = self._width - cells(name)
            title_width = room - cells(status)
            title = pad(truncate(one_line(view.title), max(title_width, 8)), title_width)
            lines += hanging(
                name, [title + status, *_reason_lines(view, room), *_phases_and_advice(view, phases, room)]
            )
        return lines

    def _name(self, view: IssueView) -> str:
        name = self._names[view.ref]
        room = max(self._width // 5, 12)
        if view.issue and len(name) > room:
            return styled("…" + name[1 - room :], "bold", self._stream)  # keep the number, which is at the end
        return styled(truncate(name, room), "bold", self._stream)

    def _status(self, view: IssueView) -> str:
        return styled(status_text(view.status), group_of(view).colour, self._stream)

    def _dim(self, text: str) -> str:
        return styled(text, "dim", self._stream)


def _phases_and_advice(view: IssueView, phases: str, width: int) -> list[str]:
    """Put the advice beside the phases, or else under them. Without advice, the phases are left out too."""
    room_beside = width - cells(phases)
    if room_beside >= MIN_NEXT_WIDTH:
        return hanging(phases, _advice_lines(view, room_beside))
    advice = _advice_lines(view, width)
    if not advice:
        return []
    return [phases, *advice]


def _reasons(view: IssueView) -> list[str]:
    """Return why the issue has stopped or needs verifying, or who stands in: one text, or none."""
    standing_in = stand_in(view)
    if standing_in:
        return [standing_in]
    if view.error is None:
        return [one_line(text) for text in view.reservations[:1]]
    if view.error.resume_at:
        return []  # the advice names the usage limit
    return [one_line(view.error.message.replace(":\n- ", ": "))]  # a bullet looks odd within a line


def _reason_lines(view: IssueView, width: int) -> list[str]:
    return [line for reason in _reasons(view) for line in wrap(reason, width, max_lines=2)]


def _advice(view: IssueView) -> str:
    if view.error and view.error.resume_at:
        return f"usage limit; after {format_time(view.error.resume_at)}: sequantctl resume"
    return one_line(next_action(view))


def _advice_lines(view: IssueView, width: int) -> list[str]:
    if view.next in NO_ADVICE:
        return []
    if view.status == "in_progress":
        return [truncate(_advice(view), width)]
    return wrap_advice(_advice(view), width)


def _short_phases(view: IssueView) -> str:
    text = phases_text(view)
    if len(text) > MAX_PHASES_WIDTH:
        return brief_phases_text(view)
    return text


def _elapsed(view: IssueView) -> str:
    if view.started is None:
        return ""
    seconds = view.duration
    if seconds is None:
        seconds = max((datetime.now(UTC) - view.started).total_seconds(), 0)
    if seconds < 10:
        return f"{seconds:.0f}s"
    return format_duration(seconds)
