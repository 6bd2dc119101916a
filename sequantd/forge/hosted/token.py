"""A server's token, for a platform that takes it from a variable."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sequantd.errors import UNDER_SYSTEMD, StepError
from sequantd.forge.servers import Servers
from sequantd.model.servers import Server


@dataclass(frozen=True)
class Variables:
    """The daemon's variables, and which server each token is for. `on_secret` is told of each token, to mask it."""

    environ: Mapping[str, str]
    servers: Servers
    on_secret: Callable[[str], None]


class VariableToken:
    """The token in the variable that the server's entry names, or else in the platform's own variable."""

    def __init__(self, variables: Variables, server: Server, default_variable: str) -> None:
        self._variables = variables
        self._server = server
        self._name = server.token_variable or default_variable
        self.remedy = f"Restart the daemon with {self._name} set to a token for {server.url} {UNDER_SYSTEMD}"

    async def get(self) -> str:
        token = self._variables.environ.get(self._name, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise StepError("auth", f"The daemon has no usable token for {self._server.host}.", self.remedy)
        self._variables.on_secret(token)
        if self._server.token_variable is None:
            self._variables.servers.claim(self._name, self._server)
        return token

    def forget(self) -> None:
        """Do nothing, since a variable does not change while the daemon runs."""
