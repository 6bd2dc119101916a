"""Opening runs. All that can be found wrong is found here, before anything is logged or a token is spent."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import asdict, replace

from sequantd.actors.context import Services
from sequantd.errors import Refusal
from sequantd.forge.taskfile import read_task
from sequantd.projections.status import view
from sequantd.protocol import EnqueueRequest, IssueView, RetryRequest
from sequantd.server.bases import checked_base
from sequantd.server.cancelling import cancel
from sequantd.server.projects import Project, Projects
from sequantd.settings.layers import cautions, resolve
from sequantd.workflow import events as ev
from sequantd.workflow.account import DAEMON
from sequantd.workflow.conventions import VALID_BRANCH, branch_name
from sequantd.workflow.fold import apply
from sequantd.workflow.issue import Issue, Repo
from sequantd.workflow.names import issue_number, short_name, task_path
from sequantd.workflow.options import Flags, Options, Start
from sequantd.workflow.phases import DEFAULT_PLAN, SPEC
from sequantd.workflow.state import State


@dataclass
class Batch:
    """The runs that one request opens: all of them, or none."""

    refs: tuple[str, ...] = ()  # all that it named
    runs: dict[str, ev.RunEnqueued] = field(default_factory=dict)
    before: dict[str, ev.Event] = field(default_factory=dict)  # an approval or a release
    changed: tuple[str, ...] = ()  # once it is logged
    env: dict[str, dict[str, str]] = field(default_factory=dict)
    shared: list[ev.Event] = field(default_factory=list)  # for the daemon's own stream
    notes: list[str] = field(default_factory=list)
    bases: dict[tuple[str, str | None, bool], str | None] = field(default_factory=dict)
    writable: dict[Repo, bool] = field(default_factory=dict)


class Admission:
    def __init__(self, services: Services, projects: Projects) -> None:
        self._log, self._clock, self._projects = services.log, services.clock, projects
        self._tracker, self._environments = services.tracker, services.environments

    async def enqueue(self, request: EnqueueRequest) -> Batch:
        cwd = Path(request.cwd)
        refs = await self._projects.identify(request.issues, cwd)
        project, batch = await self._projects.open(cwd), Batch(tuple(refs))
        for ref, repo in refs.items():
            state = self._log.state(ref)
            if state and state.work.taken:
                batch.notes.append(_is_taken(ref))
            elif state and not request.force and (why := _left_alone(state, request.flags)):
                batch.notes.append(f"{short_name(ref)} is {why}, and was left alone; --force plans it afresh")
            else:
                _check_same_clone(state, project)
                await self._add(batch, "enqueue", ref, repo, project, request.flags)
        if not request.dry_run:
            await _check_identity(batch, project)
            if request.force:
                await cancel(self._log, tuple(batch.runs))
            self.open(batch)
        return batch

    async def retry(self, request: RetryRequest) -> Batch:
        batch = Batch(await self._projects.known(request.issues, Path(request.cwd)))
        for ref in batch.refs:
            state = self._log.state(ref)
            assert state is not None
            if state.work.taken:
                batch.notes.append(_is_taken(ref))
            elif state.live:
                batch.notes.append(f"{short_name(ref)} has not stopped, and was left alone")
            else:
                await self.reopen(batch, "retry", state, request.flags)
                batch.runs[ref] = _from(batch.runs[ref], request.start)
        self.open(batch)
        return batch

    async def reopen(self, batch: Batch, cause: ev.Cause, state: State, flags: Flags) -> None:
        given = {name: value for name, value in asdict(flags).items() if value is not None}
        project = await self._projects.open(Path(state.run.target.checkout))
        await self._add(batch, cause, state.ref, state.run.target.repo, project, replace(state.run.flags, **given))

    def open(self, batch: Batch) -> None:
        # Another request may have opened one of these while we were reading.
        batch.runs = {ref: run for ref, run in batch.runs.items() if _may_open(self._log.state(ref), run)}
        for ref, run in batch.runs.items():
            if self._environments.keep(ref, batch.env[ref]) and self._log.state(ref):
                batch.runs[ref] = replace(run, env_changed=True)
        streams: dict[str, list[ev.Event]] = {ref: [] for ref in (*batch.before, *batch.runs)}
        for ref, event in batch.before.items():
            goes_on = (state := self._log.state(ref)) and state.live and state.work.taken  # in the run that it has
            if ref in batch.runs or (goes_on and isinstance(event, ev.IssueReleased)):
                streams[ref].append(event)
        for ref, run in batch.runs.items():
            streams[ref].append(run)
        batch.changed = tuple(ref for ref, events in streams.items() if events)
        self._log.append_all({DAEMON: batch.shared} | streams)

    def preview(self, batch: Batch) -> list[IssueView]:
        views = []
        for ref in batch.refs:
            state = self._log.state(ref)
            if ref in batch.runs:
                state = apply(state, ev.Record(self._log.seq, self._clock(), ref, batch.runs[ref]))
            assert state is not None
            views.append(view(state))
        return views

    def options(
        self, ref: str, project: Project, flags: Flags, *, has_forge: bool
    ) -> tuple[Options, dict[str, str], list[str]]:
        """With the values of `env`, and what the user should know of them."""
        options, settings = resolve(project.layers, flags, has_forge=has_forge), project.layers.settings
        env = self._environments.read(ref, settings, options)
        if any(self._log.secrets.mask(command) != command for command in options.commands):
            raise Refusal("a command in the settings holds a secret", "Use a variable for it: commands are logged.")
        notes = cautions(project.layers, flags, options, project.checkout.root) + self._environments.cautions(settings)
        return options, env, notes

    async def _add(
        self, batch: Batch, cause: ev.Cause, ref: str, repo: Repo | None, project: Project, flags: Flags
    ) -> None:
        options, batch.env[ref], notes = self.options(ref, project, flags, has_forge=repo is not None)
        batch.notes += notes
        target, issue, state = project.target(repo), await self._read(ref, repo), self._log.state(ref)
        if not issue.criteria:
            instead = "spec will propose some" if SPEC in options.phases else "qa will go by its text"
            batch.notes.append(f"{short_name(ref)} states no acceptance criteria; {instead}")
        if "plan" in options.approve and SPEC not in options.phases and not (state and state.work.spec):
            raise Refusal("--approve plan needs a plan", "Add spec to --phases.")
        if repo and project.layers.settings.github.comments is None and not await self._may_write(batch, repo):
            batch.notes.append(f'you have no write access to {repo}, so no comments are posted; see "github.comments"')
            options = replace(options, comments=False)

        named = replace(issue, title=self._log.secrets.mask(issue.title, ref))
        target = replace(target, branch=state.run.target.branch if state else _branch(project, ref, named))
        if project.layers.settings.conventions.branch and target.branch != _branch(project, ref, named):
            batch.notes.append(
                f"{short_name(ref)} keeps its branch, {target.branch}, whatever conventions.branch gives"
            )
        if repo and issue.url and target.head_owner == repo.owner:
            target = replace(target, head_owner=_owner(issue.url) or repo.owner)  # it may have been renamed
        key = (target.checkout, options.base or (state.work.base_branch if state else None), options.pr)
        if key not in batch.bases:
            batch.bases[key] = await checked_base(project.checkout, target, replace(options, base=key[1]))
        batch.runs[ref] = ev.RunEnqueued(cause, issue, target, flags, replace(options, base=batch.bases[key]))

    async def _may_write(self, batch: Batch, repo: Repo) -> bool:
        if repo not in batch.writable:
            batch.writable[repo] = await self._tracker(repo).may_write()
        return batch.writable[repo]

    async def _read(self, ref: str, repo: Repo | None) -> Issue:
        if repo and (number := issue_number(ref)):
            return await self._tracker(repo).read_issue(number)
        return read_task(Path(task_path(ref) or ""))


def _may_open(state: State | None, run: ev.RunEnqueued) -> bool:
    return state is None or (not state.live and state.work.taken == (run.cause == "release"))


def _is_taken(ref: str) -> str:
    return f"{short_name(ref)} is taken, and was left alone; `sequantctl release` gives it back"


def _from(run: ev.RunEnqueued, start: Start | None) -> ev.RunEnqueued:
    if start in DEFAULT_PLAN and start not in run.options.phases:
        raise Refusal(f"--from {start} names a phase that the run does not have", "Add it with --phases.")
    return replace(run, start=start)


def _branch(project: Project, ref: str, issue: Issue) -> str:
    name = branch_name(ref, issue, project.layers.settings.conventions.branch)
    if not VALID_BRANCH.fullmatch(name):
        where = project.layers.source("conventions.branch")
        raise Refusal(
            f"{where}: conventions.branch gives {name!r}", "It must give a name that git allows for a branch."
        )
    return name


def _left_alone(state: State, flags: Flags) -> str | None:
    goes_further = state.status == "planned" and flags.phases != state.run.options.phases
    if state.live or (state.status in ev.SUCCESSFUL and not goes_further):
        return f"already {'queued' if state.status == 'not_started' else state.status.replace('_', ' ')}"
    return None


def _owner(issue_url: str) -> str | None:
    match = re.search(r"/([\w-]+)/[\w.-]+/issues/\d+$", issue_url)
    return match[1] if match else None


def _check_same_clone(state: State | None, project: Project) -> None:
    if state and state.work.worktree and Path(state.work.worktree).exists():
        before = state.run.target
        if Path(before.git_dir).exists() and before.git_dir != str(project.checkout.common_dir):
            message = f"the work on {short_name(state.ref)} is in another clone, {before.checkout}"
            raise Refusal(message, "Enqueue it from there.")


async def _check_identity(batch: Batch, project: Project) -> None:
    if batch.runs and not await project.checkout.can_commit():
        remedy = "Set user.name and user.email with `git config --global`."
        raise Refusal(f"git does not know whose name to commit in, in {project.checkout.root}", remedy)
