"""A worktree's submodules, which git leaves empty when it adds one, and stale when it moves one."""

from pathlib import Path

from sequantd.git.command import Git
from sequantd.git.remote import check


async def bring_in_step(git: Git, worktree: Path) -> None:
    """Those that the user's checkout has, or all if it has none. `--init` would write to the user's config."""
    if (worktree / ".gitmodules").is_file():
        chosen = await git.ask(worktree, "config", "--local", "--get-regexp", r"^submodule\.(active|.*\.url)$")
        everything = [] if chosen else ["submodule.active=."]
        done = await git.attempt(worktree, "submodule", "update", "-q", config=everything)
        check(done, "git could not fetch a submodule", "environment", no_hook=True)
        nested = ("submodule", "foreach", "-q", "git submodule update -q --init --recursive")
        check(await git.attempt(worktree, *nested, config=everything), "git could not fetch a submodule", "environment")


async def edited(git: Git, worktree: Path, *, new_commits_too: bool = False) -> list[str]:
    """The submodules that hold changes, which no commit of this repository can carry."""
    if not (worktree / ".gitmodules").is_file():
        return []
    ignored = "none" if new_commits_too else "untracked"
    listed = await git.run(worktree, "status", "--porcelain=v2", "-z", "--no-renames", f"--ignore-submodules={ignored}")
    changes = (line.split(" ", 8) for line in listed.split("\0") if line.startswith("1 "))
    return [change[8] for change in changes if change[2][0] == "S" and (new_commits_too or change[2][2] == "M")]
