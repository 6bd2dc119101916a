"""Which of the daemon's variables its children get. Anything not listed here stays with the daemon."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

BASIC = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*")
PROXIES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
)
EVERY_CHILD = (*BASIC, *PROXIES, *CERTIFICATES, "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME")

AGENT_SIGN_IN = ("ANTHROPIC_*", "CLAUDE_*")
GIT = (
    *("GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_CONFIG_*", "GIT_SSH*", "GIT_SSL_*", "GIT_ASKPASS", "EMAIL"),
    *("SSH_AUTH_SOCK", "GNUPGHOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
)
GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
CREDENTIALS = (*GITHUB_TOKENS, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


def select(environ: Mapping[str, str], *groups: Iterable[str]) -> dict[str, str]:
    patterns = [pattern for group in groups for pattern in group]
    return {name: value for name, value in environ.items() if any(fnmatchcase(name, p) for p in patterns)}


def with_credentials(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment, and each systemd credential under its own name unless a variable has that name."""
    found = dict(environ)
    if directory := environ.get("CREDENTIALS_DIRECTORY"):
        for name in CREDENTIALS:
            if not found.get(name) and (file := Path(directory, name)).is_file():
                found[name] = file.read_text(encoding="utf-8-sig").strip()
    return found
