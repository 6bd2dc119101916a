"""The checks of `doctor`, and their order."""

import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.admission.base_branch import checked_base
from sequantd.admission.branch_name import BranchChooser
from sequantd.admission.preflight import mcp_servers_for, require_agent_usable
from sequantd.admission.project import Project
from sequantd.admission.projects import Projects
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.commands.doctor import programs, rehearsal
from sequantd.commands.doctor.isolation import diagnose_allow_list, diagnose_limits, diagnose_open_network
from sequantd.commands.doctor.rehearsal import Rehearsal
from sequantd.engine import confinement
from sequantd.engine.isolation import limits_for, network_for
from sequantd.engine.runtime import Runtime
from sequantd.engine.workplace import Isolation
from sequantd.errors import Outage, StepError, UserError
from sequantd.git.remote import Remote
from sequantd.log.format import integrity_error, require_usable
from sequantd.model.issue import Issue, Target
from sequantd.model.options import Flags, Options
from sequantd.model.refs import IssueRef
from sequantd.process.disk import free_bytes
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis, DoctorReply, DoctorRequest
from sequantd.settings.catalogue import build_catalogue
from sequantd.settings.layers import daemon_settings, resolve, setting_warnings, trust_options
from sequantd.workflow.conventions import VALID_BRANCH, branch_name

CHECK_SECONDS = 30
SLOW_CHECK_SECONDS = 300  # for those that check out the repository, or run its wrapper
NEED_THE_SANDBOX = ("network", "limits", "mirrors", "worktree", "PATH", "agent")  # in the order that they run
OLDEST_GIT = (2, 31)
OLDEST_GIT_THAT_FINDS_CONFLICTS = (2, 38)

Check = Callable[[str], Awaitable[Diagnosis]]  # it is given the name to report under


