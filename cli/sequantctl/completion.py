"""Issues for the shell to complete."""

import time
from pathlib import Path

from sequantctl.connection import Client
from sequantctl.render.issue_status import words
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.text import one_line

PATIENCE_SECONDS = 1


def issues(incomplete: str) -> list[tuple[str, str]]:
    """A number for this clone's, and the whole name for any other's. Without a daemon there are none."""
    try:
        client, here = Client(deadline=time.monotonic() + PATIENCE_SECONDS), Path.cwd()
        views = client.ask(p.StatusRequest(protocol=p.PROTOCOL), p.IssuesReply).issues
    except (UserError, OSError):
        return []
    named = ((_name(view, here), f"{words(view)}: {_inert(view.title)}") for view in views)
    return [(name, about) for name, about in named if name.startswith(incomplete) and name == _inert(name, 4000)]


def _name(view: p.IssueView, here: Path) -> str:
    if file := view.ref.path:
        return str(Path(file).relative_to(here)) if Path(file).is_relative_to(here) else file
    ours = any(place and here.is_relative_to(place) for place in (view.checkout, view.worktree))
    return str(view.issue) if ours else view.ref


def _inert(text: str, limit: int = 50) -> str:
    """The shells' completion scripts evaluate what they are given, and a title may be a stranger's."""
    return one_line("".join(each if each.isalnum() or each in "#/._-" else " " for each in text), limit)
