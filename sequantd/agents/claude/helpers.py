"""Run the commands with which the user's settings get credentials, such as `apiKeyHelper`, outside the sandbox.

They need what the sandbox hides: a password store, a keyring, a vault's token. So Claude Code is given a stand-in for
each, which reads a named pipe. Whenever it does, the daemon runs the real command and writes the output to the pipe.
Claude Code thus decides when a key is renewed, as it does for a person.
"""

import errno
import logging
import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import trio

from sequantd.agents.claude.credential_files import secrets_in_text
from sequantd.agents.claude.settings import KEY_HELPER
from sequantd.errors import StepError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.text import one_line

logger = logging.getLogger(__name__)

HELPER_SECONDS = 60
POLL_SECONDS = 0.1  # nothing tells a pipe's writer that a reader has come
ESSENTIAL = (KEY_HELPER, "awsCredentialExport")  # without their output there is no sign-in


class Helper:
    """One of the user's commands, for one attempt. `setting` is its name in Claude Code's settings."""

    def __init__(
        self,
        setting: str,
        command: str,
        directory: Path,
        variables: Mapping[str, str],
        add_secret: Callable[[str], None],
        hide_key: Callable[[str], str] | None = None,
    ) -> None:
        self.setting = setting
        self._command = command
        self._pipe = directory / setting
        self._variables = variables
        self._add_secret = add_secret
        self._hide_key = hide_key
        self._last_output = b""
        os.mkfifo(self._pipe, 0o600)

    @property
    def stand_in(self) -> str:
        """The command that Claude Code runs instead."""
        return f"cat {shlex.quote(str(self._pipe))}"

    async def serve(self) -> None:
        """Answer each run of the stand-in. This ends only by raising `StepError`, if no credentials can be had."""
        while True:
            async with await self._next_reader() as reader:
                output = await self._output()
                with suppress(trio.BrokenResourceError):  # it has stopped waiting
                    await reader.send_all(output)

    async def _next_reader(self) -> trio.lowlevel.FdStream:
        while True:
            try:
                descriptor = os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
                break
            except OSError as error:
                if error.errno != errno.ENXIO:  # which means that there is no reader
                    raise
            await trio.sleep(POLL_SECONDS)
        # The next reader gets a new pipe, or this one could be sent a second answer before it has seen the end.
        new = self._pipe.with_suffix(".new")
        os.mkfifo(new, 0o600)
        new.replace(self._pipe)
        return trio.lowlevel.FdStream(descriptor)

    async def _output(self) -> bytes:
        """Run the command. If it fails after it has worked, its last output is given again, as that may still do."""
        try:
            self._last_output = await self._run()
        except StepError:
            if self.setting in ESSENTIAL and not self._last_output:
                raise
            logger.warning("Claude Code's %s has failed; run it in a shell to see why", self.setting)
        return self._last_output

    async def _run(self) -> bytes:
        home = Path(self._variables.get("HOME", "/"))
        cause = f"it did not end in {HELPER_SECONDS} seconds"
        with trio.move_on_after(HELPER_SECONDS):
            result = await runner.capture(
                ["/bin/sh", "-c", self._command], home, Environment(self._variables), truncate=runner.Truncate.STDERR
            )
            output = result.stdout.decode(errors="replace").strip()
            self._mask(output)
            if result.returncode:
                cause = f"exit status {result.returncode}: {one_line(result.stderr.decode(errors='replace'))}"
            elif self.setting in ESSENTIAL and not output:
                cause = "it printed nothing"
            elif self.setting == KEY_HELPER and self._hide_key:
                return self._hide_key(output).encode()
            else:
                return result.stdout
        message = f"The {self.setting} of your Claude Code settings failed: {cause}"
        raise StepError("auth", message, "Make it work without a terminal, with the daemon's environment")

    def _mask(self, output: str) -> None:
        if self.setting == KEY_HELPER:
            self._add_secret(output)
        for secret in secrets_in_text(output):
            self._add_secret(secret)
