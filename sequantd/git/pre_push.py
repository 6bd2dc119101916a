"""Checks the commits that are about to be pushed, and rewrites those that a later one has corrected.

A large file or a secret that a later commit removes would still be sent with the earlier commit.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass

import trio

from sequantd.git.artifacts import Change, find_artifacts
from sequantd.git.entries import GITLINK, Entry, Tree
from sequantd.git.history import History
from sequantd.git.secret_scan import SecretScan
from sequantd.git.signing import Signer
from sequantd.git.unattended import REFLOG_ACTION
from sequantd.git.worktree import Worktree
from sequantd.model.artifacts import Artifact
from sequantd.model.options import CommitLimits

LFS_POINTER_BYTES = 1024  # at most, by LFS's specification
Version = tuple[bytes, Entry]  # a path, and what a commit has there


@dataclass(frozen=True)
class Unpushed:
    """The commits from `base` to `head` that the remote lacks."""

    worktree: Worktree
    history: History
    signer: Signer
    limits: CommitLimits
    head: str
    base: str

    async def artifacts(self, commits: list[str]) -> list[Artifact]:
        """Return the artifacts that any of the commits adds."""
        found: dict[Artifact, None] = {}
        for commit in commits:
            _, change = await self._change(commit)
            found |= dict.fromkeys(await trio.to_thread.run_sync(find_artifacts, change, self.limits))
        return list(found)

    async def corrected(self, scan: SecretScan) -> set[Version]:
        """Return the versions of files that are an artifact or hold a secret, and that the head no longer has."""
        earlier = [commit for commit in await self.signer.unpublished(self.head, self.base) if commit != self.head]
        if not earlier:
            return set()
        final = await self.worktree.tree(self.head)
        found: set[Version] = set()
        for commit in earlier:
            written, change = await self._change(commit)
            artifacts = await trio.to_thread.run_sync(find_artifacts, change, self.limits)
            offending = {path for paths in artifacts.values() for path in paths}
            for path, entry in written.items():
                if final.get(path) == entry:
                    continue
                if path in offending or await scan.in_file(os.fsdecode(path), entry.object_id.decode()):
                    found.add((path, entry))
        return found

    async def rewrite(self, versions: Collection[Version]) -> str:
        """Put what the head has in the place of these versions. Return the new head, whose files are the same."""
        final = await self.worktree.tree(self.head)
        rewritten: dict[str, str] = {}
        for name in await self.signer.unpublished(self.head, self.base):
            commit = await self.history.commit(name)
            entries = await self.worktree.tree(name)
            changes: dict[bytes, list[Entry]] = {path: [] for path, entry in versions if entries.get(path) == entry}
            for path in changes.keys() & final.keys():
                changes[path] = [final[path]]
            parents = [rewritten.get(parent, parent) for parent in commit.parents]
            if not changes and parents == commit.parents:
                continue
            tree = await self._tree_with(name, changes)
            if len(parents) == 1 and tree == await self.history.tree(parents[0]):
                rewritten[name] = parents[0]  # it only added or removed what is now gone
            else:
                rewritten[name] = await self.signer.recreate(commit, tree, parents, commit.message)
        head = rewritten[self.head]
        reason = f"{REFLOG_ACTION}: rewrite"
        await self.worktree.git.run(self.worktree.path, "update-ref", "-m", reason, "HEAD", head, self.head)
        return head

    async def _tree_with(self, commit: str, changes: dict[bytes, list[Entry]]) -> str:
        with self.worktree.scratch_index() as env:
            await self.worktree.git.run(self.worktree.path, "read-tree", commit, env=env)
            await self.worktree.set_entries(changes, env=env)
            return await self.worktree.git.output(self.worktree.path, "write-tree", "--missing-ok", env=env)

    async def _change(self, sha: str) -> tuple[Tree, Change]:
        """Return the files that a commit has and neither its parents nor the base have, and what that amounts to."""
        commit = await self.history.commit(sha)
        tree, *earlier = await self.worktree.trees(sha, *commit.parents, self.base)
        written = {
            path: entry
            for path, entry in tree.items()
            if entry.mode != GITLINK and all(entry != each.get(path) for each in earlier)
        }
        known = {entry.object_id for each in earlier for entry in each.values()}
        sizes = await self._sizes(written)
        sizes |= {path: 0 for path, entry in written.items() if entry.object_id in known}  # it was only moved
        for path in await self.worktree.in_lfs(written):
            if sizes[path] < LFS_POINTER_BYTES:
                del sizes[path]
        before = {path for each in earlier for path in each}
        return written, Change(sizes, before, earlier[0].keys() - tree.keys())

    async def _sizes(self, tree: Tree) -> dict[bytes, int]:
        blobs = b"".join(entry.object_id + b"\n" for entry in tree.values())
        listing = await self.worktree.git.output_bytes(
            self.worktree.path, "cat-file", "--batch-check=%(objectsize)", stdin=blobs
        )
        return dict(zip(tree, map(int, listing.split()), strict=True))
