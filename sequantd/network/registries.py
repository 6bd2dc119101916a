"""Asks the user's package managers which registries they use. The daemon itself knows the host of none.

They are asked as the user has set them up, and never in a repository: its files, and so an agent, must not be able to
add a host. None of these commands uses the network.
"""

import json
import logging
import re
import shutil
import tomllib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import trio
from cachetools import TTLCache

from sequantd.model.hosts import Host, host_of
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.process.mirrors.files import MirrorFiles, locate, read_text
from sequantd.process.mirrors.variables import passed_on
from sequantd.variables import EVERY_CHILD, select

logger = logging.getLogger(__name__)

ASK_SECONDS = 20
REMEMBER_SECONDS = 3600
URL = re.compile(r"""https?://[^\s"',|\\)]+""")
QUIET = {
    "COLUMNS": "10000",  # or pip's help would wrap a URL
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_logs_max": "0",
    "npm_config_update_notifier": "false",
}
# The public index keeps its files on a second host, which pip knows and none of its commands prints.
PYPI_HOSTS = (
    "from pip._internal.models.index import PyPI; print(PyPI.simple_url, 'https://' + PyPI.file_storage_domain)"
)
PIP_SETTING = re.compile(r"^[^=]*\.(index-url|extra-index-url|find-links)=(?P<value>.*)", re.M)
UV_COMPILE = "pip compile --offline --no-cache --no-header --emit-index-url --emit-find-links -"

Found = dict[Host, str]  # each host, with a tool that uses it


