from pathlib import Path
from typing import Annotated

from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.render.console import show, show_json
from sequantd import protocol as p


def clean(
    discard: Annotated[
        list[str] | None,
        Option(
            metavar="ISSUE", help="Instead, remove this issue's worktree, after saving its work under a backup ref."
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", "-d", help="Show what would be freed, and free nothing.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show what is on disk, and free what can be made again. That is idle worktrees' dependencies, and old outputs."""
    client = lifecycle.running()
    request = p.CleanRequest(tuple(discard or ()), arguments.here(), dry_run, protocol=p.PROTOCOL)
    reply = client.ask(request, p.CleanedReply)
    freed = sum(item.bytes for item in reply.items if item.freed)
    if as_json:
        show_json({"items": reply.items, "freed_bytes": freed, "free_bytes": reply.free_bytes, "dry_run": dry_run})
        return
    verb, worktree = "would free" if dry_run else "freed", ""
    for item in reply.items:
        worktree = item.path if item.kind == "worktree" else worktree
        what = Path(item.path).relative_to(worktree) if item.kind == "dependencies" else Path(item.path).name
        name, note = item.ref.short_name if item.ref else "check", f" ({item.note})" if item.note else ""
        show(f"{name:8} {_size(item.bytes):>9}  {verb if item.freed else 'kept':10}  {item.kind:12}  {what}{note}")
    show(f"{verb.capitalize()} {_size(freed)}. The disk has {_size(reply.free_bytes)} free.")


def _size(count: int) -> str:
    unit, name = next((each for each in ((1e9, "GB"), (1e6, "MB")) if count >= each[0]), (1e3, "kB"))
    return f"{count / unit:.1f} {name}"
