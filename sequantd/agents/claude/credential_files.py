"""The files from which Claude Code takes a cloud's or a gateway's credentials, and the secrets in them.

Each function takes the agent's variables, which hold a cloud's own only if that cloud is in use.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from sequantd.agents.claude.clouds import cloud_in
from sequantd.errors import UserError
from sequantd.userfile import read_user_file
from sequantd.variables import AWS_SIGN_IN, GOOGLE_SIGN_IN, select

# The variables that name a file with a secret in it.
SECRET_FILES = (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AZURE_CLIENT_CERTIFICATE_PATH",
    "AZURE_FEDERATED_TOKEN_FILE",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "CLAUDE_CODE_CLIENT_KEY",
    "OTEL_*_CLIENT_KEY",
)
PUBLIC_FILES = ("AWS_CA_BUNDLE", "CLAUDE_CODE_CLIENT_CERT", "OTEL_*_CERTIFICATE")
SECRET_FIELD = re.compile(r"(secret|token|password|private_key|secret_?access_?key)$", re.IGNORECASE)
INI_ENTRY = re.compile(r"^[ \t]*(\w+)[ \t]*=[ \t]*(\S+)", re.MULTILINE)


def locations(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that name files, as absolute paths. A relative one would lead into the worktree."""
    home = _home(variables)
    named = select(variables, SECRET_FILES, PUBLIC_FILES)
    return {name: str(home / value.removeprefix("~/")) for name, value in named.items() if value}


def needed_paths(variables: Mapping[str, str]) -> list[Path]:
    """Return what the agent's sandbox has to show. A link comes with the file that it leads to."""
    paths = [*_secret_paths(variables), *map(Path, filter(None, select(variables, PUBLIC_FILES).values()))]
    return list(dict.fromkeys([*paths, *map(_resolved, paths)]))


def secret_paths(variables: Mapping[str, str]) -> list[Path]:
    """Return what no other sandbox may show."""
    paths = map(_resolved, _secret_paths(variables))
    return [path for path in paths if os.path.isfile(path) or os.path.isdir(path)]  # noqa: PTH112, PTH113


def secrets(variables: Mapping[str, str]) -> Iterator[str]:
    """Yield the secrets that the files hold now."""
    files = _secret_paths(variables)
    if _uses(variables, AWS_SIGN_IN):
        files += _home(variables).glob(".aws/*/cache/*.json")  # of `aws sso login` and its kind
    for file in files:
        yield from secrets_in_text(_text(file))


def secrets_in_text(text: str) -> Iterator[str]:
    """Yield the secrets in JSON, in an INI file, or in a text that is nothing but a key or a token."""
    text = text.strip()
    if text.startswith("{"):
        yield from _secret_fields(_json_object(text))
    elif text.startswith("-----BEGIN"):
        yield _key_body(text)
    elif len(text.split()) == 1 and not text.startswith("["):
        yield text
    else:
        yield from (value for name, value in INI_ENTRY.findall(text) if SECRET_FIELD.search(name))


def _secret_paths(variables: Mapping[str, str]) -> list[Path]:
    home = _home(variables)
    paths = [Path(value) for value in select(variables, SECRET_FILES).values() if value]
    if _uses(variables, AWS_SIGN_IN):
        # The whole directory, since a profile may lead to others, and a new login replaces files in it.
        paths += [home / ".aws", home / ".aws/config", home / ".aws/credentials"]
        for name, value in INI_ENTRY.findall(_text(Path(variables.get("AWS_CONFIG_FILE") or home / ".aws/config"))):
            if name == "web_identity_token_file" and value.startswith("/"):
                paths.append(Path(value))
    if _uses(variables, GOOGLE_SIGN_IN):
        gcloud = home / (variables.get("CLOUDSDK_CONFIG") or ".config/gcloud")
        file = Path(variables.get("GOOGLE_APPLICATION_CREDENTIALS") or gcloud / "application_default_credentials.json")
        paths.append(file)
        match _json_object(_text(file)):
            case {"credential_source": {"file": str(token_file)}} if token_file.startswith("/"):
                paths.append(Path(token_file))  # of workload identity federation
    return paths


def _secret_fields(fields: Mapping[str, object]) -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _secret_fields(value)
        elif isinstance(value, str) and SECRET_FIELD.search(name):
            yield _key_body(value)


def _key_body(text: str) -> str:
    """Return a key without the lines that open and close a PEM block, which are the same for all keys."""
    return "\n".join(line for line in text.splitlines() if not line.startswith("-----"))


def _uses(variables: Mapping[str, str], group: tuple[str, ...]) -> bool:
    cloud = cloud_in(variables)
    return cloud is not None and cloud.variables == group


def _home(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("HOME", "/"))


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def _text(file: Path) -> str:
    """Return a file's text, or nothing if it cannot be read. Claude Code reports that, if it needs the file."""
    try:
        return read_user_file(file)
    except UserError:
        return ""


def _json_object(text: str) -> dict[str, object]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
