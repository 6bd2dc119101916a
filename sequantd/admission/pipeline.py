"""The enqueue pipeline. Every run is opened here, in three stages:

1. Gather (`gather.py`): read the issues, the settings, git and the log, and return frozen facts. All the waiting for
   the outside world happens here. It stops at the first issue that could not run.
2. Decide (`scheduler/admit.py`): one pure function turns the request and the facts into events and notes, or refuses.
3. Append (`append` below): check that the facts still hold, and log the events, in one transaction for
   each `BATCH_SIZE` issues.

So all that can be found wrong is found before a run is logged or a token is spent.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.admission.cancel import cancel
from sequantd.admission.gather import Gathered, Gatherer, queue_graph
from sequantd.admission.project import Project
from sequantd.admission.projects import Projects
from sequantd.admission.refresh import catch_up
from sequantd.admission.refusals import as_error, raise_if_refused
from sequantd.engine.runtime import Runtime
from sequantd.errors import IssueClosedError, LogUnwritable, UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags, Grouping, Reaction, TrustOptions
from sequantd.model.refs import IssueRef, Repo
from sequantd.protocol import EnqueueRequest
from sequantd.scheduler.admission_facts import Closed, RunRequest
from sequantd.scheduler.admit import Decision, admit, check_for_cycle
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.groups import check_batches
from sequantd.settings.layers import trust_options
from sequantd.settings.run_files import save_run_files
from sequantd.settings.schema import RunSettings
from sequantd.workflow import run_policy
from sequantd.workflow.command_rules import Command

BATCH_SIZE = 100  # issues in one transaction. Each takes a millisecond or two, and may sync a file


@dataclass(frozen=True)
class Admitted:
    """What a request has come to."""

    refs: tuple[IssueRef, ...]  # the issues that the reply shows
    runs: dict[IssueRef, ev.RunEnqueued]  # those that were opened, or in a dry run would be
    changed: tuple[IssueRef, ...]  # the issues that got any event
    notes: list[str]


class Admission:
    """The ways into the pipeline for `enqueue` and for the poller.

    The other commands fill a `Gatherer` themselves, and pass what it has gathered to `open_runs`.
    """

    def __init__(self, runtime: Runtime, projects: Projects) -> None:
        self._runtime = runtime
        self._projects = projects

    async def enqueue(self, request: EnqueueRequest) -> Admitted:
        """Open a run for each issue of the request, or for none."""
        cwd = Path(request.cwd)
        repos = await self._projects.identify(request.issues, cwd)
        project = await self._projects.open(cwd)
        group = _with_defaults(request.group, project.layers.settings.run)
        batches = [tuple(await self._projects.identify(names, cwd)) for names in group.batches]
        raise_if_refused(check_batches(tuple(repos), batches))

        gatherer = Gatherer(self._runtime, self._projects, RunRequest("enqueue", group, tuple(batches)))
        return await self._enqueue(
            gatherer, project, repos, request.flags, force=request.force, dry_run=request.dry_run
        )

    def gatherer(self, request: RunRequest) -> Gatherer:
        return Gatherer(self._runtime, self._projects, request)

    async def trust_in(self, checkout: str) -> TrustOptions:
        """Return whom a checkout's settings trust now."""
        project = await self._projects.open(Path(checkout))
        return trust_options(project.layers.settings)

    async def enqueue_from_intake(
        self,
        ref: IssueRef,
        intake: ev.IntakeAdded,
        digest: str | None,
        *,
        labelled_at: datetime | None = None,
        comment: ev.CommandReceived | None = None,
    ) -> Admitted:
        """Queue an issue for its label or for a comment. It is refused unless its text still has that digest."""
        project = await self._projects.open(Path(intake.checkout))
        group = Grouping(concurrency=intake.concurrency)
        request = RunRequest("enqueue", group, intake=intake, labelled_at=labelled_at, comment=comment)
        gatherer = Gatherer(self._runtime, self._projects, request, digest)
        return await self._enqueue(gatherer, project, {ref: ref.repo}, intake.flags)

    async def open_reaction(
        self, ref: IssueRef, kinds: tuple[Reaction, ...], flags: Flags, is_current: Callable[[], bool]
    ) -> bool:
        """Open a run that reacts to news from the forge. Return False if the settings have turned all `kinds` off.

        `is_current` is asked just before the append. Nothing is opened if it says that the news is out of date.
        """
        gatherer = Gatherer(self._runtime, self._projects, RunRequest("reaction", reactions=kinds))
        state = self._runtime.log.known(ref)
        if gatherer.is_legal("reaction", state):
            await gatherer.read_for_next_run(state, flags)
        gathered = await gatherer.finish()
        decision = decide(gathered)
        if not decision.runs:
            return False
        if is_current():
            append(self._runtime, gathered, decision)
        return True

    async def _enqueue(
        self,
        gatherer: Gatherer,
        project: Project,
        repos: Mapping[IssueRef, Repo | None],
        flags: Flags,
        *,
        force: bool = False,
        dry_run: bool = False,
    ) -> Admitted:
        runtime = self._runtime

        # 1. Gather.
        # Another repository's issue is refused below, and its forge must not be sent a token before that.
        await gatherer.prefetch([ref for ref, repo in repos.items() if repo is None or project.is_for(repo)], project)
        closed = 0
        for ref, repo in repos.items():
            await trio.lowlevel.checkpoint()  # there may be a thousand, and all that they need may be read already
            state = runtime.log.state(ref) if dry_run else await catch_up(runtime, ref)
            command: Command = "enqueue"
            if force or (state and run_policy.continues_plan(state, flags)):
                command = "enqueue --force"
            if state and not gatherer.is_legal(command, state):
                continue
            try:
                await gatherer.read_for_enqueue(ref, repo, state, project, flags)
            except IssueClosedError:
                closed += 1
                if not gatherer.request.group.chained or closed == len(repos):
                    raise
                gatherer.add(Closed(ref))
        gathered = await gatherer.finish()

        # 2. Decide.
        decision = decide(gathered)
        if dry_run:
            return Admitted(decision.refs, decision.runs, (), list(decision.notes))
        if decision.runs:
            await project.checkout.require_identity()

        # 3. Append. The runs that `--force` replaces have to stop first, which others must not take for their end.
        replaced = tuple(decision.runs) if force else ()
        with _reopening(runtime, replaced):
            await cancel(runtime.log, replaced)
            return await append_in_batches(runtime, gathered, decision)


