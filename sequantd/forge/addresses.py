"""Parsing the ways that people and git spell a repository or an issue.

A long path may begin with a server's sub-path, or with a repository's groups. `servers.py` decides which.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from sequantd.errors import UserError
from sequantd.model.refs import TASK_PREFIX
from sequantd.text import one_line

HOST = r"(?P<hostname>\w[\w.-]*)(:(?P<port>\d{1,5}))?"
PART = r"(?!\.+(?![\w-])|-/)[\w.-]+"  # of a path. It is not `.` or `..`, nor GitLab's `-`
PATH = rf"(?P<path>{PART}(/{PART})+?)"
NUMBER = r"(?P<number>0*[1-9]\d{0,9})"
REMOTE_FORMS = (
    # https://host/owner/name.git, or another scheme
    rf"(?P<scheme>https?|git|(git\+)?ssh)://([^/]*@)?{HOST}/{PATH}/?",
    # git@host:owner/name.git
    rf"([^/@]*@)?(?P<hostname>\w[\w.-]*):/?{PATH}/?",
)
# owner/name, or host/owner/name
REPO_FORM = rf"({HOST}/)?{PATH}"
ISSUE_FORMS = (
    rf"{REPO_FORM}(?P<sign>[#!]){NUMBER}",
    # https://host/owner/name/issues/123
    rf"((?P<scheme>https?)://)?{HOST}/{PATH}(/-)?/(?P<page>issues|work_items|pulls?|merge_requests)/{NUMBER}"
    r"(/\w*)?([?#].*)?",
)
DEFAULT_HOST = "github.com"
HOST_ALIASES = {
    "www.github.com": "github.com",
    "ssh.github.com": "github.com",
    "www.gitlab.com": "gitlab.com",
    "altssh.gitlab.com": "gitlab.com",
}
DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_PATH_BYTES = 4000


@dataclass(frozen=True)
class Address:
    """Where a repository or a server is, as someone spelled it."""

    scheme: str  # http, https, ssh or git; or `name` if it is spelled as in a ref, which has no sub-path
    hostname: str
    port: int | None  # None for the scheme's own
    path: tuple[str, ...]

    @property
    def host(self) -> str:
        """The host's name, with the port if there is one."""
        if self.port:
            return f"{self.hostname}:{self.port}"
        return self.hostname

    @property
    def as_typed(self) -> str:
        """A repository's name in lower case, without the default host. What looks like a host may be a group."""
        return "/".join((self.host, *self.path)).removeprefix(f"{DEFAULT_HOST}/").lower()

    @property
    def is_web(self) -> bool:
        return self.scheme in DEFAULT_PORTS

    @property
    def origin(self) -> str:
        """Where the server's web pages most likely are, without any sub-path."""
        if self.is_web:
            return f"{self.scheme}://{self.host}"
        if self.scheme == "name":
            return f"https://{self.host}"
        return f"https://{self.hostname}"

    def is_below(self, server: "Address") -> bool:
        """Return whether this is a web address on the server, and under its sub-path."""
        return self.is_web and self.host == server.host and self.path[: len(server.path)] == server.path


@dataclass(frozen=True)
class Numbered:
    """An issue or a pull request that was given by its number, as opposed to a task file."""

    number: int
    address: Address | None = None  # of its repository. None: that of the current directory
    is_pull: bool = False  # it is spelled as only a pull request is


def parse_remote(url: str) -> Address | None:
    """Return the address in a remote's URL. None for any other URL, such as a local path."""
    match = _first_match(REMOTE_FORMS, url.strip())
    if match is None:
        return None
    scheme = match.groupdict().get("scheme") or "ssh"
    return _address(match, scheme.removeprefix("git+"))


def parse_repo(text: str) -> Address | None:
    """Return the address in `owner/name` or `host/owner/name`."""
    match = _first_match((REPO_FORM,), text)
    if match is None:
        return None
    return _address(match, "name")


def parse_issue_url(url: str) -> Numbered | None:
    """Return the issue that a URL or a full ref names."""
    match = _first_match(ISSUE_FORMS, url)
    if match is None:
        return None
    groups = match.groupdict()
    if "page" in groups:
        address = _address(match, groups["scheme"] or "https")
        return Numbered(int(groups["number"]), address, is_pull=groups["page"] not in ("issues", "work_items"))
    return Numbered(int(groups["number"]), _address(match, "name"), is_pull=groups["sign"] == "!")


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


def server_address(url: str) -> Address:
    """Return the address in a server's URL, which is known to be valid."""
    parts = urlsplit(url)
    path = tuple(filter(None, parts.path.split("/")))
    return _normalised(parts.scheme, parts.hostname, parts.port, path)


def canonical_host(hostname: str | None) -> str:
    """Return the one spelling of a host's name that refs use. Without one, that is github.com."""
    hostname = (hostname or DEFAULT_HOST).lower()
    return HOST_ALIASES.get(hostname, hostname)


def _parse_issue(text: str, cwd: Path) -> Numbered | Path | None:
    bare_number = re.fullmatch(rf"(?P<sign>[#!]?){NUMBER}", text, re.ASCII)
    if bare_number:
        return Numbered(int(bare_number["number"]), is_pull=bare_number["sign"] == "!")
    return parse_issue_url(text) or _task_path(text, cwd)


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


def _address(match: re.Match[str], scheme: str) -> Address:
    port = match.groupdict().get("port")
    path = tuple(match["path"].removesuffix(".git").split("/"))
    return _normalised(scheme, match["hostname"], int(port or 0), path)


def _normalised(scheme: str, hostname: str | None, port: int | None, path: tuple[str, ...]) -> Address:
    if not port or port == DEFAULT_PORTS.get(scheme):
        port = None
    return Address(scheme, canonical_host(hostname), port, path)
