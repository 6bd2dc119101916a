"""How a sandbox joins its issue's private network, and how its programs are pointed at the proxy there."""

import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from sequantd.model.hosts import Refusal, how_to_allow

NO_PROXY = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
YARN_PROXY_VARIABLES = ("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")  # from version 2, it reads no others
JAVA_VARIABLES = ("MAVEN_OPTS", "GRADLE_OPTS")  # JAVA_TOOL_OPTIONS would make every JVM print a line
# A package manager's own proxy setting comes before the usual variables, and cannot be reached from inside.
OWN_PROXY_VARIABLE = re.compile(r"(PIP|P?NPM_CONFIG|YARN|CARGO)_(HTTPS?_)?PROXY", re.I)
OWN_NO_PROXY_VARIABLE = re.compile(r"(P?NPM_CONFIG|YARN)_NO_?PROXY", re.I)
OWN_PROXY_SETTING = re.compile(
    r"""^[ \t]*["']?(systemProp\.)?(https?[-_.]?)?
        (proxy(Host|Port)? | no[-_]?proxy(\[\])? | nonProxyHosts)
        ["']?[ \t]*[=: ].*
    |<proxies>[\s\S]*?</proxies>""",
    re.I | re.M | re.X,
)
# What a program prints that tried to connect without the proxy.
NO_ROUTE = re.compile(
    r"EAI_AGAIN|ENETUNREACH|could not resolve host|temporary failure in name resolution|network is unreachable"
    r"|UnknownHostException",
    re.I,
)
NO_LOCAL_PORT = re.compile(r"ECONNREFUSED|connection refused|couldn't connect to server", re.I)


class SharedNetwork(Protocol):
    """What a sandbox needs to know of its issue's private network."""

    enter: tuple[str, ...]  # put in front of a command, this runs it there
    proxy_port: int

    def refused_since(self, since: float) -> list[Refusal]: ...


def proxy_variables(port: int, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make a program with `variables` use the proxy."""
    own = [name for name in variables if OWN_PROXY_VARIABLE.fullmatch(name)]
    chosen = dict.fromkeys([*PROXY_VARIABLES, *YARN_PROXY_VARIABLES, *own], f"http://127.0.0.1:{port}")
    own_exceptions = [name for name in variables if OWN_NO_PROXY_VARIABLE.fullmatch(name)]
    chosen |= dict.fromkeys(["NO_PROXY", "no_proxy", *own_exceptions], NO_PROXY)
    chosen["NODE_USE_ENV_PROXY"] = variables.get("NODE_USE_ENV_PROXY", "1")
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    java.append("-Dhttp.nonProxyHosts=localhost")  # Java adds the loopback addresses
    java.append("-Daether.connector.http.useSystemProperties=true")  # or Maven ignores those, from version 3.9
    for name in JAVA_VARIABLES:
        chosen[name] = " ".join([variables.get(name, ""), *java]).strip()
    return chosen


def without_own_proxy(config: str) -> str:
    """Return a package manager's config file without its proxy settings."""
    return OWN_PROXY_SETTING.sub("", config)


def network_hint(refusals: Sequence[Refusal], output: str) -> str | None:
    """Return what to add to a failed program's output, if the allow-list may be the cause."""
    if refusals:
        hosts = ", ".join(dict.fromkeys(map(str, refusals)))
        return f"While this ran, sequantd's proxy refused {hosts}. {how_to_allow(each.entry for each in refusals)}"
    if NO_ROUTE.search(output):
        return "This ran with sequantd's network allow-list, so it can reach other hosts only through $HTTPS_PROXY."
    if NO_LOCAL_PORT.search(output):
        cause = "This ran with sequantd's network allow-list, so it cannot reach a server on this machine."
        return f"{cause} {how_to_allow(['localhost:PORT'])}"
    return None
