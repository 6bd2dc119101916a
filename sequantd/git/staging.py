"""Stages what a writing phase changed: what the agent staged itself, and every other file that it wrote."""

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
from sequantd.git.worktree import Worktree, move_files
from sequantd.model.artifacts import MEGABYTE, Artifact
from sequantd.model.options import CommitLimits

CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)


@dataclass(frozen=True)
class Staged:
    """What is ready to be committed on top of `head`."""

    head: str
    artifacts: tuple[Artifact, ...] = ()  # what stands in the way of a commit. Its files stay in the worktree


async def stage(
    worktree: Worktree, limits: CommitLimits, *, head: str, since: str, base: str, rejected_tree: str | None = None
) -> Staged:
    """Stage what has changed after the commit `since`, except for what does not belong in a commit.

    `head` is the worktree's commit, `base` the newest commit of the base that the work holds, and `rejected_tree` the
    tree that a hook last rejected.
    """
    old_tree, base_tree = await worktree.trees(since, base)
    index, flagged = await worktree.index()
    await _reveal_hidden_edits(worktree, flagged)

    # Take out of the index what must never be in it, even if the agent staged or committed it.
    worktree.left_out.remove_copied(base_tree.keys() & index.keys())  # a file that the base now tracks is no copy
    copies = worktree.left_out.copied - old_tree.keys()
    head = await _undo_commits_with(worktree, copies, head=head, since=since)
    modified = await worktree.list_files("--modified")
    forbidden = copies | _tracked_repositories(worktree, index, modified, old_tree | base_tree)
    forbidden |= await trio.to_thread.run_sync(_behind_links, worktree, index.keys())
    await worktree.update_index(forbidden, "--force-remove")
    index = {path: entries for path, entries in index.items() if path not in forbidden}
    modified -= forbidden

    versions = await _earlier_versions(worktree, head=head, since=since, base=base, rejected_tree=rejected_tree)
    await _move_withdrawn_files_away(worktree, versions, old_tree)
    _apply_staged_modes(worktree, index, old_tree)

    # Find what is still to be staged.
    worktree.left_out.remove_untracked(await worktree.left_out.edited())
    untracked = await worktree.untracked()
    left_out = untracked & worktree.left_out.paths
    left_out |= await _unchanged_from(worktree, old_tree, untracked)  # which `git rm --cached` left behind
    nested, in_nested = _untracked_repositories(worktree, untracked - left_out, index)
    unmerged = {path for path, entries in index.items() if entries[0].stage != b"0"}
    conflicts = set()
    if not worktree.operation():
        conflicts = {path for path in unmerged if _has_markers(worktree.full_path(path))}
    unstaged = (modified | unmerged) - conflicts
    unstaged |= untracked - left_out - in_nested

    # Stage it, but hold back the artifacts.
    change = await _change(worktree, index, unstaged, old_tree=old_tree, base_tree=base_tree, limits=limits)
    found = await trio.to_thread.run_sync(find_artifacts, change, limits)
    held_back = {path for paths in found.values() for path in paths if path not in change.before}
    # These were there before the agent, whose `git add -A` staged them. They are not its to delete.
    not_the_agents = held_back & worktree.left_out.untracked
    if not_the_agents:
        await worktree.update_index(not_the_agents, "--force-remove")
        return await stage(worktree, limits, head=head, since=since, base=base)
    worktree.left_out.remove_untracked(index)
    worktree.left_out.set_held_back(held_back)  # first, or after a crash they would look withdrawn by the agent
    await worktree.update_index(unstaged - held_back, "--add", "--remove", "--replace")
    await _unstage_unless_ignored(worktree, held_back & index.keys())

    # git skips a name such as `.GIT/x` with no more than a warning.
    refused = await worktree.untracked() - left_out - in_nested - held_back
    worktree.left_out.set_held_back(held_back | in_nested | refused)
    artifacts = [Artifact("repository", os.fsdecode(path)) for path in sorted(nested)]
    artifacts += [Artifact("name", os.fsdecode(path)) for path in sorted(refused)]
    artifacts += [Artifact("conflict", os.fsdecode(path)) for path in sorted(conflicts)]
    artifacts += found
    return Staged(head, tuple(artifacts))


async def _reveal_hidden_edits(worktree: Worktree, flagged: set[bytes]) -> None:
    """Clear the flags with which git overlooks edits to a file that is there."""
    present = {path for path in flagged if os.path.lexists(worktree.full_path(path))}
    await worktree.update_index(present, "--no-assume-unchanged")
    await worktree.update_index(present, "--no-skip-worktree")


def _behind_links(worktree: Worktree, paths: Collection[bytes]) -> set[bytes]:
    """Return the paths whose directory a symbolic link has replaced. They are gone, and git refuses to look at them."""
    directories = {directory for path in paths for directory in directories_above(path)}
    links = tuple(name + b"/" for name in directories if worktree.full_path(name).is_symlink())
    return {path for path in paths if path.startswith(links)}


async def _undo_commits_with(worktree: Worktree, copies: set[bytes], *, head: str, since: str) -> str:
    """Undo the agent's commits if one holds a `copy` file, which may be secret. Their changes stay. Return the head."""
    if copies and copies & await worktree.paths_in_commits(since):
        await worktree.git.run(worktree.path, "reset", "-q", "--soft", since)
        return since
    return head