class Doctor:
    """Runs the checks in order. Later ones use the project and the options that earlier ones have found."""

    def __init__(self, runtime: Runtime, projects: Projects, request: DoctorRequest) -> None:
        self._runtime = runtime
        self._projects = projects
        self._request = request
        self._diagnoses: list[Diagnosis] = []
        self._project: Project | None = None
        self._unrecognised: Exception | None = None
        self._options = Options()
        self._fetched_commit: str | None = None
        self._isolation = Isolation()
        self._rehearsal: Rehearsal | None = None

    async def examine(self) -> DoctorReply:
        await self._check("git", self._git)
        await self._check("repository", self._repository)
        await self._check("settings", self._settings)
        has_settings = self._diagnoses[-1].status != "failed"

        if self._project and has_settings:
            await self._recognise_forge(self._project)
        project = self._project
        if project:
            await self._check("fetch", partial(self._fetch, project))
            await self._check("push", partial(self._push, project))
            await self._check(_forge_check(project), partial(self._forge, project))
            await self._check_rules(project)
        else:
            for name in ("fetch", "push", "github", "rules"):
                self._skip(name, "this needs a repository")

        await self._check("sandbox", self._sandbox)
        if self._diagnoses[-1].status == "failed":
            self._skip_the_rest("this needs the sandbox")
        else:
            await self._check_isolated(project if has_settings else None)

        await self._check("disk", self._disk)
        await self._check("log", self._log, timeout=float("inf"))
        await self._check("notify", self._notify)
        return DoctorReply(tuple(self._diagnoses))

    async def _recognise_forge(self, project: Project) -> None:
        """Find out what an unknown host is. If that fails, the forge's check says why."""
        try:
            self._project = await self._projects.open_with_forge(project.checkout.root)
        except (UserError, StepError) as error:
            self._unrecognised = error

    async def _check_rules(self, project: Project) -> None:
        if any(found.status == "failed" for found in self._diagnoses) or _target(project).repo is None:
            self._skip("rules", "this needs a repository on a forge, and the checks above to pass")
        else:
            await self._check("rules", partial(self._rules, project))

    async def _check_isolated(self, project: Project | None) -> None:
        """Set up the network and the limits that a run gets, and make the checks that run in them."""
        self._runtime.registries.forget()  # the user may just have installed a package manager
        async with AsyncExitStack() as stack:
            # These start background tasks, and so cannot be entered inside a check's timeout.
            checking = "network"
            try:
                network = await stack.enter_async_context(network_for(self._runtime, self._options))
                await self._check("network", partial(self._network, project))
                checking = "limits"
                limits = await stack.enter_async_context(limits_for(self._runtime, self._options))
                await self._check("limits", partial(diagnose_limits, options=self._options, limits=limits))
            except StepError as error:
                failure = error.failure
                self._diagnoses.append(Diagnosis(checking, "failed", failure.message.rstrip("."), failure.remedy))
                self._skip_the_rest(f"this needs the sandbox's {checking}")
                return
            self._isolation = Isolation(network, limits)
            await self._check_as_a_run(project)

    async def _check_as_a_run(self, project: Project | None) -> None:
        """Make a worktree, and try the user's programs and the agent in it."""
        async with AsyncExitStack() as stack:
            if project:
                await self._check("mirrors", partial(self._mirrors, project))
                await self._check("worktree", partial(self._worktree, project, stack), SLOW_CHECK_SECONDS)
            else:
                for name in ("mirrors", "worktree"):
                    self._skip(name, "this needs a repository, and settings that can be read")
            if self._rehearsal:
                path = partial(programs.diagnose_path, rehearsal=self._rehearsal, shells_path=self._request.path)
                await self._check("PATH", path, SLOW_CHECK_SECONDS)
            else:
                self._skip("PATH", "this needs a worktree")
            for number, agent in enumerate(self._options.agents):
                name = f"agent {agent}" if number else "agent"
                await self._check(name, partial(self._agent, agent), SLOW_CHECK_SECONDS)

    def _skip(self, name: str, why: str) -> None:
        self._diagnoses.append(Diagnosis(name, "skipped", why))

    def _skip_the_rest(self, why: str) -> None:
        """Skip each check that needs the sandbox, and has not been made yet."""
        made = {found.name for found in self._diagnoses}
        for name in NEED_THE_SANDBOX:
            if name not in made:
                self._skip(name, why)

    async def _check(self, name: str, check: Check, timeout: float = CHECK_SECONDS) -> None:
        """Run one check, and record its result or its error, with secrets masked."""
        found = Diagnosis(name, "failed", f"no answer in {timeout} seconds", "Check the network, and any proxy")
        try:
            with trio.move_on_after(timeout):
                found = await check(name)
        except UserError as refusal:
            found = Diagnosis(name, "failed", refusal.message, refusal.remedy)
        except StepError as error:
            found = Diagnosis(name, "failed", error.failure.message, error.failure.remedy or "Try again")
        except Outage as outage:
            found = Diagnosis(name, "failed", str(outage), "Check the network, and the daemon's proxy variables")
        except OSError as error:
            found = Diagnosis(name, "failed", str(error), "Check the file's owner and mode")
        mask = self._runtime.log.secrets.mask
        detail = mask(found.detail).rstrip(".")
        remedy = mask(found.remedy).rstrip(".")
        self._diagnoses.append(Diagnosis(name, found.status, detail, remedy))

    async def _git(self, name: str) -> Diagnosis:
        version_text = await self._projects.git_version()
        version = tuple(map(int, re.findall(r"\d+", version_text)[:2]))
        if version < OLDEST_GIT:
            return Diagnosis(name, "failed", f"{version_text} is too old", "Install git 2.38 or later")
        if version < OLDEST_GIT_THAT_FINDS_CONFLICTS:
            return Diagnosis(
                name, "warning", f"{version_text} cannot detect conflicts with the base", "Install git 2.38 or later"
            )
        return Diagnosis(name, "ok", version_text)

    async def _repository(self, name: str) -> Diagnosis:
        try:
            self._project = await self._projects.open(Path(self._request.cwd), strict=False)
        except UserError as refusal:
            return Diagnosis(name, "warning", refusal.message, refusal.remedy)
        await self._project.checkout.require_identity()
        return Diagnosis(name, "ok", str(self._project.checkout.root))

    async def _settings(self, name: str) -> Diagnosis:
        on_disk, notes = daemon_settings(self._runtime.paths.settings)
        if self._project:
            root = self._project.checkout.root
            layers = (await self._projects.open(root)).layers  # strictly, this time
            self._options = resolve(layers, Flags(), has_forge=True)
            self._options = build_catalogue(self._options, layers, Flags(), root, CAPABILITIES).options
            notes = setting_warnings(layers, Flags(), self._options, root)
            notes += self._runtime.environments.setting_warnings(layers.settings)
        if on_disk != self._runtime.settings:
            changed = '"daemon" has been changed since the daemon started'
            return Diagnosis(name, "warning", "; ".join([changed, *notes]), "sequantctl service restart --drain")
        if notes:
            return Diagnosis(name, "warning", "; ".join(notes), "Edit the settings; `sequantctl init` suggests checks")
        return Diagnosis(name, "ok", "valid")

    async def _fetch(self, project: Project, name: str) -> Diagnosis:
        target = _target(project)
        if target.remote is None:
            return Diagnosis(name, "skipped", "there is no remote")
        remote = Remote(project.checkout.within(target), target.remote)
        base = await checked_base(project.checkout, target, self._options)
        if base is None:
            base = (await remote.tips()).default
        if base is None:
            return Diagnosis(
                name, "failed", f"{target.remote} has no default branch", "Push one, or set run.defaultBase"
            )
        self._fetched_commit = await remote.fetch(base)
        return Diagnosis(name, "ok", f"{base} from {target.remote}")

    async def _push(self, project: Project, name: str) -> Diagnosis:
        target = _target(project)
        if not target.push_remote or not self._fetched_commit:
            return Diagnosis(name, "skipped", "nothing was fetched, or nothing would be pushed")
        remote = Remote(project.checkout.within(target), target.push_remote, target.has_push_url)
        await remote.probe(self._fetched_commit, "sequantd-doctor")
        return Diagnosis(name, "ok", f"a dry run to {target.push_remote} was accepted")

    async def _forge(self, project: Project, name: str) -> Diagnosis:
        if self._unrecognised:
            raise self._unrecognised
        try:
            repo = project.repo
        except UserError as refusal:
            return Diagnosis(name, "warning", f"{refusal.message}, so only task files will work", refusal.remedy)
        return await self._runtime.hosts.forge(repo, trust_options(project.layers.settings)).diagnose(name)

    async def _rules(self, project: Project, name: str) -> Diagnosis:
        """Choose a branch as `enqueue` does, which asks whether the repository's rules will refuse the push."""
        template = project.layers.settings.conventions.branch
        sample = branch_name(IssueRef(f"{project.repo}#1"), Issue("Sample issue", ""), template)
        if not VALID_BRANCH.fullmatch(sample):
            return Diagnosis(name, "failed", f"conventions.branch gives {sample!r}", "Make it a name that git allows")
        target = replace(_target(project), branch=sample)
        chooser = BranchChooser(self._runtime)
        branch = await chooser.choose(None, project, target, self._options)
        await chooser.require_allowed()
        return Diagnosis(name, "ok", f"no rule that {target.forge.name} shows will refuse a push to {branch}")

    async def _mirrors(self, project: Project, name: str) -> Diagnosis:
        runtime = self._runtime
        sandboxed = confinement.program_for(self._options, runtime.settings, runtime.bubblewrap) is not None
        variables = self._variables(project)
        withheld = runtime.environments.withheld(self._options, variables, project.checkout.root, sandboxed=sandboxed)
        if withheld:
            return Diagnosis(name, "warning", withheld.summary, withheld.remedy(self._options, _target(project)))
        return Diagnosis(name, "ok", "nothing of the package managers' settings is withheld")

    async def _worktree(self, project: Project, stack: AsyncExitStack, name: str) -> Diagnosis:
        commit = self._fetched_commit or "HEAD"
        made = rehearsal.in_worktree(self._runtime, project, self._options, self._isolation, commit)
        self._rehearsal = await stack.enter_async_context(made)
        return Diagnosis(name, "ok", f"one can be made at {commit[:7]}")

    async def _agent(self, agent: str, name: str) -> Diagnosis:
        driver = self._runtime.drivers[agent]
        settings = self._options.settings_of(agent)
        assignments = [each for each in self._options.assignments if each.agent == agent]
        for assignment in assignments:
            require_agent_usable(self._runtime, self._options, assignment)
        if self._project and self._rehearsal:
            await driver.check(self._options, self._variables(self._project), self._project.checkout.root)
            servers = mcp_servers_for(self._runtime, self._project, Flags(), self._options, notes=[])
            return await driver.diagnose(name, await self._rehearsal.job(assignments[0], settings, servers))
        await driver.check(self._options, {}, Path("/"))
        async with rehearsal.in_empty_directory(self._runtime, self._options, self._isolation) as empty:
            return await driver.diagnose(name, await empty.job(assignments[0], settings, {}))

    async def _sandbox(self, name: str) -> Diagnosis:
        runtime = self._runtime
        await runtime.bubblewrap.probe()
        program = confinement.program_for(self._options, runtime.settings, runtime.bubblewrap)
        if program:
            return Diagnosis(name, "ok", f"{program} works")
        if (self._options.sandbox.mode or runtime.settings.sandbox) == "off":
            return Diagnosis(
                name, "warning", "it is off, so agents can do whatever you can", 'Set daemon.sandbox to "auto"'
            )
        detail = f"{runtime.bubblewrap.problem}, so agents can do whatever you can"
        return Diagnosis(name, "warning", detail, confinement.remedy(runtime.bubblewrap))

    async def _network(self, project: Project | None, name: str) -> Diagnosis:
        if project and self._options.sandbox.has_allow_list:
            variables = self._variables(project)
            return await diagnose_allow_list(name, self._runtime, self._options, variables, project.checkout.root)
        if project is None:
            return Diagnosis(name, "skipped", "this needs a repository, and settings that can be read")
        repo = _target(project).repo
        if any(found.name == _forge_check(project) and found.status == "failed" for found in self._diagnoses):
            repo = None  # asking would only fail again
        return await diagnose_open_network(name, self._runtime, repo)

    async def _disk(self, name: str) -> Diagnosis:
        free_mb = free_bytes(self._runtime.paths.worktrees) / 1e6
        needed_mb = self._runtime.settings.min_free_disk_mb
        remedy = "Free some space, for example with `sequantctl clean`"
        write_error = self._runtime.log.write_error
        if write_error:
            return Diagnosis(name, "failed", write_error, remedy)
        if free_mb < needed_mb:
            return Diagnosis(name, "failed", f"{free_mb:,.0f} MB are free, and {needed_mb:,.0f} needed", remedy)
        return Diagnosis(name, "ok", f"{free_mb / 1000:,.1f} GB free")

    async def _log(self, name: str) -> Diagnosis:
        path = self._runtime.paths.log
        damage = None
        if path.exists():
            damage = await trio.to_thread.run_sync(integrity_error, path, abandon_on_cancel=True)
        if damage:
            remedy = "Run `sequantctl service stop`, and then `sequantctl repair`"
            return Diagnosis(name, "failed", f"{path} is damaged: {damage}", remedy)
        if not await trio.to_thread.run_sync(require_usable, path, abandon_on_cancel=True):
            return Diagnosis(name, "ok", "there is none yet")
        return Diagnosis(name, "ok", "it passes SQLite's integrity check")

    async def _notify(self, name: str) -> Diagnosis:
        errors = self._runtime.health.notify_errors.values()
        if errors:
            return Diagnosis(name, "warning", "; ".join(errors), "Try the command in a shell, fix it, and restart")
        if not self._runtime.settings.notify:
            return Diagnosis(name, "skipped", "daemon.notify has no commands")
        wanted = programs.programs_in(self._runtime.settings.notify)
        lookup = await programs.look_up(wanted, Path("/"), Environment(self._runtime.environments.base))
        if lookup.missing:
            return Diagnosis(name, "failed", f"the daemon does not find {', '.join(lookup.missing)}", "Install it")
        return Diagnosis(name, "ok", "the programs are found, and no command is known to be failing")

    def _variables(self, project: Project) -> dict[str, str]:
        """Return the variables that a run in this project would get."""
        root = str(project.checkout.root)
        environments = self._runtime.environments
        env = environments.read(root, project.layers.settings, self._options)
        return environments.expand(root, self._options, env, {"SEQUANT_CHECKOUT": root, "SEQUANT_WORKTREE": root})


def _forge_check(project: Project) -> str:
    """Return the name of the check of the project's forge, such as `github`."""
    try:
        return project.hosts.words(project.repo).name.lower()
    except UserError:
        return "github"


def _target(project: Project) -> Target:
    """Return the target of an issue of this project, or of a task file if it is on no forge."""
    remote = project.checkout.main_remote
    if remote and (project.layers.settings.github.repo or remote in project.remotes):
        return project.target(project.repo)
    return project.target(None)
