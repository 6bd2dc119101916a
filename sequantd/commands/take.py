"""A person's part in a run: taking an issue over, giving it back, and approving."""

from collections.abc import Callable
from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.pending_runs import PendingRuns
from sequantd.admission.pipeline import Admission
from sequantd.admission.projects import Projects
from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.git.branch import Branch
from sequantd.git.worktree import PLAIN_DIFF
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.phases import QA
from sequantd.model.refs import IssueRef
from sequantd.scheduler.schedule import free_slot, slots_in_use
from sequantd.text import one_line
from sequantd.workflow.state import BY_HAND, State


class ByHand:
    def __init__(self, runtime: Runtime, projects: Projects, admission: Admission) -> None:
        self._runtime, self._log, self._projects, self._admission = runtime, runtime.log, projects, admission

    async def take(self, request: p.TakeRequest, show: Callable[[IssueRef], p.IssuesReply]) -> p.TakenReply:
        """Returns once the agent and the services have stopped."""
        runtime, ref = self._runtime, await self._projects.one(request.issue, request.cwd)
        state = self._with_worktree(ref)
        if state.publication.cleanup == "begun":
            raise _no_worktree(state)
        if state.workspace.to_discard:
            raise UserError(f"{ref.short_name} is about to start afresh", "Cancel it first, to keep the worktree.")
        if request.agent and not runtime.drivers[state.run.options.agent].has_sessions:
            raise UserError(f"{state.run.options.agent} has no session to open", "Take it without --agent.")
        if request.agent and not _session(state):
            raise UserError(f"no agent has worked on {ref.short_name} yet", "Take it without --agent.")
        if state.status == "merged":
            raise UserError(f"{ref.short_name} is merged", f"What is left of its work is in {state.workspace.path}.")
        Context(runtime, state).environment(BY_HAND)  # so that nothing is stopped for a shell that cannot open
        if not state.scheduling.taken:
            others = (entry for entry in self._log.queue() if entry.ref != ref)
            free = free_slot(slots_in_use(others, runtime.leases), state.scheduling.slot)
            self._log.append(
                ref,
                ev.IssueTaken(state.scheduling.slot if state.scheduling.has_slot or state.services.started else free),
            )
        await self._log.until(ref, lambda state: not (state.needs_actor and state.scheduling.taken))
        if not self._log.known(ref).scheduling.taken:
            raise UserError(f"{ref.short_name} was released or cancelled meanwhile", "Take it again.", "failed")

        async with runtime.lock(ref):  # `clean` may have been at it
            ctx = Context(runtime, state := self._with_worktree(ref))
            await ctx.leave_worktree()
        environment, session = ctx.environment(BY_HAND), _session(state)
        agent, needs = (
            await runtime.drivers[state.run.options.agent].attach(session) if request.agent and session else ([], {})
        )
        variables = {**runtime.environments.base, **environment.variables, **needs}
        ups = tuple(service.up for service in state.run.options.services)
        return p.TakenReply(show(ref), variables, environment.wrapper, ups, tuple(agent))

    async def release(self, request: p.ReleaseRequest) -> PendingRuns:
        batch = PendingRuns(await self._projects.known(request.issues, Path(request.cwd)))
        released = ev.IssueReleased(one_line(request.subject))
        for ref in batch.refs:
            await self._log.until(ref, lambda state: not (state.needs_actor and state.scheduling.taken))
            if not (state := self._log.known(ref)).scheduling.taken:
                batch.notes.append(f"{ref.short_name} is not taken, and was left alone")
                continue
            branch, flags = Context(self._runtime, state).bare_branch, Flags()
            if branch.files.exists():
                branch.require_no_operation()
                if conflicted := await branch.files.unmerged():
                    raise UserError(f"{conflicted[0]} in the worktree has conflicts", "Resolve them, and `git add` it.")
                await branch.edit_guard.accept()
                if state.run.stops_early and await _has_work(branch, state):
                    flags = Flags(phases=(QA,))
            if not state.live:
                await self._admission.reopen(batch, "release", state, flags)
            batch.before[ref] = released
        self._admission.open(batch)
        return batch

    async def approve(self, request: p.ApproveRequest) -> PendingRuns:
        batch = PendingRuns(await self._projects.known(request.issues, Path(request.cwd)))
        for ref in batch.refs:
            state = self._log.known(ref)
            if not (state.error and state.error.category == "approval"):
                raise UserError(f"{ref.short_name} is not waiting for approval", "See `sequantctl status`.")
            batch.before[ref] = ev.Approved(state.next_approval, state.tip.head)
            await self._admission.reopen(batch, "approve", state, Flags())
        self._admission.open(batch)
        return batch

    async def diff(self, request: p.DiffRequest) -> p.DiffReply:
        """From the base to the files as they are: what would be published if all were committed now."""
        state = self._log.known(await self._projects.one(request.issue, request.cwd))
        branch = Context(self._runtime, state).bare_branch
        files, tip = branch.files, state.tip
        if not tip.head:
            raise _no_worktree(state)
        base, now = tip.base, tip.head
        if files.exists():
            left_out = files.left_out.paths
            if state.scheduling.taken:
                left_out -= await branch.edit_guard.claimed()
            elif state.implementation.pending:
                left_out -= await files.left_out.edited() - files.left_out.copied
            base, now = await branch.base_under(await files.head()), await files.tree_without(left_out)
        form = ("--stat",) if request.stat else ("--binary",)
        where = Path(state.run.target.checkout)
        return p.DiffReply(await files.git.raw(where, "diff", "-M", *form, *PLAIN_DIFF, "--no-relative", base, now))

    def _with_worktree(self, ref: IssueRef) -> State:
        state = self._log.known(ref)
        if not (state.workspace.path and Path(state.workspace.path).is_dir()) or state.workspace.to_discard == "begun":
            raise _no_worktree(state)
        return state


async def _has_work(branch: Branch, state: State) -> bool:
    tree = await branch.files.tree_without(branch.files.left_out.paths)
    return tree != await branch.history.tree(state.tip.head)


def _session(state: State) -> str | None:
    return (state.attempts.unfinished and state.attempts.unfinished.session) or state.attempts.session


def _no_worktree(state: State) -> UserError:
    remedy = "It gets one when it starts." if state.live else "`sequantctl retry` makes it again."
    return UserError(f"{state.ref.short_name} has no worktree", remedy, "failed")
