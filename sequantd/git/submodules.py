"""A worktree's submodules, which git leaves empty when it adds one, and stale when it moves one."""

import os
from contextlib import suppress
from pathlib import Path

from sequantd.errors import StepError
from sequantd.git.command import Git
from sequantd.git.errors import raise_for_failure


async def bring_in_step(git: Git, worktree: Path, base: str) -> None:
    """Those that the user's checkout has, or all if it has none. `--init` would write to the user's config."""
    if (worktree / ".gitmodules").is_file():
        await _require_ours(git, worktree, worktree, git.own_dir(worktree))
        if (
            git.sandbox
            and await git.output_or_none(worktree, "diff", "--quiet", "--no-ext-diff", base, "--", ".gitmodules") is None
        ):
            return  # an agent could have any repository fetched for it that the user may read
        chosen = await git.output_or_none(worktree, "config", "--local", "--get-regexp", r"^submodule\.(active|.*\.url)$")
        everything = [] if chosen else ["submodule.active=."]
        done = await git.run(worktree, "submodule", "update", "-q", config=everything, check=False)
        raise_for_failure(done, "git could not fetch a submodule", "environment", no_hook=True)
        nested = ("submodule", "foreach", "-q", "git submodule update -q --init --recursive")
        raise_for_failure(await git.run(worktree, *nested, config=everything, check=False), "git could not fetch a submodule", "environment")


async def edited(git: Git, worktree: Path, *, new_commits_too: bool = False) -> list[str]:
    """The submodules that hold changes, which no commit of this repository can carry."""
    await _require_ours(git, worktree, worktree, git.own_dir(worktree))
    if not (worktree / ".gitmodules").is_file():
        return []
    ignored = "none" if new_commits_too else "untracked"
    listed = await git.output(worktree, "status", "--porcelain=v2", "-z", "--no-renames", f"--ignore-submodules={ignored}")
    changes = (line.split(" ", 8) for line in listed.split("\0") if line.startswith("1 "))
    return [change[8] for change in changes if change[2][0] == "S" and (new_commits_too or change[2][2] == "M")]


async def _require_ours(git: Git, worktree: Path, directory: Path, git_dir: Path) -> None:
    """git obeys the config of whatever repository it finds in a submodule's place."""
    listed = await git.output(worktree, "ls-files", "-z", "--stage", env={"GIT_INDEX_FILE": str(git_dir / "index")})
    for entry in (entry for entry in listed.split("\0") if entry.startswith("160000")):
        place = directory / entry.partition("\t")[2]
        if os.path.lexists(place / ".git"):
            if not is_ours(place, git_dir):
                message = f"The submodule {place.relative_to(worktree)} was replaced by another repository."
                raise StepError("environment", message, f"Move {place} away")
            await _require_ours(git, worktree, place, _git_dir_of(place))


def is_ours(place: Path, git_dir: Path) -> bool:
    """Whether a directory is a submodule whose repository is kept in `git_dir`, where no sandbox can write."""
    return _git_dir_of(place).is_relative_to(git_dir.resolve() / "modules")


def _git_dir_of(place: Path) -> Path:
    pointer = place / ".git"
    with suppress(OSError, ValueError):
        if pointer.is_file():
            return (place / pointer.read_text().removeprefix("gitdir: ").strip()).resolve()
    return pointer
