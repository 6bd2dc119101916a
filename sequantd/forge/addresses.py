"""The ways that people and git spell a repository or an issue."""

import re
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import UserError
from sequantd.model.refs import Repo
from sequantd.text import one_line

OWNER_AND_NAME = r"(?P<owner>[\w-]+)/(?P<name>(?!\.+\W)[\w.-]+?)"
NUMBER = r"(?P<number>0*[1-9]\d{0,9})"
REMOTE_FORMS = (
    rf"(?P<scheme>https?|git|(git\+)?ssh)://([^/]*@)?(?P<host>[\w.-]+)(:\d+)?/{OWNER_AND_NAME}(\.git)?/?",
    rf"(?P<scheme>)([^/@]*@)?(?P<host>\w[\w.-]*):/?{OWNER_AND_NAME}(\.git)?/?",
)
ISSUE_FORMS = (
    rf"((?P<host>[\w.-]+)/)?{OWNER_AND_NAME}#{NUMBER}",
    rf"(https?://)?(?P<host>[\w.-]+)(:\d+)?/{OWNER_AND_NAME}/(issues|pull)/{NUMBER}(/\w*)?([?#].*)?",
)
ALIASES = {"www.github.com": "github.com", "ssh.github.com": "github.com"}


@dataclass(frozen=True)
class Numbered:
    number: int
    repo: Repo | None = None  # None: that of the current directory


def parse_remote(url: str) -> Repo | None:
    match = _first(REMOTE_FORMS, url.strip())
    return _repo(match) if match else None


def uses_ssh(url: str) -> bool:
    return not url.startswith(("http://", "https://", "git://"))


def parse_repo(name: str) -> Repo:
    *host, owner, repo = name.split("/")
    return Repo(canonical_host(host[0] if host else None), owner, repo.removesuffix(".git"))


def parse_issues(argument: str, cwd: Path) -> list[Numbered | Path]:
    """One `ISSUE` argument, which may be a comma list."""
    whole = _parse_issue(argument.strip(), cwd)
    if isinstance(whole, Numbered) or (whole and ("," not in argument or whole.exists())):
        return [whole]
    parts = [_parse_issue(part.strip(), cwd) for part in argument.split(",") if part.strip()]
    if not parts or None in parts:
        raise UserError(
            f"{one_line(argument, 80)!r} is not an issue",
            "Give a number, owner/repo#123, an issue's URL, or the path of a Markdown task file.",
        )
    return [part for part in parts if part]


def owner_in_issue_url(url: str) -> str | None:
    """Return the repository's owner, as an issue's URL spells it. After a rename, that is the new name."""
    match = re.search(r"/([\w-]+)/[\w.-]+/issues/\d+$", url)
    if match is None:
        return None
    return match[1]


def canonical_host(host: str | None) -> str:
    host = (host or "github.com").lower()
    return ALIASES.get(host, host)


def _parse_issue(text: str, cwd: Path) -> Numbered | Path | None:
    if match := re.fullmatch(rf"#?{NUMBER}", text, re.ASCII):
        return Numbered(int(match["number"]))
    if match := _first(ISSUE_FORMS, text):
        return Numbered(int(match["number"]), _repo(match))
    if not text or len(text.encode(errors="replace")) > 4000:
        return None
    try:
        path = (cwd / text.removeprefix("file:")).resolve()
        named = text.startswith("file:") or path.suffix.lower() in (".md", ".markdown")
        return path if path.is_file() or named else None
    except (OSError, RuntimeError):
        return None  # a name that is too long for a file, or a loop of symbolic links


def _first(forms: tuple[str, ...], text: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(form, text, re.ASCII) for form in forms)), None)


def _repo(match: re.Match[str]) -> Repo:
    return Repo(canonical_host(match["host"]), match["owner"], match["name"])
