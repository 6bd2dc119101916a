"""Chooses which environment variables child processes get, and finds the secrets among them.

Each group lists names or glob patterns. A variable that is in none of a child's groups stays with the daemon.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

BASIC = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*")
PROXIES = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
)
CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
)
EVERY_CHILD = (*BASIC, *PROXIES, *CERTIFICATES, "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "DO_NOT_TRACK")

AGENT_SIGN_IN = ("ANTHROPIC_*", "CLAUDE_*")
# A cloud's variables may open much more than a model, so the agent gets them only if it signs in through that cloud.
AWS_SIGN_IN = ("AWS_*",)
GOOGLE_SIGN_IN = (
    "CLOUD_ML_REGION",
    "VERTEX_REGION_*",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_*",
    "GOOGLE_EXTERNAL_ACCOUNT_*",
    "GCLOUD_PROJECT",
    "GCE_METADATA_*",
    "CLOUDSDK_*",
)
AZURE_SIGN_IN = (
    "AZURE_CLIENT_*",
    "AZURE_TENANT_ID",
    "AZURE_AUTHORITY_HOST",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_TOKEN_CREDENTIALS",
)
CLOUD_SIGN_IN = (*AWS_SIGN_IN, *GOOGLE_SIGN_IN, *AZURE_SIGN_IN)
AGENT_TELEMETRY = (
    "DO_NOT_TRACK",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_GROWTHBOOK",
    "DISABLE_BUG_COMMAND",
    "DISABLE_FEEDBACK_COMMAND",
    "DISABLE_NON_ESSENTIAL_MODEL_CALLS",
    "OTEL_*",
)
# Timeouts and limits, and the features that a gateway or a cloud may need to have turned off.
AGENT_TUNING = (
    "API_TIMEOUT_MS",
    "API_FORCE_IDLE_TIMEOUT",
    "MCP_TIMEOUT",
    "MCP_TOOL_TIMEOUT",
    "MAX_MCP_OUTPUT_TOKENS",
    "MAX_THINKING_TOKENS",
    "DISABLE_PROMPT_CACHING*",
    "ENABLE_PROMPT_CACHING_*",
    "DISABLE_INTERLEAVED_THINKING",
    "ENABLE_TOOL_SEARCH",
)
AGENT_PREFERENCES = (*AGENT_TELEMETRY, *AGENT_TUNING)
# What a Claude Code sets for the programs that it starts. These describe that session, and not the user's choices.
SURROUNDING_SESSION = (
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_SESSION_*",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_MESSAGING_*",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_AGENT_SDK_*",
    "CLAUDE_PROJECT_DIR",
    "CLAUDE_ENV_FILE",
    "CLAUDE_EFFORT",
    "CLAUDE_PID",
)
AIDER_SIGN_IN = ("AIDER_*", "ANTHROPIC_*", "OPENAI_*", "OPENROUTER_*", "GEMINI_*", "DEEPSEEK_*", "OLLAMA_*")
CODEX_SIGN_IN = ("CODEX_API_KEY", "OPENAI_*")
CODEX_SETTINGS = ("CODEX_CA_CERTIFICATE", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
# What opencode and Gemini CLI sign in with, beyond aider's. Their presets say which of these each gets.
ACP_SIGN_IN = (
    "OPENCODE_API_KEY",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "GOOGLE_GENAI_*",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
)
GIT = (
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
    "GIT_CONFIG_*",
    "GIT_SSH*",
    "GIT_SSL_*",
    "GIT_ASKPASS",
    "EMAIL",
    "SSH_AUTH_SOCK",
    "GNUPGHOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
)
# For the command that shows notifications.
DESKTOP = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY")
# The client's, for the shell that `take` opens.
TERMINAL = (
    "TERM",
    "TERM_PROGRAM",
    "TERMINFO",
    "COLORTERM",
    "NO_COLOR",
    "TMUX*",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "EDITOR",
    "VISUAL",
    "PAGER",
    "GPG_TTY",
    "ZDOTDIR",
    "SEQUANTD_HOME",
    "XDG_STATE_HOME",
)
GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
# A project may use these for a registry. So each is withheld only once it is the token of a forge in use.
OTHER_FORGE_TOKENS = ("GITEA_TOKEN", "GITLAB_TOKEN")
FORGE_TOKENS = (*GITHUB_TOKENS, *OTHER_FORGE_TOKENS)
CREDENTIALS = (*FORGE_TOKENS, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# A project's commands and agents do not get these, whatever the settings say.
NEVER_PASSED = (*GITHUB_TOKENS, "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET")
# A project may use these itself. For the agent they are the daemon's alone, or its bill would go elsewhere.
AGENT_ACCOUNT = (
    *GITHUB_TOKENS,
    "ANTHROPIC_*KEY",
    "ANTHROPIC_*TOKEN*",
    "ANTHROPIC_*BASE_URL",
    "ANTHROPIC_CONFIG_DIR",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_RESOURCE",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_*CONFIG_DIR",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_*AUTH*",
    "CLAUDE_CODE_API_*",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_HOST_*",
    "CLAUDE_CODE_GATEWAY_*",
    "CLAUDE_CODE_MANAGED_*",
    "CLAUDE_CODE_PROVIDER_*",
    "CLAUDE_CODE_ENABLE_TELEMETRY",
)

SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|KEY|SECRET|PASS|PASSWD|CREDENTIALS)$|PASSWORD$|PASSPHRASE$|SECRET|BEARER_TOKEN", re.I
)
HEADER_LISTS = ("ANTHROPIC_CUSTOM_HEADERS", "OTEL_*_HEADERS")  # as `Name: value` lines, or as `name=value,…`
HEADER = re.compile(r"([\w-]+)\s*[:=]\s*(?:(?:Bearer|Basic)(?: |%20))?([^,\n]+)", re.I)
SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie", re.I)
LIKE_A_KEY = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{10}")  # a run of letters and digits, with a digit in it
MIN_SECRET_LENGTH = 8  # masking a shorter value would mangle ordinary text
PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,15}")  # so would masking a plain word, such as a test database's `password`
URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def select(environ: Mapping[str, str], *groups: Iterable[str]) -> dict[str, str]:
    """Returns the variables whose names match any pattern of the groups."""
    patterns = [pattern for group in groups for pattern in group]
    return {name: value for name, value in environ.items() if any(fnmatchcase(name, p) for p in patterns)}


def absolute_path(environ: Mapping[str, str]) -> str:
    """Returns PATH without its relative entries, which would be looked up in a worktree."""
    entries = environ.get("PATH", os.defpath).split(":")
    return ":".join(entry for entry in entries if entry.startswith("/"))


def secrets_in(variables: Mapping[str, str], *, suspect: bool = False) -> Iterator[tuple[str, str]]:
    """Yields each secret in the variables, as the variable's name and the secret.

    A secret is the value of a variable that is named like one, the password in a URL, or a key in a list of HTTP
    headers. With `suspect`, so is any value that looks like a key.
    """
    for name, value in variables.items():
        candidates = []
        looks_secret = SECRET_NAME.search(name) or (suspect and LIKE_A_KEY.search(value))
        if looks_secret and not value.startswith("/"):  # the path of a key is no secret
            candidates.append(value)
        candidates += URL_PASSWORD.findall(value)
        if any(fnmatchcase(name, pattern) for pattern in HEADER_LISTS):
            candidates += _secrets_in_headers(value)
        for secret in candidates:
            if len(secret.strip()) >= MIN_SECRET_LENGTH and not PLAIN_WORD.fullmatch(secret):
                yield name, secret


def _secrets_in_headers(headers: str) -> list[str]:
    return [value for name, value in HEADER.findall(headers) if SECRET_HEADER.search(name) or LIKE_A_KEY.search(value)]


def credential_files(directory: Path) -> list[Path]:
    """Returns the files in a directory of systemd credentials that are named like a variable."""
    return sorted(file for file in directory.glob("*") if file.name.isidentifier() and file.is_file())


def with_credentials(environ: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment, with each systemd credential under its own name unless a variable has that name."""
    found = dict(environ)
    directory = environ.get("CREDENTIALS_DIRECTORY")
    if directory:
        for file in credential_files(Path(directory)):
            if not found.get(file.name):
                found[file.name] = file.read_text(encoding="utf-8-sig", errors="surrogateescape").strip()
    return found
