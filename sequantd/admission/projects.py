"""From a directory and `ISSUE` arguments to a repository, its settings, and refs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.forge.addresses import Numbered, canonical_host, parse_issues, parse_remote, parse_repo, uses_ssh
from sequantd.git.checkout import Checkout
from sequantd.git.command import Git
from sequantd.log.store import Log
from sequantd.model.issue import Https, Target
from sequantd.model.refs import IssueRef, Repo
from sequantd.paths import Paths
from sequantd.process.spawn import capture, launched
from sequantd.protocol import MAX_ISSUES
from sequantd.settings.layers import REPOSITORY_FILE, Layers, read_layers
from sequantd.variables import EVERY_CHILD, select


@dataclass(frozen=True)
class Project:
    checkout: Checkout
    layers: Layers
    remotes: dict[str, Repo]  # those whose URL names a repository
    pushed_to: dict[str, Repo] = field(default_factory=dict)  # the same, by `pushurl`

    @property
    def repo(self) -> Repo:
        if name := self.layers.settings.github.repo:
            return parse_repo(name)
        remote = self.checkout.main_remote
        if remote is None:
            raise self._no_remote()
        if remote not in self.remotes:
            raise UserError(
                f"the remote {remote} of {self.checkout.root} is not a GitHub repository",
                f'Set "github": {{"repo": "owner/repo"}} in {REPOSITORY_FILE}, or enqueue a task file.',
            )
        return self.remotes[remote]

    def target(self, repo: Repo | None) -> Target:
        """The base comes from the issue's own repository, and the branch goes where `git push` would send it."""
        checkout, main = self.checkout, self.checkout.main_remote
        target = Target(
            *(str(checkout.root), str(checkout.common_dir), "", main),
            project=str(self.remotes.get(main or "", checkout.common_dir)),
            https=self._https(),
            hooks=checkout.hooks,
            signs=checkout.signs,
            gpg=checkout.gpg,
            drivers=checkout.drivers,
        )
        if repo is None:
            return target
        matching = [name for name, found in self.remotes.items() if str(found) == str(repo)]
        if not matching and str(repo) != str(self.repo):
            raise UserError(f"{checkout.root} is not a clone of {repo}", "Run this in one, or name one with -C DIR.")
        if main is None:
            raise self._no_remote()
        if not matching and main in self.remotes and self.remotes[main].host == repo.host:
            message = f"no remote of {checkout.root} is {repo}, so the base would come from {self.remotes[main]}"
            raise UserError(message, f"Run `git remote add upstream https://{repo.host}/{repo.owner}/{repo.name}.git`.")
        remote = main if main in matching or not matching else matching[0]
        push_remote = checkout.push_remote(otherwise=remote)
        heads = (self.pushed_to.get(push_remote), self.remotes.get(push_remote))
        head = next((each for each in heads if each and each.host == repo.host), repo)
        return replace(
            target,
            remote=remote,
            push_remote=push_remote,
            has_push_url=checkout.push_url(push_remote) is not None,
            repo=repo,
            head_owner=head.owner,
            head_repo=head.name if head.owner.lower() == repo.owner.lower() and str(head) != str(repo) else None,
        )

    def _https(self) -> Https | None:
        """Every address on the main remote's host, the submodules' too, in its HTTPS form."""
        main = self.remotes.get(self.checkout.main_remote or "")
        if not (main and self.layers.settings.github.use_https):
            return None
        home = f"https://{main.host}/"
        starts = {f"git@{main.host}:": home, f"ssh://git@{main.host}/": home}
        addresses = [(self.checkout.remotes[name], repo) for name, repo in self.remotes.items()]
        addresses += [(self.checkout.push_url(name) or "", repo) for name, repo in self.pushed_to.items()]
        for url, repo in addresses:
            if repo.host == main.host and not re.match(r"https?://[^/]*@", url):  # which may hold a password
                starts[url.rstrip("/").removesuffix(".git")] = f"{home}{repo.owner}/{repo.name}"
        return Https(main.host, tuple(starts.items()))

    def _no_remote(self) -> UserError:
        remedy = "Add the GitHub repository with `git remote add origin URL`, or enqueue a task file."
        return UserError(f"{self.checkout.root} has no remote", remedy)


