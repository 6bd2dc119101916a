"""Running the git binary, which never prompts."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess

import trio

from sequantd.errors import DiskFull, Outage, StepError
from sequantd.process.disk import require_room
from sequantd.process.spawn import capture, launched
from sequantd.text import excerpt, one_line
from sequantd.variables import EVERY_CHILD, GIT, GITHUB_TOKENS, select

TIMEOUT_SECONDS = 1800  # a hook may run a whole test suite, and a first fetch can be large
NETWORK = {"fetch", "ls-remote", "push"}
QUERIES = {"config", "diff", "hash-object", "log", "ls-files", "remote", "rev-parse", "status", "var"}
NO_ROOM = re.compile(rb"^(?!remote:).*(No space left on device|Disk quota exceeded|Out of diskspace)", re.M)
REFLOG_ACTION = "sequantd"
UNATTENDED = {
    "GIT_REFLOG_ACTION": REFLOG_ACTION,
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",  # or `status` would write the index
    "LANGUAGE": "en",  # its errors are matched
}
CONFIG = (
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.fsmonitor=false"),  # no background work
    *("-c", "core.logAllRefUpdates=true"),  # recovery reads the reflog
    *("-c", "rebase.updateRefs=false"),  # it would move other branches of the user's
)


class Git:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._env = select(environ, EVERY_CHILD, GIT) | UNATTENDED
        self._tokens = select(environ, GITHUB_TOKENS, ["GH_CONFIG_DIR"])  # for gh as a credential helper
        self._locks: defaultdict[Path, trio.Lock] = defaultdict(trio.Lock)
        self._started = time.time()

    def lock(self, common_dir: Path) -> trio.Lock:
        """Held for fetches and worktree changes, which fail on each other's lock files."""
        return self._locks[common_dir]

    def remove_if_stale(self, lock: Path) -> None:
        """For a lock file that the user's git takes too. Theirs would not have been held since before we started."""
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < self._started:
                lock.unlink()

    async def attempt(self, cwd: Path, *args: str, stdin: bytes = b"") -> CompletedProcess[bytes]:
        command = ["git", *CONFIG, *args]
        env = self._env | self._tokens if args[0] in NETWORK else self._env
        with trio.move_on_after(TIMEOUT_SECONDS):
            try:
                done = await capture(command if args[0] in QUERIES else launched(command), cwd, env, stdin)
            except OSError as error:
                message = f"git could not be started: {error.strerror}."
                raise StepError("environment", message, f"Check that {error.filename} exists") from error
            if done.returncode and NO_ROOM.search(done.stderr):
                if done.returncode == 128:  # git's own failure. Any other may be a hook's, which could say anything
                    raise DiskFull
                require_room(cwd)
            return done
        late = f"git {args[0]} did not finish in {TIMEOUT_SECONDS // 60} minutes"
        raise Outage(late) if args[0] in NETWORK else StepError("timeout", f"{late}.")

    async def raw(self, cwd: Path, *args: str, stdin: bytes = b"") -> bytes:
        done = await self.attempt(cwd, *args, stdin=stdin)
        if done.returncode:
            raise StepError("environment", f"git {args[0]} failed.", f"Mend this: {reason(done)}", said(done))
        return done.stdout

    async def run(self, cwd: Path, *args: str) -> str:
        return os.fsdecode(await self.raw(cwd, *args)).removesuffix("\n")

    async def ask(self, cwd: Path, *args: str) -> str | None:
        """The output, or None where git answers "no" by failing."""
        done = await self.attempt(cwd, *args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def said(done: CompletedProcess[bytes]) -> str:
    return excerpt((done.stdout + done.stderr).decode(errors="replace"))


def reason(done: CompletedProcess[bytes]) -> str:
    lines = [line for line in said(done).splitlines() if line.strip() and not line.startswith("hint:")]
    telling = [line for line in lines if line.lstrip().startswith(("fatal:", "error:", "!", "ssh:"))]
    return one_line((telling or lines[-1:] or [f"exit code {done.returncode}"])[0])
