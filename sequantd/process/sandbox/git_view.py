"""The private git directory that a sandbox gets in place of the repository's.

It has its own refs, index, stash and config, and borrows the real objects read-only. So all of git works in there, and
nothing that happens to the real refs is noticed. The daemon's own git never opens it: see `git/agent_git.py`.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dulwich.config import ConfigFile

from sequantd.errors import StepError
from sequantd.process.sandbox.mounts import EMPTY_DIRECTORY, Mount, generated, read_only

Setting = tuple[bytes, bytes]  # a key of git's config, and its value

REAL = Path("/run/sequantd/git")  # where a sandbox sees the real objects
GIT_CRYPT = "git-crypt"  # the directory of its keys, without which git can neither compare nor add an encrypted file
VIEWS = "sequantd-sandbox"  # holds the private directories, in the worktree's real one so that they go with it
# What a private directory takes from the worktree's real one.
COPIED = ("gitdir", "index", "sharedindex.*", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "info/sparse-checkout")
# The sections of git's config that work needs.
SECTIONS = {
    b"core",
    b"index",
    b"sparse",
    b"extensions",
    b"user",
    b"author",
    b"committer",
    b"init",
    b"commit",
    b"filter",
    b"diff",
    b"merge",
    b"remote",
    b"submodule",
    b"branch",
    b"hook",
    b"hooks",
    b"secrets",
    b"protocol",
    b"url",
}
# The names of settings that hold a credential, or lead to a program that has one or that runs outside.
WITHHELD = re.compile(rb"token|password|sshcommand|askpass|proxy|signingkey|gpgsign|fsmonitor", re.I)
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

    def commit_of(self, value: bytes) -> bytes | None:
        """Return the commit that the value of HEAD or of a ref stands for, or None if it names a ref that is absent."""
        while value.startswith(b"ref: "):
            value = self.refs.get(value.removeprefix(b"ref: "), b"")
        return value or None


@dataclass(frozen=True)
class GitView:
    """A private git directory, and how a sandbox is shown it."""

    common_dir: Path  # the real one, whose place `directory` takes
    own_dir: Path  # the worktree's, inside that
    directory: Path
    user_config: Sequence[Setting] = ()  # in place of the user's ~/.gitconfig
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
            path.write_bytes(_with_final_newline(text))
        (self.directory / "refs").mkdir(exist_ok=True)

        for pattern in COPIED:
            for source in self.own_dir.glob(pattern):
                _copy(source, own / source.relative_to(self.own_dir))
        if (self.common_dir / "shallow").exists():
            _copy(self.common_dir / "shallow", self.directory / "shallow")
        if (self.common_dir / GIT_CRYPT).exists():
            for directory in (self.directory, own):
                (directory / GIT_CRYPT).symlink_to(REAL / GIT_CRYPT)

    def mounts(self, home: Path, config_home: Path, generated_in: Path) -> dict[Path, Mount]:
        """Return the mounts that put this directory in the real one's place, with the user's config.

        Only directories are mounted from the real repository, since git replaces its files by renaming.
        """
        common = self.common_dir
        mounts = _borrowed(common)
        mounts[common] = ("--bind", str(self.directory))
        if self.fresh:
            modules = self.own_dir / "modules"
            mounts |= {path: read_only(path) for path in (common / "info", common / "hooks", modules)}
            for config in _submodule_configs(modules):
                mounts[config] = generated(generated_in, _config_text(_read_config(config)))

        mounts[home / ".gitconfig"] = generated(generated_in, _config_text(self.user_config))
        pattern_files = [config_home / "git/ignore", config_home / "git/attributes"]
        for key, value in self.user_config:
            if key in (b"core.excludesfile", b"core.attributesfile") and value.startswith((b"/", b"~/")):
                pattern_files.append(home / os.fsdecode(value).removeprefix("~/"))
        return mounts | {path: read_only(path) for path in pattern_files}


@dataclass(frozen=True)
class FilterView:
    """The least git directory, for a filter or a merge driver: objects, config and keys, but no refs and no index.

    It is made of mounts alone, so it can be had while git is still making the worktree. `GIT_DIR` must name `REAL`.
    """

    common_dir: Path

    def mounts(self, home: Path, config_home: Path, generated_in: Path) -> dict[Path, Mount]:
        return _borrowed(self.common_dir) | {
            REAL / "HEAD": generated(generated_in, "ref: refs/heads/checkout\n"),
            REAL / "refs": EMPTY_DIRECTORY,
            REAL / "config": generated(generated_in, _config_text(_read_config(self.common_dir / "config"))),
        }


def own_git_dir(worktree: Path, common_dir: Path) -> Path:
    """Return the git directory that a worktree's `.git` file names.

    Raises unless that is the clone's record of this very worktree. An agent could have pointed it at its own config.
    """
    link = worktree / ".git"
    try:
        own = (worktree / link.read_text().removeprefix("gitdir: ").strip()).resolve()
        if not common_dir.is_dir() or not own.exists():
            message = "The worktree's clone was moved or replaced. The worktree's files are kept."
            remedy = f"Run `sequantctl retry` in the clone or, if the issue is merged, remove {worktree} by hand"
            raise StepError("environment", message, remedy)
        its_worktree = (own / (own / "gitdir").read_text().strip()).parent
        if own.parent.samefile(common_dir / "worktrees") and its_worktree.samefile(worktree):
            return common_dir / "worktrees" / own.name
    except (OSError, ValueError) as error:
        if not os.path.lexists(link):
            raise StepError("environment", "The worktree is gone, or no longer a worktree.") from error
    message = "The worktree's .git file was replaced, so no git is run there."
    raise StepError("environment", message, f"Remove {link}, and run `git worktree repair` in your checkout")


def _borrowed(common_dir: Path) -> dict[Path, Mount]:
    """Return the mounts for what a sandbox reads of the real git directory."""
    mounts = {REAL / name: read_only(common_dir / name) for name in ("objects", "lfs/objects", GIT_CRYPT)}
    return mounts | {path: read_only(path) for path in _alternates(common_dir / "objects")}


def _with_final_newline(text: bytes) -> bytes:
    if not text:
        return b""  # git refuses a packed-refs that has an empty line
    return text + b"\n"


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    shutil.copy2(source, target)  # with its times, since git compares the index's with those of the files


def _ref_files(refs: Mapping[bytes, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the text of each file that holds these refs. A symbolic ref cannot be packed."""
    packed = []
    for name, value in refs.items():
        if value.startswith(b"ref: "):
            yield os.fsdecode(name), value
        else:
            packed.append(value + b" " + name)
    yield "packed-refs", b"\n".join(packed)


