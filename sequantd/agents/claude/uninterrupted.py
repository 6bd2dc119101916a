"""Running a Claude Code command that may refresh the user's stored login, and so must be left to finish.

If it is killed between sending the refresh token and saving the answer, the user is signed out. So it is not started
through the launcher, which would end it with its step or with the daemon. It runs no tool, and ends by itself.
"""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence

import trio

from sequantd.agents.start_check import CLAUDE_BINARY

TIMEOUT_SECONDS = 120  # well beyond Claude Code's own limits on its requests
GRACE_SECONDS = 10


async def run_claude(arguments: Sequence[str], env: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
    """Runs Claude Code outside any sandbox and project. If this is cancelled, the process goes on."""
    command = [str(CLAUDE_BINARY), *arguments]
    # A file, because a pipe would break if the daemon died.
    with tempfile.TemporaryFile() as output:
        process = await trio.lowlevel.open_process(
            command,
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C
        )
        try:
            with trio.move_on_after(TIMEOUT_SECONDS):
                await process.wait()
        except trio.Cancelled:
            # The daemon may be stopping, and systemd kills whatever it leaves behind.
            with trio.move_on_after(GRACE_SECONDS, shield=True):
                await process.wait()
            raise
        if process.returncode is None:
            process.kill()
        returncode = await process.wait()
        output.seek(0)
        return subprocess.CompletedProcess(command, returncode, output.read())
