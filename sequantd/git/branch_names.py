"""Lists the branches that a new branch has to coexist with."""

from contextlib import suppress

import trio

from sequantd.errors import Outage, StepError
from sequantd.git.checkout import Checkout
from sequantd.git.remote import Remote
from sequantd.model.issue import Target

REMOTE_TIMEOUT_SECONDS = 10


async def branch_names(checkout: Checkout, target: Target, *, ask_remote: bool) -> set[str]:
    """Return the names of the clone's branches and, with `ask_remote`, of those that the push remote has or had.

    If the remote does not answer, its tracking refs have to do. Whatever needs the remote next reports that.
    """
    names = await _names_under(checkout, "refs/heads/")
    if ask_remote and target.push_remote:
        names |= await _names_under(checkout, f"refs/remotes/{target.push_remote}/")
        with trio.move_on_after(REMOTE_TIMEOUT_SECONDS), suppress(Outage, StepError):
            names |= await Remote(checkout, target.push_remote, target.has_push_url).branch_names()
    return names


async def _names_under(checkout: Checkout, prefix: str) -> set[str]:
    listing = await checkout.git.output_or_none(checkout.root, "for-each-ref", "--format=%(refname)", prefix)
    return {ref.removeprefix(prefix) for ref in (listing or "").split()}
