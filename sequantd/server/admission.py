"""Opening runs. All that can be found wrong is found here, before anything is logged or a token is spent."""

import re
from pathlib import Path

from msgspec.structs import asdict, replace

from sequantd.actors.context import Services
from sequantd.errors import IssueIsClosed, Refusal
from sequantd.projections.view import view
from sequantd.protocol import EnqueueRequest, IssueView, ReadyRequest, RetryRequest
from sequantd.server import groups
from sequantd.server.bases import checked_base
from sequantd.server.batch import Batch
from sequantd.server.cancelling import cancel
from sequantd.server.dependencies import Dependencies
from sequantd.server.edits import vouched_for
from sequantd.server.posted import posted_plan, wants_posted_plan
from sequantd.server.preflight import preflight
from sequantd.server.projects import Project, Projects
from sequantd.server.reading import read, read_ahead
from sequantd.server.reconciling import catch_up
from sequantd.settings.kits import keep_kit
from sequantd.workflow import events as ev
from sequantd.workflow.account import DAEMON, intake_name
from sequantd.workflow.conventions import VALID_BRANCH, branch_name
from sequantd.workflow.findings import acted_on
from sequantd.workflow.fold import apply
from sequantd.workflow.issue import Issue, Repo, Target
from sequantd.workflow.names import short_name
from sequantd.workflow.options import FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP, Flags
from sequantd.workflow.phases import QA, SPEC, named
from sequantd.workflow.plan import Plan
from sequantd.workflow.state import State, Work
from sequantd.workflow.ties import Ties


