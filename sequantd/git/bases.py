"""The commit that a branch belongs on today: its base's, or in a chain its predecessor's."""

from dataclasses import dataclass

from sequantd.errors import Outage, StepError
from sequantd.git.checkout import Checkout
from sequantd.git.remote import Remote
from sequantd.workflow.names import short_name
from sequantd.workflow.state import State
from sequantd.workflow.ties import Link


@dataclass(frozen=True)
class Bases:
    checkout: Checkout
    state: State

    async def fetch(self, name: str | None) -> tuple[str, str]:
        """The base branch, which None leaves to the remote, and that commit."""
        name, commit = await self._of_base(name)
        return name, await self._of_link(link) if (link := self.state.work.link) else commit

    async def _of_base(self, name: str | None) -> tuple[str, str]:
        run = self.state.run
        if run.target.remote:
            remote = Remote(self.checkout, run.target.remote)
            tips = await remote.tips(*filter(None, [name]))
            if name is None and tips.default:
                return tips.default, await remote.fetch(tips.default)
            if name and name in tips.branches:
                return name, await remote.fetch(name)
        if name and not run.options.pr and (local := await self.checkout.branch_tip(name)):
            return name, local
        missing = f"The base branch {name} does not exist." if name else "The remote has no default branch."
        raise StepError("environment", missing, "Choose a branch with --base")

    async def _of_link(self, link: Link) -> str:
        """What was pushed is finished work. The local branch may be in the middle of a revision."""
        run = self.state.run
        if run.options.pr and run.target.push_remote:
            remote = Remote(self.checkout, run.target.push_remote, run.target.has_push_url)
            if link.branch in (await remote.tips(link.branch)).branches:
                return await remote.fetch(link.branch)
        gone = f"the branch of {short_name(link.ref)}, which this is built on, is gone"
        if link.stacked and run.options.pr:
            raise Outage(gone)  # most likely merged, as the next poll will say
        if commit := await self.checkout.branch_tip(link.branch) or self.state.work.tip.base:
            return commit
        raise StepError("environment", f"{gone.capitalize()}.", "Leave the chain with --base")
