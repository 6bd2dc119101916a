"""Checking that the branch which a run is to start from exists."""

import trio

from sequantd.errors import Outage, StepError, UserError
from sequantd.git.checkout import Checkout
from sequantd.git.remote import Remote
from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.workflow.conventions import VALID_BRANCH

REMOTE_TIMEOUT_SECONDS = 10


async def checked_base(checkout: Checkout, target: Target, options: Options) -> str | None:
    """Return the name of the base branch, or refuse one that does not exist.

    None stands for the remote's default branch, which the run looks up.
    """
    if options.base is None:
        if target.remote is None:
            return await _current_branch(checkout)
        return None

    name = options.base
    if target.remote:
        name = name.removeprefix(f"{target.remote}/")
    if VALID_BRANCH.fullmatch(name):
        if not options.pr and await checkout.branch_tip(name):
            return name
        if target.remote and await _may_have(Remote(checkout.within(target), target.remote), name):
            return name
    where = f"the remote {target.remote}" if target.remote else checkout.root
    raise UserError(f"{where} has no branch {name!r}", "Push it first, or choose another with --base.")


async def _current_branch(checkout: Checkout) -> str:
    name = await checkout.current_branch()
    if name is None:
        message = f"{checkout.root} has no remote, and is not on a branch that has commits"
        raise UserError(message, "Make a first commit, or name a branch with --base.")
    return name


async def _may_have(remote: Remote, branch: str) -> bool:
    """Return False only if the remote says so. If it does not answer, the run finds out, and can wait or report."""
    with trio.move_on_after(REMOTE_TIMEOUT_SECONDS):
        try:
            return branch in (await remote.tips(branch)).branches
        except (Outage, StepError):
            return True
    return True
