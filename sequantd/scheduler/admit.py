"""The decision of the enqueue pipeline: from a request and its facts to the events that open its runs.

`admit` reads top to bottom. `admission/pipeline.py` has the stages before and after it.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.model.phases import SPEC
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, Relations
from sequantd.model.value import Value
from sequantd.scheduler import groups
from sequantd.scheduler.admission_facts import Closed, Facts, NewRun, RunRequest, Skipped, StillLive
from sequantd.scheduler.daemon_state import intake_name
from sequantd.scheduler.groups import ExistingLink, Graph, NewLink
from sequantd.workflow import approvals, duplicates, run_policy
from sequantd.workflow.command_rules import Refusal
from sequantd.workflow.phase_list import ends_before_exec
from sequantd.workflow.state import State

RelationsByRef = Mapping[IssueRef, Relations]


class IssueEvents(Value):
    """What is to be appended to one issue's stream."""

    before: tuple[ev.Event, ...] = ()  # an approval or a release
    run: ev.RunEnqueued | None = None
    after: tuple[ev.Event, ...] = ()  # a message, or a dependency that will never be done
    closed: ev.PrClosed | None = None  # how its pull request stood, which the append checks again


class Decision(Value):
    """What a request comes to."""

    refs: tuple[IssueRef, ...]  # the issues that the reply shows
    events: dict[IssueRef, IssueEvents]  # in the order in which they join the queue
    notes: tuple[str, ...]

    @property
    def runs(self) -> dict[IssueRef, ev.RunEnqueued]:
        return {ref: events.run for ref, events in self.events.items() if events.run}


def admit(request: RunRequest, facts: Facts) -> Decision | Refusal:
    """Return the events and the notes for a request, or why none of its runs is opened."""
    refs = tuple(each.ref for each in facts.issues if not isinstance(each, Closed))
    runs = {each.ref: each for each in facts.issues if isinstance(each, NewRun)}
    notes = _notes(facts)

    refusal = _check_approvals(request, facts, runs)
    if refusal:
        return refusal

    relations: RelationsByRef = {ref: _own_relations(request, facts, run) for ref, run in runs.items()}
    refusal = check_for_cycle(facts, relations)
    if refusal:
        return refusal

    order = refs
    graph = _graph(facts, relations)
    if request.group.chained:
        order = tuple(groups.in_order(refs, graph))
        chained = _as_chain(request, facts, refs, runs, relations)
        if isinstance(chained, Refusal):
            return chained
        relations, warnings = chained
        notes += warnings
    elif request.cause == "enqueue":
        relations = _in_sequence(request, groups.in_order(refs, graph), relations)

    # The group's order may contradict a dependency.
    refusal = check_for_cycle(facts, relations)
    if refusal:
        return refusal

    events = {}
    for ref in order:
        if ref in runs:
            events[ref] = _events(request, facts, runs[ref], relations[ref])
        elif StillLive(ref) in facts.issues:
            events[ref] = IssueEvents(before=(ev.IssueReleased(request.subject),))
    if request.cause == "reaction":
        # The settings may have turned off all that the run would react to.
        events = {ref: each for ref, each in events.items() if each.run and each.run.reactions}
    return Decision(refs, events, tuple(notes))


def _check_approvals(request: RunRequest, facts: Facts, runs: Mapping[IssueRef, NewRun]) -> Refusal | None:
    """Refuse an approval of what no longer waits. It may have changed while the facts were being read."""
    if request.shown is None:
        return None
    for ref, run in runs.items():
        refusal = approvals.check_shown(facts.states[ref], request.shown, run.posted)
        if refusal:
            return refusal
    return None


# Notes


def _notes(facts: Facts) -> list[str]:
    notes = []
    for each in facts.issues:
        if isinstance(each, Skipped) and each.note:
            notes.append(each.note)
        elif isinstance(each, NewRun):
            notes += _notes_on_run(each, facts.states.get(each.ref))
    return notes