@contextmanager
def _reopening(runtime: Runtime, refs: Sequence[IssueRef]) -> Iterator[None]:
    """Have the scheduler count these issues as queued, whatever the log says of them."""
    runtime.reopening.extend(refs)
    try:
        yield
    finally:
        for ref in refs:
            runtime.reopening.remove(ref)


def _with_defaults(group: Grouping, settings: RunSettings) -> Grouping:
    """Return the group's flags, with the settings' values for those that are not given."""
    if group.batches and group.chained:
        raise UserError("--batch cannot be combined with --chain or --stacked", "Use one of them.")
    if group.sequential is None:
        group = replace(group, sequential=settings.sequential)
    return replace(group, concurrency=group.concurrency or settings.concurrency)


def open_runs(runtime: Runtime, gathered: Gathered, daemon_events: Sequence[ev.Event] = ()) -> Admitted:
    """Decide and append, with no pause between the two."""
    return append(runtime, gathered, decide(gathered), daemon_events)


async def open_many_runs(runtime: Runtime, gathered: Gathered, daemon_events: Sequence[ev.Event] = ()) -> Admitted:
    """Do as `open_runs` does, for a request that may name a thousand issues."""
    return await append_in_batches(runtime, gathered, decide(gathered), daemon_events)


def decide(gathered: Gathered) -> Decision:
    """Ask the pure function, and raise its refusal."""
    decision = admit(gathered.request, gathered.facts)
    if not isinstance(decision, Decision):
        raise as_error(decision)
    return decision


async def append_in_batches(
    runtime: Runtime, gathered: Gathered, decision: Decision, daemon_events: Sequence[ev.Event] = ()
) -> Admitted:
    """Log a decision, and let other tasks run after each `BATCH_SIZE` issues. Up to that many, it never pauses."""
    refs = list(decision.events)
    runs: dict[IssueRef, ev.RunEnqueued] = {}
    changed: list[IssueRef] = []
    for start in range(0, max(len(refs), 1), BATCH_SIZE):
        if start:
            daemon_events = ()
            # A run that waits for one of a later batch must not go by how that one's last run ended.
            with _reopening(runtime, refs[start:]):
                await trio.lowlevel.checkpoint()
        batch = replace(decision, events={ref: decision.events[ref] for ref in refs[start : start + BATCH_SIZE]})
        try:
            admitted = append(runtime, gathered, batch, daemon_events)
        except (LogUnwritable, OSError) as error:
            if not start:
                raise
            message = f"only the first {start} issues were queued: {error}"
            raise UserError(message, "Free some disk space, and run the same command again.", "failed") from error
        runs |= admitted.runs
        changed += admitted.changed
    return Admitted(decision.refs, runs, tuple(changed), list(decision.notes))


def append(
    runtime: Runtime, gathered: Gathered, decision: Decision, daemon_events: Sequence[ev.Event] = ()
) -> Admitted:
    """Log a decision in one transaction, without the issues that have changed since their facts were read.

    This never awaits, so nothing can change between its checks and the append.
    """
    log = runtime.log
    cause = gathered.request.cause

    # Another request may have closed a cycle.
    facts_now = replace(gathered.facts, queue=queue_graph(log))
    raise_if_refused(check_for_cycle(facts_now, {ref: run.relations for ref, run in decision.runs.items()}))

    runs = {}
    streams: dict[IssueRef, Sequence[ev.Event]] = {}
    for ref, events in decision.events.items():
        state = log.state(ref)
        if events.run and run_policy.may_still_open(state, cause, events.closed):
            run_files = gathered.run_files[ref]
            earlier_files = save_run_files(runtime.paths, ref, run_files)
            env_changed = state is not None and earlier_files.env != run_files.env
            runs[ref] = replace(events.run, env_changed=env_changed)
            streams[ref] = (*events.before, runs[ref], *events.after)
        elif cause == "release" and state and state.live and state.scheduling.taken:
            streams[ref] = events.before  # it goes on in the run that it has
    if gathered.request.comment and streams:
        daemon_events = (*daemon_events, gathered.request.comment)
    log.append_all({DAEMON: daemon_events, **streams})
    return Admitted(decision.refs, runs, tuple(streams), list(decision.notes))
