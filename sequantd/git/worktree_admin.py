"""Adds and removes a repository's worktrees."""

import os
import shutil
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.git import git_crypt
from sequantd.git.checkout import Checkout
from sequantd.git.errors import FATAL, raise_for_failure
from sequantd.git.left_out import split_paths


async def remove_half_made(checkout: Checkout, worktrees_dir: Path) -> None:
    """Remove what a killed `git worktree add` of ours has left. It holds no work, and can fail every fetch."""
    async with checkout.git.lock(checkout.common_dir):
        for lock in checkout.common_dir.glob("worktrees/*/locked"):
            record = lock.parent
            pointer = ""
            if (record / "gitdir").exists():
                pointer = (record / "gitdir").read_text().strip()
            if pointer:
                path = (record / pointer).resolve().parent
                is_ours = path.parent == worktrees_dir
            else:  # git had not yet written where the worktree is
                path = worktrees_dir / record.name
                is_ours = path.exists()
            if is_ours and lock.read_text().strip() == "initializing":
                await trio.to_thread.run_sync(partial(shutil.rmtree, path, ignore_errors=True))
                shutil.rmtree(record)


async def ensure_worktree(checkout: Checkout, path: Path, branch: str, start: str) -> bool:
    """Have a worktree of `branch` at `path`, creating the branch at `start` if need be. Return whether it is new."""
    async with checkout.git.lock(checkout.common_dir):
        worktrees = await _list(checkout)
        if path in worktrees:
            if path.exists():
                return False
            await _remove(checkout, path)  # deleted by hand, and only git's record of it is left
        if path.exists() and any(path.iterdir()):
            message = "The worktree's directory exists, but git does not know it."
            raise StepError("environment", message, f"Move {path} away")
        _require_unused(branch, {other: name for other, name in worktrees.items() if other != path})
        if await checkout.branch_tip(branch):
            await _add(checkout, path, branch)
        else:
            await _add(checkout, path, start, "--no-track", "-b", branch)
    return True


async def is_worktree_of(checkout: Checkout, path: Path, branch: str) -> bool:
    """Return whether `path` is a worktree of the branch, and not one that the user works in."""
    worktrees = await _list(checkout)
    main_worktree = next(iter(worktrees))
    if path in (main_worktree, checkout.root) or not path.is_dir():
        return False
    return worktrees.get(path) == branch


async def worktree_of(checkout: Checkout, branch: str) -> Path | None:
    """Return the worktree in which a branch is checked out."""
    worktrees = await _list(checkout)
    return next((path for path, checked_out in worktrees.items() if checked_out == branch), None)


async def require_unused(checkout: Checkout, branch: str, except_in: Path) -> None:
    """Fail if a branch is checked out in any worktree but one."""
    worktrees = await _list(checkout)
    worktrees.pop(except_in, None)
    _require_unused(branch, worktrees)


async def remove_worktree(checkout: Checkout, path: Path) -> None:
    async with checkout.git.lock(checkout.common_dir):
        if path in await _list(checkout):
            await _remove(checkout, path)


async def delete_branch(checkout: Checkout, branch: str) -> None:
    """Delete a branch that no worktree is on. `git branch -D` would also rewrite the user's config."""
    async with checkout.git.lock(checkout.common_dir):
        _require_unused(branch, await _list(checkout))
        await checkout.git.run(checkout.root, "update-ref", "-d", f"refs/heads/{branch}")


async def add_scratch_worktree(checkout: Checkout, path: Path, commit: str) -> None:
    """Make a worktree that holds nobody's work, in place of whatever is at its path."""
    await remove_scratch_worktree(checkout, path)
    async with checkout.git.lock(checkout.common_dir):
        await _add(checkout, path, commit, "--detach")


async def remove_scratch_worktree(checkout: Checkout, path: Path) -> None:
    # Its files go first, and without the lock, since other issues need not wait for a `node_modules` to be deleted.
    await trio.to_thread.run_sync(lambda: shutil.rmtree(path, ignore_errors=True))
    await remove_worktree(checkout, path)


def set_aside(scratch: Path) -> Path:
    """Have git forget a scratch worktree, and free its name at once. Return its new path."""
    with suppress(OSError):
        record = scratch / (scratch / ".git").read_text().removeprefix("gitdir: ").strip()
        if (record / (record / "gitdir").read_text().strip()).resolve().parent == scratch:
            shutil.rmtree(record)
    return scratch.rename(scratch.with_name(f"old-{scratch.name}"))


async def copy_in(
    checkout: Checkout,
    worktree: Path,
    paths: tuple[str, ...],
    overwrite: Container[bytes] = (),
    skip: Iterable[bytes] = (),
) -> list[bytes]:
    """Copy the checkout's untracked files under `paths` that the worktree lacks, and return their names."""

    def copy(names: list[bytes]) -> list[bytes]:
        copied = []
        for name in names:
            source = checkout.root / os.fsdecode(name)
            target = worktree / os.fsdecode(name)
            inside = target.parent.resolve().is_relative_to(worktree.resolve())  # an agent may have left a link
            if source.is_file() and inside and (name in overwrite or not os.path.lexists(target)):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)
                copied.append(name)
        return copied

    present = [f":(literal){path}" for path in paths if (checkout.root / path).exists()]
    if not present:
        return []
    listing = await checkout.git.output_bytes(checkout.root, "ls-files", "-z", "--others", "--", *present)
    return await trio.to_thread.run_sync(copy, sorted(split_paths(listing).difference(skip)))


def _require_unused(branch: str, worktrees: dict[Path, str | None]) -> None:
    for path, checked_out in worktrees.items():
        if checked_out == branch:
            message = f"The branch {branch} is checked out in another worktree."
            raise StepError("environment", message, f"Switch {path} to another branch")


async def _add(checkout: Checkout, path: Path, commit: str, *options: str) -> None:
    """Add a worktree. It is no failure if only its post-checkout hook fails, as one may before setup."""
    command = ("worktree", "add", "-q", *options, str(path), commit)
    done = await checkout.git.run(checkout.root, *command, check=False, config=git_crypt.checkout_config(checkout.git))
    was_killed = done.returncode < 0 or done.returncode > FATAL
    if was_killed or not (path / ".git").is_file():
        raise_for_failure(done, "git could not make the worktree", "environment", checkout.root)
    git_crypt.link_keys(checkout.git, path)


async def _list(checkout: Checkout) -> dict[Path, str | None]:
    """Return the branch of each worktree, beginning with the main one."""
    listing = await checkout.git.output(checkout.root, "worktree", "list", "--porcelain")
    worktrees: dict[Path, str | None] = {}
    for block in listing.strip().split("\n\n"):
        first, *attributes = block.splitlines()
        path = Path(first.removeprefix("worktree "))
        worktrees[path] = None
        for line in attributes:
            if line.startswith("branch refs/heads/"):
                worktrees[path] = line.removeprefix("branch refs/heads/")
    return worktrees


async def _remove(checkout: Checkout, path: Path) -> None:
    # git refuses a directory that lacks its `.git` file, as a half-removed one may, or that has submodules.
    await trio.to_thread.run_sync(lambda: shutil.rmtree(path, ignore_errors=True))
    await checkout.git.run(checkout.root, "worktree", "remove", "--force", "--force", str(path), check=False)
