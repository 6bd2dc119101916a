"""`sequantctl enqueue`: queue issues."""

from typing import Annotated

from typer import Argument, Option

from sequantctl import arguments
from sequantctl.group_flags import takes_group_flags
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import events_to_show, submit
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.options import Flags, Grouping

Issues = Annotated[list[str] | None, Argument(metavar="ISSUE", help=arguments.ISSUE_HELP, show_default=False)]
Force = Annotated[
    bool, Option("--force", "-f", help="Plan again on the same branch, even if the issue is running or done.")
]
DryRun = Annotated[bool, Option("--dry-run", "-d", help="Only show what would be queued.")]


@takes_run_flags
@takes_group_flags
def enqueue(
    flags: Flags,
    group: Grouping,
    issues: Issues = None,
    force: Force = False,
    dry_run: DryRun = False,
    wait: arguments.Wait = False,
    verbose: arguments.Verbose = False,
    quiet: arguments.Quiet = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Queue issues, and return at once.

    Starts the daemon if it is not running.
    """
    request = enqueue_request(issues, flags, group, force=force, dry_run=dry_run)
    submit(request, wait=wait, events=events_to_show("none", verbose=verbose, quiet=quiet), as_json=as_json)


def enqueue_request(issues: Issues, flags: Flags, group: Grouping, *, force: bool, dry_run: bool) -> p.EnqueueRequest:
    """Return the request for the issues that are given as arguments or with `--batch`."""
    names = list(issues or ())
    for batch in group.batches:
        names.extend(batch)
    if not names:
        raise UserError("no ISSUE was given", "Name one, as in `sequantctl enqueue 123`.")
    return p.EnqueueRequest(
        tuple(names), arguments.cwd(), flags=flags, force=force, dry_run=dry_run, group=group, protocol=p.PROTOCOL
    )
