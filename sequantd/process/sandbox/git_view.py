"""The private git directory that a sandbox gets in place of the repository's.

It has its own refs, index, stash and config, and borrows the real objects read-only. So all of git works in there, and
nothing that happens to the real refs is noticed. The daemon's own git never opens it: see `git/agent_git.py`.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dulwich.config import ConfigFile

from sequantd.errors import StepError

Mount = tuple[str, ...]  # bubblewrap's option, without the destination
Setting = tuple[bytes, bytes]  # a key of git's config, and its value

REAL = Path("/run/sequantd/git")
VIEWS = "sequantd-sandbox"  # in the worktree's real git directory, so that they last as long as the worktree
COPIED = ("gitdir", "index", "sharedindex.*", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "info/sparse-checkout")
SECTIONS = {b"core", b"extensions", b"user", b"author", b"committer", b"init", b"commit", b"filter", b"diff", b"merge"}
SECTIONS |= {b"remote", b"submodule", b"branch", b"hook", b"hooks", b"secrets", b"protocol", b"url"}
SIGNS_IN = re.compile(rb"token|password|sshcommand|askpass|proxy|signingkey|gpgsign|fsmonitor", re.I)
USER_INFO = re.compile(rb"(?<=://)[^/@\s]*@")
# The private directory keeps its refs in plain files and its config in one file, whatever the real one does.
REAL_LAYOUT = {b"extensions.refstorage", b"extensions.worktreeconfig"}
NO_BACKGROUND_WORK = ((b"gc.auto", b"0"), (b"maintenance.auto", b"false"))


@dataclass(frozen=True)
class Contents:
    """What a private git directory starts with."""

    head: bytes  # a commit, or `ref: ` and a branch
    refs: Mapping[bytes, bytes]  # the same for each ref
    config: Sequence[Setting]
    stash: Sequence[tuple[str, str]] = ()  # each entry's commit and message, oldest first


@dataclass(frozen=True)
class GitView:
    common_dir: Path  # the real one, whose place `directory` takes
    own_dir: Path  # the worktree's, inside that
    directory: Path
    user_config: Sequence[Setting] = ()
    # Anything in a directory that a sandbox has written may be a link by now, so nothing is mounted inside such a one.
    fresh: bool = True

    def create(self, contents: Contents) -> None:
        """Write the directory, in place of any earlier one."""
        if self.directory.exists():
            shutil.rmtree(self.directory)
        own = self.directory / self.own_dir.relative_to(self.common_dir)
        files = {
            self.directory / "HEAD": b"ref: refs/heads/checkout",  # stands for the user's, and holds no real branch
            self.directory / "config": _config_text([*contents.config, *NO_BACKGROUND_WORK]).encode(),
            self.directory / "objects/info/alternates": os.fsencode(REAL / "objects"),
            own / "HEAD": contents.head,
            own / "commondir": b"../..",
        }
        for name, text in (*_ref_files(contents.refs), *_stash_files(contents.stash)):
            files[self.directory / name] = text
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text + b"\n" if text else b"")
        (self.directory / "refs").mkdir(exist_ok=True)

        copies = {path: own / path.relative_to(self.own_dir) for name in COPIED for path in self.own_dir.glob(name)}
        copies |= {path: self.directory / path.name for path in self.common_dir.glob("shallow")}
        for source, target in copies.items():
            target.parent.mkdir(exist_ok=True)
            shutil.copy2(source, target)  # git compares the index's time with those of the files

    def mounts(self, home: Path, config_home: Path, generated_in: Path) -> dict[Path, Mount]:
        """Only directories are mounted from the real repository, since git replaces its files by renaming."""
        common = self.common_dir
        mounts: dict[Path, Mount] = {
            common: ("--bind", str(self.directory)),
            REAL / "objects": _read_only(common / "objects"),
            REAL / "lfs/objects": _read_only(common / "lfs/objects"),
        }
        mounts |= {path: _read_only(path) for path in _alternates(common / "objects")}
        if self.fresh:
            modules = self.own_dir / "modules"
            mounts |= {path: _read_only(path) for path in (common / "info", common / "hooks", modules)}
            for config in _submodule_configs(modules):
                mounts[config] = generated(generated_in, _config_text(_read_config(config)))

        mounts[home / ".gitconfig"] = generated(generated_in, _config_text(self.user_config))
        patterns = [config_home / "git/ignore", config_home / "git/attributes"]
        for key, value in self.user_config:
            if key in (b"core.excludesfile", b"core.attributesfile") and value.startswith((b"/", b"~/")):
                patterns.append(home / os.fsdecode(value).removeprefix("~/"))
        return mounts | {path: _read_only(path) for path in patterns}


def own_git_dir(worktree: Path, common_dir: Path) -> Path:
    """What the worktree's `.git` file names, which has to be the clone's record of that very worktree."""
    try:
        own = (worktree / (worktree / ".git").read_text().removeprefix("gitdir: ").strip()).resolve()
        named = (own / (own / "gitdir").read_text().strip()).parent
        if own.parent.samefile(common_dir / "worktrees") and named.samefile(worktree):
            return common_dir / "worktrees" / own.name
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


def _read_only(path: Path) -> Mount:
    return "--ro-bind-try", str(path)


def _ref_files(refs: Mapping[bytes, bytes]) -> Iterator[tuple[str, bytes]]:
    symbolic = {name: value for name, value in refs.items() if value.startswith(b"ref: ")}
    yield from ((os.fsdecode(name), value) for name, value in symbolic.items())
    yield "packed-refs", b"\n".join(value + b" " + name for name, value in refs.items() if name not in symbolic)


def _stash_files(stash: Sequence[tuple[str, str]]) -> Iterator[tuple[str, bytes]]:
    if not stash:
        return
    previous, log = "0" * len(stash[0][0]), []
    for commit, message in stash:
        log.append(f"{previous} {commit} sequantd <sequantd@localhost> 1 +0000\t{message}")
        previous = commit
    yield "refs/stash", previous.encode()
    yield "logs/refs/stash", "\n".join(log).encode()


def _config_text(settings: Iterable[Setting]) -> str:
    """A config file with those of the settings that work needs, and none that signs or signs in."""
    lines = []
    for setting in settings:
        key, value = setting
        section, _, rest = key.partition(b".")
        subsection, has_subsection, name = rest.rpartition(b".")
        needed = section.lower() in SECTIONS and key not in REAL_LAYOUT
        secret = SIGNS_IN.search(name) or USER_INFO.search(key)
        if (needed and not secret) or setting in NO_BACKGROUND_WORK:
            heading = b"%b %b" % (section, _quoted(subsection)) if has_subsection else section
            lines.append(b"[%b]\n\t%b = %b\n" % (heading, name, _quoted(USER_INFO.sub(b"", value))))
    return b"".join(lines).decode(errors="replace")


def _quoted(text: bytes) -> bytes:
    """dulwich's writer would leave a `;` bare, where git takes it for the start of a comment."""
    return b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")


def _read_config(path: Path) -> list[Setting]:
    try:
        config = ConfigFile.from_path(path)
    except ValueError as error:
        raise StepError("environment", "A git config cannot be read.", f"Fix {path}: {error}") from error
    return [
        (b".".join((*section, name)), value) for section in config.sections() for name, value in config.items(section)
    ]


def _alternates(objects: Path) -> Iterator[Path]:
    listing = objects / "info/alternates"
    for line in listing.read_text().splitlines() if listing.is_file() else ():
        yield from [Path(line)] if line.startswith("/") else []


def _submodule_configs(modules: Path) -> Iterator[Path]:
    for directory in (path for path in modules.glob("*") if path.is_dir()):
        is_repository = (directory / "HEAD").is_file()
        yield from [directory / "config"] if is_repository else []
        yield from _submodule_configs(directory / "modules" if is_repository else directory)