def _stash_files(stash: Sequence[tuple[str, str]]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the text of the stash's ref, and of its reflog, which is git's list of the entries."""
    if not stash:
        return
    first_commit, _ = stash[0]
    previous = "0" * len(first_commit)
    reflog = []
    for commit, message in stash:
        reflog.append(f"{previous} {commit} sequantd <sequantd@localhost> 1 +0000\t{message}")
        previous = commit
    yield "refs/stash", previous.encode()
    yield "logs/refs/stash", "\n".join(reflog).encode()


def _config_text(settings: Iterable[Setting]) -> str:
    """Return a config file with those of the settings that work needs, and none that signs or signs in."""
    entries = []
    for key, value in settings:
        section, _, rest = key.partition(b".")
        subsection, has_subsection, name = rest.rpartition(b".")
        needed = section.lower() in SECTIONS and key not in REAL_LAYOUT
        withheld = WITHHELD.search(name) or USER_INFO.search(key)
        if (needed and not withheld) or (key, value) in NO_BACKGROUND_WORK:
            heading = section
            if has_subsection:
                heading += b" " + _quoted(subsection)
            entries.append(b"[%b]\n\t%b = %b\n" % (heading, name, _quoted(USER_INFO.sub(b"", value))))
    return b"".join(entries).decode(errors="replace")


def _quoted(text: bytes) -> bytes:
    """Quote a value for git's config. dulwich would leave a `;` bare, which git takes for the start of a comment."""
    return b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")


def _read_config(path: Path) -> list[Setting]:
    try:
        config = ConfigFile.from_path(path)
    except ValueError as error:
        raise StepError("environment", "A git config cannot be read.", f"Fix {path}: {error}") from error
    settings = []
    for section in config.sections():
        for name, value in config.items(section):
            settings.append((b".".join((*section, name)), value))
    return settings


def _alternates(objects: Path) -> list[Path]:
    """Return the other object directories that this one borrows from."""
    listing = objects / "info/alternates"
    if not listing.is_file():
        return []
    return [Path(line) for line in listing.read_text().splitlines() if line.startswith("/")]


def _submodule_configs(modules: Path) -> Iterator[Path]:
    """Yield the config file of each submodule's git directory under `modules`, at any depth."""
    for directory in modules.glob("*"):
        if not directory.is_dir():
            continue
        if (directory / "HEAD").is_file():
            yield directory / "config"
            yield from _submodule_configs(directory / "modules")
        else:
            yield from _submodule_configs(directory)  # a submodule's name may have slashes
