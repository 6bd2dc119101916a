"""Finds how the user signs in to the provider of one model. opencode gets nothing of any other provider's."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from sequantd.agents.acp.files import GOOGLE_CREDENTIALS, google_credentials, read_object, read_text, section
from sequantd.agents.acp.opencode.user_config import UserFiles
from sequantd.agents.model_access import GEMINI_PATHS, ApiKey, https_hosts, vertex_hosts
from sequantd.agents.model_hosts import model_host
from sequantd.errors import UNDER_SYSTEMD, StepError
from sequantd.model.hosts import Host
from sequantd.variables import AWS_SIGN_IN, GOOGLE_SIGN_IN, SECRET_HEADER, secrets_in, select

MODEL_PATHS = ("/chat/completions", "/responses", "/messages", *GEMINI_PATHS)
MIN_TOKEN_SECONDS = 600
SECRET_FIELDS = ("key", "access", "refresh", "token")  # of an entry in auth.json


class Provider(msgspec.Struct):
    """What opencode's catalogue says of a provider."""

    env: tuple[str, ...] = ()  # the variables that may hold its key
    api: str | None = None


# The catalogue has no address for these, or may not have been fetched yet.
KNOWN = {
    "anthropic": Provider(("ANTHROPIC_API_KEY",), "https://api.anthropic.com/v1"),
    "openai": Provider(("OPENAI_API_KEY",), "https://api.openai.com/v1"),
    "google": Provider(
        ("GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com/v1beta",
    ),
    "openrouter": Provider(("OPENROUTER_API_KEY",), "https://openrouter.ai/api/v1"),
    "deepseek": Provider(("DEEPSEEK_API_KEY",), "https://api.deepseek.com"),
    "groq": Provider(("GROQ_API_KEY",), "https://api.groq.com/openai/v1"),
    "mistral": Provider(("MISTRAL_API_KEY",), "https://api.mistral.ai/v1"),
    "xai": Provider(("XAI_API_KEY",), "https://api.x.ai/v1"),
    "opencode": Provider(("OPENCODE_API_KEY",), "https://opencode.ai/zen/v1"),
}
KEY_VARIABLES = tuple(name for provider in KNOWN.values() for name in provider.env)
CLOUD_VARIABLES = {
    "amazon-bedrock": AWS_SIGN_IN,
    "azure": ("AZURE_API_KEY", "AZURE_RESOURCE_NAME"),
    "google-vertex": (*GOOGLE_SIGN_IN, "GOOGLE_VERTEX_*", "VERTEX_LOCATION"),
    "google-vertex-anthropic": (*GOOGLE_SIGN_IN, "GOOGLE_VERTEX_*", "VERTEX_LOCATION"),
}
SUBSCRIPTION_HOSTS = {"openai": ("chatgpt.com",), "github-copilot": ("api.githubcopilot.com", "api.github.com")}


@dataclass(frozen=True)
class SignIn:
    """How opencode signs in to one provider."""

    provider: str
    settings: dict[str, Any]  # the provider's section of the config
    api_key: ApiKey | None = None  # if that and its address are all that it takes. Otherwise the fields below apply
    stored: dict[str, Any] = field(default_factory=dict)  # its entry in auth.json
    variables: Mapping[str, str | None] = field(default_factory=dict)
    paths: tuple[Path, ...] = ()
    hosts: list[Host] = field(default_factory=list)
    why_inside: str | None = None

    @property
    def packages(self) -> list[str]:
        """The packages that the config names for talking to the provider."""
        models = section(self.settings, "models")
        names = [self.settings.get("npm"), *(section(models, name, "provider").get("npm") for name in models)]
        return [name.removeprefix("file://") for name in names if isinstance(name, str)]

    def secrets(self) -> Iterator[str]:
        options = section(self.settings, "options")
        values = [options.get("apiKey"), *(self.stored.get(name) for name in SECRET_FIELDS)]
        values += [value for name, value in section(options, "headers").items() if SECRET_HEADER.search(name)]
        if self.api_key:
            values.append(self.api_key.key)
        named = {f"{number}_KEY": value for number, value in enumerate(values) if isinstance(value, str)}
        named |= {name: value for name, value in self.variables.items() if value}
        for _, secret in secrets_in(named):
            yield secret.removeprefix("Bearer ")


def read_sign_in(user: UserFiles, config: Mapping[str, Any], model: str) -> SignIn:
    """Return the sign-in for a model, or raise `StepError`."""
    name, slash, _ = model.partition("/")
    if not slash:
        message = f"opencode's model {model} names no provider."
        raise StepError("environment", message, 'Write it as "provider/model", as `opencode models` does')
    settings = user.resolved(section(config, "provider", name))
    stored = section(read_object(user.data / "auth.json"), name)
    if name in CLOUD_VARIABLES:
        return _cloud(user, name, settings, stored)
    options = section(settings, "options")
    if stored.get("type") == "oauth" and not options.get("apiKey"):
        return _subscription(name, settings, stored)

    provider = _provider(user, name, settings)
    variables = {variable: user.environ.get(variable) for variable in provider.env}
    key = options.get("apiKey") or stored.get("key") or next(filter(None, variables.values()), None)
    base_url = str(options.get("baseURL") or _address_in_variable(user.environ, name) or provider.api or "")
    hosts = []
    if base_url and "${" not in base_url:  # opencode fills such an address in from its variables
        hosts.append(model_host(f"the baseURL of opencode's provider {name}", base_url))
    headers = {header: str(value) for header, value in section(options, "headers").items()}
    if key and hosts:
        return SignIn(name, settings, ApiKey(str(key), base_url, MODEL_PATHS, headers))
    if not key and not settings and name != "opencode":  # a server of the user's own may need none, as free models do
        remedy = f"Run `opencode auth login`, or restart the daemon with {provider.env[0]} set {UNDER_SYSTEMD}"
        raise StepError("auth", f"opencode has no key for {name}.", remedy)
    why = None
    if key:
        why = f"the daemon does not know the address of opencode's provider {name}"
    elif headers:
        why = f"opencode's provider {name} has headers of its own and no key"
    return SignIn(name, settings, stored=stored, variables=variables, hosts=hosts, why_inside=why)


def _provider(user: UserFiles, name: str, settings: Mapping[str, Any]) -> Provider:
    """Return where a provider's key and API are, by the user's config or else by the catalogue."""
    listed = KNOWN.get(name) or _catalogue(user).get(name) or Provider()
    variables = settings.get("env")
    if not isinstance(variables, list):
        variables = listed.env
    # A GitHub token, say, is the daemon's own and never an agent's.
    names = [str(each) for each in variables if re.fullmatch(r"(?!GH_|GITHUB_)[A-Za-z_]\w*", str(each), re.A)]
    if not names:
        names = [re.sub(r"\W|^(?=\d)", "_", name, flags=re.A).upper() + "_API_KEY"]
    return Provider(tuple(names), settings.get("api") or listed.api)


def _catalogue(user: UserFiles) -> dict[str, Provider]:
    try:
        return msgspec.json.decode(read_text(user.cache / "models.json"), type=dict[str, Provider])
    except msgspec.DecodeError:
        return {}


def _address_in_variable(environ: Mapping[str, str], name: str) -> str | None:
    if name == "openai":
        return environ.get("OPENAI_BASE_URL")
    if name == "anthropic" and environ.get("ANTHROPIC_BASE_URL"):
        return environ["ANTHROPIC_BASE_URL"].rstrip("/").removesuffix("/v1") + "/v1"  # Claude Code's has no version
    return None


def _subscription(name: str, settings: dict[str, Any], stored: dict[str, Any]) -> SignIn:
    expires = stored.get("expires")
    if expires and isinstance(expires, int | float):
        if expires / 1000 < time.time() + MIN_TOKEN_SECONDS:
            message = f"opencode's sign-in to {name} has expired, and the daemon does not renew it."
            raise StepError("auth", message, "Run `opencode auth login`, or use an API key")
        # A renewal in the sandbox would use this up, and so sign the user out.
        stored = stored | {"refresh": ""}
    hosts = https_hosts(*SUBSCRIPTION_HOSTS.get(name, ()))
    why = f"opencode signs in to {name} with a subscription's token"
    return SignIn(name, settings, stored=stored, hosts=hosts, why_inside=why)


def _cloud(user: UserFiles, name: str, settings: dict[str, Any], stored: dict[str, Any]) -> SignIn:
    own = select(user.environ, CLOUD_VARIABLES[name])
    options = section(settings, "options")
    paths: tuple[Path, ...] = ()
    if name == "amazon-bedrock":
        region = options.get("region") or own.get("AWS_REGION") or "us-east-1"
        hosts = https_hosts(f"bedrock-runtime.{region}.amazonaws.com", f"sts.{region}.amazonaws.com")
        paths = (user.home / ".aws", *map(Path, select(own, ["AWS_*_FILE"]).values()))
    elif name == "azure":
        resource = options.get("resourceName") or own.get("AZURE_RESOURCE_NAME")
        hosts = https_hosts(f"{resource}.openai.azure.com") if resource else []
    else:
        locations = select(own, ["*_LOCATION"]).values()
        hosts = vertex_hosts(options.get("location") or next(iter(locations), "us-central1"))
        paths = (google_credentials(own, user.home),)
        if paths[0].is_file():
            own[GOOGLE_CREDENTIALS] = str(paths[0])
    if options.get("baseURL"):
        hosts.append(model_host(f"the baseURL of opencode's provider {name}", str(options["baseURL"])))
    variables: dict[str, str | None] = dict.fromkeys(CLOUD_VARIABLES[name])
    variables |= own
    why = f"opencode signs in to {name} by itself"
    return SignIn(name, settings, stored=stored, variables=variables, paths=paths, hosts=hosts, why_inside=why)
