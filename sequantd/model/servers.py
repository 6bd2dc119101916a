"""The servers that repositories are on."""

from sequantd.model.forge_words import ForgeWords
from sequantd.model.value import Value


class Server(Value):
    """A forge's server, and how to reach it."""

    host: str  # its name in refs
    kind: str
    url: str  # that of its web pages, with no slash at the end
    token_variable: str | None = None  # if the settings name one


class Site(Value):
    """How people's text names the issues and pull requests on a server."""

    url: str
    words: ForgeWords = ForgeWords()
    has_nested_groups: bool = False
    has_pull_sign: bool = False  # `!1` names a pull request
