from typing import Annotated

from typer import Argument, Option

from sequantctl import arguments
from sequantctl.group_flags import takes_group_flags
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import submit
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.options import Flags, Grouping

Issues = Annotated[list[str] | None, Argument(metavar="ISSUE", help=arguments.ISSUE_HELP, show_default=False)]
Force = Annotated[bool, Option("--force", "-f", help="Cancel a live run, and plan afresh on the same branch.")]
DryRun = Annotated[bool, Option("--dry-run", "-d", help="Show what would be queued, and queue nothing.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="While waiting, show every event.")]
Quiet = Annotated[bool, Option("--quiet", "-s", help="While waiting, show no events.")]
Wait = Annotated[bool, Option("--wait", help="Wait until each has settled, and exit 1 unless all succeeded.")]


@takes_run_flags
@takes_group_flags
def enqueue(
    flags: Flags,
    group: Grouping,
    issues: Issues = None,
    force: Force = False,
    dry_run: DryRun = False,
    wait: Wait = False,
    verbose: Verbose = False,
    quiet: Quiet = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Queue issues and return. Starts the daemon if none runs."""
    request = _request(issues, flags, group, force, dry_run)
    submit(request, wait=wait, events="all" if verbose and not quiet else "none", as_json=as_json)


@takes_run_flags
@takes_group_flags
def run(
    flags: Flags,
    group: Grouping,
    issues: Issues = None,
    force: Force = False,
    dry_run: DryRun = False,
    verbose: Verbose = False,
    quiet: Quiet = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Queue issues and show the work until it settles. Ctrl-C detaches; the work goes on."""
    request = _request(issues, flags, group, force, dry_run)
    submit(request, wait=True, events="none" if quiet else "all" if verbose else "telling", as_json=as_json)


def _request(issues: Issues, flags: Flags, group: Grouping, force: bool, dry_run: bool) -> p.EnqueueRequest:
    if not (named := (*(issues or ()), *(issue for batch in group.batches for issue in batch))):
        raise UserError("no ISSUE was given", "Name one, as in `sequantctl enqueue 123`.")
    return p.EnqueueRequest(named, arguments.here(), flags, force, dry_run, group, protocol=p.PROTOCOL)
