"""Trying what a run needs, with the daemon's own environment. It spends no token, and writes nothing to GitHub."""

import re
import shutil
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import trio

from sequantd.admission.base_branch import checked_base
from sequantd.admission.projects import Project, Projects
from sequantd.commands.daemon import Daemon
from sequantd.commands.doctor_programs import missing, programs_in
from sequantd.commands.reply import Send
from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.errors import Outage, StepError, UserError
from sequantd.git.remote import Remote
from sequantd.log.format import integrity_fault
from sequantd.model.issue import Target
from sequantd.model.options import Flags, Options
from sequantd.process.disk import free_bytes
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis, DoctorReply, DoctorRequest
from sequantd.settings.catalogue import catalogue
from sequantd.settings.layers import cautions, daemon_settings, resolve
from sequantd.settings.lockfiles import default_setup

CHECK_SECONDS = 30
OLDEST_GIT, FINDS_CONFLICTS = (2, 31), (2, 38)
Check = Callable[[str], Awaitable[Diagnosis]]


async def doctor(request: DoctorRequest, daemon: Daemon, send: Send) -> None:
    await send(await Doctor(daemon.runtime, daemon.projects, request).examine())


class Doctor:
    def __init__(self, runtime: Runtime, projects: Projects, request: DoctorRequest) -> None:
        self._runtime, self._projects, self._request = runtime, projects, request
        self._found: list[Diagnosis] = []
        self._project: Project | None = None
        self._options = Options()
        self._fetched: str | None = None

    async def examine(self) -> DoctorReply:
        await self._check("git", self._git)
        await self._check("repository", self._repository)
        await self._check("settings", self._settings)
        project, readable = self._project, self._found[-1].status != "failed"
        for name, check in {"fetch": self._fetch, "push": self._push, "github": self._github}.items():
            await self._check(name, partial(check, project) if project else partial(_needs, "a repository"))
        unknown = partial(_needs, "a repository, and settings that can be read")
        await self._check("PATH", partial(self._path, project) if project and readable else unknown)
        await self._check("agent", self._agent)
        await self._check("sandbox", self._sandbox)
        await self._check("disk", self._disk)
        await self._check("log", self._log, patience=float("inf"))
        await self._check("notify", self._notify)
        return DoctorReply(tuple(self._found))

    async def _check(self, name: str, check: Check, patience: float = CHECK_SECONDS) -> None:
        found = Diagnosis(name, "failed", f"no answer in {patience} seconds", "Check the network, and any proxy")
        try:
            with trio.move_on_after(patience):
                found = await check(name)
        except UserError as refusal:
            found = Diagnosis(name, "failed", refusal.message, refusal.remedy)
        except StepError as error:
            found = Diagnosis(name, "failed", error.failure.message, error.failure.remedy or "Try again")
        except Outage as outage:
            found = Diagnosis(name, "failed", str(outage), "Check the network, and the daemon's proxy variables")
        except OSError as error:
            found = Diagnosis(name, "failed", str(error), "Check the file's owner and mode")
        detail, remedy = (self._runtime.log.secrets.mask(text).rstrip(".") for text in (found.detail, found.remedy))
        self._found.append(Diagnosis(name, found.status, detail, remedy))

    async def _git(self, name: str) -> Diagnosis:
        said = await self._projects.git_version()
        version = tuple(map(int, re.findall(r"\d+", said)[:2]))
        if version < OLDEST_GIT:
            return Diagnosis(name, "failed", f"{said} is too old", "Install git 2.38 or later")
        if version < FINDS_CONFLICTS:
            return Diagnosis(name, "warning", f"{said} cannot look out for conflicts", "Install git 2.38 or later")
        return Diagnosis(name, "ok", said)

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
            layers, root = (await self._projects.open(self._project.checkout.root)).layers, self._project.checkout.root
            self._options = resolve(layers, Flags(), has_forge=True)
            self._options, _ = catalogue(self._options, layers, Flags(), root)
            notes = cautions(layers, Flags(), self._options, root)
            notes += self._runtime.environments.cautions(layers.settings)
        if on_disk != self._runtime.settings:
            changed = '"daemon" has been changed since the daemon started'
            return Diagnosis(name, "warning", "; ".join([changed, *notes]), "sequantctl service restart --drain")
        if notes:
            return Diagnosis(name, "warning", "; ".join(notes), "Edit the settings; `sequantctl init` suggests checks")
        return Diagnosis(name, "ok", "valid")

    async def _fetch(self, project: Project, name: str) -> Diagnosis:
        if (target := _target(project)).remote is None:
            return Diagnosis(name, "skipped", "there is no remote")
        remote = Remote(project.checkout.within(target), target.remote)
        base = await checked_base(project.checkout, target, self._options) or (await remote.tips()).default
        if base is None:
            return Diagnosis(
                name, "failed", f"{target.remote} has no default branch", "Push one, or set run.defaultBase"
            )
        self._fetched = await remote.fetch(base)
        return Diagnosis(name, "ok", f"{base} from {target.remote}")

    async def _push(self, project: Project, name: str) -> Diagnosis:
        if not ((target := _target(project)).push_remote and self._fetched):
            return Diagnosis(name, "skipped", "nothing was fetched, or nothing would be pushed")
        remote = Remote(project.checkout.within(target), target.push_remote, target.has_push_url)
        await remote.probe(self._fetched, "sequantd-doctor")
        return Diagnosis(name, "ok", f"a dry run to {target.push_remote} was accepted")

    async def _github(self, project: Project, name: str) -> Diagnosis:
        try:
            repo = project.repo
        except UserError as refusal:
            return Diagnosis(name, "warning", f"{refusal.message}, so only task files will work", refusal.remedy)
        return await self._runtime.tracker(repo).diagnose(name)

    async def _path(self, project: Project, name: str) -> Diagnosis:
        options, root = self._options, project.checkout.root
        wanted = programs_in((*options.commands, *(default_setup(root) if options.setup is None else ())))
        variables = {**self._runtime.environments.base, **self._variables(project)}
        if not (absent := await missing(wanted, root, Environment(variables, options.wrapper))):
            return Diagnosis(name, "ok", f"has {', '.join(wanted)}" if wanted else "no command needs anything of it")
        detail = f"the daemon does not find {', '.join(absent)} on {variables.get('PATH', 'an empty PATH')}"
        if any(shutil.which(program, path=self._request.path) for program in absent):
            remedy = "Your shell does: run `sequantctl service install` again, or `service restart` without systemd"
            return Diagnosis(name, "failed", detail, remedy)
        return Diagnosis(name, "failed", detail, 'Install it, or name your version manager in "wrapper"')

    async def _agent(self, name: str) -> Diagnosis:
        driver, project = self._runtime.drivers[self._options.agent], self._project
        root = project.checkout.root if project else Path("/")
        await driver.check(self._options, self._variables(project) if project else {}, root)
        return await driver.diagnose(name)

    async def _sandbox(self, name: str) -> Diagnosis:
        runtime = self._runtime
        await runtime.bubblewrap.probe()
        if program := confinement.program_for(self._options, runtime.settings, runtime.bubblewrap):
            return Diagnosis(name, "ok", f"{program} works")
        if (self._options.sandbox.mode or runtime.settings.sandbox) == "off":
            return Diagnosis(name, "warning", "it is off, so agents have all of your rights", 'Set it to "auto"')
        detail = f"{runtime.bubblewrap.fault}, so agents have all of your rights"
        return Diagnosis(name, "warning", detail, confinement.REMEDY)

    async def _disk(self, name: str) -> Diagnosis:
        free, least = free_bytes(self._runtime.paths.worktrees) / 1e6, self._runtime.settings.min_free_disk_mb
        if fault := self._runtime.log.fault or (free < least and f"{free:,.0f} MB are free, and {least:,.0f} needed"):
            return Diagnosis(name, "failed", fault, "Make room; `sequantctl clean` frees what can be made again")
        return Diagnosis(name, "ok", f"{free / 1000:,.1f} GB free")

    async def _log(self, name: str) -> Diagnosis:
        if not (path := self._runtime.paths.log).exists():
            return Diagnosis(name, "ok", "there is none yet")
        if fault := await trio.to_thread.run_sync(integrity_fault, path, abandon_on_cancel=True):
            remedy = "Stop the daemon, and restore a copy, or move it away to start an empty log"
            return Diagnosis(name, "failed", f"{path} is damaged: {fault}", remedy)
        return Diagnosis(name, "ok", "it passes SQLite's integrity check")

    async def _notify(self, name: str) -> Diagnosis:
        if faults := self._runtime.notify_faults.values():
            return Diagnosis(name, "warning", "; ".join(faults), "Try the command in a shell, fix it, and restart")
        if not self._runtime.settings.notify:
            return Diagnosis(name, "skipped", "daemon.notify has no commands")
        wanted, environment = programs_in(self._runtime.settings.notify), Environment(self._runtime.environments.base)
        if absent := await missing(wanted, Path("/"), environment):
            return Diagnosis(name, "failed", f"the daemon does not find {', '.join(absent)}", "Install it")
        return Diagnosis(name, "ok", "the programs are found, and no command is known to be failing")

    def _variables(self, project: Project) -> dict[str, str]:
        root, environments = str(project.checkout.root), self._runtime.environments
        env = environments.read(root, project.layers.settings, self._options)
        return environments.expand(root, self._options, env, {"SEQUANT_CHECKOUT": root, "SEQUANT_WORKTREE": root})


def _target(project: Project) -> Target:
    on_github = project.layers.settings.github.repo or project.checkout.main_remote in project.remotes
    return project.target(project.repo if on_github and project.checkout.main_remote else None)


async def _needs(what: str, name: str) -> Diagnosis:
    return Diagnosis(name, "skipped", f"this needs {what}")
