"""Changes a project's settings so that a backtest's agents cannot look up the real fix."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from sequantd.admission.project import Project
from sequantd.backtest.clones import users_directories
from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.errors import StepError
from sequantd.model.hosts import Host, host_of
from sequantd.model.options import Flags, Options
from sequantd.network.namespace import open_namespace
from sequantd.settings.files import Layer
from sequantd.settings.layers import Layers, resolve

GIT_PORTS = (22, 9418)  # of ssh, and of git's own protocol
# GitHub serves files and patches from a second domain.
OTHER_DOMAINS = {"github.com": ("githubusercontent.com",)}


@dataclass(frozen=True)
class Blindfold:
    """A project with the settings that its backtests get."""

    project: Project
    forge_hosts: tuple[str, ...]  # as entries of an allow-list
    warnings: tuple[str, ...]  # for each way to the real fix that stays open

    def applied_to(self, options: Options) -> Options:
        """Return options that were resolved from `project`, with the forge's hosts refused."""
        sandbox = msgspec.structs.replace(options.sandbox, refused_hosts=self.forge_hosts)
        return msgspec.structs.replace(options, sandbox=sandbox)


async def blindfold(runtime: Runtime, project: Project) -> Blindfold:
    """Turn the allow-list on if this machine can have it, and take the user's clone out of the sandbox."""
    settings = project.layers.settings.sandbox
    users = await users_directories(project.checkout)
    writable = _outside(runtime, users, settings.write)
    values: dict[str, object] = {"sandbox.read": _outside(runtime, users, settings.read), "sandbox.write": writable}
    warnings = []
    await runtime.bubblewrap.probe()
    options = resolve(project.layers, Flags(), has_forge=False)
    bwrap = confinement.program_for(options, runtime.settings, runtime.bubblewrap)
    if bwrap is None:
        warnings.append("There is no sandbox, so an agent can read the real fix in your checkout or on the forge.")
    else:
        if writable:
            warnings.append(
                f"Setup and checks also run on the real fix, and may leave it where an agent can read it:"
                f" sandbox.write has {', '.join(writable)}."
            )
        try:
            async with open_namespace(bwrap, runtime.environments.base):
                values["sandbox.network"] = "allowlist"
        except StepError as error:
            warnings.append(f"An agent can fetch the real fix from the forge. {error.failure.message}")

    layers = Layers([*project.layers.weakest_first, Layer("the backtest", values)], project.layers.warnings)
    urls = {runtime.hosts.servers.named(repo.host).url for repo in (project.repo, *project.remotes.values())}
    hosts = [entry for url in sorted(urls) for entry in entries_for(host_of(url))]
    return Blindfold(replace(project, layers=layers), tuple(hosts), tuple(warnings))


def entries_for(server: Host) -> list[str]:
    """Return the entries that name a forge's server, its subdomains and its ports for git."""
    entries = [server.entry, *(Host(server.name, port).entry for port in GIT_PORTS)]
    if server.address is None:
        entries += [f"*.{entry}" for entry in entries]
    return entries + [f"*.{domain}" for domain in OTHER_DOMAINS.get(server.name, ())]


def _outside(runtime: Runtime, users: list[Path], paths: tuple[str, ...]) -> list[str]:
    """Leave out the paths in the user's clone. If one above it is shown, the sandbox covers the checkout."""
    expanded = confinement.expand_home(paths, runtime.environments.base.get("HOME", ""))

    def is_inside(path: Path) -> bool:
        return any(path.resolve().is_relative_to(place) for place in users)

    return [text for text, path in zip(paths, expanded, strict=True) if not is_inside(path)]
