"""Staging what a writing phase changed: what the agent staged itself, and every other file that it wrote."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.git import submodules
from sequantd.git.artifacts import Change, directories_above, find_artifacts
from sequantd.git.displaced import Displaced
from sequantd.git.entries import EXECUTABLE, GITLINK, REGULAR, Index, Tree
from sequantd.git.left_out import split_paths
from sequantd.git.unsaved import move_files
from sequantd.git.worktree import Worktree
from sequantd.model.artifacts import MEGABYTE, Artifact
from sequantd.model.options import CommitLimits

CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)


@dataclass(frozen=True)
class Staged:
    head: str
    tree: str  # empty while there are conflicts
    artifacts: tuple[Artifact, ...] = ()  # what stands in the way of a commit. Its files stay in the worktree


async def stage(files: Worktree, since: str, base: str, limits: CommitLimits, offered: str | None = None) -> Staged:
    """Stage what has changed after the commit `since`.

    `base` is the newest commit of the base that the work holds. `offered` is the tree that a hook last rejected.
    """
    old_tree = await files.tree(since)
    base_tree = await files.tree(base)
    await _reveal_hidden_edits(files)
    await _unstage_copies(files, since, old_tree, base_tree)
    await _unstage_nested_repositories(files, old_tree | base_tree)
    await _move_withdrawn_files_away(files, since, base, offered, old_tree)

    index = await files.index()
    _apply_staged_modes(files, index, old_tree)
    files.left_out.remove_untracked(await files.left_out.edited())
    untracked = await files.list_files("--others", "--exclude-standard")
    left_out = untracked & files.left_out.paths
    left_out |= await _unchanged_from(files, old_tree, untracked)  # which `git rm --cached` left behind
    nested, in_nested = _nested_repositories(files, untracked - left_out, index)
    unmerged = set(map(os.fsencode, await files.unmerged()))
    conflicts = set() if files.operation() else {path for path in unmerged if _has_markers(files.place(path))}
    unstaged = (await files.list_files("--modified") | unmerged) - conflicts
    unstaged |= untracked - left_out - in_nested

    change = await _change(files, index, unstaged, old_tree, base_tree, limits)
    found = await trio.to_thread.run_sync(find_artifacts, change, limits)
    held_back = {path for paths in found.values() for path in paths if path not in change.before}
    # These were there before the agent, whose `git add -A` swept them in. They are not its to delete.
    swept_in = held_back & files.left_out.untracked
    if swept_in:
        await files.update_index(swept_in, "--force-remove")
        return await stage(files, since, base, limits)
    files.left_out.remove_untracked(index)
    files.left_out.set_held_back(held_back)  # first, or after a crash they would look withdrawn by the agent
    await files.update_index(unstaged - held_back, "--add", "--remove", "--replace")
    await _unstage_unless_ignored(files, held_back & index.keys())

    # git skips a name such as `.GIT/x` with no more than a warning.
    refused = await files.list_files("--others", "--exclude-standard") - left_out - in_nested - held_back
    files.left_out.set_held_back(held_back | in_nested | refused)
    artifacts = (
        *(Artifact("repository", os.fsdecode(path)) for path in sorted(nested)),
        *(Artifact("name", os.fsdecode(path)) for path in sorted(refused)),
        *(Artifact("conflict", os.fsdecode(path)) for path in sorted(conflicts)),
        *found,
    )
    tree = "" if conflicts else await files.git.run(files.path, "write-tree")
    return Staged(await files.head(), tree, artifacts)


async def _reveal_hidden_edits(files: Worktree) -> None:
    """Clear the flags with which git overlooks edits to a file that is there."""
    flagged = {line[2:] for line in await files.list_files("-v") if line[:1] == b"S" or line[:1].islower()}
    present = {path for path in flagged if os.path.lexists(files.place(path))}
    await files.update_index(present, "--no-assume-unchanged")
    await files.update_index(present, "--no-skip-worktree")


async def _unstage_copies(files: Worktree, since: str, old_tree: Tree, base_tree: Tree) -> None:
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


async def _unstage_nested_repositories(files: Worktree, known: Tree) -> None:
    """git would take such a repository for a submodule, and from then on obey its config."""
    index = await files.index()
    links = {path for path, entries in index.items() if entries[0].mode == GITLINK}
    new_links = {path for path in links if path not in known or known[path].mode != GITLINK}
    nested = {path for path in new_links if not submodules.is_ours(files.place(path), files.git_dir)}
    nested |= files.repositories_among(await files.list_files("--modified") - links)
    await files.update_index(nested, "--force-remove")


async def _move_withdrawn_files_away(
    files: Worktree, since: str, base: str, offered: str | None, old_tree: Tree
) -> None:
    """Move the new files that the agent took out with `git rm --cached`, after it committed them or a hook saw them.

    Left in the worktree, they could make a check pass that fails on the commit.
    """
    versions = (await files.git.run(files.path, "rev-list", "HEAD", "--not", since, base, "--")).split()
    # After `git reset`, everything is unstaged, and nothing was singled out.
    if offered and await files.git.raw(files.path, "diff-index", "--cached", "--name-only", "HEAD", "--"):
        versions.append(offered)
    for version in versions:
        untracked = await files.list_files("--others", "--exclude-standard") - old_tree.keys()
        untracked -= files.left_out.paths | files.left_out.held_back  # which it was the daemon that unstaged
        withdrawn = await _unchanged_from(files, await files.tree(version), untracked)
        move_files(map(os.fsdecode, withdrawn), files.path, Displaced(files).directory)


async def _unchanged_from(files: Worktree, tree: Tree, untracked: set[bytes]) -> set[bytes]:
    """Those of the untracked files that a tree has as they are.

    One with other content was written anew, as after `git mv a b` with a new `a`, and so is part of the change.
    """
    removed = {path: [tree[path]] for path in untracked & tree.keys()}
    if not removed:
        return set()
    with files.scratch_index() as env:
        await files.set_entries(removed, env=env)
        return removed.keys() - await files.list_files("--modified", env=env)


def _apply_staged_modes(files: Worktree, index: Index, old_tree: Tree) -> None:
    """`git add --chmod` changes only the index, and staging the file again would undo that."""
    for path, (entry, *_) in index.items():
        old_mode = old_tree[path].mode if path in old_tree else REGULAR
        if {entry.mode, old_mode} != {REGULAR, EXECUTABLE}:
            continue
        place = files.place(path)
        if place.is_file() and place.resolve() == files.path.resolve() / os.fsdecode(path):  # and through no link
            mode = place.stat().st_mode
            place.chmod(mode | 0o111 if entry.mode == EXECUTABLE else mode & ~0o111)


def _nested_repositories(files: Worktree, untracked: set[bytes], index: Index) -> tuple[set[bytes], set[bytes]]:
    """The new directories that have a `.git`, and the untracked paths that belong to them.

    git lists a repository as one path. But it lists each file of a submodule or a worktree that was added in the
    sandbox, whose `.git` names a directory that is gone.
    """
    directories = files.repositories_among({directory for path in untracked for directory in directories_above(path)})
    if directories:
        directories -= {directory for path in index for directory in directories_above(path)}
    inside = {path for path in untracked if not directories.isdisjoint(directories_above(path))}
    return {directory + b"/" for directory in directories}, inside


def _has_markers(place: Path) -> bool:
    return place.is_file() and not place.is_symlink() and CONFLICT_MARKER.search(place.read_bytes()) is not None


async def _change(
    files: Worktree, index: Index, unstaged: set[bytes], old_tree: Tree, base_tree: Tree, limits: CommitLimits
) -> Change:
    """What the commit would do if all were staged. It is read from the files, so that no artifact is stored in git."""
    staged = {path for path, entries in index.items() if entries[0] not in (old_tree.get(path), base_tree.get(path))}
    in_lfs = await files.in_lfs(staged | unstaged)

    def measure() -> dict[bytes, int]:
        present = (path for path in staged | unstaged if os.path.lexists(files.place(path)))
        return {path: files.place(path).lstat().st_size for path in present}

    sizes = await trio.to_thread.run_sync(measure)
    deleted = (old_tree.keys() - index.keys()) | (unstaged - sizes.keys())
    sizes = {path: size for path, size in sizes.items() if path not in in_lfs}
    moved_from = {old_tree[path].object_id.decode() for path in deleted & old_tree.keys()}
    for path in [path for path, size in sizes.items() if moved_from and size > limits.max_file_mb * MEGABYTE]:
        if await files.git.ask(files.path, "hash-object", "--", os.fsdecode(path)) in moved_from:
            sizes[path] = 0  # the repository has it already
    return Change(sizes, old_tree.keys() | base_tree.keys(), deleted)


async def _unstage_unless_ignored(files: Worktree, paths: Collection[bytes]) -> None:
    """After `git add -A`, a line in `.gitignore` is then enough. A forced one stays, in case it is allowed."""
    if paths:
        forced = await files.list_files("--cached", "--ignored", "--exclude-standard")
        await files.update_index(set(paths) - forced, "--force-remove")
