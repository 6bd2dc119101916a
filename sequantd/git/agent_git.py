"""Taking over what an agent did with git in the sandbox: its commits, its index and its stash.

The agent's private git directory is only ever opened inside a sandbox. What comes out is data: a list of names and
object ids, and a pack whose objects git checks.
"""

import hashlib
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec
import trio

from sequantd.errors import StepError
from sequantd.git.entries import GITLINK, parse_index
from sequantd.git.errors import said
from sequantd.git.left_out import replace_file
from sequantd.git.worktree import Worktree
from sequantd.process.disk import require_room
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.process.sandbox.git_view import VIEWS
from sequantd.text import one_line

NAME = "agent"
START = "sequantd-agent-start"  # the listing of the directory as the agent got it. While it exists, there is work to do
STASH = "sequantd-agent-stash"  # for the next attempt at the same change
OBJECT_ID = "[0-9a-f]{40,64}"
LIST = r"""git ls-files --stage -z >/tmp/index || exit
git rev-parse -q --verify HEAD | sed 's/^/head /'
git symbolic-ref -q HEAD | sed 's/^/on /'
git rev-parse -q --verify MERGE_HEAD | sed 's/^/merging /'
git for-each-ref --format='branch %(objectname) %(refname)' refs/heads
git stash list --no-show-signature --no-color --format='stash %H %gs'
printf '\0'; cat /tmp/index"""
# Half a rebase cannot be carried over, and its files are not the change. They are put on a branch, which is then kept.
ABORT_OPERATION = r"""own=$(git rev-parse --git-dir) || exit
if test -e "$own/rebase-apply/applying"; then operation=am
elif test -e "$own/rebase-merge" || test -e "$own/rebase-apply"; then operation=rebase
elif test -e "$own/CHERRY_PICK_HEAD"; then operation=cherry-pick
elif test -e "$own/REVERT_HEAD"; then operation=revert
else operation=
fi
if test -n "$operation"; then
    rm -f "$own"/*.lock
    export GIT_COMMITTER_NAME=sequantd GIT_COMMITTER_EMAIL=sequantd GIT_AUTHOR_NAME=sequantd GIT_AUTHOR_EMAIL=sequantd
    git add -u && commit=$(git commit-tree -p HEAD -m "Unfinished $operation" "$(git write-tree)") || exit
    git branch -f "unfinished-$operation" "$commit" >&2 && git "$operation" --abort >&2 || exit
fi
"""
# The third parent of an entry holds the untracked files. `checkout-index` overwrites none that is there.
RETURN_UNTRACKED = r"""for entry in $(git stash list --no-show-signature --format=%H); do
    (export GIT_INDEX_FILE=/tmp/index; git read-tree "$entry^3" && git checkout-index -q -a)
done
git stash clear"""
PACK = "git pack-objects -q --revs --local --indexed-objects --missing=allow-any --window=0 --stdout"


class UnreadableError(Exception):
    """The agent has damaged its git directory."""


@dataclass(frozen=True)
class Listing:
    """What a private git directory holds."""

    head: str | None  # None on a branch that has no commit yet
    current_branch: str | None
    merging: str | None
    branches: dict[str, str]
    stash: list[tuple[str, str]]  # each entry's commit and message, oldest first
    index: bytes

    @classmethod
    def parse(cls, output: bytes) -> "Listing":
        header, _, index = output.partition(b"\0")
        text = os.fsdecode(header)

        def first(pattern: str) -> str | None:
            found = re.search(f"^{pattern}$", text, re.M)
            return found[1] if found else None

        branches = re.findall(f"^branch ({OBJECT_ID}) (.*)$", text, re.M)
        stash = re.findall(f"^stash ({OBJECT_ID}) (.*)$", header.decode(errors="replace"), re.M)
        return cls(
            head=first(f"head ({OBJECT_ID})"),
            current_branch=first("on (.*)"),
            merging=first(f"merging ({OBJECT_ID})"),
            branches={name: commit for commit, name in branches},
            stash=[(commit, one_line(message)) for commit, message in reversed(stash)],
            index=index,
        )

    @property
    def commits(self) -> set[str]:
        named = (self.head, self.merging, *self.branches.values(), *(commit for commit, _ in self.stash))
        return set(filter(None, named))