def _tracked_repositories(worktree: Worktree, index: Index, modified: set[bytes], known: Tree) -> set[bytes]:
    """Return the nested repositories in the index. git would take one for a submodule, and then obey its config."""
    links = {path for path, entries in index.items() if entries[0].mode == GITLINK}
    new_links = {path for path in links if path not in known or known[path].mode != GITLINK}
    nested = {path for path in new_links if not submodules.is_ours(worktree.full_path(path), worktree.git_dir)}
    return nested | worktree.repositories_among(modified - links)


async def _earlier_versions(
    worktree: Worktree, *, head: str, since: str, base: str, rejected_tree: str | None
) -> list[str]:
    """Return the agent's own commits and the tree that a hook rejected: what it may have withdrawn a file from."""
    versions = []
    if head != since:
        listing = await worktree.git.output(worktree.path, "rev-list", head, "--not", since, base, "--")
        versions = listing.split()
    # After `git reset`, everything is unstaged, and nothing was singled out.
    if rejected_tree and await worktree.index_differs_from("HEAD"):
        versions.append(rejected_tree)
    return versions


async def _move_withdrawn_files_away(worktree: Worktree, versions: list[str], old_tree: Tree) -> None:
    """Move the new files that the agent took out with `git rm --cached`, after it committed them or a hook saw them.

    Left in the worktree, they could make a check pass that fails on the commit.
    """
    for version in versions:
        untracked = await worktree.untracked() - old_tree.keys()
        untracked -= worktree.left_out.paths | worktree.left_out.held_back  # which it was the daemon that unstaged
        withdrawn = await _unchanged_from(worktree, await worktree.tree(version), untracked)
        move_files(map(os.fsdecode, withdrawn), worktree.path, Displaced(worktree).directory)


async def _unchanged_from(worktree: Worktree, tree: Tree, untracked: set[bytes]) -> set[bytes]:
    """Return those of the untracked files that a tree has as they are.

    One with other content was written anew, as after `git mv a b` with a new `a`, and so is part of the change.
    """
    removed = {path: [tree[path]] for path in untracked & tree.keys()}
    if not removed:
        return set()
    with worktree.scratch_index() as env:
        await worktree.set_entries(removed, env=env)
        return removed.keys() - await worktree.list_files("--modified", env=env)


def _apply_staged_modes(worktree: Worktree, index: Index, old_tree: Tree) -> None:
    """Give files the mode that `git add --chmod` set in the index. Staging them again would otherwise undo it."""
    for path, entries in index.items():
        staged_mode = entries[0].mode
        old_mode = REGULAR
        if path in old_tree:
            old_mode = old_tree[path].mode
        if {staged_mode, old_mode} != {REGULAR, EXECUTABLE}:
            continue
        file = worktree.full_path(path)
        if not file.is_file() or file.resolve() != worktree.path.resolve() / os.fsdecode(path):
            continue  # it is gone, or behind a link
        if staged_mode == EXECUTABLE:
            file.chmod(file.stat().st_mode | 0o111)
        else:
            file.chmod(file.stat().st_mode & ~0o111)


def _untracked_repositories(worktree: Worktree, untracked: set[bytes], index: Index) -> tuple[set[bytes], set[bytes]]:
    """Return the new directories that have a `.git`, and the untracked paths that belong to them.

    git lists a repository as one path. But it lists each file of a submodule or a worktree that was added in the
    sandbox, whose `.git` names a directory that is gone.
    """
    directories = worktree.repositories_among(
        {directory for path in untracked for directory in directories_above(path)}
    )
    if directories:
        directories -= {directory for path in index for directory in directories_above(path)}
    inside = {path for path in untracked if not directories.isdisjoint(directories_above(path))}
    return {directory + b"/" for directory in directories}, inside


def _has_markers(file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and CONFLICT_MARKER.search(file.read_bytes()) is not None


async def _change(
    worktree: Worktree, index: Index, unstaged: set[bytes], *, old_tree: Tree, base_tree: Tree, limits: CommitLimits
) -> Change:
    """Return what the commit would do if all were staged. It reads the files, so that git stores no artifact."""
    staged = {path for path, entries in index.items() if entries[0] not in (old_tree.get(path), base_tree.get(path))}
    in_lfs = await worktree.in_lfs(staged | unstaged)

    def measure() -> dict[bytes, int]:
        present = (path for path in staged | unstaged if os.path.lexists(worktree.full_path(path)))
        return {path: worktree.full_path(path).lstat().st_size for path in present}

    sizes = await trio.to_thread.run_sync(measure)
    deleted = (old_tree.keys() - index.keys()) | (unstaged - sizes.keys())
    sizes = {path: size for path, size in sizes.items() if path not in in_lfs}
    moved_from = {old_tree[path].object_id.decode() for path in deleted & old_tree.keys()}
    large = [path for path, size in sizes.items() if size > limits.max_file_mb * MEGABYTE]
    for path in large:
        if (
            moved_from
            and await worktree.git.output_or_none(worktree.path, "hash-object", "--", os.fsdecode(path)) in moved_from
        ):
            sizes[path] = 0  # the repository has it already
    return Change(sizes, old_tree.keys() | base_tree.keys(), deleted)


async def _unstage_unless_ignored(worktree: Worktree, paths: Collection[bytes]) -> None:
    """Unstage artifacts, so that a line in `.gitignore` is enough to drop one after `git add -A`.

    One that was added by force stays, in case it is allowed.
    """
    if paths:
        forced = await worktree.list_files("--cached", "--ignored", "--exclude-standard")
        await worktree.update_index(set(paths) - forced, "--force-remove")
