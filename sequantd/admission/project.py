"""A user's checkout, and where the work on its issues starts and goes."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.forge.addresses import Address, parse_repo
from sequantd.forge.hosts import Hosts
from sequantd.forge.servers import entry_for
from sequantd.git.checkout import Checkout
from sequantd.model.issue import Https, Target
from sequantd.model.refs import Repo
from sequantd.settings.layers import REPOSITORY_FILE, Layers


@dataclass(frozen=True)
class Project:
    """A user's checkout, with its settings and the repositories that its remotes name."""

    hosts: Hosts
    checkout: Checkout
    layers: Layers
    remotes: dict[str, Repo]  # those whose URL names a repository
    pushed_to: dict[str, Repo] = field(default_factory=dict)  # the same, by `pushurl`
    settings_error: UserError | None = None  # why `layers` is empty

    def require_valid_settings(self) -> None:
        if self.settings_error:
            raise self.settings_error

    @property
    def repo(self) -> Repo:
        """The repository that a bare issue number belongs to."""
        configured = self.layers.settings.github.repo
        if configured:
            return self._configured_repo(configured)
        remote = self.checkout.main_remote
        if remote not in self.remotes:
            self.require_valid_settings()  # which may name the repository
        if remote is None:
            raise self._no_remote()
        if remote not in self.remotes:
            raise UserError(
                f"the remote {remote} of {self.checkout.root} is not a repository on a known forge",
                f'Set "github": {{"repo": "host/owner/repo"}} in {REPOSITORY_FILE}, '
                'name its server in "forges" in your own settings, or enqueue a task file.',
            )
        return self.remotes[remote]

    def _configured_repo(self, name: str) -> Repo:
        """Others write this setting, so it alone does not decide which server gets `GITEA_TOKEN` or `GITLAB_TOKEN`."""
        repo = named_repo(self.hosts, name)
        server = self.hosts.servers.named(repo.host)
        has_remote = any(each.host == repo.host for each in self.remotes.values())
        if has_remote or not self.hosts.servers.needs_consent(server):
            return repo
        message = f"github.repo names {repo}, but no remote of {self.checkout.root} is on {repo.host}"
        raise UserError(message, f"Add one, or allow that server with {entry_for(server)}.")

    def repo_named(self, address: Address) -> Repo:
        """Return the repository that a user means here. `owner/name` with no host may be a remote's, on any forge."""
        own = [repo for repo in self.remotes.values() if f"{repo.owner}/{repo.name}".lower() == address.as_typed]
        as_written = self.hosts.servers.repo_at(address)
        if address.scheme == "name" and own and not (as_written and self.is_for(as_written)):
            return own[0]
        return repo_at(self.hosts, address)

    def is_for(self, repo: Repo) -> bool:
        """Return whether a remote, or the settings, name the repository."""
        if str(repo) in map(str, self.remotes.values()):
            return True
        return bool(self.layers.settings.github.repo) and str(repo) == str(self.repo)

    def target(self, repo: Repo | None) -> Target:
        """Return where work on an issue of `repo`, or on a task file, starts and goes. The branch is left empty.

        The base comes from the issue's own repository, and the branch goes where `git push` would send it.
        """
        checkout = self.checkout
        target = Target(
            checkout=str(checkout.root),
            git_dir=str(checkout.common_dir),
            branch="",
            remote=checkout.main_remote,
            project=str(self._main_repo or checkout.common_dir),
            https=self._https(),
            hooks=checkout.hooks,
            signs=checkout.signs,
            gpg=checkout.gpg,
            git_drivers=checkout.drivers,
        )
        if repo is None:
            return target

        remote = self._remote_for(repo)
        push_remote = checkout.push_remote(otherwise=remote)
        head = self.head_repo(repo, push_remote)
        target = replace(
            target,
            remote=remote,
            push_remote=push_remote,
            has_push_url=checkout.push_url(push_remote) is not None,
            repo=repo,
            head_owner=head.owner,
            forge=self.hosts.words(repo),
        )
        if head.owner.lower() == repo.owner.lower() and str(head) != str(repo):
            return replace(target, head_repo=head.name)
        return target

    @property
    def _main_repo(self) -> Repo | None:
        return self.remotes.get(self.checkout.main_remote or "")

    def _remote_for(self, repo: Repo) -> str:
        """Return the remote that the base is fetched from."""
        root = self.checkout.root
        main = self.checkout.main_remote
        matching = [name for name, found in self.remotes.items() if str(found) == str(repo)]
        if not matching and str(repo) != str(self.repo):
            raise UserError(f"{root} is not a clone of {repo}", "Run this in one, or name one with -C DIR.")
        if main is None:
            raise self._no_remote()
        if main in matching:
            return main
        if matching:
            return matching[0]

        # Only the settings name the repository. The main remote will do if it is a mirror, but not if it is a fork.
        if self._main_repo and self._main_repo.host == repo.host:
            message = f"no remote of {root} is {repo}, so the base would come from {self._main_repo}"
            raise UserError(message, f"Run `git remote add upstream {self.hosts.servers.web_url(repo)}.git`.")
        return main

    def head_repo(self, repo: Repo, push_remote: str) -> Repo:
        """Return the repository that a pull request's branch is in."""
        for candidate in (self.pushed_to.get(push_remote), self.remotes.get(push_remote)):
            if candidate and candidate.host == repo.host:
                return candidate
        return repo

    def _https(self) -> Https | None:
        """Return the HTTPS form of every address on the main remote's host, if the settings ask for HTTPS."""
        main = self._main_repo
        if main is None or not self.layers.settings.github.use_https:
            return None
        server = self.hosts.servers.named(main.host)
        home = f"{server.url}/"
        hostname = main.host.partition(":")[0]
        instead_of = {f"git@{hostname}:": home, f"ssh://git@{hostname}/": home}  # these cover the submodules
        addresses = [(self.checkout.remotes[name], repo) for name, repo in self.remotes.items()]
        addresses += [(self.checkout.push_url(name) or "", repo) for name, repo in self.pushed_to.items()]
        for url, repo in addresses:
            may_hold_password = re.match(r"https?://[^/]*@", url)
            if repo.host == main.host and not may_hold_password:
                instead_of[url.rstrip("/").removesuffix(".git")] = f"{home}{repo.owner}/{repo.name}"
        if server.url == f"https://{main.host}":
            return Https(main.host, tuple(instead_of.items()))
        return Https(main.host, tuple(instead_of.items()), server.url)

    def _no_remote(self) -> UserError:
        remedy = "Add the forge's repository with `git remote add origin URL`, or enqueue a task file."
        return UserError(f"{self.checkout.root} has no remote", remedy)


def named_repo(hosts: Hosts, text: str) -> Repo:
    """Return the repository that `owner/name` or `host/owner/name` names."""
    address = parse_repo(text)
    if address is None:
        raise UserError(f"{text!r} is not a repository", "Name it as owner/repo, or as host/owner/repo.")
    return repo_at(hosts, address)


def repo_at(hosts: Hosts, address: Address) -> Repo:
    """Return the repository at an address, or raise `UserError`."""
    repo = hosts.servers.repo_at(address)
    if repo is None:
        name = "/".join((address.host, *address.path))
        remedy = 'Run this in a clone of it, or name its server in "forges" in your own settings.'
        raise UserError(f"{name} is not a repository on a known forge", remedy)
    return repo
