"""`diff`: show an issue's change."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.commands.take import no_worktree
from sequantd.engine.base_branch import base_under
from sequantd.engine.context import Context
from sequantd.errors import UserError
from sequantd.git.worktree import PLAIN_DIFF


async def diff(request: p.DiffRequest, daemon: Daemon, send: Send) -> None:
    """Reply with the diff from the base to the request's commit, or else to the files as they are."""
    state = daemon.log.known(await daemon.projects.one(request.issue, request.cwd))
    if not state.tip.head:
        raise no_worktree(state)
    if request.commit is not None and request.commit != state.tip.head:
        message = f"the branch of {state.ref.short_name} is at {state.tip.head[:12]}, not at {request.commit[:12]}"
        raise UserError(message, "Ask for the diff again.", "failed")
    ctx = Context(daemon.runtime, state)
    worktree = ctx.bare_branch.worktree
    old = state.tip.base
    new = state.tip.head
    if request.commit is None and worktree.exists():
        left_out = worktree.left_out.paths
        if state.scheduling.taken:
            left_out -= await ctx.bare_branch.edit_guard.claimed()
        elif state.implementation.pending:
            left_out -= await worktree.left_out.edited() - worktree.left_out.copied
        old = await base_under(ctx, await worktree.head())
        new = await worktree.tree_without(left_out)

    form = "--stat" if request.stat else "--binary"
    checkout = Path(state.run.target.checkout)
    options = ("-M", form, *PLAIN_DIFF, "--no-relative", "--submodule=short", "--ignore-submodules=none")
    patch = await worktree.git.output_bytes(checkout, "diff", *options, old, new)
    await send(p.DiffReply(patch))
