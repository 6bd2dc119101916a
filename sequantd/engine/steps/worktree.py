"""Steps that make, fix and commit to the worktree."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass

import trio

from sequantd.engine import keep_work
from sequantd.engine.context import Context
from sequantd.errors import ArtifactsError, HookFailed, StepError
from sequantd.forge.render.texts import commit_message
from sequantd.git.worktree import Edits
from sequantd.model import events as ev
from sequantd.model.artifacts import LISTED
from sequantd.model.results import Tip
from sequantd.process.disk import require_room_for_worktree
from sequantd.settings.lockfiles import touches_dependencies
from sequantd.workflow.steps import Commit

RESTORE_SECONDS = 20


async def prepare(ctx: Context) -> None:
    if new := not ctx.branch.files.exists():
        require_room_for_worktree(ctx.worktree, ctx.runtime.settings.min_free_disk_mb)
    await ctx.append(ev.WorktreeRequested(str(ctx.worktree), new))
    found = await ctx.branch.prepare()
    await keep_work.keep_displaced_files(ctx)
    needs_setup = found.created or await _dependencies_changed(ctx, found.tip)
    recorded = await ctx.tracker.mutations(ctx.state.run.target) if found.published else ()
    await ctx.append(
        ev.WorktreeReady(str(ctx.worktree), found.base_branch, found.tip, needs_setup, found.shared, recorded)
    )


async def recover(ctx: Context) -> None:
    branch = ctx.branch
    effect = ctx.state.workspace.effect
    await branch.remove_half_made()
    branch.remove_locks()
    if branch.files.exists():
        if ctx.state.workspace.conflict:  # it was logged, so it is merger's to finish
            branch.rebaser.settled()
        if start := await branch.rebaser.abandon():
            await _restore(ctx, start, sweep=True)
        branch.rebaser.settled()
        if effect == "update":
            await branch.rebaser.undo(ctx.state.tip.head)
        branch.displaced.put_back()
        await keep_work.keep_displaced_files(ctx)
    # Commits may be a person's, made while the daemon was down. The next step finds them, and blocks.
    if effect == "read" and (
        ctx.state.implementation.pending or (await branch.files.snapshot()).head == ctx.state.tip.head
    ):
        await _restore(ctx, None if ctx.state.implementation.pending else ctx.state.tip.head)
    await ctx.append(ev.WorktreeRecovered(needs_setup=effect == "prepare"))


async def discard(ctx: Context, *, with_branch: bool) -> str | None:
    """Returns the ref that holds the work."""
    branch = ctx.bare_branch
    await branch.remove_half_made()
    branch.remove_locks()
    await keep_work.take_over_agents_git(ctx)
    if ref := await branch.backup.save():
        await ctx.append(ev.WorkSaved(ref))
    await keep_work.keep_unsaved_files(ctx, backup=ref)
    await branch.backup.remove(with_branch=with_branch)
    await ctx.append(ev.WorktreeRemoved(with_branch))
    return ref


async def tidy(ctx: Context) -> None:
    """After the pull request was merged or closed."""
    state, branch = ctx.state, ctx.bare_branch
    closed, remote = state.publication.closed, state.run.target.remote
    assert closed and remote
    try:
        await keep_work.take_over_agents_git(ctx)
        why = "the daemon did not make it" if state.run.target.worktree or state.implementation.imported else None
        why = why or await branch.backup.reason_to_keep(remote, closed.number, closed.head)
    except StepError as error:
        why = error.failure.message.rstrip(".")
    now = ctx.runtime.log.state(state.ref)
    if not now or now.scheduling.taken or now.publication != state.publication:  # a person has other plans for it
        return
    await ctx.append(ev.WorktreeKept(why) if why else ev.TidyingStarted())
    if why:
        return
    await keep_work.keep_unsaved_files(ctx)
    await branch.backup.remove(with_branch=True)
    await ctx.append(ev.WorktreeRemoved(with_branch=True))


async def commit(ctx: Context, step: Commit) -> None:
    message = commit_message(step.subject, ctx.state.ref.number)
    conflict = ctx.state.workspace.conflict
    if conflict and (marked := await ctx.branch.rebaser.marked(conflict.paths, conflict.tip.head, conflict.base)):
        raise StepError("conflict", f"{marked[0]} still holds conflict markers.", "`take` it, and resolve them")
    await ctx.append(ev.CommitRequested(message.strip()))
    try:
        tip = await ctx.branch.commit(message)
    except ArtifactsError as found:
        await ctx.append(ev.ArtifactsFound(found.artifacts[:LISTED]))
        return
    except HookFailed as no:
        await ctx.append(ev.HookRejected("commit", no.what, no.output))
        return
    await keep_work.keep_displaced_files(ctx)
    await _restore(ctx, tip.head)  # a hook may change files every time that it runs
    await ctx.append(
        ev.ChangesCommitted(tip, bool(ctx.state.workspace.conflict) and await _dependencies_changed(ctx, tip))
    )


async def undo_merge(ctx: Context) -> None:
    files = ctx.branch.files
    if ctx.state.scheduling.has_failed or (
        files.exists() and files.operation() == "merge"
    ):  # or a person has seen to it
        await ctx.branch.rebaser.give_up()
        await _restore(ctx, ctx.state.tip.head, sweep=True)
    await ctx.append(ev.MergeUndone())


async def update(ctx: Context) -> None:
    await ctx.append(ev.UpdateRequested())
    secrets, rebaser = ctx.runtime.log.secrets, ctx.branch.rebaser
    done = await ctx.branch.update(secrets.of(None), secrets.of(ctx.state.ref))
    await keep_work.keep_displaced_files(ctx)
    if done.rewritten:
        await ctx.append(done.rewritten)
    if done.conflicts:
        marked = await rebaser.marked(done.conflicts, done.tip.head, done.merging)
        unmarked = tuple(path for path in done.conflicts if path not in marked)
        await ctx.append(ev.ConflictFound(done.tip, done.merging, done.conflicts, done.shared, unmarked))
        rebaser.settled()
    else:
        needs_setup = await _dependencies_changed(ctx, done.tip)
        await ctx.append(ev.BranchUpdated(done.tip, done.method, needs_setup, done.shared, done.took_commits))


async def is_resolved(ctx: Context, conflict: ev.ConflictFound) -> bool:
    """A file without markers looks resolved from the start, so merger has to have done something about it."""
    branch = ctx.branch
    still_merging = branch.files.operation() or await branch.history.contains(await branch.files.head(), conflict.base)
    marked = await branch.rebaser.marked(conflict.paths, conflict.tip.head, conflict.base)
    return bool(still_merging) and not marked and not await branch.rebaser.untouched(conflict.unmarked)


async def open_gate(ctx: Context) -> None:
    files, tip = ctx.branch.files, ctx.state.tip
    if tip.files or not files.exists() or await files.head() != tip.head:
        await ctx.append(ev.GateOpened())
    else:
        dirty = await files.uncommitted() - files.left_out.paths
        await ctx.append(ev.GateOpened("UNCOMMITTED_ONLY" if dirty else "NO_IMPLEMENTATION"))


@dataclass
class Undone:
    """What `unchanged` had to undo in tracked files. It is filled in when the block ends."""

    edits: Edits | None = None


@asynccontextmanager
async def unchanged(ctx: Context, *, may_add_files: bool = True) -> AsyncIterator[Undone]:
    """Around whatever must not write: what is checked, reviewed and pushed has to be the same commit."""
    writing, undone = ctx.state.implementation.pending, Undone()
    if not writing:
        await ctx.branch.require_untouched()
    if not may_add_files:
        await ctx.branch.files.note_untracked()

    async def restore() -> None:
        ctx.branch.remove_locks()
        undone.edits = await _restore(ctx, None if writing else ctx.state.tip.head, sweep=not may_add_files)

    async with ctx.branch.unsaved.recording_output() if may_add_files else nullcontext():
        try:
            yield undone
        except BaseException:
            with trio.move_on_after(RESTORE_SECONDS, shield=True):
                await restore()
            raise
        with trio.CancelScope(shield=True):  # with no time limit, since an edit that went unseen would count as a pass
            await restore()


async def _restore(ctx: Context, head: str | None, *, sweep: bool = False) -> Edits | None:
    """Back to a commit or, when setup ran amid a phase's uncommitted work, to that work as it was staged."""
    files, patch, aside = ctx.branch.files, ctx.output_file("restored.patch"), ctx.output_file("files")
    await ctx.branch.agent_git.return_stashed_files()
    differed, ref = await files.rewind(head) if head else (True, None)
    edits = await files.discard_unstaged(patch) if differed else None
    swept = sweep and await files.move_new_files(aside)
    if head is None:
        await files.note_untracked()
    if edits or ref or swept:
        await ctx.append(ev.FilesRestored(str(patch) if edits else None, ref, str(aside) if swept else None))
    return edits


async def _dependencies_changed(ctx: Context, tip: Tip) -> bool:
    before = ctx.state.tip.head
    return before not in ("", tip.head) and touches_dependencies(
        await ctx.branch.history.changed_paths(before, tip.head)
    )
