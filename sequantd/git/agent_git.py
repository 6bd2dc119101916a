"""Takes over what an agent did with git in the sandbox: its commits, its index and its stash.

The agent's private git directory is only ever opened inside a sandbox. What comes out is data: a list of names and
object ids, and a pack whose objects git checks.
"""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec
import trio

from sequantd.errors import StepError
from sequantd.git.entries import is_submodule, parse_index
from sequantd.git.errors import output_of
from sequantd.git.left_out import replace_file
from sequantd.git.private_snapshot import LIST, GitSnapshot
from sequantd.git.sandboxed import GitSandbox, create_private_git, with_view
from sequantd.git.worktree import Worktree
from sequantd.process.disk import require_room
from sequantd.process.environment import Environment
from sequantd.process.sandbox.git_view import VIEWS, GitView
from sequantd.text import one_line

NAME = "agent"
START = "sequantd-agent-start"  # a snapshot of the directory as the agent got it. While it exists, there is work to do
STASH = "sequantd-agent-stash"  # for the next attempt at the same change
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
class AgentGit:
    """The private git directory of a worktree's writing agent."""

    worktree: Worktree

    @property
    def directory(self) -> Path:
        return self.worktree.git_dir / VIEWS / NAME

    def is_pending(self) -> bool:
        """Return whether an agent has had a directory that is not taken over yet."""
        return self.worktree.exists() and (self.worktree.git_dir / START).exists()

    async def provide(self, environment: Environment) -> Environment:
        """Give the environment's sandbox, if it has one, a git directory that outlasts a crash of the daemon."""
        if environment.sandbox is None:
            return environment
        stash_file = self.worktree.git_dir / STASH
        stash = []
        if stash_file.exists():
            stash = msgspec.json.decode(stash_file.read_bytes(), type=list[tuple[str, str]])
        git = self.worktree.git
        view, contents = await create_private_git(git, self.worktree.path, NAME, stash)
        index = await git.output_bytes(self.worktree.path, "ls-files", "--stage", "-z")
        start = GitSnapshot.of_new(contents, merging=self._merging(), index=index)
        replace_file(self.worktree.git_dir / START, start.encode())
        return with_view(environment, view)

    async def take_over(self) -> list[str]:
        """Repeat the agent's changes in the real repository. Return refs to what it left stashed or on other branches.

        Only the differences from its start are applied, so this can be repeated, and undoes nothing that a person did.
        """
        start = GitSnapshot.parse((self.worktree.git_dir / START).read_bytes())
        view = await self._sandbox().private_git(self.worktree.path, NAME)
        try:
            end = await self._list(view, ABORT_OPERATION + LIST)
        except UnreadableError:
            await self._require_working_git()
            raise
        if end == start:
            return []
        await self._copy_objects(view, start, end)
        await trio.to_thread.run_sync(self._copy_lfs_objects)
        await self._apply_index(start, end)
        await self._apply_head(start, end)
        await self._apply_merge(start, end)
        replace_file(self.worktree.git_dir / STASH, msgspec.json.encode(end.stash))
        return await self._keep_unreachable_commits(start, end)

    async def return_stashed_files(self) -> None:
        """Bring back the untracked files that a reviewer or a command left in its stash, which is thrown away."""
        sandbox = self.worktree.git.sandbox
        if sandbox is None:
            return
        for name in ("reader", "command", "hooks"):
            if os.path.lexists(self.worktree.git_dir / VIEWS / name / "refs/stash"):
                view = await sandbox.private_git(self.worktree.path, name)
                with tempfile.TemporaryFile() as output:
                    await sandbox.run_in_private_git(self.worktree.path, view, RETURN_UNTRACKED, b"", output)

    def finish(self) -> None:
        """Remove the directory, once it is taken over."""
        (self.worktree.git_dir / START).unlink()
        shutil.rmtree(self.directory, ignore_errors=True)

    def forget_stash(self) -> None:
        """Start the next change with an empty stash. The entries stay under their refs."""
        (self.worktree.git_dir / STASH).unlink(missing_ok=True)

    def _sandbox(self) -> GitSandbox:
        sandbox = self.worktree.git.sandbox
        if sandbox is None or not self.directory.is_dir():
            raise UnreadableError("the sandbox was turned off, or the directory is gone")
        return sandbox

    def _merging(self) -> str | None:
        """Return the commit that is being merged in the worktree, if a merge is under way."""
        merge_head = self.worktree.git_dir / "MERGE_HEAD"
        if not merge_head.exists():
            return None
        return merge_head.read_text().partition("\n")[0]

    async def _require_working_git(self) -> None:
        """Fail if not even a new directory can be read. Then the sandbox is at fault, and not the agent."""
        view, _ = await create_private_git(self.worktree.git, self.worktree.path, "probe")
        try:
            await self._list(view, LIST)
        except UnreadableError as error:
            message = f"git does not work in the sandbox: {error}"
            raise StepError("environment", message, "Run `sequantctl doctor`, and fix what it reports") from error

    async def _list(self, view: GitView, script: str) -> GitSnapshot:
        with tempfile.TemporaryFile(dir=self.worktree.git_dir) as output:
            await self._run(view, script, b"", output)
            return GitSnapshot.parse(output.read())

    async def _run(self, view: GitView, script: str, stdin: bytes, output: IO[bytes]) -> None:
        done = await self._sandbox().run_in_private_git(self.worktree.path, view, script, stdin, output)
        if done.returncode:
            require_room(self.directory)
            raise UnreadableError(_without_repeats(output_of(done)))
        output.seek(0)

    async def _copy_objects(self, view: GitView, start: GitSnapshot, end: GitSnapshot) -> None:
        revisions = list(end.commits - start.commits)
        revisions.append(f"^{start.head}")
        with tempfile.TemporaryFile(dir=self.worktree.git_dir) as pack:
            await self._run(view, PACK, "".join(f"{line}\n" for line in revisions).encode(), pack)
            command = ("unpack-objects", "-q", "--strict")
            done = await self.worktree.git.run(self.worktree.path, *command, stdin=pack, check=False)
        if done.returncode:
            raise UnreadableError(_without_repeats(output_of(done)))

    def _copy_lfs_objects(self) -> None:
        """Move the agent's LFS objects to the real store. Each is named by its content's hash, which is checked."""
        assert self.worktree.git.target
        store = self.directory.resolve() / "lfs/objects"
        for source in store.glob("*/*/*"):
            if source.resolve() != source or not source.is_file():
                continue
            with source.open("rb") as file:
                name = hashlib.file_digest(file, "sha256").hexdigest()
            target = Path(self.worktree.git.target.git_dir, "lfs/objects", name[:2], name[2:4], name)
            if name == source.name and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)

    async def _apply_index(self, start: GitSnapshot, end: GitSnapshot) -> None:
        try:
            before = parse_index(start.index)
            after = parse_index(end.index)
        except ValueError as error:
            raise UnreadableError("its index cannot be read") from error
        changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        changes = {path: after.get(path, []) for path in changed}
        for path in self.worktree.repositories_among(changed):
            if not is_submodule(before, path):
                changes[path] = []  # as a submodule, git would obey its config
        await self.worktree.set_entries(changes)

    async def _apply_head(self, start: GitSnapshot, end: GitSnapshot) -> None:
        git = self.worktree.git
        cwd = self.worktree.path
        branch = f"refs/heads/{self.worktree.branch}"
        old = start.branches.get(branch)
        new = end.branches.get(branch)
        if old and new and new != old:
            # This fails if the branch has moved meanwhile. The agent's commits are then kept under a ref.
            await git.run(cwd, "update-ref", "-m", "the agent's commits", branch, new, old, check=False)
        if end.current_branch == branch:
            if start.current_branch != branch:
                await git.run(cwd, "symbolic-ref", "HEAD", branch)
        elif end.head and (end.head != start.head or end.current_branch != start.current_branch):
            await git.run(cwd, "update-ref", "--no-deref", "-m", "the agent left its branch", "HEAD", end.head)

    async def _apply_merge(self, start: GitSnapshot, end: GitSnapshot) -> None:
        if end.merging == start.merging:
            return
        await self.worktree.git.run(self.worktree.path, "merge", "--quit")
        if end.merging:
            (self.worktree.git_dir / "MERGE_HEAD").write_text(f"{end.merging}\n")

    async def _keep_unreachable_commits(self, start: GitSnapshot, end: GitSnapshot) -> list[str]:
        kept = []
        for commit in sorted(end.commits - start.commits):
            command = ("rev-list", "-1", commit, "--not", "HEAD", "--branches", "--remotes", "--tags", "--")
            if await self.worktree.git.output(self.worktree.path, *command):
                kept.append(await self.worktree.keep(commit))
        return kept


def _without_repeats(output: str) -> str:
    """Return a script's output as one line. Its git commands often all fail with the same words."""
    return one_line(" ".join(dict.fromkeys(output.splitlines())))
