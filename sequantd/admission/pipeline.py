"""Opening runs. All that can be found wrong is found here, before anything is logged or a token is spent."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from sequantd.admission import groups
from sequantd.admission.build_run import RunBuilder
from sequantd.admission.cancel import cancel
from sequantd.admission.dependencies import Dependencies
from sequantd.admission.pending_runs import PendingRuns
from sequantd.admission.projects import Project, Projects
from sequantd.admission.read_issues import read_ahead
from sequantd.admission.refresh import catch_up
from sequantd.engine.runtime import Runtime
from sequantd.errors import IssueClosedError, UserError
from sequantd.model import events as ev
from sequantd.model.options import FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP, Flags, Grouping, Reaction
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.projections.view import view
from sequantd.protocol import EnqueueRequest, IssueView, ReadyRequest, RetryRequest
from sequantd.scheduler.daemon_state import DAEMON, intake_name
from sequantd.settings.run_files import save_run_files
from sequantd.workflow import run_policy
from sequantd.workflow.fold import apply
from sequantd.workflow.state import State


class Admission:
    def __init__(self, runtime: Runtime, projects: Projects) -> None:
        self._log, self._clock, self._projects = runtime.log, runtime.clock, projects
        self._runtime, self._builder = runtime, RunBuilder(runtime)

    async def enqueue(
        self, request: EnqueueRequest, intake: ev.IntakeAdded | None = None, digest: str | None = None
    ) -> PendingRuns:
        cwd = Path(request.cwd)
        refs = await self._projects.identify(request.issues, cwd)
        project, batch = await self._projects.open(cwd), PendingRuns(tuple(refs), digest=digest)
        group = request.group if intake else groups.settled(request.group, project.layers.settings.run)
        batches = [tuple(await self._projects.identify(names, cwd)) for names in group.batches]
        groups.check_batches(batch.refs, batches)
        closed: list[IssueRef] = []
        known = self._log.statuses(refs)
        await read_ahead(self._runtime, batch, {ref: repo for ref, repo in refs.items() if repo and ref not in known})
        for ref, repo in refs.items():
            state = self._log.state(ref) if request.dry_run else await catch_up(self._runtime, ref)
            if state and state.scheduling.taken:
                batch.notes.append(_is_taken(ref))
            elif state and not request.force and (why := run_policy.left_alone(state, request.flags)):
                batch.notes.append(f"{ref.short_name} is {why}, and was left alone; --force plans it afresh")
            else:
                _check_same_clone(state, project)
                batch.closed[ref] = state.publication.closed if state else None
                ties = (
                    run_policy.ties_kept(state, request.flags, afresh=True)
                    if state and not group.chained
                    else Relations()
                )
                ties = replace(ties, label=intake.label) if intake else ties
                try:
                    await self._builder.add(batch, "enqueue", ref, repo, project, request.flags, ties)
                except IssueClosedError:
                    if not group.chained or len(closed) + 1 == len(refs):
                        raise
                    closed.append(ref)
        batch.refs = tuple(ref for ref in batch.refs if ref not in closed)

        await (dependencies := Dependencies(self._runtime, batch)).add(tuple(batch.runs))
        name = intake_name(intake) if intake else f"{batch.refs[0]} at {self._log.seq}"
        groups.tie(batch, group, batches, graph := dependencies.graph(), name)
        if group.chained:
            groups.chain(batch, group, graph, closed, self._log)
        dependencies.graph()
        if not request.dry_run:
            if batch.runs:
                await project.checkout.require_identity()
            self._runtime.reopening.extend(replaced := tuple(batch.runs) if request.force else ())
            try:
                await cancel(self._log, replaced)
                dependencies.graph()  # another request may have closed a circle meanwhile
                self.open(batch)
            finally:
                for ref in replaced:
                    self._runtime.reopening.remove(ref)
        return batch

    async def enqueue_from_intake(self, ref: IssueRef, intake: ev.IntakeAdded, digest: str | None) -> None:
        """Queue an issue that carries an intake's label. It is refused unless its text still has that digest."""
        group = Grouping(concurrency=intake.concurrency)
        await self.enqueue(
            EnqueueRequest((ref,), intake.checkout, intake.flags, group=group, protocol=1), intake, digest
        )

    async def open_reaction(
        self, ref: IssueRef, kinds: tuple[Reaction, ...], flags: Flags, is_current: Callable[[], bool]
    ) -> bool:
        """Open a run that reacts to news from the forge. Return False if the settings have turned all `kinds` off.

        `is_current` is asked just before the append. Nothing is opened if it says that the news is out of date.
        """
        batch = PendingRuns((ref,))
        await self.reopen(batch, "reaction", self._log.known(ref), flags)
        await self.add_dependencies(batch)
        run = batch.runs[ref]
        kinds = tuple(kind for kind in kinds if kind in run.options.reactions)
        if kinds and is_current():
            batch.runs[ref] = replace(run, reactions=kinds)
            self.open(batch)
        return bool(kinds)

    async def retry(self, request: RetryRequest) -> PendingRuns:
        batch = PendingRuns(await self._projects.known(request.issues, Path(request.cwd)))
        for ref in batch.refs:
            state = await catch_up(self._runtime, ref) or self._log.known(ref)
            if state.scheduling.taken:
                batch.notes.append(_is_taken(ref))
            elif state.status == "merged" and not state.implementation.imported:
                batch.notes.append(f"{ref.short_name} is merged, and was left alone")
            elif state.live:
                batch.notes.append(f"{ref.short_name} has not stopped, and was left alone")
            else:
                await self.reopen(batch, "retry", state, request.flags, goes_back=request.start is not None)
                batch.runs[ref] = _from(batch.runs[ref], state, request.start)
        await self.add_dependencies(batch)
        self.open(batch)
        return batch

    async def ready(self, request: ReadyRequest) -> PendingRuns:
        ref = await self._projects.one(request.issue, request.cwd)
        batch = PendingRuns((ref,))
        state, name = await catch_up(self._runtime, ref) or self._log.known(ref), ref.short_name
        if state.live or state.scheduling.taken:
            raise UserError(f"{name} has not stopped", "Wait for it, or release or cancel it.")
        if not (state.tip.head or state.implementation.imported):
            raise UserError(f"{name} has no work to review", "Start it with `sequantctl retry --ready-gate`.")
        if request.flags.phases is not None:
            raise UserError("ready has no --phases", "Use `retry --phases … --ready-gate`.")
        await self.reopen(batch, "ready", state, replace(request.flags, ready_gate=True))
        batch.runs[ref] = replace(batch.runs[ref], start=FROM_GATE)
        self.open(batch)
        return batch

    async def reopen(
        self, batch: PendingRuns, cause: ev.Cause, state: State, flags: Flags, *, goes_back: bool = False
    ) -> None:
        if state.status == "merged" and not state.implementation.imported:
            raise UserError(f"{state.ref.short_name} is merged", "To work on it again, use `enqueue --force`.")
        batch.closed[state.ref] = state.publication.closed
        project = await self._projects.open(Path(state.run.target.checkout))
        at_the_gate = cause == "ready" or run_policy.stays_at_the_gate(state, flags, goes_back=goes_back)
        only = run_policy.for_the_gate(state) if at_the_gate else None
        ties = run_policy.ties_kept(state, flags, afresh=False)
        await self._builder.add(
            batch,
            cause,
            state.ref,
            state.run.target.repo,
            project,
            run_policy.flags_kept(state, cause, flags),
            ties,
            only,
        )

    async def add_dependencies(self, batch: PendingRuns) -> None:
        """For runs that go on from earlier ones. Once the change is written, it is too late to wait."""
        refs = [
            ref
            for ref, run in batch.runs.items()
            if run.start == FRESH or not run_policy.is_written(self._log.state(ref))
        ]
        await (dependencies := Dependencies(self._runtime, batch)).add(refs)
        dependencies.graph()

    def open(self, batch: PendingRuns) -> None:
        # While we were reading, another request may have opened one of these, or a poll have seen it merged.
        batch.runs = {
            ref: run
            for ref, run in batch.runs.items()
            if run_policy.may_open(self._log.state(ref), run, batch.closed.get(ref))
        }
        for ref, run in batch.runs.items():
            replaced = save_run_files(self._runtime.paths, ref, batch.run_files_by_ref[ref])
            if replaced.env != batch.run_files_by_ref[ref].env and self._log.state(ref):
                batch.runs[ref] = replace(run, env_changed=True)
        streams: dict[IssueRef, list[ev.Event]] = {ref: [] for ref in (*batch.before, *batch.runs)}
        for ref, event in batch.before.items():
            goes_on = (
                (state := self._log.state(ref)) and state.live and state.scheduling.taken
            )  # in the run that it has
            if ref in batch.runs or (goes_on and isinstance(event, ev.IssueReleased)):
                streams[ref].append(event)
        for ref, run in batch.runs.items():
            streams[ref] += filter(None, (run, batch.message, batch.after.get(ref)))
        batch.changed = tuple(ref for ref, events in streams.items() if events)
        self._log.append_all({DAEMON: batch.shared} | streams)

    def preview(self, batch: PendingRuns) -> list[IssueView]:
        views = []
        for ref in batch.refs:
            state = self._log.state(ref)
            if ref in batch.runs:
                state = apply(state, ev.Record(self._log.seq, self._clock(), ref, batch.runs[ref]))
            assert state is not None
            views.append(view(state))
        return views


def _is_taken(ref: IssueRef) -> str:
    return f"{ref.short_name} is taken, and was left alone; `sequantctl release` gives it back"


def _from(run: ev.RunEnqueued, state: State, start: str | None) -> ev.RunEnqueued:
    phases = [name for name in run.options.order if name in (*run.options.phases, *state.run.phases)]
    choices = (FROM_SETUP, FROM_CHECKS, *filter(run.options.may_run, phases))
    if start not in (None, FRESH, *choices):
        raise UserError(
            f"--from cannot be {start!r}, which the run does not have", f"Choose from {', '.join(choices)}."
        )
    return replace(run, start=start)


def _check_same_clone(state: State | None, project: Project) -> None:
    if state and state.workspace.path and Path(state.workspace.path).exists():
        before = state.run.target
        if Path(before.git_dir).exists() and before.git_dir != str(project.checkout.common_dir):
            message = f"the work on {state.ref.short_name} is in another clone, {before.checkout}"
            raise UserError(message, "Enqueue it from there.")