class Registries:
    """The registries of the package managers on the daemon's PATH.

    Asking takes about a second, so the answer is kept for an hour, or until one of the user's config files changes.
    """

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._variables = select(environ, EVERY_CHILD) | passed_on(environ) | QUIET
        self._answers: TTLCache[tuple[str, ...], Found] = TTLCache(maxsize=1, ttl=REMEMBER_SECONDS)
        self._asking = trio.Lock()

    def forget(self) -> None:
        self._answers.clear()

    async def hosts(self) -> Found:
        async with self._asking:
            configs = tuple(config.text for config in MirrorFiles.find(self._variables).configs.values())
            found = self._answers.get(configs)
            if found is None:
                found, is_complete = await self._ask_all()
                if is_complete:
                    self._answers[configs] = found
            return found

    async def _ask_all(self) -> tuple[Found, bool]:
        """Return the hosts, and whether every tool has answered."""
        tools: dict[str, Callable[[], Awaitable[list[str]]]] = {
            "pip": self._pip,
            "uv": self._uv,
            "npm": self._npm,
            "pnpm": self._pnpm,
            "yarn": self._yarn,
            "go": self._go,
            "gem": self._gem,
            "cargo": self._cargo,
            "maven": self._maven,
        }
        urls: dict[str, list[str]] = {}

        async def ask(tool: str) -> None:
            try:
                with trio.fail_after(ASK_SECONDS):
                    urls[tool] = await tools[tool]()
            except (OSError, trio.TooSlowError) as error:
                logger.warning("%s's registries are not on the allow-list, since asking it failed: %r", tool, error)

        async with trio.open_nursery() as nursery:
            for tool in tools:
                nursery.start_soon(ask, tool)

        found: Found = {}
        for tool in tools:
            for host in _hosts(urls.get(tool, [])):
                found.setdefault(host, tool)
        public_index = []
        with trio.move_on_after(ASK_SECONDS):
            public_index = _hosts(URL.findall(await self._output("python3", "-c", PYPI_HOSTS)))
        if public_index and public_index[0] in found:
            found = dict.fromkeys(public_index, found[public_index[0]]) | found
        return found, urls.keys() == tools.keys()

    async def _output(self, program: str, *arguments: str) -> str:
        """Return what a program prints, or nothing if it is not installed or fails."""
        if shutil.which(program, path=self._variables.get("PATH")) is None:
            return ""
        done = await runner.capture([program, *arguments], Path("/"), Environment(self._variables))
        if done.returncode:
            return ""
        return done.stdout.decode(errors="replace")

    async def _pip(self) -> list[str]:
        settings = list(PIP_SETTING.finditer(await self._output("python3", "-m", "pip", "config", "list")))
        urls = [url for setting in settings for url in URL.findall(setting["value"])]
        if not any(setting[1] == "index-url" for setting in settings):
            help_text = await self._output("python3", "-m", "pip", "download", "--help")
            for line in re.findall(r"--index-url <url>.*?\(default (\S+)\)", help_text, re.S)[:1]:
                urls += URL.findall(line)
        return urls

    async def _uv(self) -> list[str]:
        return URL.findall(await self._output("uv", *UV_COMPILE.split()))

    async def _npm(self) -> list[str]:
        return _registries_in(await self._output("npm", "config", "list", "--json"))

    async def _pnpm(self) -> list[str]:
        return _registries_in(await self._output("pnpm", "config", "list", "--json"))

    async def _yarn(self) -> list[str]:
        classic = await self._output("yarn", "config", "get", "registry")
        return URL.findall(classic) or URL.findall(await self._output("yarn", "config", "get", "npmRegistryServer"))

    async def _go(self) -> list[str]:
        values = _json_object(await self._output("go", "env", "-json", "GOPROXY", "GOSUMDB"))
        urls = URL.findall(values.get("GOPROXY", ""))
        checksums = values.get("GOSUMDB", "off")  # NAME[+KEY] [URL]
        if checksums != "off":
            urls += URL.findall(checksums) or [f"https://{checksums.partition('+')[0]}"]
        return urls

    async def _gem(self) -> list[str]:
        return URL.findall(await self._output("gem", "sources", "--list"))

    async def _cargo(self) -> list[str]:
        """cargo has no stable command that prints its config, so its files are read."""
        values = list(select(self._variables, ["CARGO_REGISTRIES_*_INDEX"]).values())
        home = locate("$CARGO_HOME", self._variables)
        assert home  # it has a default
        with suppress(tomllib.TOMLDecodeError, AttributeError):  # which cargo reports
            config = tomllib.loads(read_text(home / "config.toml") or read_text(home / "config"))
            values += [source.get("registry") for source in config.get("source", {}).values()]
            values += [registry.get("index") for registry in config.get("registries", {}).values()]
        # It keeps the config of each index that it has used, in HOST-HASH. That says where the downloads are.
        for file in home.glob("registry/index/*/config.json"):
            if not (file.parent / ".git").exists():  # a git index is on a forge, which takes uploads
                values.append(f"https://{file.parent.name.rpartition('-')[0]}")
                values.append(_json_object(read_text(file)).get("dl", ""))
        return [url for value in values for url in URL.findall(str(value))]

    async def _maven(self) -> list[str]:
        """Maven downloads a plugin to print its settings, so their file is read."""
        settings = locate(".m2/settings.xml", self._variables)
        assert settings
        try:
            root = ElementTree.fromstring(settings.read_text(errors="replace"))
        except (FileNotFoundError, ElementTree.ParseError):
            return []  # there is no such file, or Maven reports it
        kinds = ("mirror", "repository", "pluginRepository")
        return [(url.text or "").strip() for kind in kinds for url in root.iterfind(f".//{{*}}{kind}/{{*}}url")]


def _registries_in(config: str) -> list[str]:
    """Return the default registry of npm's or pnpm's config, and that of each scope."""
    return [str(url) for key, url in _json_object(config).items() if key == "registry" or key.endswith(":registry")]


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        value = json.loads(text)
        if isinstance(value, dict):
            return value
    return {}


def _hosts(urls: Iterable[str]) -> list[Host]:
    hosts = []
    for url in urls:
        with suppress(ValueError):  # such as a mirror on disk
            hosts.append(host_of(url))
    return hosts
