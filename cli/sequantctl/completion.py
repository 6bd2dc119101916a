"""Shell completion for ISSUE arguments."""

import re
import time
from pathlib import Path

from sequantctl.connection import Client
from sequantctl.render.issue_status import status_text
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.text import one_line

TIMEOUT_SECONDS = 1


def issues(incomplete: str) -> list[tuple[str, str]]:
    """Return the name and description of each issue whose name starts so. Without a daemon there are none."""
    try:
        cwd = Path.cwd()
        client = Client(deadline=time.monotonic() + TIMEOUT_SECONDS)
        views = client.ask(p.StatusRequest(protocol=p.PROTOCOL), p.IssuesReply).issues
    except (UserError, OSError):
        return []
    completions = []
    for view in views:
        name = _name(view, cwd)
        if name.startswith(incomplete) and name == _shell_safe(name, 4000):
            completions.append((name, f"{status_text(view.status)}: {_shell_safe(view.title, 50)}"))
    return completions


def _name(view: p.IssueView, cwd: Path) -> str:
    """Return the shortest name that means this issue in `cwd`."""
    file = view.ref.path
    if file:
        if Path(file).is_relative_to(cwd):
            return str(Path(file).relative_to(cwd))
        return file
    if any(directory and cwd.is_relative_to(directory) for directory in (view.checkout, view.worktree)):
        return view.ref.argument
    return view.ref


def _shell_safe(text: str, limit: int) -> str:
    """Replace what a shell could act on. Completion scripts evaluate their input, and a title may be a stranger's."""
    return one_line(re.sub(r"[^\w#/.-]", " ", text), limit)
