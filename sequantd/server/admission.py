"""Opening runs. All that can be found wrong is found here, before anything is logged or a token is spent."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import asdict, replace

from sequantd.errors import Outage, Refusal, StepError
from sequantd.forge.taskfile import read_task
from sequantd.forge.tracker import Tracker
from sequantd.git.remote import Remote
from sequantd.log.store import Clock, Log
from sequantd.projections.status import view
from sequantd.protocol import EnqueueRequest, IssueView, RetryRequest
from sequantd.server.cancelling import cancel
from sequantd.server.projects import Project, Projects
from sequantd.settings.layers import cautions, resolve
from sequantd.workflow import events as ev
from sequantd.workflow.account import DAEMON
from sequantd.workflow.fold import apply
from sequantd.workflow.issue import Issue, Repo, Target
from sequantd.workflow.names import branch_name, issue_number, short_name, task_path
from sequantd.workflow.options import Flags, Options
from sequantd.workflow.phases import SPEC
from sequantd.workflow.state import State

BRANCH = re.compile(r"(?![-/.])(?!.*(\.\.|@\{|//|/\.))[^\s\x00-\x1f~^:?*\[\\]+")
BASE_CHECK_SECONDS = 10


@dataclass
class Batch:
    """The runs that one request opens: all of them, or none."""

    refs: tuple[str, ...] = ()  # all that it named
    runs: dict[str, ev.RunEnqueued] = field(default_factory=dict)
    shared: list[ev.Event] = field(default_factory=list)  # for the daemon's own stream
    notes: list[str] = field(default_factory=list)
    bases: dict[tuple[str, str | None, bool], str | None] = field(default_factory=dict)


class Admission:
    def __init__(self, log: Log, clock: Clock, projects: Projects, tracker: Callable[[Repo], Tracker]) -> None:
        self._log, self._clock, self._projects, self._tracker = log, clock, projects, tracker

    async def enqueue(self, request: EnqueueRequest) -> Batch:
        cwd = Path(request.cwd)
        refs = await self._projects.identify(request.issues, cwd)
        project, batch = await self._projects.open(cwd), Batch(tuple(refs))
        for ref, repo in refs.items():
            state = self._log.state(ref)
            if state and not request.force and (why := _left_alone(state, request.flags)):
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
            if state.live:
                batch.notes.append(f"{short_name(ref)} has not stopped, and was left alone")
            else:
                await self.reopen(batch, "retry", state, request.flags)
        self.open(batch)
        return batch

    async def reopen(self, batch: Batch, cause: ev.Cause, state: State, flags: Flags) -> None:
        given = {name: value for name, value in asdict(flags).items() if value is not None}
        project = await self._projects.open(Path(state.run.target.checkout))
        await self._add(batch, cause, state.ref, state.run.target.repo, project, replace(state.run.flags, **given))

    def open(self, batch: Batch) -> None:
        # Another request may have opened one of these while we were reading.
        batch.runs = {ref: run for ref, run in batch.runs.items() if not ((s := self._log.state(ref)) and s.live)}
        self._log.append_all({DAEMON: batch.shared} | {ref: [run] for ref, run in batch.runs.items()})

    def preview(self, batch: Batch) -> list[IssueView]:
        views = []
        for ref in batch.refs:
            state = self._log.state(ref)
            if ref in batch.runs:
                state = apply(state, ev.Record(self._log.seq, self._clock(), ref, batch.runs[ref]))
            assert state is not None
            views.append(view(state))
        return views

    async def _add(
        self,
        batch: Batch,
        cause: ev.Cause,
        ref: str,
        repo: Repo | None,
        project: Project,
        flags: Flags,
    ) -> None:
        options = resolve(project.layers, flags, has_forge=repo is not None)
        batch.notes += cautions(project.layers, flags, options, project.checkout.root)
        target = project.target("", repo)
        issue = await self._read(ref, repo)
        if not issue.criteria:
            instead = "spec will propose some" if SPEC in options.phases else "qa will go by its text"
            batch.notes.append(f"{short_name(ref)} states no acceptance criteria; {instead}")

        state, mask = self._log.state(ref), self._log.secrets.mask
        if any(mask(command) != command for command in (*options.checks, *(options.setup or ()))):
            raise Refusal(
                "a setup or check command holds one of the daemon's tokens", "Take it out: commands are logged."
            )
        target = replace(target, branch=state.run.target.branch if state else branch_name(ref, mask(issue.title)))
        if repo and issue.url and target.head_owner == repo.owner:
            target = replace(target, head_owner=_owner(issue.url) or repo.owner)  # it may have been renamed
        key = (target.checkout, options.base or (state.work.base_branch if state else None), options.pr)
        if key not in batch.bases:
            batch.bases[key] = await _base(project, target, replace(options, base=key[1]))
        batch.runs[ref] = ev.RunEnqueued(cause, issue, target, flags, replace(options, base=batch.bases[key]))

    async def _read(self, ref: str, repo: Repo | None) -> Issue:
        if repo and (number := issue_number(ref)):
            return await self._tracker(repo).read_issue(number)
        return read_task(Path(task_path(ref) or ""))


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


async def _base(project: Project, target: Target, options: Options) -> str | None:
    """The base branch's name, checked. None stands for the remote's default, which the run looks up."""
    checkout, name = project.checkout, options.base
    if name is None:
        if target.remote is None and (name := await checkout.current_branch()) is None:
            message = f"{checkout.root} has no remote, and is not on a branch that has commits"
            raise Refusal(message, "Make a first commit, or name a branch with --base.")
        return name
    name = name.removeprefix(f"{target.remote}/") if target.remote else name
    if BRANCH.fullmatch(name):
        if not options.pr and await checkout.branch_tip(name):
            return name
        if target.remote and await _may_have(Remote(checkout, target.remote), name):
            return name
    where = f"the remote {target.remote}" if target.remote else checkout.root
    raise Refusal(f"{where} has no branch {name!r}", "Push it first, or choose another with --base.")


async def _may_have(remote: Remote, branch: str) -> bool:
    """If the remote does not say, the run finds out, where it can wait and can report why."""
    with trio.move_on_after(BASE_CHECK_SECONDS):
        try:
            return branch in (await remote.tips(branch)).branches
        except (Outage, StepError):
            return True
    return True
