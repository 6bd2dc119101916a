"""Follows a base branch that was renamed on the remote."""

from contextlib import suppress

from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError
from sequantd.git.remote import Remote
from sequantd.workflow.state import State


async def new_name_of_base(runtime: Runtime, state: State, remote: Remote, old: str) -> str | None:
    """Return the branch that has taken the place of a base which is gone, or None if none is known to have.

    The forge knows what it has renamed. Failing that, an issue that was built on the default branch follows that.
    """
    repo = state.run.target.repo
    renamed = None
    if repo:
        with suppress(HttpError):
            renamed = await runtime.hosts.forge(repo).renamed_branch(old)

    if renamed and await remote.tip(renamed):
        return renamed
    if state.base.is_default and old == state.base.branch:
        tips = await remote.tips()
        if tips.default in tips.branches and tips.default != old:
            return tips.default
    return None
