"""Adding and removing a repository's worktrees."""

import os
import shutil
from collections.abc import AsyncIterator, Container, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.git.checkout import Checkout
from sequantd.git.errors import raise_for_failure
from sequantd.git.left_out import split_paths

REMOVE_SECONDS = 20


async def remove_half_made(checkout: Checkout, ours: Path) -> None:
    """A `git worktree add` that was killed leaves a record that can fail every fetch. Such a worktree holds no work."""
    async with checkout.git.lock(checkout.common_dir):
        for lock in checkout.common_dir.glob("worktrees/*/locked"):
            pointer = lock.with_name("gitdir")
            named = pointer.read_text().strip() if pointer.exists() else ""
            path = (lock.parent / named).resolve().parent if named else ours / lock.parent.name
            if lock.read_text().strip() == "initializing" and path.parent == ours and (named or path.exists()):
                await trio.to_thread.run_sync(shutil.rmtree, path, True)
                shutil.rmtree(lock.parent)


async def ensure_worktree(checkout: Checkout, path: Path, branch: str, start: str) -> bool:
    """Have a worktree of `branch` at `path`, making the branch at `start` if need be. True if the worktree is new."""
    async with checkout.git.lock(checkout.common_dir):
        listed = await _list(checkout)
        if path in listed:
            if path.exists():
                return False
            await _remove(checkout, path)  # deleted by hand, and only git's record of it is left
        if path.exists() and any(path.iterdir()):
            message = "The worktree's directory exists, but git does not know it."
            raise StepError("environment", message, f"Move {path} away")
        _require_unused(branch, {other: lines for other, lines in listed.items() if other != path})
        if await checkout.branch_tip(branch):
            await _add(checkout, path, branch)
        else:
            await _add(checkout, path, start, "--no-track", "-b", branch)
    return True


async def holds(checkout: Checkout, path: Path, branch: str) -> bool:
    """Whether that is a worktree of the branch, and not one that the user works in."""
    listed = list((await _list(checkout)).items())[1:]
    return path != checkout.root and path.is_dir() and f"branch refs/heads/{branch}" in dict(listed).get(path, ())


async def holder_of(checkout: Checkout, branch: str) -> Path | None:
    return next(
        (path for path, lines in (await _list(checkout)).items() if f"branch refs/heads/{branch}" in lines), None
    )


async def remove_worktree(checkout: Checkout, path: Path) -> None:
    async with checkout.git.lock(checkout.common_dir):
        if path in await _list(checkout):
            await _remove(checkout, path)


async def delete_branch(checkout: Checkout, branch: str) -> None:
    """`git branch -D` would rewrite the user's config."""
    async with checkout.git.lock(checkout.common_dir):
        _require_unused(branch, await _list(checkout))
        await checkout.git.output(checkout.root, "update-ref", "-d", f"refs/heads/{branch}")


@asynccontextmanager
async def scratch_worktree(checkout: Checkout, path: Path, commit: str) -> AsyncIterator[None]:
    """A worktree that no agent works in, and so can be thrown away."""
    lock = checkout.git.lock(checkout.common_dir)
    async with lock:
        if path in await _list(checkout):
            await _remove(checkout, path)
        await _add(checkout, path, commit, "--detach")
    try:
        yield
    finally:
        with trio.move_on_after(REMOVE_SECONDS, shield=True):
            async with lock:
                await _remove(checkout, path)


def set_aside(scratch: Path) -> Path:
    """Have git forget a scratch worktree, and free its name at once."""
    with suppress(OSError):
        record = scratch / (scratch / ".git").read_text().removeprefix("gitdir: ").strip()
        if (record / (record / "gitdir").read_text().strip()).resolve().parent == scratch:
            shutil.rmtree(record)
    return scratch.rename(scratch.with_name(f"old-{scratch.name}"))


async def copy_in(
    checkout: Checkout, worktree: Path, paths: tuple[str, ...], overwrite: Container[bytes] = (), skip: Iterable[bytes] = ()
) -> list[bytes]:
    """Copy the checkout's untracked files under `paths` that the worktree lacks, and return their names."""

    def copy(names: list[bytes]) -> list[bytes]:
        copied = []
        for name in names:
            source, target = checkout.root / os.fsdecode(name), worktree / os.fsdecode(name)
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
    listed = await checkout.git.output_bytes(checkout.root, "ls-files", "-z", "--others", "--", *present)
    return await trio.to_thread.run_sync(copy, sorted(split_paths(listed).difference(skip)))


def _require_unused(branch: str, worktrees: dict[Path, list[str]]) -> None:
    for path, lines in worktrees.items():
        if f"branch refs/heads/{branch}" in lines:
            message = f"The branch {branch} is checked out in another worktree."
            raise StepError("environment", message, f"Switch {path} to another branch")


async def _add(checkout: Checkout, path: Path, commit: str, *options: str) -> None:
    """git takes a worktree back if it fails, but not if only its post-checkout hook does, as one may before setup."""
    done = await checkout.git.run(checkout.root, "worktree", "add", "-q", *options, str(path), commit, check=False)
    if done.returncode < 0 or done.returncode > 128 or not (path / ".git").is_file():
        raise_for_failure(done, "git could not make the worktree", "environment")


async def _list(checkout: Checkout) -> dict[Path, list[str]]:
    listed = await checkout.git.output(checkout.root, "worktree", "list", "--porcelain")
    blocks = (block.splitlines() for block in listed.strip().split("\n\n"))
    return {Path(lines[0].removeprefix("worktree ")): lines for lines in blocks}


async def _remove(checkout: Checkout, path: Path) -> None:
    # git refuses a directory that lacks its `.git` file, as a half-removed one may, or that has submodules.
    await trio.to_thread.run_sync(lambda: shutil.rmtree(path, ignore_errors=True))
    await checkout.git.run(checkout.root, "worktree", "remove", "--force", "--force", str(path), check=False)