def _notes_on_run(run: NewRun, state: State | None) -> list[str]:
    name = run.ref.short_name
    notes = list(run.notes)
    if not run.issue.criteria and not (run.posted and run.posted.criteria):
        if SPEC in run.options.phases:
            notes.append(f"{name} states no acceptance criteria; spec will propose some")
        else:
            notes.append(f"{name} states no acceptance criteria; qa will go by its text")
    elif run.issue.criteria_are_partial:
        if SPEC in run.options.phases:
            notes.append(f"only some of the acceptance criteria of {name} could be read; spec will complete them")
        else:
            notes.append(f"only some of the acceptance criteria of {name} could be read; qa will go by its text too")
    notes += [f"left out of {name}: {what}" for what in run.issue.background.left_out]
    limit = run.options.max_cost_usd
    if state and limit is not None and state.attempts.cost_usd >= limit:
        notes.append(
            f"{name} has reached its cost limit of ${limit:.2f}, so no agent will start; pass a higher --max-cost"
        )
    if run.lacks_write_access:
        repo = run.target.repo
        notes.append(f'you have no write access to {repo}, so no comments are posted; see "github.comments"')
    return notes + _notes_on_branch(run, state)


def _notes_on_branch(run: NewRun, state: State | None) -> list[str]:
    name = run.ref.short_name
    branch = run.target.branch
    if state and state.run.target.branch != branch:
        return [f"the branch of {name} is now {branch}, since {state.run.target.branch} cannot be used"]
    if run.conventional_branch in ("", branch):
        return []
    if state is None:
        return [f"the branch of {name} is {branch}, since {run.conventional_branch} collides with another branch"]
    if run.has_branch_template:
        return [f"{name} keeps its branch, {branch}, whatever conventions.branch says"]
    return []


# What each run waits for


def _own_relations(request: RunRequest, facts: Facts, run: NewRun) -> Relations:
    """Return a run's relations, apart from its place in the request's sequence or chain."""
    dependencies = list(run.relations.dependencies)
    for other, status in _named_dependencies(facts, run.ref).items():
        if status != "completed":
            dependencies.append(Dependency(other, "merged"))
    relations = replace(run.relations, dependencies=tuple(dependencies))

    if request.intake and not request.comment:
        relations = replace(relations, label=request.intake.label)
    if request.group.concurrency:
        relations = replace(relations, group=_group_name(request, facts), limit=request.group.concurrency)
    return relations


def _named_dependencies(facts: Facts, ref: IssueRef) -> Mapping[IssueRef, str]:
    if facts.dependencies is None:
        return {}
    return facts.dependencies.named.get(ref, {})


def _group_name(request: RunRequest, facts: Facts) -> str:
    """Return a name that all of an intake's runs share, or else one that only this request's runs have."""
    if request.intake:
        return intake_name(request.intake)
    first = next(each for each in facts.issues if not isinstance(each, Closed))
    return f"{first.ref} at {facts.seq}"


def _graph(facts: Facts, relations: RelationsByRef) -> Graph:
    """Return what would wait for what, with the new runs in the queue."""
    new = {ref: [each.ref for each in own.dependencies] for ref, own in relations.items()}
    if facts.dependencies is None:
        return {**facts.queue, **new}
    return {**facts.dependencies.outside, **facts.queue, **new}


def check_for_cycle(facts: Facts, relations: RelationsByRef) -> Refusal | None:
    """Refuse new runs whose wait could never end."""
    if facts.dependencies is None:
        return None
    cycle = groups.cycle_in(_graph(facts, relations), relations)
    if cycle is None:
        return None
    names = " → ".join(ref.name_beside(cycle[0]) for ref in cycle)
    return Refusal(
        f"these would wait for each other in a cycle: {names}",
        "Remove a dependency, change the order, or add --ignore-dependencies.",
    )


def _in_sequence(request: RunRequest, order: Sequence[IssueRef], relations: RelationsByRef) -> RelationsByRef:
    """Add the waits of `--sequential` and `--batch`.

    An issue that was left alone keeps its place, so giving the same command again picks a group up.
    """
    waits = groups.ordering(order, request.batches, request.group)
    return {ref: replace(own, dependencies=waits.get(ref, ()) + own.dependencies) for ref, own in relations.items()}