class Admission:
    def __init__(self, services: Services, projects: Projects) -> None:
        self._log, self._clock, self._projects = services.log, services.clock, projects
        self._services, self._tracker = services, services.tracker

    async def enqueue(
        self, request: EnqueueRequest, intake: ev.IntakeAdded | None = None, digest: str | None = None
    ) -> Batch:
        cwd = Path(request.cwd)
        refs = await self._projects.identify(request.issues, cwd)
        project, batch = await self._projects.open(cwd), Batch(tuple(refs), digest=digest)
        group = request.group if intake else groups.settled(request.group, project.layers.settings.run)
        batches = [tuple(await self._projects.identify(names, cwd)) for names in group.batches]
        groups.check_batches(batch.refs, batches)
        closed: list[str] = []
        known = self._log.statuses(refs)
        await read_ahead(self._services, batch, {ref: repo for ref, repo in refs.items() if repo and ref not in known})
        for ref, repo in refs.items():
            state = self._log.state(ref) if request.dry_run else await catch_up(self._services, ref)
            if state and state.work.taken:
                batch.notes.append(_is_taken(ref))
            elif state and not request.force and (why := _left_alone(state, request.flags)):
                batch.notes.append(f"{short_name(ref)} is {why}, and was left alone; --force plans it afresh")
            else:
                _check_same_clone(state, project)
                batch.closed[ref] = state.work.care.closed if state else None
                ties = _kept(state, request.flags, afresh=True) if state and not group.chained else Ties()
                ties = replace(ties, label=intake.label) if intake else ties
                try:
                    await self._add(batch, "enqueue", ref, repo, project, request.flags, ties)
                except IssueIsClosed:
                    if not group.chained or len(closed) + 1 == len(refs):
                        raise
                    closed.append(ref)
        batch.refs = tuple(ref for ref in batch.refs if ref not in closed)

        await (dependencies := Dependencies(self._services, batch)).add(tuple(batch.runs))
        name = intake_name(intake) if intake else f"{batch.refs[0]} at {self._log.seq}"
        groups.tie(batch, group, batches, graph := dependencies.graph(), name)
        if group.chained:
            groups.chain(batch, group, graph, closed, self._log)
        dependencies.graph()
        if not request.dry_run:
            if batch.runs:
                await project.checkout.require_identity()
            self._services.reopening.extend(replaced := tuple(batch.runs) if request.force else ())
            try:
                await cancel(self._log, replaced)
                dependencies.graph()  # another request may have closed a circle meanwhile
                self.open(batch)
            finally:
                for ref in replaced:
                    self._services.reopening.remove(ref)
        return batch

    async def retry(self, request: RetryRequest) -> Batch:
        batch = Batch(await self._projects.known(request.issues, Path(request.cwd)))
        for ref in batch.refs:
            state = await catch_up(self._services, ref)
            assert state is not None
            if state.work.taken:
                batch.notes.append(_is_taken(ref))
            elif state.status == "merged" and not state.work.imported:
                batch.notes.append(f"{short_name(ref)} is merged, and was left alone")
            elif state.live:
                batch.notes.append(f"{short_name(ref)} has not stopped, and was left alone")
            else:
                await self.reopen(batch, "retry", state, request.flags, goes_back=request.start is not None)
                batch.runs[ref] = _from(batch.runs[ref], state, request.start)
        await self.add_dependencies(batch)
        self.open(batch)
        return batch

    async def ready(self, request: ReadyRequest) -> Batch:
        ref = await self._projects.one(request.issue, request.cwd)
        batch = Batch((ref,))
        state, name = await catch_up(self._services, ref), short_name(ref)
        assert state is not None
        if state.live or state.work.taken:
            raise Refusal(f"{name} has not stopped", "Wait for it, or release or cancel it.")
        if not (state.work.tip.head or state.work.imported):
            raise Refusal(f"{name} has no work to review", "Start it with `sequantctl retry --ready-gate`.")
        if request.flags.phases is not None:
            raise Refusal("ready has no --phases", "Use `retry --phases … --ready-gate`.")
        await self.reopen(batch, "ready", state, replace(request.flags, ready_gate=True))
        batch.runs[ref] = replace(batch.runs[ref], start=FROM_GATE)
        self.open(batch)
        return batch

    async def reopen(
        self, batch: Batch, cause: ev.Cause, state: State, flags: Flags, *, goes_back: bool = False
    ) -> None:
        if state.status == "merged" and not state.work.imported:
            raise Refusal(f"{short_name(state.ref)} is merged", "To work on it again, use `enqueue --force`.")
        batch.closed[state.ref] = state.work.care.closed
        given = {name: value for name, value in asdict(flags).items() if value is not None}
        kept = replace(state.run.flags, policy=None, budget=None) if cause == "ready" else state.run.flags
        gate = state.work.gate
        at_the_gate = cause == "ready" or (gate and gate.on_its_own and not (gate.empty or goes_back or flags.phases))
        project = await self._projects.open(Path(state.run.target.checkout))
        only = _for_the_gate(state) if at_the_gate else None
        ties = _kept(state, flags, afresh=False)
        await self._add(batch, cause, state.ref, state.run.target.repo, project, replace(kept, **given), ties, only)

    async def add_dependencies(self, batch: Batch) -> None:
        """For runs that go on from earlier ones. Once the change is written, it is too late to wait."""
        refs = [ref for ref, run in batch.runs.items() if run.start == FRESH or not _is_written(self._log.state(ref))]
        await (dependencies := Dependencies(self._services, batch)).add(refs)
        dependencies.graph()

    def open(self, batch: Batch) -> None:
        # While we were reading, another request may have opened one of these, or a poll have seen it merged.
        batch.runs = {
            ref: run for ref, run in batch.runs.items() if _may_open(self._log.state(ref), run, batch.closed.get(ref))
        }
        for ref, run in batch.runs.items():
            if keep_kit(self._services.places, ref, batch.kits[ref]).env != batch.kits[ref].env and self._log.state(
                ref
            ):
                batch.runs[ref] = replace(run, env_changed=True)
        streams: dict[str, list[ev.Event]] = {ref: [] for ref in (*batch.before, *batch.runs)}
        for ref, event in batch.before.items():
            goes_on = (state := self._log.state(ref)) and state.live and state.work.taken  # in the run that it has
            if ref in batch.runs or (goes_on and isinstance(event, ev.IssueReleased)):
                streams[ref].append(event)
        for ref, run in batch.runs.items():
            streams[ref] += filter(None, (run, batch.message, batch.after.get(ref)))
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

    async def _add(
        self,
        batch: Batch,
        cause: ev.Cause,
        ref: str,
        repo: Repo | None,
        project: Project,
        flags: Flags,
        ties: Ties,
        only: Plan | None = None,
    ) -> None:
        """`only` takes the place of the flags' phases in this run, and in no later one."""
        target, issue, state = project.target(repo), await read(self._services, batch, ref, repo), self._log.state(ref)
        if repo and state:
            issue = await vouched_for(self._services, state, issue, cause, batch.notes)
        this_once = replace(flags, phases=only, testgen=None, security_review=None) if only else flags
        settled = await preflight(self._services, ref, project, this_once, issue.labels, has_forge=repo is not None)
        options, batch.kits[ref], work = settled.options, settled.kit, state.work if state else Work()
        batch.notes += settled.notes
        posted = None
        if repo and wants_posted_plan(work, cause, options):
            posted = await posted_plan(self._tracker(repo), ref, state, options, batch.notes)
        if not (issue.criteria or (posted and posted.criteria)):
            instead = "spec will propose some" if SPEC in options.phases else "qa will go by its text"
            batch.notes.append(f"{short_name(ref)} states no acceptance criteria; {instead}")
        if "plan" in options.approve and not (only or SPEC in options.phases or work.spec or posted):
            raise Refusal("--approve plan needs a plan", "Add spec to --phases.")
        if repo and project.layers.settings.github.comments is None and not await self._may_write(batch, repo):
            batch.notes.append(f'you have no write access to {repo}, so no comments are posted; see "github.comments"')
            options = replace(options, comments=False)

        target = self._placed(batch, ref, project, target, issue)
        key = (target.checkout, options.base or work.base_branch, options.pr)
        if key not in batch.bases:
            batch.bases[key] = await checked_base(project.checkout, target, replace(options, base=key[1]))
        options = replace(options, base=batch.bases[key])
        batch.runs[ref] = ev.RunEnqueued(cause, issue, target, flags, options, posted=posted, ties=ties)

    def _placed(self, batch: Batch, ref: str, project: Project, target: Target, issue: Issue) -> Target:
        branch = _branch(project, ref, replace(issue, title=self._log.secrets.mask(issue.title, ref)))
        if target.repo and issue.url and target.head_owner == target.repo.owner:
            target = replace(target, head_owner=_owner(issue.url) or target.repo.owner)  # it may have been renamed
        if (state := self._log.state(ref)) is None:
            return replace(target, branch=branch)
        before = state.run.target
        if project.layers.settings.conventions.branch and before.branch != branch:
            batch.notes.append(f"{short_name(ref)} keeps its branch, {before.branch}, whatever conventions.branch says")
        return replace(target, branch=before.branch, worktree=before.worktree)

    async def _may_write(self, batch: Batch, repo: Repo) -> bool:
        if repo not in batch.writable:
            batch.writable[repo] = await self._tracker(repo).may_write()
        return batch.writable[repo]


