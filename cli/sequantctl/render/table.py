"""The status table. rich is imported only by the commands that draw it."""

import shutil
from datetime import UTC, datetime

from rich.console import Console
from rich.table import Table
from rich.text import Text

from sequantctl.render.console import duration, moment
from sequantctl.render.status import cost, next_action, roadmap, words
from sequantd.protocol import IssueView
from sequantd.text import one_line
from sequantd.workflow.names import short_name, task_path

ROWS = 30
WIDE = 110
# What needs the user comes first.
COLOURS = {
    "blocked": "red",
    "failed": "red",
    "awaiting_verification": "yellow",
    "in_progress": "cyan",
    "waiting": "yellow",
    "not_started": "",
    "ready_for_merge": "green",
    "waiting_for_human_merge": "green",
    "planned": "green",
    "cancelled": "dim",
    "merged": "dim",
    "abandoned": "dim",
}


def console() -> Console:
    terminal = Console(highlight=False)
    return terminal if terminal.is_terminal else Console(highlight=False, width=shutil.get_terminal_size((400, 0))[0])


def table(views: tuple[IssueView, ...], width: int, *, everything: bool) -> Table:
    order = list(COLOURS)
    ranked = sorted(views, key=lambda view: order.index(view.status))
    shown = ranked if everything else ranked[:ROWS]
    several = len({view.ref.partition("#")[0] for view in views if not task_path(view.ref)}) > 1
    names = (
        ("ISSUE", "TITLE", "STATUS", "PHASES", "TIME", "COST", "NEXT")
        if width >= WIDE
        else ("ISSUE", "TITLE", "STATUS", "NEXT")
    )

    grid = Table(box=None, pad_edge=False, caption_justify="left")
    for name in names:
        grid.add_column(name, no_wrap=name != "NEXT", overflow="fold" if name == "NEXT" else "ellipsis")
    for view in shown:
        cells = {
            "ISSUE": one_line(view.ref if several and view.issue else short_name(view.ref), max(width // 5, 10)),
            "TITLE": one_line(view.title, max(width // 5, 10)),
            "STATUS": words(view),
            "PHASES": roadmap(view),
            "TIME": _time(view),
            "COST": cost(view),
            "NEXT": one_line(_next(view)),
        }
        grid.add_row(*(Text(cells[name], COLOURS[view.status] if name == "STATUS" else "") for name in names))
    if len(shown) < len(views):
        grid.caption = f"{len(views) - len(shown)} more: sequantctl status --all"
    return grid


def _next(view: IssueView) -> str:
    if view.error and view.error.resume_at:
        return f"usage limit; after {moment(view.error.resume_at)}: sequantctl resume"
    if view.status == "in_progress":
        return one_line(view.next, 60)
    return f"{view.error.category}: {view.next}" if view.error else next_action(view)


def _time(view: IssueView) -> str:
    if view.started is None:
        return ""
    return duration((datetime.now(UTC) - view.started).total_seconds() if view.duration is None else view.duration)