def _as_chain(
    request: RunRequest,
    facts: Facts,
    refs: Sequence[IssueRef],
    runs: Mapping[IssueRef, NewRun],
    relations: RelationsByRef,
) -> tuple[RelationsByRef, list[str]] | Refusal:
    """Build each run on the one before it, and return the new relations and the warnings."""
    stacked = request.group.stacked
    for run in runs.values():
        if stacked and run.options.pr and run.target.push_remote != run.target.remote:
            message = f"a {run.target.forge.pull} cannot target a branch in a fork"
            return Refusal(message, "Use --chain in place of --stacked.")

    links: dict[IssueRef, NewLink | ExistingLink] = {}
    for ref in refs:
        state = facts.states.get(ref)
        if ref in runs:
            branch = _target(runs[ref], state).branch
            links[ref] = NewLink(branch, _publishes(runs[ref].options), relations[ref].dependencies)
        elif state and state.status != "merged":
            links[ref] = _existing_link(state)
    graph = _graph(facts, relations)
    order = groups.in_order(refs, graph)
    chain = groups.chain(order, links, stacked=stacked)

    closed = [each.ref for each in facts.issues if isinstance(each, Closed)]
    warnings = [f"closed-issue: {ref.short_name} is closed, and is left out" for ref in closed]
    warnings += groups.chain_warnings(refs, {ref: run.issue for ref, run in runs.items()}, graph)
    warnings += chain.warnings
    if warnings and request.group.strict_preflight:
        remedy = "Nothing was queued. Fix that, or leave out --strict-preflight."
        return Refusal(f"the chain's pre-flight failed: {'; '.join(warnings)}", remedy, "failed")

    stack = tuple(order) if stacked else ()
    chained = {
        ref: replace(relations[ref], dependencies=chain.dependencies[ref], parent=parent, stack=stack)
        for ref, parent in chain.parents.items()
    }
    return chained, warnings


def _existing_link(state: State) -> ExistingLink:
    link = ExistingLink(state.run.target.branch, _publishes(state.run.options))
    if state.base.parent:
        return replace(link, parent=state.base.parent.ref)
    return link


def _publishes(options: Options) -> bool:
    return options.pr and not ends_before_exec(options.phases, options)


# The events


def _events(request: RunRequest, facts: Facts, run: NewRun, relations: Relations) -> IssueEvents:
    previous = run.previous
    options = replace(run.options, base=run.base, comments=run.options.comments and not run.lacks_write_access)
    by_intake = request.intake is not None
    enqueued = ev.RunEnqueued(
        cause=request.cause,
        issue=run.issue,
        target=_target(run, facts.states.get(run.ref)),
        flags=run.flags,
        options=options,
        start=run_policy.start_of(previous, request.cause, request.start),
        posted=run.posted,
        relations=relations,
        reactions=tuple(kind for kind in request.reactions if kind in options.reactions),
        old_branch=_old_branch(run, facts.states.get(run.ref)),
        on_duplicate=duplicates.policy_for(run.ref, run.target, previous, request.cause, by_intake=by_intake),
        duplicates=run.duplicates,
    )
    if request.comment:
        enqueued = replace(enqueued, commenter=request.comment.comment.author)

    before: tuple[ev.Event, ...] = ()
    if request.cause == "approve" and previous:
        before = (ev.Approved(previous.next_approval, previous.tip.head),)
    elif request.cause == "release":
        before = (ev.IssueReleased(request.subject),)

    after: list[ev.Event] = []
    if request.message:
        after.append(request.message)
    dropped = [other for other, status in _named_dependencies(facts, run.ref).items() if status == "dropped"]
    if dropped:
        after.append(ev.DependencyClosed(dropped[-1], completed=False))

    closed = previous.publication.closed if previous else None
    return IssueEvents(before, enqueued, tuple(after), closed)


def _target(run: NewRun, state: State | None) -> Target:
    """Return where the run works. An issue keeps the worktree of its first run."""
    if state is None:
        return run.target
    return replace(run.target, worktree=state.run.target.worktree)


def _old_branch(run: NewRun, state: State | None) -> str | None:
    if state is None or state.run.target.branch == run.target.branch:
        return None
    return state.run.target.branch
