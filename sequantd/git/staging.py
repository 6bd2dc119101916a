"""Staging what a writing phase changed: what the agent staged itself, and every other file that it wrote."""

import os
from collections.abc import Collection
from dataclasses import dataclass

import trio

from sequantd.git import submodules
from sequantd.git.artifacts import Change, find_artifacts
from sequantd.git.entries import GITLINK, Index, Tree
from sequantd.git.files import Files
from sequantd.git.left_out import split_paths
from sequantd.workflow.artifacts import Artifact
from sequantd.workflow.options import CommitLimits


@dataclass(frozen=True)
class Staged:
    head: str
    tree: str
    artifacts: tuple[Artifact, ...] = ()  # what stands in the way of a commit. Its files stay in the worktree


async def stage(files: Files, since: str, base: str, limits: CommitLimits) -> Staged:
    """Stage what has changed after the commit `since`. `base` is the newest commit of the base that the work holds."""
    old_tree = await files.tree(since)
    base_tree = await files.tree(base)
    await _reveal_hidden_edits(files)
    await _unstage_copies(files, since, old_tree, base_tree)
    await _unstage_nested_repositories(files, old_tree | base_tree)

    index = await files.index()
    files.left_out.remove_untracked(await files.left_out.edited() | index.keys())
    untracked = await files.list_files("--others", "--exclude-standard")
    left_out = untracked & files.left_out.paths
    left_out |= await _untracked_on_purpose(files, untracked, old_tree)
    nested = {path for path in untracked - left_out if path.endswith(b"/")}
    unstaged = await files.list_files("--modified") | set(map(os.fsencode, await files.unmerged()))
    unstaged |= untracked - left_out - nested

    change = await _change(files, index, unstaged, old_tree, base_tree)
    found = await trio.to_thread.run_sync(find_artifacts, change, limits)
    held_back = {path for paths in found.values() for path in paths if path not in change.before}
    await files.update_index(unstaged - held_back, "--add", "--remove", "--replace")
    await _unstage_unless_ignored(files, held_back & index.keys())

    # git skips a name such as `.GIT/x` with no more than a warning.
    refused = await files.list_files("--others", "--exclude-standard") - left_out - nested - held_back
    files.left_out.set_held_back(held_back | nested | refused)
    artifacts = (
        *(Artifact("repository", os.fsdecode(path)) for path in sorted(nested)),
        *(Artifact("name", os.fsdecode(path)) for path in sorted(refused)),
        *found,
    )
    return Staged(await files.head(), await files.git.run(files.path, "write-tree"), artifacts)


async def _reveal_hidden_edits(files: Files) -> None:
    """Clear the flags with which git overlooks edits to a file that is there."""
    flagged = {line[2:] for line in await files.list_files("-v") if line[:1] == b"S" or line[:1].islower()}
    present = {path for path in flagged if os.path.lexists(files.place(path))}
    await files.update_index(present, "--no-assume-unchanged")
    await files.update_index(present, "--no-skip-worktree")


async def _unstage_copies(files: Files, since: str, old_tree: Tree, base_tree: Tree) -> None:
    """Keep `copy` files out, even if the agent staged or committed them. One that the base now tracks is no copy."""
    files.left_out.remove_copied(base_tree.keys() & await files.tracked())
    copies = files.left_out.copied - old_tree.keys()
    if not copies:
        return
    log = await files.git.raw(files.path, "log", "-z", "--format=", "--name-only", "--no-renames", f"{since}..HEAD")
    if copies & split_paths(log):
        # The agent's changes stay, but not in commits that hold a secret.
        await files.git.run(files.path, "reset", "-q", "--soft", since)
    await files.update_index(copies, "--force-remove")


async def _unstage_nested_repositories(files: Files, known: Tree) -> None:
    """git would take such a repository for a submodule, and from then on obey its config."""
    index = await files.index()
    links = {path for path, entries in index.items() if entries[0].mode == GITLINK}
    new_links = {path for path in links if path not in known or known[path].mode != GITLINK}
    nested = {path for path in new_links if not submodules.is_ours(files.place(path), files.git_dir)}
    nested |= files.repositories_among(await files.list_files("--modified") - links)
    await files.update_index(nested, "--force-remove")


async def _untracked_on_purpose(files: Files, untracked: set[bytes], old_tree: Tree) -> set[bytes]:
    """The files that `git rm --cached` left behind.

    One with other content was written anew, as after `git mv a b` with a new `a`, and so is part of the change.
    """
    removed = {path: [old_tree[path]] for path in untracked & old_tree.keys()}
    if not removed:
        return set()
    with files.scratch_index() as env:
        await files.set_entries(removed, env=env)
        return removed.keys() - await files.list_files("--modified", env=env)


async def _change(files: Files, index: Index, unstaged: set[bytes], old_tree: Tree, base_tree: Tree) -> Change:
    """What the commit would do if all were staged. It is read from the files, so that no artifact is stored in git."""
    staged = {path for path, entries in index.items() if entries[0] not in (old_tree.get(path), base_tree.get(path))}
    in_lfs = await files.in_lfs(staged | unstaged)

    def measure() -> Change:
        present = {path for path in staged | unstaged if os.path.lexists(files.place(path))}
        deleted = (old_tree.keys() - index.keys()) | (unstaged - present)
        sizes = {path: files.place(path).lstat().st_size for path in present - in_lfs}
        return Change(sizes, old_tree.keys() | base_tree.keys(), deleted)

    return await trio.to_thread.run_sync(measure)


async def _unstage_unless_ignored(files: Files, paths: Collection[bytes]) -> None:
    """After `git add -A`, a line in `.gitignore` is then enough. A forced one stays, in case it is allowed."""
    if paths:
        forced = await files.list_files("--cached", "--ignored", "--exclude-standard")
        await files.update_index(set(paths) - forced, "--force-remove")
