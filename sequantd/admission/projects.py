"""Finding the checkout and the settings that a directory belongs to, and the refs that `ISSUE` arguments name."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.forge.addresses import Address, Numbered, canonical_host, parse_issues, parse_remote, parse_repo
from sequantd.forge.hosts import Hosts
from sequantd.forge.servers import GITHUB, entry_for
from sequantd.git.checkout import Checkout
from sequantd.git.command import Git
from sequantd.log.store import Log
from sequantd.model.issue import Https, Target
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.paths import Paths
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.protocol import MAX_ISSUES
from sequantd.settings.layers import REPOSITORY_FILE, Layers, read_layers
from sequantd.variables import EVERY_CHILD, select

SSH_TIMEOUT_SECONDS = 5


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
        if server.kind == GITHUB or has_remote or self.hosts.servers.has_entry(server):
            return repo
        message = f"github.repo names {repo}, but no remote of {self.checkout.root} is on {repo.host}"
        raise UserError(message, f"Add one, or allow that server with {entry_for(server)}.")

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
    return _repo_at(hosts, address)


def _spelling(address: Address) -> str:
    """Return a repository's name as it was typed, in lower case. What looks like its host may be its first group."""
    return "/".join((address.host, *address.path)).removeprefix("github.com/").lower()


def _repo_at(hosts: Hosts, address: Address) -> Repo:
    repo = hosts.servers.repo_at(address)
    if repo is None:
        name = "/".join((address.host, *address.path))
        remedy = 'Run this in a clone of it, or name its server in "forges" in your own settings.'
        raise UserError(f"{name} is not a repository on a known forge", remedy)
    return repo


