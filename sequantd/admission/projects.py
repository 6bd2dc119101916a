"""Finding the checkout and the settings that a directory belongs to, and the refs that `ISSUE` arguments name."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from sequantd.admission.project import Project, repo_at
from sequantd.admission.remotes import Remotes
from sequantd.errors import UserError
from sequantd.forge.addresses import Address, Numbered, parse_issues, parse_repo
from sequantd.forge.hosts import Hosts
from sequantd.git.checkout import Checkout
from sequantd.git.command import Git
from sequantd.log.store import Log
from sequantd.model.refs import SIDE_RUN, IssueRef, PullNumber, Repo
from sequantd.paths import Paths
from sequantd.protocol import MAX_ISSUES
from sequantd.settings.layers import Layers, read_layers


class Projects:
    """Resolves the directory and the `ISSUE` arguments of a request."""

    def __init__(self, git: Git, log: Log, paths: Paths, environ: Mapping[str, str], hosts: Hosts) -> None:
        self._git = git
        self._hosts = hosts
        self._log = log
        self._paths = paths
        self._remotes = Remotes(hosts.servers, environ)

    async def open(self, directory: Path, *, strict: bool = True) -> Project:
        """Return the project that a directory is in. Without `strict`, broken settings count as none."""
        with suppress(UserError):  # which reading the layers raises again
            await trio.to_thread.run_sync(self._hosts.servers.reload)
        checkout = await self._checkout(directory)
        remotes = await self._remotes.repos(checkout, list(checkout.remotes), pushing=False)
        with_push_url = [name for name in checkout.remotes if checkout.push_url(name)]
        pushed_to = await self._remotes.repos(checkout, with_push_url, pushing=True)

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

    def _repo_named(self, address: Address | None, project: Project | None) -> Repo:
        if project is None:
            assert address
            return repo_at(self._hosts, address)
        if address is None:
            return project.repo
        return project.repo_named(address)

    def _is_in_log(self, issue: Numbered) -> bool:
        assert issue.address
        repo = self._hosts.servers.repo_at(issue.address)
        return repo is not None and bool(self._log.statuses([self._ref(repo, issue.number, is_pull=issue.is_pull)]))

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

    async def logged_streams(self, arguments: Sequence[str], cwd: Path) -> tuple[IssueRef, ...]:
        """Do as `logged_refs` does, but take the whole ref of a side run too. That can only be looked at."""
        side_runs = [argument for argument in arguments if SIDE_RUN.fullmatch(argument)]
        present = self._log.statuses(side_runs)
        for argument in side_runs:
            if argument not in present:
                remedy = "`triage --json` and `backtest --json` give the name of each run."
                raise UserError(f"the log has no run named {argument}", remedy, "not_found")
        issues = [argument for argument in arguments if argument not in present]
        return (*await self.logged_refs(issues, cwd), *present)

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

    async def _remote_to_recognise(self, project: Project, address: Address | None) -> Address | None:
        """Return the address of a remote on the server of this repository, or of the project's own."""
        configured = parse_repo(project.layers.settings.github.repo or "")
        if address and not configured:
            with_name = await self._remotes.with_name(project.checkout, address)
            if with_name and all(remote.hostname != address.hostname for remote in with_name):
                return with_name[0]
        return await self._remotes.on_server_of(project.checkout, address or configured)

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
