"""Which server a host's name or a repository's address stands for, and which server a token is for.

A server is known from the setting `forges`, from having been recognised, or by being public. Any other host is taken
for GitHub Enterprise, which can have any name.
"""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import field
from msgspec.structs import replace

from sequantd.errors import StepError, UserError
from sequantd.forge.addresses import Address, server_address
from sequantd.model.refs import Repo
from sequantd.model.servers import Server
from sequantd.model.value import Value

GITHUB = "github"
PUBLIC = (
    Server("github.com", GITHUB, "https://github.com"),
    Server("gitlab.com", "gitlab", "https://gitlab.com"),
    Server("codeberg.org", "forgejo", "https://codeberg.org"),
    Server("gitea.com", "gitea", "https://gitea.com"),
)
# Where a server's token is, unless its entry names another variable. GitHub has rules of its own.
TOKEN_VARIABLES = {"gitea": "GITEA_TOKEN", "forgejo": "GITEA_TOKEN", "gitlab": "GITLAB_TOKEN"}
KINDS_WITH_NESTED_GROUPS = ("gitlab",)
GITHUB_OWNER = re.compile(r"[\w-]+")


class Learned(Value):
    """What the daemon has found out, and keeps in a file."""

    servers: tuple[Server, ...] = ()
    token_owners: dict[str, str] = field(default_factory=dict)  # by variable, the host that it was first sent to


