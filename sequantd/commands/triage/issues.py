"""Chooses the issues of a triage, and reads what is known of each before any agent is asked."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sequantd.admission.project import Project
from sequantd.admission.refresh import catch_up
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.commands.context import Daemon
from sequantd.commands.triage.session import Triage, read_each
from sequantd.engine.context import Context
from sequantd.engine.public_text import public
from sequantd.engine.trial import SendProgress
from sequantd.errors import HttpError, IssueClosedError, StepError, UserError
from sequantd.forge.forge import Proposal
from sequantd.git import remote_probe
from sequantd.git.history import History
from sequantd.git.remote import Remote
from sequantd.model.issue import Issue
from sequantd.model.options import Flags
from sequantd.model.phases import SECURITY_REVIEW
from sequantd.model.refs import IssueRef, Repo
from sequantd.protocol import TriageRequest
from sequantd.settings.catalogue import build_catalogue, with_plan
from sequantd.text import one_line
from sequantd.triage.facts import ClosingPull, IssueFacts, OwnRun
from sequantd.workflow.state import State

NEWEST_ISSUES = 30  # if none is named
MAX_ISSUES = 200


async def choose_issues(
    request: TriageRequest, daemon: Daemon, progress: SendProgress
) -> tuple[Project, Repo | None, dict[IssueRef, bool]]:
    """Return the project, its repository, and the issues, each with whether the user has named it."""
    cwd = Path(request.cwd)
    named = await daemon.projects.identify(request.issues, cwd)
    repos = {str(repo): repo for repo in named.values() if repo}
    refs = dict.fromkeys(named, True)
    if named and not request.label:
        project = await daemon.projects.open(cwd)
    else:
        project = await daemon.projects.open_with_forge(cwd)
        repos[str(project.repo)] = project.repo
        refs |= {ref: False for ref in await _listed(request, daemon, project.repo, progress) if ref not in refs}

    if len(repos) > 1:
        raise UserError(f"these issues are of {' and '.join(sorted(repos))}", "Run triage once for each repository.")
    if len(refs) > MAX_ISSUES:
        raise UserError(f"that is {len(refs)} issues, but triage takes up to {MAX_ISSUES}", "Name fewer at a time.")
    return project, next(iter(repos.values()), None), refs


async def _listed(request: TriageRequest, daemon: Daemon, repo: Repo, progress: SendProgress) -> list[IssueRef]:
    """Return the open issues with the label, or else the newest, in the order of their numbers."""
    tracker = daemon.runtime.hosts.tracker_of(repo)
    if request.label:
        summaries = [summary for summary in await tracker.labelled(request.label) if not summary.is_pull]
        if not summaries:
            await progress(f"note: no open issue of {repo} has the label {request.label}")
    else:
        summaries = await tracker.open_issues(NEWEST_ISSUES + 1)
        if len(summaries) > NEWEST_ISSUES:
            await progress(f"note: these are the {NEWEST_ISSUES} newest open issues; name others, or use --label")
            summaries.pop()
    return sorted((summary.ref for summary in summaries), key=lambda ref: ref.number or 0)


async def read_facts(triage: Triage, refs: dict[IssueRef, bool], flags: Flags) -> list[IssueFacts]:
    """Return the facts of each issue that is open. An issue that cannot be read is an error only if it is named."""
    project = triage.project
    catalogue = build_catalogue(triage.options, project.layers, flags, project.checkout.root, CAPABILITIES)
    notes = []

    async def read(ref: IssueRef) -> IssueFacts | None:
        tracker = triage.tracker(ref)
        try:
            issue = await tracker.read_issue(ref, queued_at=triage.started)
        except IssueClosedError:
            notes.append(f"{ref.short_name} is closed, and is left out")
            return None
        except UserError as error:
            if refs[ref]:
                raise
            notes.append(f"{ref.short_name} is left out: {error}")
            return None
        is_unvetted = not refs[ref] and await tracker.outsider_can_edit(ref)
        if is_unvetted and not triage.has_sandbox:
            notes.append(
                f"{ref.short_name} is left out unless you name it: it is a stranger's, and there is no sandbox"
            )
            return None
        summary = await tracker.summary(ref)
        options = with_plan(catalogue, flags.phases, issue.labels)
        state = await catch_up(triage.runtime, ref)
        return IssueFacts(
            ref=ref,
            issue=issue,
            phases=options.phases,
            quality_loop=options.quality_loop,
            keeps_spec=options.phases_given or "plan" in options.approve or SECURITY_REVIEW in options.phases,
            idle_days=(triage.started - summary.updated).days if summary else 0,
            own_run=_own_run(triage, state, issue),
            pulls=await _closing_pulls(triage, ref, state, notes),
            waits_for=() if flags.ignore_dependencies else await _open_dependencies(triage, ref, issue),
            is_unvetted=is_unvetted,
            is_confidential=summary is not None and summary.is_confidential,
        )

    found = await read_each(list(refs), read)
    for note in sorted(notes):
        await triage.note(note)
    return [facts for facts in found if facts]


def _own_run(triage: Triage, state: State | None, issue: Issue) -> OwnRun | None:
    if state is None:
        return None
    is_the_same = triage.runtime.log.secrets.masked(issue, state.ref).asks_the_same_as(state.run.issue)
    run = OwnRun(status=state.status, has_worktree=bool(state.workspace.path), is_of_present_text=is_the_same)
    if state.error is None:
        return run
    error = one_line(public(Context(triage.runtime, state), state.error.message), 500)  # it may be posted
    return replace(run, error=error, category=state.error.category)


async def _open_dependencies(triage: Triage, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
    """One that the forge does not show is passed over. `enqueue` says what is wrong with it."""
    still_open = []
    for other in await triage.tracker(ref).dependencies(ref, issue):
        with suppress(HttpError):
            status = await triage.tracker(other).read_dependency(other)
            if status and status.state == "open":
                still_open.append(other)
    return tuple(still_open)


async def _closing_pulls(
    triage: Triage, ref: IssueRef, state: State | None, notes: list[str]
) -> tuple[ClosingPull, ...]:
    if ref.repo is None:
        return ()
    words = triage.target.forge
    proposals: Sequence[Proposal] = await triage.runtime.hosts.forge(ref.repo).closing_pulls(ref)
    pulls = []
    for proposal in proposals:
        name = words.pull_name(proposal.pull.number)
        has_conflicts, behind = False, 0
        try:
            has_conflicts, behind = await _compare_with_base(triage, ref.repo, proposal)
        except StepError as error:
            notes.append(f"{name} could not be compared with {triage.base.branch}: {error}")
        pull = ClosingPull(
            ref=IssueRef.of_pull(ref.repo, proposal.pull.number, words),
            name=name,
            author=proposal.author,
            is_merged=proposal.is_merged,
            is_ours=state is not None and proposal.pull.is_from(state.run.target),
            has_conflicts=has_conflicts,
            commits_behind=behind,
        )
        pulls.append(pull)
    return tuple(pulls)


async def _compare_with_base(triage: Triage, repo: Repo, proposal: Proposal) -> tuple[bool, int]:
    """Return whether an open pull request conflicts with the base, and how many commits it is behind."""
    pull = proposal.pull
    base = triage.base
    if proposal.is_merged or pull.base != base.branch:
        return False, 0
    checkout = triage.project.checkout.within(triage.target)
    if not await History(checkout.common_dir, checkout.blob).has(pull.head):
        assert triage.target.remote
        await Remote(checkout, triage.target.remote).fetch_pull(triage.runtime.hosts.forge(repo).pull_ref(pull.number))
    conflicts = await remote_probe.conflicts(checkout, pull.head, base.branch, base.commit)
    return bool(conflicts), await remote_probe.commits_behind(checkout, pull.head, base.commit)
