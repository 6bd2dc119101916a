"""How aider reaches its models from a private network. It may use several providers in one run.

A provider's key stays outside if the daemon has it in the provider's usual variable. aider reads any other by itself,
so that provider's host is allowed while it works.
"""

import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sequantd.agents.model_hosts import model_host
from sequantd.model.hosts import host_of
from sequantd.network.model_endpoint import Keys, ModelApi
from sequantd.network.private_network import PrivateNetwork
from sequantd.process.mirrors.files import read_text
from sequantd.variables import AIDER_SIGN_IN, secrets_in, select

OPENAI_PATHS = ("/chat/completions", "/responses")
OLLAMA_URL = "OLLAMA_API_BASE"
COMMENT = re.compile(r"(^|\s)#.*")
KEY_SETTING = re.compile(r"api[-_]key", re.I)


class Provider(NamedTuple):
    """A company whose models aider can use."""

    name: str
    base_urls: tuple[str, ...]  # the variables that name its API, the strongest first
    default_url: str
    paths: tuple[str, ...]  # of its models. With none, its key cannot be kept outside

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"


PROVIDERS = (
    Provider("anthropic", ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), "https://api.anthropic.com", ("/v1/messages",)),
    Provider("openai", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", OPENAI_PATHS),
    Provider("openrouter", ("OPENROUTER_API_BASE",), "https://openrouter.ai/api/v1", OPENAI_PATHS),
    Provider("deepseek", ("DEEPSEEK_API_BASE",), "https://api.deepseek.com/beta", OPENAI_PATHS),
    Provider("gemini", ("GEMINI_API_BASE",), "https://generativelanguage.googleapis.com", ()),
)


@dataclass(frozen=True)
class SignIns:
    """Where aider's keys come from."""

    variables: Mapping[str, str]  # the daemon's, for aider
    own_settings: str  # the text of its config files, its arguments and its own variables

    @classmethod
    def read(cls, variables: Mapping[str, str], arguments: Sequence[str], files: Iterable[Path]) -> "SignIns":
        texts = [COMMENT.sub("", read_text(file)) for file in files]
        texts += [f"{name}={value}" for name, value in select(variables, ["AIDER_*"]).items()]
        return cls(variables, "\n".join([*texts, *arguments]))

    @property
    def outside(self) -> list[Provider]:
        """The providers whose key the daemon adds."""
        with_variable = [each for each in PROVIDERS if self.variables.get(each.key_variable)]
        return [each for each in with_variable if each.paths and not self._has_own_key(each)]

    @property
    def inside(self) -> list[Provider]:
        """The providers to which aider signs in by itself."""
        used = [each for each in PROVIDERS if self.variables.get(each.key_variable) or self._has_own_key(each)]
        return [each for each in used if each not in self.outside]

    def why_key_is_inside(self) -> str | None:
        if KEY_SETTING.search(self.own_settings):
            return "aider's config file, arguments or AIDER_ variables hold a key"
        secrets = {name for name, _ in secrets_in(select(self.variables, AIDER_SIGN_IN))}
        secrets -= {provider.key_variable for provider in self.outside}
        if secrets:
            return f"the daemon cannot add {', '.join(sorted(secrets))} to aider's requests"
        return None

    def base_url(self, provider: Provider) -> str:
        for name in provider.base_urls:
            url = self.variables.get(name)
            if url:
                model_host(name, url)  # which raises if it is not valid
                return url.removesuffix("/v1/messages")  # aider takes Anthropic's with the path too
        return provider.default_url

    def _has_own_key(self, provider: Provider) -> bool:
        """Return whether the settings have `NAME-api-key`, `NAME_API_KEY`, or the `NAME=` of `api-key`."""
        return bool(re.search(rf"{provider.name}([-_]api[-_]key|=)", self.own_settings, re.I))


@asynccontextmanager
async def reaching_the_models(network: PrivateNetwork | None, sign_ins: SignIns) -> AsyncIterator[dict[str, str]]:
    """Open the way to each provider that has a key, and yield the variables that change for that."""
    changed: dict[str, str] = {}
    if network is None:
        yield changed
        return
    variables = sign_ins.variables
    hosts = [host_of(sign_ins.base_url(provider)) for provider in sign_ins.inside]
    if variables.get(OLLAMA_URL):
        hosts.append(model_host(OLLAMA_URL, variables[OLLAMA_URL]))
    async with network.allowing(hosts), AsyncExitStack() as stack:
        for provider in sign_ins.outside:
            keys = Keys()
            api = ModelApi(sign_ins.base_url(provider), provider.paths, variables, keys)
            endpoint = await stack.enter_async_context(network.model_endpoint(api))
            changed[provider.key_variable] = keys.placeholder_for(variables[provider.key_variable])
            changed |= dict.fromkeys(provider.base_urls, endpoint)
        yield changed
