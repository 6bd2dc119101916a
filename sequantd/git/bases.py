"""The commit that a branch belongs on today: its base's, or in a chain its predecessor's."""

from dataclasses import dataclass

from sequantd.errors import Outage, StepError
from sequantd.git.checkout import Checkout
from sequantd.git.history import History
from sequantd.git.remote import Remote, Tips
from sequantd.workflow.names import short_name
from sequantd.workflow.state import State
from sequantd.workflow.ties import Link


@dataclass(frozen=True)
class Bases:
    checkout: Checkout
    state: State

    async def tips(self, name: str | None) -> Tips | None:
        """Of the base's remote, which is asked about the issue's branch too, since that is usually there as well."""
        target = self.state.run.target
        return (
            await Remote(self.checkout, target.remote).tips(name or target.branch, target.branch)
            if target.remote
            else None
        )

    async def fetch(self, name: str | None, tips: Tips | None) -> tuple[str, str]:
        """The base branch, which None leaves to the remote, and that commit."""
        name, commit = await self._of_base(name, tips)
        return name, await self._of_link(link) if (link := self.state.work.link) else commit

    async def _of_base(self, name: str | None, tips: Tips | None) -> tuple[str, str]:
        run = self.state.run
        if run.target.remote and tips and (found := name or tips.default) and found in tips.branches:
            return found, await self._fetched(Remote(self.checkout, run.target.remote), found, tips.branches[found])
        if name and not run.options.pr and (local := await self.checkout.branch_tip(name)):
            return name, local
        missing = f"The base branch {name} does not exist." if name else "The remote has no default branch."
        raise StepError("environment", missing, "Choose a branch with --base")

    async def _fetched(self, remote: Remote, name: str, tip: str) -> str:
        checkout, key = self.checkout, (self.checkout.common_dir, remote.name)
        known = checkout.git.fetched.get(key) == f"{name} {tip}"
        if not (known and await History(checkout.common_dir, checkout.blob).has(tip)):
            tip = await remote.fetch(name)
            checkout.git.fetched[key] = f"{name} {tip}"
        return tip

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
