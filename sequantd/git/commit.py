"""Committing through the repository's hooks, which may say no, and may rewrite what they are shown."""

from subprocess import CompletedProcess

import trio

from sequantd.closing_keywords import strip_closing_keywords
from sequantd.errors import HookFailed
from sequantd.git.errors import cannot_commit, said
from sequantd.git.hooks import Hooks
from sequantd.git.signing import raise_if_locked
from sequantd.git.worktree import Worktree

OPTIONS = ("-q", "--cleanup=whitespace", "--file=-")
NOTE_SECONDS = 10
TRIES = 3  # a hook that stamps the time into a file is never content


async def commit(files: Worktree, tree: str, message: str, *, sign_off: bool, issue: int | None) -> None:
    """`tree` is what is staged. A formatter's changes are staged and offered again, whether or not it said no."""
    try:
        if files.git.inside:
            await _rehearse_and_commit(files, tree, message, sign_off, issue)
        else:
            await _offer(files, tree, message, sign_off)
    finally:
        with trio.move_on_after(NOTE_SECONDS, shield=True):
            await files.note_untracked()  # what a hook left lying about is nobody's work


async def _rehearse_and_commit(files: Worktree, tree: str, message: str, sign_off: bool, issue: int | None) -> None:
    git, where, options = files.git, files.path, [*OPTIONS, *["--signoff"] * sign_off]
    for left in reversed(range(TRIES)):
        tried = await Hooks(git, where).on_commit(tree, message, options)
        changed = await files.stage_tracked(tried.added)
        tree = await git.run(where, "write-tree") if changed else tree
        if tried.refusal is None and not (changed and left):
            text = (message if tried.message == message else strip_closing_keywords(tried.message, issue)).encode()
            done = await git.attempt(where, "commit", "--allow-empty", *options, stdin=text)
            return _failed(done) if done.returncode else None
        if not changed:
            break
    raise HookFailed(tree, tried.refusal or "")


def _failed(done: CompletedProcess[bytes]) -> None:
    raise_if_locked(done)
    raise cannot_commit(done)


async def _offer(files: Worktree, tree: str, message: str, sign_off: bool) -> None:
    git, where, amend = files.git, files.path, False
    for left in reversed(range(TRIES)):
        options = ["--amend", "--allow-empty"] * amend + ["--signoff"] * sign_off
        done = await git.attempt(where, "commit", *OPTIONS, *options, stdin=message.encode())
        if done.returncode == 128:
            _failed(done)
        if done.returncode == 0:
            if not (left and (await files.snapshot()).changed and await files.stage_tracked()):
                return
            amend, tree = True, await git.run(where, "write-tree")
        else:
            await files.stage_tracked()
            shown, tree = tree, await git.run(where, "write-tree")
            if tree == shown:
                break
    raise HookFailed(tree, said(done))
