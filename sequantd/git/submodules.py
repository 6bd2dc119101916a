"""Updates and inspects submodules, which git leaves empty in a new worktree, and stale when HEAD moves."""

import os
from contextlib import suppress
from pathlib import Path

from sequantd.errors import StepError
from sequantd.git.command import Git
from sequantd.git.entries import GITLINK
from sequantd.git.errors import raise_for_failure


async def update_submodules(git: Git, worktree: Path, base: str) -> None:
    """Update the submodules that the user's checkout has, or all of them if it has none."""
    if not (worktree / ".gitmodules").is_file():
        return
    await _require_ours(git, worktree, worktree, git.own_dir(worktree))
    if git.sandbox:
        diff = await git.run(worktree, "diff", "--quiet", "--no-ext-diff", base, "--", ".gitmodules", check=False)
        if diff.returncode:
            return  # an agent could have any repository fetched for it that the user may read
    config = []
    if not await git.output_or_none(worktree, "config", "--local", "--get-regexp", r"^submodule\.(active|.*\.url)$"):
        config.append("submodule.active=.")  # `--init` would write to the user's config

    failed = "git could not fetch a submodule"
    done = await git.run(worktree, "submodule", "update", "-q", config=config, check=False)
    raise_for_failure(done, failed, "environment", worktree, no_hook=True)
    update_nested = ("submodule", "foreach", "-q", "git submodule update -q --init --recursive")
    done = await git.run(worktree, *update_nested, config=config, check=False)
    raise_for_failure(done, failed, "environment", worktree)


async def edited(git: Git, worktree: Path, *, new_commits_too: bool = False) -> list[str]:
    """Return the submodules whose tracked files are changed, which no commit of this repository can carry.

    With `new_commits_too`, a submodule that has new commits or untracked files counts as well.
    """
    await _require_ours(git, worktree, worktree, git.own_dir(worktree))
    if not (worktree / ".gitmodules").is_file():
        return []
    ignore = "--ignore-submodules=untracked"
    if new_commits_too:
        ignore = "--ignore-submodules=none"
    listing = await git.output(worktree, "status", "--porcelain=v2", "-z", "--no-renames", ignore)
    found = []
    for line in listing.split("\0"):
        if line.startswith("1 "):
            _, _, flags, *_, path = line.split(" ", 8)  # a submodule's flags are S, then C, M and U where they apply
            if flags.startswith("S") and (new_commits_too or "M" in flags):
                found.append(path)
    return found


async def _require_ours(git: Git, worktree: Path, directory: Path, git_dir: Path) -> None:
    """Fail if another repository has taken a submodule's place, at any depth. git would obey its config."""
    listing = await git.output(worktree, "ls-files", "-z", "--stage", env={"GIT_INDEX_FILE": str(git_dir / "index")})
    for entry in listing.split("\0"):
        if not entry.startswith(GITLINK.decode()):
            continue
        submodule = directory / entry.partition("\t")[2]
        if not os.path.lexists(submodule / ".git"):
            continue
        if not is_ours(submodule, git_dir):
            message = f"The submodule {submodule.relative_to(worktree)} was replaced by another repository."
            raise StepError("environment", message, f"Move {submodule} away")
        await _require_ours(git, worktree, submodule, _git_dir_of(submodule))


def is_ours(directory: Path, git_dir: Path) -> bool:
    """Return whether a directory is a submodule whose repository is kept in `git_dir`, where no sandbox can write."""
    return _git_dir_of(directory).is_relative_to(git_dir.resolve() / "modules")


def _git_dir_of(directory: Path) -> Path:
    pointer = directory / ".git"
    with suppress(OSError, ValueError):
        if pointer.is_file():
            return (directory / pointer.read_text().removeprefix("gitdir: ").strip()).resolve()
    return pointer
