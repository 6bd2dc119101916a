"""Steps that make, mend and commit to the worktree."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from sequantd.actors.context import Context
from sequantd.forge.texts import commit_message
from sequantd.settings.lockfiles import touches_dependencies
from sequantd.workflow import events as ev
from sequantd.workflow.results import Tip
from sequantd.workflow.steps import Commit

RESTORE_SECONDS = 20


async def prepare(ctx: Context) -> None:
    ctx.append(ev.WorktreeRequested(str(ctx.worktree)))
    found = await ctx.branch.prepare()
    needs_setup = found.created or await _dependencies_changed(ctx, found.tip)
    ctx.append(ev.WorktreeReady(str(ctx.worktree), found.base_branch, found.tip, needs_setup, found.shared))


async def recover(ctx: Context) -> None:
    files, work = ctx.branch.files, ctx.state.work
    files.remove_locks()
    if ctx.state.run.effect == "update":
        await ctx.branch.undo_update()
    # Commits may be a person's, made while the daemon was down. The next step finds them, and blocks.
    elif ctx.state.run.effect == "read" and (work.writing or (await files.snapshot()).head == work.tip.head):
        await _restore(ctx, None if work.writing else work.tip.head)
    ctx.append(ev.WorktreeRecovered())


async def commit(ctx: Context, step: Commit) -> None:
    message = commit_message(step.subject)
    ctx.append(ev.CommitRequested(message.strip()))
    tip = await ctx.branch.commit(message)
    await _restore(ctx, tip.head)  # a hook may have changed files without staging them
    ctx.append(ev.ChangesCommitted(tip))


async def update(ctx: Context) -> None:
    ctx.append(ev.UpdateRequested())
    done = await ctx.branch.update()
    needs_setup = await _dependencies_changed(ctx, done.tip)
    ctx.append(ev.BranchUpdated(done.tip, done.method, needs_setup, done.shared, done.took_commits))


@asynccontextmanager
async def unchanged(ctx: Context, *, may_add_files: bool = True) -> AsyncIterator[None]:
    """Around whatever must not write: what is checked, reviewed and pushed has to be the same commit."""
    writing = ctx.state.work.writing
    await (ctx.branch.stage() if writing else ctx.branch.require_untouched())
    if not may_add_files:
        await ctx.branch.files.note_untracked()
    try:
        yield
    finally:
        with trio.move_on_after(RESTORE_SECONDS, shield=True):
            await _restore(ctx, None if writing else ctx.state.work.tip.head, sweep=not may_add_files)


async def _restore(ctx: Context, head: str | None, *, sweep: bool = False) -> None:
    """Back to a commit or, when setup ran amid a phase's uncommitted work, to that work as it was staged."""
    files, patch, aside = ctx.branch.files, ctx.output_file("restored.patch"), ctx.output_file("files")
    differed, ref = await files.rewind(head) if head else (True, None)
    patched = differed and await files.discard_unstaged(patch)
    swept = sweep and await files.move_new_files(aside)
    if head is None:
        await files.note_untracked()
    if patched or ref or swept:
        ctx.append(ev.FilesRestored(str(patch) if patched else None, ref, str(aside) if swept else None))


async def _dependencies_changed(ctx: Context, tip: Tip) -> bool:
    before = ctx.state.work.tip.head
    return before not in ("", tip.head) and touches_dependencies(
        await ctx.branch.history.changed_paths(before, tip.head)
    )
