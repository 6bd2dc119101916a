"""The issue's branch on the remote, where other people may push too."""

from sequantd.errors import StepError
from sequantd.git.checkout import Checkout
from sequantd.git.history import History
from sequantd.git.rebase import Rebaser
from sequantd.git.remote import LacksHistory, Remote
from sequantd.workflow.state import State


class RemoteBranch:
    def __init__(self, checkout: Checkout, rebaser: Rebaser, history: History, state: State) -> None:
        self._checkout, self._combiner, self._history, self._files = checkout, rebaser, history, rebaser.files
        self._target, self._options, self._state = state.run.target, state.run.options, state
        self._name = self._target.branch

    @property
    def remote(self) -> Remote:
        assert self._target.push_remote
        return Remote(self._checkout, self._target.push_remote, self._target.has_push_url)

    async def fetch(self) -> tuple[str | None, bool]:
        """The remote branch's tip, and whether someone else pushed it."""
        if not (self._options.pr or self._state.publication.our_pushes):
            return None, False
        remote = self.remote
        if self._name not in (await remote.tips(self._name)).branches:
            if self._state.publication.our_pushes or self._state.publication.shared:
                await remote.forget(self._name)
            return None, False
        there = await remote.fetch(self._name)
        return there, there not in self._state.publication.our_pushes

    async def take_in(self, there: str, head: str) -> str:
        """Someone who rewrote or dropped what we had published meant to, and a merge would bring it back."""
        old, what = self._state.publication.published, f"the commits on the remote {self._name}"
        rewritten = old is not None and not await self._history.contains(there, old)
        if old and rewritten and await self._history.contains(head, old):
            await self._files.keep(head)
            return await self._combiner.rebase(old, there, what)
        if await self._history.contains(head, there):
            return head
        if rewritten and not self._state.publication.shared:
            remedy = "`take` it and bring the two together, or start from theirs with --fresh"
            raise StepError("conflict", f"Someone rewrote {self._name} while the daemon did so too.", remedy)
        return await self._combiner.merge(there, what)

    async def push(self) -> None:
        try:
            await self._push()
        except LacksHistory:
            assert self._target.remote and self._state.base.branch
            await Remote(self._checkout, self._target.remote).deepen(self._state.base.branch)
            await self._push()

    async def _push(self) -> None:
        remote, head = self.remote, self._state.tip.head
        there = (await remote.tips(self._name)).branches.get(self._name)
        if there == head:
            return
        if there is None or await self._history.contains(head, there):
            await remote.push(self._files.path, head, self._name, there)
        elif there in self._state.publication.our_pushes and not self._state.publication.shared:
            await remote.push(self._files.path, head, self._name, there, force=True)
        else:
            message = f"Someone else pushed to {self._name} during the run. A retry builds on their commits."
            raise StepError("conflict", message)