class Projects:
    """Resolves the directory and the `ISSUE` arguments of a request."""

    def __init__(self, git: Git, log: Log, paths: Paths, environ: Mapping[str, str], hosts: Hosts) -> None:
        self._git = git
        self._hosts = hosts
        self._log = log
        self._paths = paths
        self._environment = Environment(select(environ, EVERY_CHILD))

    async def open(self, directory: Path, *, strict: bool = True) -> Project:
        """Return the project that a directory is in. Without `strict`, broken settings count as none."""
        with suppress(UserError):  # which reading the layers raises again
            await trio.to_thread.run_sync(self._hosts.servers.reload)
        checkout = await self._checkout(directory)
        remotes = await self._repos_of(checkout, list(checkout.remotes), pushing=False)
        with_push_url = [name for name in checkout.remotes if checkout.push_url(name)]
        pushed_to = await self._repos_of(checkout, with_push_url, pushing=True)

        repo_names = [str(repo) for repo in remotes.values()]
        if checkout.main_remote in remotes:
            repo_names.append(str(remotes[checkout.main_remote]))  # last, so that its settings win
        try:
            layers = await trio.to_thread.run_sync(read_layers, self._paths.settings, checkout.root, repo_names)
        except UserError as error:
            if strict:
                raise
            return Project(self._hosts, checkout, Layers([], []), remotes, pushed_to, settings_error=error)
        return Project(self._hosts, checkout, layers, remotes, pushed_to)

    async def open_with_forge(self, directory: Path, named: Collection[Address | None] = (None,)) -> Project:
        """Return the project, after finding out what kind of server these repositories are on, if that is not known.

        None stands for the project's own repository. Finding out takes requests, so `open` serves whatever does not
        start work on a forge. Only a remote's server is asked, since that may then get a token.
        """
        project = await self.open(directory)
        for address in named:
            remote = await self._remote_to_recognise(project, address)
            if remote and not self._hosts.servers.is_settled(remote):
                await self._hosts.recognise(remote)
                project = await self.open(directory)
        return project

    async def _remote_to_recognise(self, project: Project, address: Address | None) -> Address | None:
        """Return the address of a remote on the server of this repository, or of the project's own."""
        checkout = project.checkout
        address = address or parse_repo(project.layers.settings.github.repo or "")
        remotes = {name: await self._address_of(checkout, name, pushing=False) for name in checkout.remotes}
        if address is None:
            return remotes.get(checkout.main_remote or "")
        found = [remote for remote in remotes.values() if remote]
        on_host = [remote for remote in found if remote.hostname == address.hostname]
        if project.layers.settings.github.repo:
            return next(iter(on_host), None)
        # It may have been named without its host.
        name = f"/{_spelling(address)}"
        with_name = [remote for remote in (*on_host, *found) if "/".join(("", *remote.path)).lower().endswith(name)]
        return next(iter(with_name or on_host), None)

    async def identify(
        self, arguments: Sequence[str], cwd: Path, *, strict: bool = True, as_pulls: bool = False
    ) -> dict[IssueRef, Repo | None]:
        """Return the refs that the arguments name, each once and in order, with the repository if they have one.

        With `as_pulls`, a number is that of a pull request.
        """
        # Counted before they are parsed, since each name may take a look at the disk.
        count = sum(1 for argument in arguments for part in argument.split(",") if part.strip())
        if count > MAX_ISSUES:
            raise UserError(
                f"{count} issues were given, but the limit is {MAX_ISSUES}", "Split them over several commands."
            )
        named = [issue for argument in arguments for issue in parse_issues(argument, cwd)]
        numbered = [issue for issue in named if isinstance(issue, Numbered)]
        project = None
        if numbered and strict:
            project = await self.open_with_forge(cwd, {issue.address for issue in numbered})
        elif any(issue.address is None for issue in numbered):
            project = await self.open(cwd, strict=False)
        elif not all(map(self._is_in_log, numbered)):
            with suppress(UserError):  # a full name needs no project
                project = await self.open(cwd, strict=False)

        refs: dict[IssueRef, Repo | None] = {}
        for issue in named:
            if isinstance(issue, Path):
                refs[IssueRef.of_task(str(issue))] = None
                continue
            repo = self._repo_named(issue.address, project)
            refs[self._ref(repo, issue.number, is_pull=issue.is_pull or as_pulls)] = repo
        await self._log.fold_ahead(refs)
        return refs

    def _ref(self, repo: Repo, number: int, *, is_pull: bool) -> IssueRef:
        if is_pull:
            return IssueRef.of_pull(repo, PullNumber(number), self._hosts.words(repo))
        return IssueRef.of_issue(repo, number)

    def _is_in_log(self, issue: Numbered) -> bool:
        assert issue.address
        repo = self._hosts.servers.repo_at(issue.address)
        return repo is not None and bool(self._log.statuses([self._ref(repo, issue.number, is_pull=issue.is_pull)]))

    def _repo_named(self, address: Address | None, project: Project | None) -> Repo:
        """Return the repository of an argument. `owner/name` with no host may be the project's own, on any forge."""
        if address is None:
            assert project
            return project.repo
        if project and address.scheme == "name":
            repo = self._hosts.servers.repo_at(address)
            spelled = _spelling(address)
            own = [each for each in project.remotes.values() if f"{each.owner}/{each.name}".lower() == spelled]
            is_named_in_full = str(repo) in [*map(str, own), (project.layers.settings.github.repo or "").lower()]
            if own and not is_named_in_full:
                return own[0]
        return _repo_at(self._hosts, address)

    def _require_no_pull_request(self, ref: IssueRef) -> None:
        """Name the issue to use instead, if the user has given the number of its pull request."""
        for watch in self._log.watches():
            if ref.repo and watch.ref.repo == ref.repo and watch.pull.number == ref.as_pull_number:
                words = watch.target.forge
                name = f"{words.pull_sign}{ref.number}"
                message = f"{name} is the {words.pull} of issue {watch.ref.short_name}"
                if watch.target.adopted:
                    message = f"{ref.short_name} has never been queued, but the {words.pull} {name} is adopted"
                raise UserError(message, f"Use {watch.ref.shell_argument} instead.", "not_found")

    async def logged_refs(self, arguments: Sequence[str], cwd: Path) -> tuple[IssueRef, ...]:
        """Return the refs that the arguments name, which must be in the log.

        Broken settings must not keep anyone from seeing or cancelling an issue, so they are ignored. They are
        reported if the issue cannot be found without them.
        """
        refs = tuple(await self.identify(arguments, cwd, strict=False))
        present = self._log.statuses(refs)
        for ref in refs:
            if ref not in present:
                self._require_no_pull_request(ref)
                remedy = "`sequantctl status` lists the known issues, and `sequantctl enqueue` queues one."
                message = f"{ref.full_name} has never been queued"
                error = await self._settings_error(arguments, cwd)
                if error:
                    message += f", and the settings, which may name another repository, are invalid: {error.message}"
                    remedy = error.remedy
                raise UserError(message, remedy, "not_found")
        return refs

    async def one(self, argument: str, cwd: str) -> IssueRef:
        """Return the one issue in the log that the argument names."""
        refs = await self.logged_refs([argument], Path(cwd))
        if len(refs) > 1:
            raise UserError(f"{argument} names several issues", "Name one issue.")
        return refs[0]

    async def git_version(self) -> str:
        return await self._git.output(Path("/"), "version")

    def use_ssh_agent(self, socket: str) -> None:
        """Let git use the SSH agent of the client that last sent a request."""
        self._git.use_ssh_agent(Path(socket))

    async def _settings_error(self, arguments: Sequence[str], cwd: Path) -> UserError | None:
        """Return what is wrong with the settings, if an argument is a bare number and so depends on them."""
        named = [issue for argument in arguments for issue in parse_issues(argument, cwd)]
        if any(isinstance(issue, Numbered) and issue.address is None for issue in named):
            return (await self.open(cwd, strict=False)).settings_error
        return None

    async def _checkout(self, directory: Path) -> Checkout:
        checkout = await Checkout.find(self._git, directory)
        if (checkout.root / ".git").is_file():
            origin = self._origin_of(checkout.root)
            if origin:  # an agent could have written our worktree's settings
                return await Checkout.find(self._git, origin)
        return checkout

    def _origin_of(self, worktree: Path) -> Path | None:
        """Return the user's checkout, if this is a worktree of ours."""
        ref = self._log.ref_at(worktree)
        if ref:
            return Path(self._log.known(ref).run.target.checkout)
        if worktree.parent != self._paths.worktrees:
            return None
        raise UserError(f"{worktree} is one of the daemon's worktrees", "Run this in your own checkout.")

    async def _repos_of(self, checkout: Checkout, remotes: Sequence[str], *, pushing: bool) -> dict[str, Repo]:
        """Return the repository of each of these remotes that names one."""
        repos = {}
        for remote in remotes:
            address = await self._address_of(checkout, remote, pushing=pushing)
            if address is None:
                continue
            repo = self._hosts.servers.repo_at(address)
            if repo:
                repos[remote] = repo
        return repos

    async def _address_of(self, checkout: Checkout, remote: str, *, pushing: bool) -> Address | None:
        url = checkout.remotes[remote]
        if pushing:
            url = checkout.push_url(remote) or url
        address = parse_remote(url)
        if address and self._hosts.servers.at(address):
            return address

        # `gh:acme/widgets` may be short for something else, by git's `insteadOf` or by a Host in ssh's config.
        rewritten = await checkout.rewritten_url(remote, pushing=pushing)
        address = parse_remote(rewritten) or address
        if address and address.scheme == "ssh" and not self._hosts.servers.at(address):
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
