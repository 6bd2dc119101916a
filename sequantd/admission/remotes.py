"""Finding the addresses and the repositories that a checkout's remotes stand for."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio

from sequantd.forge.addresses import Address, canonical_host, parse_remote
from sequantd.forge.servers import Servers
from sequantd.git.checkout import Checkout
from sequantd.model.refs import Repo
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.variables import EVERY_CHILD, select

SSH_TIMEOUT_SECONDS = 5


class Remotes:
    """Reads the remotes of any checkout."""

    def __init__(self, servers: Servers, environ: Mapping[str, str]) -> None:
        self._servers = servers
        self._environment = Environment(select(environ, EVERY_CHILD))

    async def repos(self, checkout: Checkout, remotes: Sequence[str], *, pushing: bool) -> dict[str, Repo]:
        """Return the repository of each of these remotes that names one."""
        repos = {}
        for remote in remotes:
            address = await self._address_of(checkout, remote, pushing=pushing)
            if address is None:
                continue
            repo = self._servers.repo_at(address)
            if repo:
                repos[remote] = repo
        return repos

    async def on_server_of(self, checkout: Checkout, repository: Address | None) -> Address | None:
        """Return the address of a remote on a repository's server. With no repository, that of the main remote."""
        remotes = {name: await self._address_of(checkout, name, pushing=False) for name in checkout.remotes}
        if repository is None:
            return remotes.get(checkout.main_remote or "")
        return next((remote for remote in remotes.values() if remote and remote.hostname == repository.hostname), None)

    async def with_name(self, checkout: Checkout, repository: Address) -> list[Address]:
        """Return the addresses of the remotes that have this repository's name, if that was typed without a host."""
        remotes = [await self._address_of(checkout, name, pushing=False) for name in checkout.remotes]
        name = f"/{repository.as_typed}"
        return [remote for remote in remotes if remote and "/".join(("", *remote.path)).lower().endswith(name)]

    async def _address_of(self, checkout: Checkout, remote: str, *, pushing: bool) -> Address | None:
        url = checkout.remotes[remote]
        if pushing:
            url = checkout.push_url(remote) or url
        address = parse_remote(url)
        if address and self._servers.at(address):
            return address

        # `gh:acme/widgets` may be short for something else, by git's `insteadOf` or by a Host in ssh's config.
        rewritten = await checkout.rewritten_url(remote, pushing=pushing)
        address = parse_remote(rewritten) or address
        if address and address.scheme == "ssh" and not self._servers.at(address):
            return dataclasses.replace(address, hostname=await self._ssh_hostname(address.hostname))
        return address

    async def _ssh_hostname(self, alias: str) -> str:
        """Return the host that ssh's config gives for a name."""
        with trio.move_on_after(SSH_TIMEOUT_SECONDS):
            result = await runner.capture(["ssh", "-G", "--", alias], Path("/"), self._environment)
            for line in result.stdout.decode(errors="replace").splitlines():
                if line.startswith("hostname "):
                    return canonical_host(line.split()[1])
        return alias