class Servers:
    """The servers that are known."""

    def __init__(self, read_entries: Callable[[], Sequence[Server]] = tuple, file: Path | None = None) -> None:
        """`reload` calls `read_entries` for the setting `forges`. What is learned is kept in `file`."""
        self._read_entries = read_entries
        self._entries: Sequence[Server] = ()
        self._file = file
        self._learned = Learned()
        if file and file.exists():
            self._learned = _read(file)

    def reload(self) -> None:
        """Read the settings. Raises `UserError` if they are invalid, and keeps the earlier ones."""
        self._entries = self._read_entries()

    def knows(self, host: str) -> bool:
        return any(server.host == host for server in self._all)

    def named(self, host: str) -> Server:
        """Return the server that has this name in refs."""
        for server in self._all:
            if server.host == host:
                return replace(self._with_url(server.url), host=host)
        return Server(host, GITHUB, f"https://{host}")

    def at(self, address: Address) -> Server | None:
        """Return the known server that an address is on."""
        matches = [server for server in self._all if address.is_below(server_address(server.url))]
        matches.sort(key=lambda server: len(server.url), reverse=True)
        matches += [server for server in self._all if server.host == address.host]
        if not address.is_web:  # ssh has a port of its own, and no sub-path
            matches += [server for server in self._all if address.hostname in _hostnames(server)]
        # As in earlier releases, the port in a GitHub address does not matter.
        matches += [server for server in self._all if (server.kind, server.host) == (GITHUB, address.hostname)]
        if not matches:
            return None
        # A server that has several names goes by the one that it had first, which stored refs have.
        oldest_first = (*PUBLIC, *self._learned.servers, *self._entries)
        return self.named(next(server.host for server in oldest_first if server.url == matches[0].url))

    def is_settled(self, address: Address) -> bool:
        """Return whether the address's server is known, and not only from a remote that had plain HTTP."""
        server = self.at(address)
        if server is None:
            return False
        return self._has_entry(server) or not (address.scheme == "https" and server.url.startswith("http://"))

    def repo_at(self, address: Address) -> Repo | None:
        """Return the repository at an address. None if the server can have none there."""
        server = self.at(address)
        if server is None and self.knows(address.hostname):
            return None  # another port of a known host
        if server is None:
            server = self.named(address.hostname)
        path = address.path
        home = server_address(server.url)
        if address.is_below(home):
            path = path[len(home.path) :]
        if len(path) < 2 or (len(path) > 2 and server.kind not in KINDS_WITH_NESTED_GROUPS):
            return None
        if server.kind == GITHUB and not GITHUB_OWNER.fullmatch(path[0]):
            return None
        return Repo(server.host, "/".join(path[:-1]), path[-1])

    def web_url(self, repo: Repo) -> str:
        """Return the address of a repository's web page, which git can clone too."""
        return f"{self.named(repo.host).url}/{repo.owner}/{repo.name}"

    def remember(self, kind: str, url: str) -> None:
        """Keep a server that was recognised. Its HTTPS address takes the place of one with plain HTTP."""
        address = server_address(url)
        host = address.host
        if kind == GITHUB:  # earlier releases kept the port out of refs, and never used plain HTTP
            host = address.hostname
            if address.scheme == "http":
                url = f"https://{host}"
        server = Server(host, kind, url)
        if self.knows(host) and self.named(host).url == url:
            return
        plain = replace(server, url=url.replace("https://", "http://", 1))
        if self.knows(host) and plain not in self._learned.servers:
            message = f"{url} is another forge than {self.named(host).url}, which has the name {host}"
            raise UserError(message, f"Give it another name, with {entry_for(replace(server, host='NAME'))}.")
        others = [each for each in self._learned.servers if each != plain]
        self._learn(replace(self._learned, servers=(*others, server)))

    # Tokens

    def claim(self, variable: str, server: Server) -> None:
        """Make a kind's own variable the token of this server, or raise `StepError` if it may be another's."""
        others = [url for url in self._possible_owners(variable) if url != server.url]
        if others:
            message = f"{variable} may be the token of {others[0]}, so it is not sent to {server.url}."
            entry = entry_for(replace(server, token_variable="OTHER_TOKEN"))
            remedy = f"Name the variable that has this server's token, which may be {variable}, with {entry}"
            raise StepError("auth", message, remedy)
        if self._learned.token_owners.get(variable) != server.host:
            self._learn(replace(self._learned, token_owners=self._learned.token_owners | {variable: server.host}))

    def needs_consent(self, server: Server) -> bool:
        """Return whether using the server may claim a variable for it, although the user's settings do not name it."""
        return server.kind in TOKEN_VARIABLES and not self._has_entry(server)

    def token_variables(self) -> set[str]:
        """Return the variables that hold the token of a server in use. No project's program may get those."""
        names = set(self._learned.token_owners)
        for server in self._entries:
            name = server.token_variable or TOKEN_VARIABLES.get(server.kind)
            if name:
                names.add(name)
        return names

    def _possible_owners(self, variable: str) -> list[str]:
        """Return the servers whose entries name the variable, else the one that has had it, else those that may."""
        named = [server.url for server in self._entries if server.token_variable == variable]
        if named:
            return named
        if variable in self._learned.token_owners:
            return [self.named(self._learned.token_owners[variable]).url]
        without_variable = [server for server in self._entries if self._with_url(server.url).token_variable is None]
        return [server.url for server in without_variable if TOKEN_VARIABLES.get(server.kind) == variable]

    # The rest

    @property
    def _all(self) -> tuple[Server, ...]:
        return (*self._entries, *self._learned.servers, *PUBLIC)

    def _has_entry(self, server: Server) -> bool:
        return any(entry.url == server.url for entry in self._entries)

    def _with_url(self, url: str) -> Server:
        """Return what is known of the server at an address. An entry that names a variable says most."""
        servers = [server for server in self._all if server.url == url]
        return next((server for server in servers if server.token_variable), servers[0])

    def _learn(self, learned: Learned) -> None:
        if self._file:
            unfinished = self._file.with_suffix(".new")
            unfinished.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            unfinished.write_bytes(msgspec.json.format(msgspec.json.encode(learned)))
            unfinished.replace(self._file)
        self._learned = learned


def entry_for(server: Server) -> str:
    """Return the setting that names a server, for a message that asks the user to add it."""
    fields = {"kind": server.kind, "url": server.url}
    if server.token_variable:
        fields["tokenEnv"] = server.token_variable
    return f'`"forges": {json.dumps({server.host: fields})}` in your own settings'


def _hostnames(server: Server) -> tuple[str | None, ...]:
    return server.host.partition(":")[0], urlsplit(server.url).hostname


def _read(file: Path) -> Learned:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Learned)
    except msgspec.DecodeError as error:
        remedy = "Delete it, and run `sequantctl doctor` in a clone from each forge that has no entry in `forges`."
        raise UserError(f"{file} is damaged: {error}", remedy, "failed") from error
