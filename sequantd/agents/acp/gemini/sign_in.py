"""Finds how the user signs in to Gemini CLI: with an API key, a Google account or Vertex AI."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sequantd.agents.acp.files import GOOGLE_CREDENTIALS, google_credentials, read_object, read_text, section
from sequantd.agents.model_access import GEMINI_PATHS, ApiKey, https_hosts, vertex_hosts
from sequantd.agents.model_hosts import model_host
from sequantd.errors import UNDER_SYSTEMD, StepError
from sequantd.model.hosts import Host
from sequantd.variables import SECRET_HEADER, secrets_in, select

API_KEY = "gemini-api-key"
GOOGLE_ACCOUNT = "oauth-personal"
VERTEX = "vertex-ai"
GEMINI_API = "https://generativelanguage.googleapis.com"
LOGIN_FILE = "oauth_creds.json"
HEADERS = "GEMINI_CLI_CUSTOM_HEADERS"
REMEDY = f"Run `gemini` and sign in with Google, or restart the daemon with GEMINI_API_KEY set {UNDER_SYSTEMD}"

PROJECT = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_QUOTA_PROJECT")
FOR_EVERY_METHOD = ("GEMINI_MODEL", "GOOGLE_GENAI_API_VERSION", "GEMINI_API_KEY_AUTH_MECHANISM")
FOR_A_GOOGLE_ACCOUNT = (*PROJECT, "CODE_ASSIST_ENDPOINT", HEADERS)
FOR_VERTEX = (*PROJECT, "GOOGLE_CLOUD_LOCATION", "GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL", HEADERS)
# Every variable that has a say in whose account is used.
ACCOUNT_VARIABLES = (
    "GEMINI_*",
    "GOOGLE_GENAI_*",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_CLOUD_ACCESS_TOKEN",
    "CLOUD_SHELL",
    GOOGLE_CREDENTIALS,
    *FOR_A_GOOGLE_ACCOUNT,
    *FOR_VERTEX,
)
ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>\w+)[ \t]*=[ \t]*(?P<value>"[^"\n]*"|'[^'\n]*'|[^#\n]*)""", re.M | re.A
)


@dataclass(frozen=True)
class SignIn:
    """How Gemini CLI signs in."""

    method: str  # its own name for that
    variables: dict[str, str]
    api_key: ApiKey | None = None  # if that is all that it takes. Otherwise the fields below apply
    login: dict[str, Any] = field(default_factory=dict)  # what `LOGIN_FILE` holds
    paths: tuple[Path, ...] = ()
    hosts: list[Host] = field(default_factory=list)
    why_inside: str | None = None

    def secrets(self) -> Iterator[str]:
        named = self.variables | {name: value for name, value in self.login.items() if isinstance(value, str)}
        headers = _headers(self.variables)
        if self.api_key:
            named["GEMINI_API_KEY"] = self.api_key.key
            headers = dict(self.api_key.headers)
        named |= {f"{name}_KEY": value for name, value in headers.items() if SECRET_HEADER.search(name)}
        for _, secret in secrets_in(named):
            yield secret.removeprefix("Bearer ")


def users_variables(environ: Mapping[str, str], directory: Path) -> dict[str, str]:
    """Return Gemini CLI's variables from the daemon's, and from the user's own `.env`. `directory` is `~/.gemini`."""
    text = read_text(directory / ".env") or read_text(directory.parent / ".env")
    in_file = {line["name"]: line["value"].strip().strip("\"'") for line in ASSIGNMENT.finditer(text)}
    found = select({**in_file, **environ}, ACCOUNT_VARIABLES, ["CLOUDSDK_CONFIG"])
    return {name: value for name, value in found.items() if value}


