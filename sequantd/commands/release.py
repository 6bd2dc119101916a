"""`release`: give taken issues back to the daemon."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.pipeline import open_many_runs
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply
from sequantd.commands.take import until_handed_over
from sequantd.engine.context import Context
from sequantd.engine.restore import require_no_operation
from sequantd.errors import UserError
from sequantd.model.options import Flags
from sequantd.model.phases import QA
from sequantd.scheduler.admission_facts import RunRequest, StillLive
from sequantd.text import one_line


async def release(request: p.ReleaseRequest, daemon: Daemon, send: Send) -> None:
    """Let each issue go on in the run that it has, or in a new one if that has ended."""
    gatherer = daemon.gatherer(RunRequest("release", subject=one_line(request.subject)))
    for ref in await daemon.projects.logged_refs(request.issues, Path(request.cwd)):
        await until_handed_over(daemon.log, ref)
        state = daemon.log.known(ref)
        if not gatherer.is_legal("release", state):
            continue

        flags = Flags()
        ctx = Context(daemon.runtime, state)
        if ctx.bare_branch.worktree.exists():
            await _accept_edits(ctx)
            if state.run.ends_before_exec and await _has_changes(ctx):
                flags = Flags(phases=(QA,))  # the person has carried the plan out

        if state.live:
            gatherer.add(StillLive(ref))
        else:
            await gatherer.read_for_next_run(state, flags)
    admitted = await open_many_runs(daemon.runtime, await gatherer.finish())
    await send(admitted_reply(daemon, admitted))


async def _accept_edits(ctx: Context) -> None:
    """Take what the person has left in the worktree as part of the work, unless a merge or the like is unfinished."""
    branch = ctx.bare_branch
    require_no_operation(ctx)
    conflicted = await branch.worktree.unmerged()
    if conflicted:
        raise UserError(f"{conflicted[0]} in the worktree has conflicts", "Resolve them, and `git add` it.")
    await branch.edit_guard.accept()


async def _has_changes(ctx: Context) -> bool:
    """Return whether the files differ from the last commit that the log knows."""
    branch = ctx.bare_branch
    tree = await branch.worktree.tree_without(branch.worktree.left_out.paths)
    return tree != await branch.history.tree(ctx.state.tip.head)
