"""The repository as a sandbox sees it: the real history, and an index and new objects that end with the command.

So git works in there, and nothing that was written to a git directory is ever read by the daemon's own git.
"""

import hashlib
import io
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dulwich.config import ConfigFile

from sequantd.errors import StepError

Mount = tuple[str, ...]  # bubblewrap's option, without the destination
REAL = Path("/run/sequantd/git")
SHARED = ("HEAD", "refs", "packed-refs", "shallow", "info", "hooks", "rr-cache")
OWN = ("HEAD", "commondir", "gitdir", "index", "sharedindex.*", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "info")
SECTIONS = {b"core", b"extensions", b"user", b"author", b"committer", b"init", b"commit", b"filter", b"diff", b"merge"}
SECTIONS |= {b"remote", b"submodule", b"branch", b"hooks", b"secrets", b"protocol", b"url"}
SIGNS_IN = re.compile(rb"token|password|sshcommand|askpass|proxy|signingkey|gpgsign|fsmonitor", re.I)
USER_INFO = re.compile(rb"(?<=://)[^/@\s]*@")


@dataclass(frozen=True)
class GitView:
    common_dir: Path
    worktree: Path
    generated_in: Path
    for_hooks: bool  # which may commit and stash, in copies of the refs

    def mounts(self, home: Path, config_home: Path) -> dict[Path, Mount]:
        common, own, real = self.common_dir, own_git_dir(self.worktree, self.common_dir), self._real
        mounts: dict[Path, Mount] = {common: ("--tmpfs",)}
        for name in SHARED:
            mounts[REAL / name if self._is_copied(name) else common / name] = real(name)
        mounts |= {REAL / "objects": real("objects"), REAL / "lfs/objects": real("lfs/objects")}
        mounts |= {path: ("--ro-bind-try", str(path)) for path in _alternates(common / "objects")}
        mounts[REAL / "config"] = generated(self.generated_in, _without_sign_ins(common / "config"))
        for path in (path for pattern in OWN for path in own.glob(pattern)):
            mounts[REAL / "own" / path.name] = ("--ro-bind-try", str(path))
        mounts[own / "modules"] = ("--ro-bind-try", str(own / "modules"))
        for config in _submodule_configs(own / "modules"):
            mounts[config] = generated(self.generated_in, _without_sign_ins(config))

        user = _without_sign_ins(config_home / "git/config") + _without_sign_ins(home / ".gitconfig")
        mounts[home / ".gitconfig"] = generated(self.generated_in, user)
        ignores = re.findall(r"^\s*(?:excludes|attributes)file = \"?([/~][^\"\n]*)", user, re.I | re.M)
        named = (home / name[2:] if name.startswith("~/") else Path(name) for name in ignores)
        for path in (*named, config_home / "git/ignore", config_home / "git/attributes"):
            mounts[path] = ("--ro-bind-try", str(path))
        return mounts

    def prelude(self) -> list[str]:
        """A command that makes the copies, and then runs its arguments."""
        common, own = (
            shlex.quote(str(each)) for each in (self.common_dir, own_git_dir(self.worktree, self.common_dir))
        )
        copied = [name for name in ("config", *filter(self._is_copied, SHARED)) if (self.common_dir / name).exists()]
        steps = (
            f"mkdir -p {common}/objects/info {own}",
            f"echo {REAL}/objects > {common}/objects/info/alternates",
            f"cp -R {' '.join(str(REAL / name) for name in copied)} {common}",
            f"cp -R --preserve=timestamps {REAL}/own/. {own}",
        )
        return ["/bin/sh", "-c", f'(PATH="{os.defpath}:$PATH"; {" && ".join(steps)}) && exec "$@"', "sh"]

    def _is_copied(self, name: str) -> bool:
        return self.for_hooks and name in ("refs", "packed-refs")

    def _real(self, name: str) -> Mount:
        return "--ro-bind-try", str(self.common_dir / name)


def own_git_dir(worktree: Path, common_dir: Path) -> Path:
    """What the worktree's `.git` file names, which has to be the clone's record of that very worktree."""
    try:
        own = (worktree / (worktree / ".git").read_text().removeprefix("gitdir: ").strip()).resolve()
        named = (own / (own / "gitdir").read_text().strip()).parent
        if own.parent.samefile(common_dir / "worktrees") and named.samefile(worktree):
            return own
    except (OSError, ValueError) as error:
        if not os.path.lexists(worktree / ".git"):
            raise StepError("environment", "The worktree is gone, or no longer a worktree.") from error
    message = "The worktree's .git file was replaced, so no git is run there."
    raise StepError(
        "environment", message, f"Remove {worktree / '.git'}, and run `git worktree repair` in your checkout"
    )


def generated(directory: Path, text: str) -> Mount:
    """Named by its content, so that no file changes under a sandbox that is showing it."""
    path = directory / hashlib.sha256(text.encode()).hexdigest()[:16]
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(text)
        path.with_suffix(".new").replace(path)
    return "--ro-bind", str(path)


def _without_sign_ins(path: Path) -> str:
    if not path.is_file():
        return ""
    try:
        whole = ConfigFile.from_path(path)
    except ValueError as error:
        raise StepError("environment", "A git config cannot be read.", f"Mend {path}: {error}") from error
    kept, text = ConfigFile(), io.BytesIO()
    for section in whole.sections():
        if section[0].lower() not in SECTIONS or USER_INFO.search(section[-1]):
            continue
        for name, value in whole.items(section):
            if not SIGNS_IN.search(name):
                kept.add(section, name, USER_INFO.sub(b"", value))
    kept.write_to_file(text)
    return text.getvalue().decode(errors="replace")


def _alternates(objects: Path) -> Iterator[Path]:
    listing = objects / "info/alternates"
    for line in listing.read_text().splitlines() if listing.is_file() else ():
        yield from [Path(line)] if line.startswith("/") else []


def _submodule_configs(modules: Path) -> Iterator[Path]:
    for directory in (path for path in modules.glob("*") if path.is_dir()):
        is_repository = (directory / "HEAD").is_file()
        yield from [directory / "config"] if is_repository else []
        yield from _submodule_configs(directory / "modules" if is_repository else directory)
