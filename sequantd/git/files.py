"""The files in an issue's worktree: what changed, committing it, and undoing what should not have."""

import os
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import StepError
from sequantd.git.command import Git, reason, said

GENERATED = ("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "go.sum", "*.min.js", "*.map")
PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
OPERATIONS = {"rebase-merge": "rebase", "rebase-apply": "rebase", "MERGE_HEAD": "merge"}


@dataclass(frozen=True)
class Snapshot:
    head: str
    on_branch: bool
    dirty: bool  # tracked files only


@dataclass(frozen=True)
class Files:
    git: Git
    path: Path
    branch: str

    @property
    def git_dir(self) -> Path:
        try:
            return self.path / (self.path / ".git").read_text().removeprefix("gitdir: ").strip()
        except OSError as error:
            raise StepError("environment", "The worktree is gone, or no longer a worktree.") from error

    async def snapshot(self) -> Snapshot:
        options = ("--porcelain=v2", "--branch", "--untracked-files=no", "--ignore-submodules=all")
        lines = (await self.git.run(self.path, "status", *options)).splitlines()
        head = next(line.split()[2] for line in lines if line.startswith("# branch.oid "))
        dirty = any(not line.startswith("#") for line in lines)
        return Snapshot(head, f"# branch.head {self.branch}" in lines, dirty)

    def operation(self) -> str | None:
        """The rebase or merge that is under way, if any."""
        return next((name for marker, name in OPERATIONS.items() if (self.git_dir / marker).exists()), None)

    async def abort(self) -> None:
        if operation := self.operation():
            await self.git.run(self.path, operation, "--abort")

    def remove_locks(self) -> None:
        """For use only when every process of ours in this worktree is known to have ended."""
        for lock in self.git_dir.glob("*.lock"):
            lock.unlink()

    async def restore(self, head: str, patch: Path) -> bool:
        """Put the tracked files back to `head`, saving any difference as a patch. True if there was one."""
        now = await self.snapshot()
        if now == Snapshot(head, on_branch=True, dirty=False):
            return False
        await self._return_to_branch(now)
        await self.git.run(self.path, "reset", "-q", head)  # so that files which were only staged are kept
        changes = await self.git.raw(self.path, "diff", "--binary", *PLAIN_DIFF)
        if changes:
            patch.parent.mkdir(parents=True, exist_ok=True)
            patch.write_bytes(changes)
            await self.git.run(self.path, "reset", "-q", "--hard")
        return bool(changes)

    async def note_untracked(self) -> None:
        """Remember what is untracked before a phase writes, so that `stage` leaves it out."""
        listed = await self.git.raw(self.path, "ls-files", "-z", "--others", "--exclude-standard")
        (self.git_dir / "sequantd-untracked").write_bytes(listed)

    async def stage(self, since: str, copied: tuple[str, ...]) -> str:
        """Stage what a phase changed after the commit `since`, and return the tree."""
        now = await self.snapshot()
        await self._return_to_branch(now)
        if now.head != since and copied:
            literal = (f":(literal){path}" for path in copied)
            if await self.git.run(self.path, "log", "--format=%H", f"{since}..HEAD", "--", *literal):
                # The agent committed a copied file. Its changes stay, but not in commits that hold a secret.
                await self.git.run(self.path, "reset", "-q", "--soft", since)

        noted = self.git_dir / "sequantd-untracked"
        left_out = _paths(noted.read_bytes() if noted.exists() else b"") | set(map(os.fsencode, copied))
        listed = await self.git.raw(self.path, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
        await self._update_index(_paths(listed) - left_out, "--add", "--remove", "--replace")
        await self._update_index(left_out, "--force-remove")  # the agent may have staged them itself
        return await self.git.run(self.path, "write-tree")

    async def commit(self, message: str) -> None:
        done = await self.git.attempt(self.path, "commit", "-q", "--file=-", stdin=message.encode())
        if done.returncode == 128:
            raise StepError("environment", "git could not commit.", f"Mend this: {reason(done)}", said(done))
        if done.returncode:
            raise StepError("hook_failure", "A git hook rejected the commit.", "Mend the worktree", said(done))

    async def diff(self, base: str, head: str) -> str:
        """A list of all changed files, then the patch without those that a tool generates."""
        stat = await self.git.raw(self.path, "diff", "--stat=160", *PLAIN_DIFF, base, head)
        skipped = (f":(exclude,glob)**/{pattern}" for pattern in GENERATED)
        patch = await self.git.raw(self.path, "diff", "-M", *PLAIN_DIFF, base, head, "--", *skipped)
        return (stat + b"\n" + patch).decode(errors="replace").rstrip("\n")

    async def _update_index(self, paths: set[bytes], *how: str) -> None:
        if paths:
            await self.git.raw(self.path, "update-index", *how, "-z", "--stdin", stdin=b"\0".join(sorted(paths)))

    async def _return_to_branch(self, now: Snapshot) -> None:
        """After an agent switched branches: this moves no branch and changes no file."""
        if not now.on_branch:
            await self.git.run(self.path, "symbolic-ref", "HEAD", f"refs/heads/{self.branch}")


def _paths(listed: bytes) -> set[bytes]:
    return set(listed.split(b"\0")) - {b""}
