"""The commit that a branch belongs on today: its base's, or in a chain its predecessor's."""

from dataclasses import dataclass

from sequantd.errors import Outage, StepError
from sequantd.git.checkout import Checkout
from sequantd.git.history import History
from sequantd.git.remote import Remote
from sequantd.model.relations import StackParent
from sequantd.workflow.state import State


@dataclass(frozen=True)
class Bases:
    checkout: Checkout
    history: History
    state: State

    async def fetch(self, name: str | None) -> tuple[str, str]:
        """The base branch, which None leaves to the remote, and that commit."""
        name, commit = await self._of_base(name)
        return name, await self._of_link(link) if (link := self.state.base.parent) else commit

    async def fork_point(self, head: str, base: str, base_branch: str, *, rewritable: bool) -> str:
        """Where our commits begin.

        If the base was rewritten or swapped, the merge base counts its old commits as ours. Unless a rebase
        is going to drop them, that is the truth of the pull request, and qa has to see them.
        """
        target = self.state.run.target
        common, known = await self.history.merge_base(head, base), self.state.tip.base
        if common is None and target.remote and (self.checkout.common_dir / "shallow").exists():
            await Remote(self.checkout, target.remote).deepen(base_branch)
            common = await self.history.merge_base(head, base)
        swapped = base_branch != self.state.base.branch and not self.state.implementation.pending
        will_rebase = rewritable and (self.state.rebases or swapped)
        below_ours = will_rebase and known not in ("", common) and await self.history.contains(head, known)
        if below_ours and (common is None or await self.history.contains(known, common)):
            return known
        if common is None:
            message = f"{target.branch} and {base_branch} have no history in common."
            raise StepError("environment", message, "Choose another branch with --base")
        return common

    async def _of_base(self, name: str | None) -> tuple[str, str]:
        run = self.state.run
        if run.target.remote:
            remote = Remote(self.checkout, run.target.remote)
            tips = await remote.tips(name) if name else await remote.tips()
            if (found := name or tips.default) and found in tips.branches:
                return found, await remote.fetch_if_moved(found, tips.branches[found])
        if name and not run.options.pr and (local := await self.checkout.branch_tip(name)):
            return name, local
        missing = f"The base branch {name} does not exist." if name else "The remote has no default branch."
        raise StepError("environment", missing, "Choose a branch with --base")

    async def _of_link(self, link: StackParent) -> str:
        """What was pushed is finished work. The local branch may be in the middle of a revision."""
        run = self.state.run
        if run.options.pr and run.target.push_remote:
            remote = Remote(self.checkout, run.target.push_remote, run.target.has_push_url)
            if link.branch in (await remote.tips(link.branch)).branches:
                return await remote.fetch(link.branch)
        gone = f"the branch of {link.ref.short_name}, which this is built on, is gone"
        if link.stacked and run.options.pr:
            raise Outage(gone)  # most likely merged, as the next poll will say
        if commit := await self.checkout.branch_tip(link.branch) or self.state.tip.base:
            return commit
        raise StepError("environment", f"{gone.capitalize()}.", "Leave the chain with --base")
