"""Many issues at a glance: a row each where that fits, and else a few lines each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TextIO

from sequantctl.render.console import duration, moment, paint
from sequantctl.render.issue_status import GROUPS, cost, group_of, next_action, roadmap, words
from sequantctl.render.layout import GAP, cells, columns, command_apart, fit, hanging, pad, wrap
from sequantd.model.events import Status
from sequantd.protocol import IssueView
from sequantd.text import one_line

ROWS = 30
LEAST_TITLE, MOST_TITLE, LEAST_NEXT = 20, 60, 34
ROADMAP = 26
MOST_LINES = 4  # that an issue usually takes
HEADINGS = ("ISSUE", "TITLE", "STATUS", "PHASES", "TIME", "COST")


def board(views: Sequence[IssueView], width: int, rows: int | None, unsent: int = 0) -> list[str]:
    """`unsent` more issues are there than `views` holds."""
    return _lines(_by_claim(views)[:rows], views, width, None, unsent)


def board_within(views: Sequence[IssueView], width: int, height: int, stream: TextIO, unsent: int = 0) -> list[str]:
    shown = _by_claim(views)[: max(height, 1)]
    while (over := len(lines := _lines(shown, views, width, stream, unsent)) - height) > 0 and len(shown) > 1:
        del shown[max(len(shown) - max(over // MOST_LINES, 1), 1) :]
    return lines


def _lines(
    chosen: list[IssueView], views: Sequence[IssueView], width: int, stream: TextIO | None, unsent: int
) -> list[str]:
    shown = sorted(chosen, key=lambda view: GROUPS.index(group_of(view)))
    names = names_of(shown, among=views)
    wide = (_wide(shown, names, width, stream, phases) for phases in (roadmap, _roadmap))
    lines = next(filter(None, wide), None) or _narrow(shown, names, width, stream)
    more = len(views) + unsent - len(shown)
    return [*lines, paint(f"{more} more: sequantctl status --all", "dim", stream)] if more else lines


def tally(views: Sequence[IssueView], unsent: Mapping[Status, int]) -> str:
    statuses = Counter(view.status for view in views) + Counter(unsent)
    counts = ((sum(statuses[status] for status in group.statuses), group.name) for group in GROUPS)
    return ", ".join(f"{count} {name}" for count, name in counts if count)


def names_of(views: Sequence[IssueView], among: Sequence[IssueView] = ()) -> dict[str, str]:
    several = len({view.ref.repo for view in among or views if view.issue}) > 1
    return {view.ref: one_line(view.ref if several and view.issue else view.ref.short_name) for view in views}


def one_liner(view: IssueView, name: str) -> str:
    return GAP.join([name, words(view), roadmap(view), cost(view), *_remarks(view)])


def _by_claim(views: Sequence[IssueView]) -> list[IssueView]:
    """The groups take rows in turn, so that a long one hides no other. What is queued or closed gets the rest."""
    claims = []
    for rank, group in enumerate(GROUPS):
        members = enumerate((view for view in views if view.status in group.statuses), start=1)
        claims += [((group in GROUPS[-2:], turn / group.share, rank), view) for turn, view in members]
    return [view for _, view in sorted(claims, key=lambda claim: claim[0])]


def _wide(
    views: list[IssueView], names: dict[str, str], width: int, stream: TextIO | None, phases: Callable[[IssueView], str]
) -> list[str] | None:
    rows = [
        [_name(view, names, width, stream), "", _status(view, stream), phases(view), _time(view), _cost(view)]
        for view in views
    ]
    rows.insert(0, [paint(heading, "dim", stream) for heading in HEADINGS])
    room = width - cells(columns(rows)[0]) + len("TITLE") - len(GAP)
    if room < LEAST_TITLE + LEAST_NEXT:
        return None
    for row, view in zip(rows[1:], views, strict=True):
        row[1] = fit(one_line(view.title), min(max(room * 2 // 5, LEAST_TITLE), MOST_TITLE))
    heading, *starts = (line + GAP for line in columns(rows, right=(4, 5)))
    lines = [heading + paint("NEXT", "dim", stream)]
    for start, view in zip(starts, views, strict=True):
        room = width - cells(start)
        lines += hanging(start, [*_reason(view, room), *_action(view, room)] or [""])
    return lines


def _narrow(views: list[IssueView], names: dict[str, str], width: int, stream: TextIO | None) -> list[str]:
    leads = columns([[_name(view, names, width, stream), ""] for view in views])
    ends = columns([["", _status(view, stream), _time(view), _cost(view)] for view in views], right=(2, 3))
    roadmaps = columns([[paint(_roadmap(view), "dim", stream), ""] for view in views])
    lines = []
    for lead, end, phases, view in zip(leads, ends, roadmaps, views, strict=True):
        room = width - cells(lead)
        title = pad(fit(one_line(view.title), max(room - cells(end), 8)), room - cells(end))
        if room - cells(phases) < LEAST_NEXT:
            below = [phases, *action] if (action := _action(view, room)) else []
        else:
            below = hanging(phases, _action(view, room - cells(phases)))
        lines += hanging(lead, [title + end, *_reason(view, room), *below])
    return lines


def _reason(view: IssueView, width: int) -> list[str]:
    return [line for reason in _remarks(view)[:-1] for line in wrap(reason, width, most=2)]


def _action(view: IssueView, width: int) -> list[str]:
    if (text := _remarks(view)[-1]) in ("queued", "nothing"):
        return []
    return [fit(text, width)] if view.status == "in_progress" else wrap(command_apart(text, width), width)


def _remarks(view: IssueView) -> list[str]:
    if view.error and view.error.resume_at:
        return [f"usage limit; after {moment(view.error.resume_at)}: sequantctl resume"]
    reasons = [view.error.message.replace(":\n- ", ": ")] if view.error else view.reservations[:1]
    return [one_line(text) for text in (*reasons, next_action(view))]


def _name(view: IssueView, names: dict[str, str], width: int, stream: TextIO | None) -> str:
    name, room = names[view.ref], max(width // 5, 12)
    return paint(f"…{name[1 - room :]}" if view.issue and len(name) > room else fit(name, room), "bold", stream)


def _status(view: IssueView, stream: TextIO | None) -> str:
    return paint(words(view), group_of(view).colour, stream)


def _roadmap(view: IssueView) -> str:
    return whole if len(whole := roadmap(view)) <= ROADMAP else roadmap(view, brief=True)


def _cost(view: IssueView) -> str:
    return cost(view) if view.started or view.cost_usd else ""


def _time(view: IssueView) -> str:
    if view.started is None:
        return ""
    seconds = max((datetime.now(UTC) - view.started).total_seconds(), 0) if view.duration is None else view.duration
    return f"{seconds:.0f}s" if seconds < 10 else duration(seconds)