@dataclass(frozen=True)
class AgentGit:
    files: Worktree

    @property
    def directory(self) -> Path:
        return self.files.git_dir / VIEWS / NAME

    def is_pending(self) -> bool:
        """Whether an agent has had a directory that is not taken over yet."""
        return self.files.exists() and (self.files.git_dir / START).exists()

    async def provide(self, sandbox: Sandbox) -> Sandbox:
        """The sandbox with a git directory for a writing agent, which outlasts a crash of the daemon."""
        path = self.files.git_dir / STASH
        stash = msgspec.json.decode(path.read_bytes(), type=list[tuple[str, str]]) if path.exists() else []
        sandbox = await self.files.git.with_private_git(sandbox, NAME, stash)
        try:
            replace_file(self.files.git_dir / START, await self._list(LIST))
        except UnreadableError as error:
            raise StepError("environment", "git does not work in the sandbox.", f"Fix this: {error}") from error
        return sandbox

    async def take_over(self) -> list[str]:
        """Repeat the agent's changes in the real repository. Returns refs to what it left stashed or on other branches.

        Only the differences from its start are applied, so this can be repeated, and undoes nothing that a person did.
        """
        start = Listing.parse((self.files.git_dir / START).read_bytes())
        end = Listing.parse(await self._list(ABORT_OPERATION + LIST))
        if end == start:
            return []
        await self._copy_objects(start, end)
        await trio.to_thread.run_sync(self._copy_lfs_objects)
        await self._apply_index(start, end)
        await self._apply_head(start, end)
        await self._apply_merge(start, end)
        replace_file(self.files.git_dir / STASH, msgspec.json.encode(end.stash))
        return await self._keep_the_rest(start, end)

    async def return_stashed_files(self) -> None:
        """Bring back the untracked files that a reviewer or a command left in its stash, which is thrown away."""
        for name in ("reader", "command", "hooks"):
            if self.files.git.inside and os.path.lexists(self.files.git_dir / VIEWS / name / "refs/stash"):
                with tempfile.TemporaryFile() as output:
                    await self.files.git.in_private_git(self.files.path, name, RETURN_UNTRACKED, b"", output)

    def finish(self) -> None:
        (self.files.git_dir / START).unlink()
        shutil.rmtree(self.directory, ignore_errors=True)

    def forget_stash(self) -> None:
        """Start the next change with an empty stash. The entries stay under their refs."""
        (self.files.git_dir / STASH).unlink(missing_ok=True)

    async def _list(self, script: str) -> bytes:
        with tempfile.TemporaryFile(dir=self.files.git_dir) as output:
            await self._run(script, b"", output)
            return output.read()

    async def _run(self, script: str, stdin: bytes, output: IO[bytes]) -> None:
        git = self.files.git
        if not (git.inside and self.directory.is_dir()):
            raise UnreadableError("the sandbox was turned off, or the directory is gone")
        done = await git.in_private_git(self.files.path, NAME, script, stdin, output)
        if done.returncode:
            require_room(self.directory)
            raise UnreadableError(one_line(said(done)))
        output.seek(0)

    async def _copy_objects(self, start: Listing, end: Listing) -> None:
        wanted = [*(end.commits - start.commits), f"^{start.head}"]
        with tempfile.TemporaryFile(dir=self.files.git_dir) as pack:
            await self._run(PACK, "".join(f"{line}\n" for line in wanted).encode(), pack)
            done = await self.files.git.attempt(self.files.path, "unpack-objects", "-q", "--strict", stdin=pack)
        if done.returncode:
            raise UnreadableError(one_line(said(done)))

    def _copy_lfs_objects(self) -> None:
        """Each is named by the hash of its content, which is checked."""
        assert self.files.git.target
        store = self.directory.resolve() / "lfs/objects"
        for source in store.glob("*/*/*"):
            if source.resolve() != source or not source.is_file():
                continue
            with source.open("rb") as file:
                name = hashlib.file_digest(file, "sha256").hexdigest()
            target = Path(self.files.git.target.git_dir, "lfs/objects", name[:2], name[2:4], name)
            if name == source.name and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)

    async def _apply_index(self, start: Listing, end: Listing) -> None:
        try:
            before, after = parse_index(start.index), parse_index(end.index)
        except ValueError as error:
            raise UnreadableError("its index cannot be read") from error
        changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        changes = {path: after.get(path, []) for path in changed}
        for path in self.files.repositories_among(changed):
            if not any(entry.mode == GITLINK for entry in before.get(path, ())):
                changes[path] = []  # as a submodule, git would obey its config
        await self.files.set_entries(changes)

    async def _apply_head(self, start: Listing, end: Listing) -> None:
        git, where, branch = self.files.git, self.files.path, f"refs/heads/{self.files.branch}"
        old, new = start.branches.get(branch), end.branches.get(branch)
        if old and new and new != old:
            # This fails if the branch has moved meanwhile. The agent's commits are then kept under a ref.
            await git.attempt(where, "update-ref", "-m", "the agent's commits", branch, new, old)
        if end.current_branch == branch:
            if start.current_branch != branch:
                await git.run(where, "symbolic-ref", "HEAD", branch)
        elif end.head and (end.head, end.current_branch) != (start.head, start.current_branch):
            await git.run(where, "update-ref", "--no-deref", "-m", "the agent left its branch", "HEAD", end.head)

    async def _apply_merge(self, start: Listing, end: Listing) -> None:
        if end.merging == start.merging:
            return
        await self.files.git.run(self.files.path, "merge", "--quit")
        if end.merging:
            (self.files.git_dir / "MERGE_HEAD").write_text(f"{end.merging}\n")

    async def _keep_the_rest(self, start: Listing, end: Listing) -> list[str]:
        kept = []
        for commit in sorted(end.commits - start.commits):
            command = ("rev-list", "-1", commit, "--not", "HEAD", "--branches", "--remotes", "--tags", "--")
            if await self.files.git.run(self.files.path, *command):
                kept.append(await self.files.keep(commit))
        return kept
