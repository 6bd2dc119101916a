"""Committing through the repository's hooks, which may say no, and may rewrite what they are shown."""

import trio

from sequantd.errors import HookSaidNo, StepError
from sequantd.git.command import reason, said
from sequantd.git.files import Files
from sequantd.git.signing import raise_if_locked

NOTE_SECONDS = 10
TRIES = 3  # a hook that stamps the time into a file is never content


async def commit(files: Files, tree: str, message: str, *, sign_off: bool) -> None:
    """`tree` is what is staged. A formatter's changes are staged and offered again, whether or not it said no."""
    try:
        await _offer(files, tree, message, sign_off)
    finally:
        with trio.move_on_after(NOTE_SECONDS, shield=True):
            await files.note_untracked()  # what a hook left lying about is nobody's work


async def _offer(files: Files, tree: str, message: str, sign_off: bool) -> None:
    git, where, amend = files.git, files.path, False
    for left in reversed(range(TRIES)):
        options = ["--amend", "--allow-empty"] * amend + ["--signoff"] * sign_off
        done = await git.attempt(
            where, "commit", "-q", "--cleanup=whitespace", *options, "--file=-", stdin=message.encode()
        )
        if done.returncode == 128:
            raise_if_locked(done)
            raise StepError("environment", "git could not commit.", f"Mend this: {reason(done)}", said(done))
        if done.returncode == 0:
            if not (left and await files.stage_tracked()):
                return
            amend, tree = True, await git.run(where, "write-tree")
        else:
            await files.stage_tracked()
            shown, tree = tree, await git.run(where, "write-tree")
            if tree == shown:
                break
    raise HookSaidNo(tree, said(done))
