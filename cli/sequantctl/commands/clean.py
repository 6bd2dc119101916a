"""`sequantctl clean`: free disk space."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.render.console import print_json, print_stdout, short_path
from sequantd import protocol as p


def clean(
    discard: Annotated[
        list[str] | None,
        Option(metavar="ISSUE", help="Remove this issue's worktree instead. Its work is saved under a git ref."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", "-d", help="Only show what would be freed.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Free disk space.

    Removes the installed dependencies of stopped issues, old outputs and agent sessions, and backtests' clones.
    """
    client = lifecycle.started_client()
    request = p.CleanRequest(tuple(discard or ()), arguments.cwd(), dry_run, protocol=p.PROTOCOL)
    reply = client.ask(request, p.CleanedReply)
    freed = sum(item.bytes for item in reply.items if item.freed)
    if as_json:
        print_json({"items": reply.items, "freed_bytes": freed, "free_bytes": reply.free_bytes, "dry_run": dry_run})
        return
    verb = "would free" if dry_run else "freed"
    _print_items(reply.items, verb)
    print_stdout(f"{verb.capitalize()} {_size(freed)}. The disk has {_size(reply.free_bytes)} free.")


def _print_items(items: tuple[p.DiskUsage, ...], verb: str) -> None:
    worktree = ""
    for item in items:
        if item.kind == "worktree":
            worktree = item.path
        what = Path(item.path).name
        if item.kind == "dependencies":  # which are listed after their worktree
            what = str(Path(item.path).relative_to(worktree))
        if item.kind == "sessions":  # which are outside our own directory
            what = short_path(item.path)
        if item.note:
            what += f" ({item.note})"
        owner = item.ref.short_name if item.ref else "check"
        action = verb if item.freed else "kept"
        print_stdout(f"{owner:8} {_size(item.bytes):>9}  {action:10}  {item.kind:12}  {what}")


def _size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    if count >= 1e6:
        return f"{count / 1e6:.1f} MB"
    return f"{count / 1e3:.1f} kB"
