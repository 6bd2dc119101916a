"""Find Claude Code's program, and run those of its commands that must be left to finish."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import trio

from sequantd.process import runner

TIMEOUT_SECONDS = 120  # well beyond Claude Code's own limits on its requests
GRACE_SECONDS = 10


def _bundled_binary() -> Path:
    """Return the path of the program that comes with the SDK, without importing the SDK."""
    sdk = find_spec("claude_agent_sdk")
    if sdk is None or sdk.origin is None:
        return Path("_bundled/claude")  # which the start check reports as missing
    return Path(sdk.origin).parent / "_bundled/claude"


CLAUDE_BINARY = _bundled_binary()


async def run_uninterrupted(arguments: Sequence[str], env: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
    """Run a command that may refresh the user's stored login. If this is cancelled, the process goes on.

    If it were killed between sending the refresh token and saving the answer, the user would be signed out. So it is
    not started under the launcher, which would end it with its step or with the daemon. It runs outside any sandbox
    and project, uses no tool, and ends by itself.
    """
    command = [str(CLAUDE_BINARY), *arguments]
    # A file, because a pipe would break if the daemon died.
    with tempfile.TemporaryFile() as output:
        process = await runner.start_detached(command, env, output)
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