def _for_the_gate(state: State) -> Plan:
    """qa, after whichever of the planned reviews have not had their say, or have something open."""
    run, work = state.run, state.work
    open_in = {each.phase for each in work.inspections if not each.answered and any(map(acted_on, each.findings))}
    reviews = (name for name in run.phases if name not in (SPEC, QA) and not named(name).writes)
    return (*(name for name in reviews if name in run.judges or name in open_in or name not in work.done), QA)


def _kept(state: State, flags: Flags, *, afresh: bool) -> Ties:
    """Work stays on its predecessor unless it is given a base. Only a retry keeps its place in a group."""
    ties, link = state.run.ties, state.work.link
    if afresh:
        stays = link and state.work.tip.head and flags.base in (None, state.run.flags.base)
        return Ties(link=link, stack=ties.stack) if stays else Ties()
    link = None if flags.base else link
    kinds = ("passed", "stopped", *["ready"] * bool(link))
    return replace(ties, edges=tuple(edge for edge in ties.edges if edge.until in kinds), link=link)


def _is_written(state: State | None) -> bool:
    return bool(state and (state.work.implemented or state.work.writing))


def _may_open(state: State | None, run: ev.RunEnqueued, closed: ev.PrClosed | None) -> bool:
    if state is None:
        return True
    return not state.live and state.work.taken == (run.cause == "release") and state.work.care.closed == closed


def _is_taken(ref: str) -> str:
    return f"{short_name(ref)} is taken, and was left alone; `sequantctl release` gives it back"


def _from(run: ev.RunEnqueued, state: State, start: str | None) -> ev.RunEnqueued:
    phases = [name for name in run.options.order if name in (*run.options.phases, *state.run.phases)]
    choices = (FROM_SETUP, FROM_CHECKS, *filter(run.options.may_run, phases))
    if start not in (None, FRESH, *choices):
        raise Refusal(f"--from cannot be {start!r}, which the run does not have", f"Choose from {', '.join(choices)}.")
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
