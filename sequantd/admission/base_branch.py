"""Whether the branch that a run is to start from exists."""

import trio

from sequantd.errors import Outage, StepError, UserError
from sequantd.git.checkout import Checkout
from sequantd.git.remote import Remote
from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.workflow.conventions import VALID_BRANCH

ASK_SECONDS = 10


async def checked_base(checkout: Checkout, target: Target, options: Options) -> str | None:
    """Its name. None stands for the remote's default, which the run looks up."""
    name = options.base
    if name is None:
        if target.remote is None and (name := await checkout.current_branch()) is None:
            message = f"{checkout.root} has no remote, and is not on a branch that has commits"
            raise UserError(message, "Make a first commit, or name a branch with --base.")
        return name
    name = name.removeprefix(f"{target.remote}/") if target.remote else name
    if VALID_BRANCH.fullmatch(name):
        if not options.pr and await checkout.branch_tip(name):
            return name
        if target.remote and await _may_have(Remote(checkout.within(target), target.remote), name):
            return name
    where = f"the remote {target.remote}" if target.remote else checkout.root
    raise UserError(f"{where} has no branch {name!r}", "Push it first, or choose another with --base.")


async def _may_have(remote: Remote, branch: str) -> bool:
    """If the remote does not say, the run finds out, where it can wait and can report why."""
    with trio.move_on_after(ASK_SECONDS):
        try:
            return branch in (await remote.tips(branch)).branches
        except (Outage, StepError):
            return True
    return True
