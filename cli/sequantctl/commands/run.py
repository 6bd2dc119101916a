"""`sequantctl run`: queue issues, and follow them."""

from sequantctl import arguments
from sequantctl.commands.enqueue import DryRun, Force, Issues, enqueue_request
from sequantctl.group_flags import takes_group_flags
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import events_to_show, submit
from sequantd.model.options import Flags, Grouping


@takes_run_flags
@takes_group_flags
def run(
    flags: Flags,
    group: Grouping,
    issues: Issues = None,
    force: Force = False,
    dry_run: DryRun = False,
    verbose: arguments.Verbose = False,
    quiet: arguments.Quiet = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Work on issues, and show the progress.

    Ctrl-C only detaches: the work continues in the daemon. Exits 1 unless every issue succeeded.
    """
    request = enqueue_request(issues, flags, group, force=force, dry_run=dry_run)
    submit(request, wait=True, events=events_to_show("main", verbose=verbose, quiet=quiet), as_json=as_json)
