"""Commits through the repository's hooks, which may reject a commit, and may rewrite its files and its message."""

from collections.abc import Sequence

import trio

from sequantd.errors import HookFailed
from sequantd.git.errors import commit_error
from sequantd.git.hooks import COMMIT_EVENTS, Hooks
from sequantd.git.staging import Staged
from sequantd.git.unsaved import Unsaved
from sequantd.git.worktree import Worktree
from sequantd.markdown.escape import strip_closing_keywords

OPTIONS = ("-q", "--cleanup=whitespace", "--file=-")
UNDONE = "A commit hook undid the whole change, so there is nothing to commit."
RECORD_SECONDS = 10
MAX_ATTEMPTS = 3  # a hook that stamps the time into a file changes it every time


async def commit_with_hooks(
    worktree: Worktree, unsaved: Unsaved, staged: Staged, message: str, *, sign_off: bool, issue: int | None
) -> None:
    """Commit what is staged. Raises `HookFailed` if a hook rejects it.

    The hooks run as part of a `git commit`. If that has not moved the branch, as it cannot from a sandbox, the daemon
    then commits the files and the message that the hooks have left.
    """
    options = list(OPTIONS)
    if sign_off:
        options.append("--signoff")
    try:
        if await Hooks(worktree.git, worktree.path).exist(*COMMIT_EVENTS):
            async with unsaved.recording_output():
                from_hooks = await _pass_hooks(worktree, staged, message, options)
            if await worktree.head() != staged.head:
                return
            if from_hooks != message:
                message = strip_closing_keywords(from_hooks, issue)
        command = ["commit", "--allow-empty", *options]
        done = await worktree.git.run(worktree.path, *command, stdin=message.encode(), check=False)
        if done.returncode:
            raise commit_error(done)
    finally:
        with trio.move_on_after(RECORD_SECONDS, shield=True):
            await worktree.record_untracked()  # so that no later commit takes in what a hook left


async def _pass_hooks(worktree: Worktree, staged: Staged, message: str, options: Sequence[str]) -> str:
    """Run the hooks until they accept the commit and leave its files alone. Return the message as they left it.

    A formatter's changes are staged and tried again, whether or not it also rejected the commit.
    """
    hooks = Hooks(worktree.git, worktree.path)
    is_merge = worktree.operation() is not None
    tree = await worktree.write_tree()
    for _ in range(MAX_ATTEMPTS):
        result = await hooks.commit(tree, message, options)
        tried = tree
        restaged = await worktree.stage_tracked(result.added)
        if restaged or result.rejection is not None:
            tree = await worktree.write_tree()
        if tree == tried:
            break
        if "--amend" not in options and await worktree.head() != staged.head:
            options = [*options, "--amend"]
    if result.rejection is not None:
        raise HookFailed(tree, result.rejection)
    if not is_merge and not await worktree.index_differs_from(staged.head):
        # git looks for an empty commit before it sees what a hook has staged, so it may have made one.
        await worktree.git.run(worktree.path, "reset", "-q", "--soft", staged.head)
        raise HookFailed(await worktree.write_tree(), UNDONE)
    return result.message
