"""Parsing the ways that people and git spell a repository or an issue."""

import re
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import UserError
from sequantd.model.refs import TASK_PREFIX, Repo
from sequantd.text import one_line

OWNER_AND_NAME = r"(?P<owner>[\w-]+)/(?P<name>(?!\.+\W)[\w.-]+?)"
NUMBER = r"(?P<number>0*[1-9]\d{0,9})"
REMOTE_FORMS = (
    # https://host/owner/name.git, or another scheme
    rf"(https?|git|(git\+)?ssh)://([^/]*@)?(?P<host>[\w.-]+)(:\d+)?/{OWNER_AND_NAME}(\.git)?/?",
    # git@host:owner/name.git
    rf"([^/@]*@)?(?P<host>\w[\w.-]*):/?{OWNER_AND_NAME}(\.git)?/?",
)
ISSUE_FORMS = (
    # owner/name#123, or host/owner/name#123
    rf"((?P<host>[\w.-]+)/)?{OWNER_AND_NAME}#{NUMBER}",
    # https://host/owner/name/issues/123
    rf"(https?://)?(?P<host>[\w.-]+)(:\d+)?/{OWNER_AND_NAME}/(issues|pull)/{NUMBER}(/\w*)?([?#].*)?",
)
HOST_ALIASES = {"www.github.com": "github.com", "ssh.github.com": "github.com"}
MAX_PATH_BYTES = 4000


@dataclass(frozen=True)
class Numbered:
    """An issue that was given by its number, as opposed to a task file."""

    number: int
    repo: Repo | None = None  # None: that of the current directory


def parse_remote(url: str) -> Repo | None:
    """Return the repository that a remote's URL names. None for any other URL, such as a local path."""
    match = _first_match(REMOTE_FORMS, url.strip())
    if match is None:
        return None
    return _repo(match)


def uses_ssh(url: str) -> bool:
    return not url.startswith(("http://", "https://", "git://"))


def parse_repo(text: str) -> Repo:
    """Parse `owner/name` or `host/owner/name`."""
    *host, owner, name = text.split("/")
    return Repo(canonical_host(next(iter(host), None)), owner, name.removesuffix(".git"))


def parse_issues(argument: str, cwd: Path) -> list[Numbered | Path]:
    """Return the issues and task files in one `ISSUE` argument, which may be a list with commas."""
    whole = _parse_issue(argument.strip(), cwd)
    if isinstance(whole, Numbered):
        return [whole]
    if whole and ("," not in argument or whole.exists()):  # a file's name may hold a comma
        return [whole]
    parts = [_parse_issue(part.strip(), cwd) for part in argument.split(",") if part.strip()]
    if not parts or None in parts:
        raise UserError(
            f"{one_line(argument, 80)!r} is not an issue",
            "Pass a number, owner/repo#123, an issue's URL, or the path of a Markdown task file.",
        )
    return [part for part in parts if part]


def owner_in_issue_url(url: str) -> str | None:
    """Return the repository's owner, as an issue's URL spells it. After a rename, that is the new name."""
    match = re.search(r"/([\w-]+)/[\w.-]+/issues/\d+$", url)
    if match is None:
        return None
    return match[1]


def canonical_host(host: str | None) -> str:
    """Return the one spelling of a host that refs use. Without a host, that is github.com."""
    host = (host or "github.com").lower()
    return HOST_ALIASES.get(host, host)


def _parse_issue(text: str, cwd: Path) -> Numbered | Path | None:
    bare_number = re.fullmatch(rf"#?{NUMBER}", text, re.ASCII)
    if bare_number:
        return Numbered(int(bare_number["number"]))
    with_repo = _first_match(ISSUE_FORMS, text)
    if with_repo:
        return Numbered(int(with_repo["number"]), _repo(with_repo))
    return _task_path(text, cwd)


def _task_path(text: str, cwd: Path) -> Path | None:
    """Return the path, if it is that of a file or looks like a task file's."""
    if not text or len(text.encode(errors="replace")) > MAX_PATH_BYTES:
        return None
    try:
        path = (cwd / text.removeprefix(TASK_PREFIX)).resolve()
        is_file = path.is_file()
    except (OSError, RuntimeError):
        return None  # a name that is too long for a file, or a loop of symbolic links
    if is_file or text.startswith(TASK_PREFIX) or path.suffix.lower() in (".md", ".markdown"):
        return path
    return None


def _first_match(forms: tuple[str, ...], text: str) -> re.Match[str] | None:
    for form in forms:
        match = re.fullmatch(form, text, re.ASCII)
        if match:
            return match
    return None


def _repo(match: re.Match[str]) -> Repo:
    return Repo(canonical_host(match["host"]), match["owner"], match["name"])