class Projects:
    def __init__(self, git: Git, log: Log, paths: Paths, environ: Mapping[str, str]) -> None:
        self._git, self._log, self._paths = git, log, paths
        self._env = select(environ, EVERY_CHILD)

    async def open(self, directory: Path, *, strict: bool = True) -> Project:
        checkout = await Checkout.find(self._git, directory)
        if (checkout.root / ".git").is_file() and (origin := self._origin_of(checkout.root)):
            checkout = await Checkout.find(self._git, origin)  # an agent could have written our worktree's settings
        remotes = {name: repo for name in checkout.remotes if (repo := await self._repo_at(checkout, name))}
        pushed_to = {
            name: repo
            for name in checkout.remotes
            if checkout.push_url(name) and (repo := await self._repo_at(checkout, name, pushing=True))
        }
        named = [*remotes.values(), remotes.get(checkout.main_remote or "")]
        try:
            layers = read_layers(self._paths.settings, checkout.root, [str(repo) for repo in named if repo])
        except UserError:
            if strict:
                raise
            layers = Layers([], [])
        return Project(checkout, layers, remotes, pushed_to)

    async def identify(
        self, arguments: Sequence[str], cwd: Path, *, strict: bool = True
    ) -> dict[IssueRef, Repo | None]:
        """The refs that the arguments name, each once and in order, with the repository if they have one."""
        named = [issue for argument in arguments for issue in parse_issues(argument, cwd)]
        if len(named) > MAX_ISSUES:
            raise UserError(f"{len(named)} issues were given, and the most in one call is {MAX_ISSUES}", "Give fewer.")
        bare = any(isinstance(issue, Numbered) and issue.repo is None for issue in named)
        here = (await self.open(cwd, strict=strict)).repo if bare else None
        refs: dict[IssueRef, Repo | None] = {}
        for issue in named:
            if isinstance(issue, Path):
                refs[IssueRef.of_task(str(issue))] = None
            elif repo := issue.repo or here:
                refs[IssueRef.of_issue(repo, issue.number)] = repo
        return refs

    async def git_version(self) -> str:
        return await self._git.run(Path("/"), "version")

    def use_ssh_agent(self, ssh_agent: str) -> None:
        self._git.use_ssh_agent(Path(ssh_agent))

    async def known(self, arguments: Sequence[str], cwd: Path) -> tuple[IssueRef, ...]:
        """Issues that are in the log. Broken settings must not keep anyone from seeing or cancelling them."""
        refs = tuple(await self.identify(arguments, cwd, strict=False))
        present = self._log.statuses(refs)
        if missing := [ref for ref in refs if ref not in present]:
            remedy = "`sequantctl status` lists the issues that have been enqueued."
            raise UserError(f"{missing[0].path or missing[0]} is not in the log", remedy, "not_found")
        return refs

    async def one(self, argument: str, cwd: str) -> IssueRef:
        ref, *more = await self.known([argument], Path(cwd))
        if more:
            raise UserError(f"{argument} names several issues", "Give one.")
        return ref

    def _origin_of(self, worktree: Path) -> Path | None:
        """The user's checkout, if this is a worktree of ours."""
        if ref := self._log.ref_at(worktree):
            return Path(self._log.known(ref).run.target.checkout)
        if worktree.parent != self._paths.worktrees:
            return None
        raise UserError(f"{worktree} is a worktree of the daemon's", "Run this in your own checkout.")

    async def _repo_at(self, checkout: Checkout, remote: str, *, pushing: bool = False) -> Repo | None:
        url = (pushing and checkout.push_url(remote)) or checkout.remotes[remote]
        repo = parse_remote(url)
        if repo and repo.host == "github.com":
            return repo
        # `gh:acme/widgets` may be short for something else, by git's `insteadOf` or by a Host in ssh's config.
        if expanded := parse_remote(rewritten := await checkout.rewritten_url(remote, pushing=pushing)):
            repo, url = expanded, rewritten
        if repo and repo.host != "github.com" and uses_ssh(url):
            return replace(repo, host=await self._ssh_hostname(repo.host))
        return repo

    async def _ssh_hostname(self, alias: str) -> str:
        with trio.move_on_after(5):
            done = await capture(launched(["ssh", "-G", "--", alias]), Path("/"), self._env)
            for line in done.stdout.decode(errors="replace").splitlines():
                if line.startswith("hostname "):
                    return canonical_host(line.split()[1])
        return alias