def read_sign_in(variables: Mapping[str, str], settings: Mapping[str, Any], directory: Path, home: Path) -> SignIn:
    """Return the sign-in that the user's settings select, or else the one that there is. Raises `StepError`."""
    method = section(settings, "security", "auth").get("selectedType") or _likely_method(variables, directory)
    if method in (API_KEY, "gateway"):
        return _api_key(variables)
    if method == GOOGLE_ACCOUNT:
        return _google_account(variables, directory)
    if method == VERTEX:
        return _vertex(variables, home)
    raise StepError(
        "auth", f"The daemon cannot use Gemini CLI's sign-in {method}.", "Choose another with `/auth` in it"
    )


def _likely_method(variables: Mapping[str, str], directory: Path) -> str:
    if variables.get("GOOGLE_GENAI_USE_GCA") == "true":
        return GOOGLE_ACCOUNT
    if variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return VERTEX
    if "GEMINI_API_KEY" not in variables and (directory / LOGIN_FILE).exists():
        return GOOGLE_ACCOUNT
    return API_KEY


def _api_key(variables: Mapping[str, str]) -> SignIn:
    if "GEMINI_API_KEY" not in variables:
        raise StepError("auth", "Gemini CLI has no API key. One in the keyring cannot be used in the sandbox.", REMEDY)
    base_url = variables.get("GOOGLE_GEMINI_BASE_URL", GEMINI_API)
    model_host("GOOGLE_GEMINI_BASE_URL", base_url)  # which raises if it is not valid
    version = variables.get("GOOGLE_GENAI_API_VERSION", "v1beta")
    paths = [f"/{version}{path}" for path in GEMINI_PATHS]
    api_key = ApiKey(variables["GEMINI_API_KEY"], base_url, paths, _headers(variables))
    return SignIn(API_KEY, select(variables, FOR_EVERY_METHOD), api_key)


def _google_account(variables: Mapping[str, str], directory: Path) -> SignIn:
    login = read_object(directory / LOGIN_FILE)
    if not login:
        raise StepError("auth", f"Gemini CLI is not signed in: {directory / LOGIN_FILE} does not exist.", REMEDY)
    hosts = https_hosts("oauth2.googleapis.com", "www.googleapis.com", "cloudcode-pa.googleapis.com")
    hosts += _named_hosts(variables, "CODE_ASSIST_ENDPOINT")
    own = select(variables, FOR_EVERY_METHOD, FOR_A_GOOGLE_ACCOUNT)
    return SignIn(GOOGLE_ACCOUNT, own, login=login, hosts=hosts, why_inside="Gemini CLI signs in to Google by itself")


def _vertex(variables: Mapping[str, str], home: Path) -> SignIn:
    own = select(variables, FOR_EVERY_METHOD, FOR_VERTEX)
    paths: tuple[Path, ...] = ()
    if "GOOGLE_API_KEY" not in own:
        if not (select(own, PROJECT) and "GOOGLE_CLOUD_LOCATION" in own):
            message = "Vertex AI needs GOOGLE_API_KEY, or GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION."
            raise StepError("auth", message, "Set them in ~/.gemini/.env")
        credentials = google_credentials(variables, home)
        if not credentials.is_file():
            message = f"Vertex AI has no credentials: {credentials} does not exist."
            raise StepError("auth", message, "Run `gcloud auth application-default login`")
        paths = (credentials,)
        own[GOOGLE_CREDENTIALS] = str(credentials)
    hosts = vertex_hosts(own.get("GOOGLE_CLOUD_LOCATION")) + _named_hosts(own, "GOOGLE_VERTEX_BASE_URL")
    return SignIn(VERTEX, own, paths=paths, hosts=hosts, why_inside="Gemini CLI signs in to Vertex AI by itself")


def _named_hosts(variables: Mapping[str, str], name: str) -> list[Host]:
    return [model_host(name, url) for url in select(variables, [name]).values()]


def _headers(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the user's headers, which are written `Name: value, Other: value`."""
    pairs = re.findall(r"(?:^|,)\s*([\w-]+)\s*:(.*?)(?=,\s*[\w-]+\s*:|$)", variables.get(HEADERS, ""), re.A)
    return {name: value.strip() for name, value in pairs}
