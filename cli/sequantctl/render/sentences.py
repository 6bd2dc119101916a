"""A sentence for each type of event."""

from functools import partial

from sequantctl.render.console import counted, format_duration, format_time, short_path
from sequantctl.render.issue_status import status_text
from sequantd.model import events as ev
from sequantd.model.forge_words import ForgeWords
from sequantd.model.options import DEFAULT_AGENT
from sequantd.model.statuses import Cause

CAUSES = {
    "enqueue": "queued",
    "retry": "retried",
    "import": "imported",
    "ready": "queued for the ready gate",
    "adopt": "adopted",
}
EXPERIMENTS: dict[ev.Experiment, str] = {
    "failures": "comparing the failed checks with the base's",
    "commands": "running the criteria's evidence commands",
    "commands_on_base": "running the evidence commands on the base",
    "base_tests": "trying the base's tests on the new source",
    "hunks": "reverting each hunk in turn",
}


def sentence(event: ev.Event, forge: ForgeWords) -> str:
    """Return what the event says, in words."""
    subjects = (
        _about_runs,
        _about_users,
        _about_agents,
        _about_commands,
        _about_experiments,
        _about_git,
        partial(_about_forge, forge=forge),
        partial(_about_queue, forge=forge),
    )
    for describe in subjects:
        text = describe(event)
        if text is not None:
            return text
    return ""


def cause_text(cause: Cause, reactions: tuple[str, ...]) -> str:
    """Return why a run was opened, as in `retried` or `queued for ci`."""
    if reactions:
        return f"queued for {', '.join(reactions)}"
    return CAUSES.get(cause, f"queued by {cause}")


def _about_runs(event: ev.Event) -> str | None:
    match event:
        case ev.EventsLost(count=0):
            return "its last events may have been lost with the damaged log"
        case ev.EventsLost():
            return f"lost {counted(event.count, 'event')} with the damaged log"
        case ev.RunEnqueued() if event.commenter:
            return f"{cause_text(event.cause, event.reactions)}, in a comment by {event.commenter}: {event.issue.title}"
        case ev.RunEnqueued():
            return f"{cause_text(event.cause, event.reactions)}: {event.issue.title}"
        case ev.AttachmentsFetched():
            return _attachments_fetched(event)
        case ev.WorkImported():
            return "imported the work that sequant had recorded"
        case ev.RunStarted():
            return f"started in slot {event.slot}"
        case ev.RunResumed():
            return f"going on in slot {event.slot}"
        case ev.RunInterrupted():
            return f"interrupted by the daemon's {event.cause}"
        case ev.PhasesChosen():
            return _chosen_phases(event)
        case ev.WaitStarted():
            if event.until:
                return f"waiting until {format_time(event.until)}: {event.detail}"
            return f"waiting: {event.detail}"
        case ev.WaitEnded():
            return "the wait is over; queued for a slot"
        case ev.StepFailed():
            return f"{event.step.replace('_', ' ')} failed ({event.error.category}): {event.error.message}"
        case ev.GateOpened():
            return "the ready gate begins"
        case ev.GateClosed():
            reviews = counted(event.passes, "review")
            return f"the ready gate says {event.reason}, after {reviews}, {event.tokens:,} tokens"
        case ev.RunCompleted():
            text = f"{status_text(event.status)} after {format_duration(event.duration)}"
            if event.error:
                text += f": {event.error.message}"
            return text
        case ev.IssueStatusChanged():
            return f"status: {status_text(event.from_ or 'new')} → {status_text(event.to)}"
    return None


def _attachments_fetched(event: ev.AttachmentsFetched) -> str:
    left_out = [f"; left out {each.attachment.name}: {each.error}" for each in event.downloads if each.error]
    return f"downloaded {counted(len(event.downloads) - len(left_out), 'attachment')}{''.join(left_out)}"


def _chosen_phases(event: ev.PhasesChosen) -> str:
    names = []
    for name in event.phases:
        why = event.why.get(name, "default")
        if why in ("default", "flag"):
            names.append(name)
        else:
            names.append(f"{name} ({why})")
    return f"the phases are {', '.join(names)}"


def _about_users(event: ev.Event) -> str | None:
    match event:
        case ev.CancelRequested(rejects="plan"):
            return "you rejected the plan"
        case ev.CancelRequested(rejects="publish"):
            return "you rejected the change"
        case ev.CancelRequested():
            return "you cancelled it"
        case ev.IssueTaken():
            return f"you took it over, with slot {event.slot}"
        case ev.IssueReleased():
            return "you gave it back"
        case ev.Approved(point="plan"):
            return "you approved the plan"
        case ev.Approved():
            return f"you approved publishing {event.commit:.7}"
        case ev.PromptSent(kind="query"):
            return f"you ask: {event.text}"
        case ev.PromptSent() if event.commenter:
            return f"{event.commenter} says: {event.text}"
        case ev.PromptSent():
            return f"you say: {event.text}"
        case ev.PromptDelivered():
            return f"{event.phase} has read your message"
        case ev.PromptAnswered():
            return f"the agent answers: {event.text}"
    return None


def _about_agents(event: ev.Event) -> str | None:
    match event:
        case ev.PhaseStarted():
            return _phase_started(event)
        case ev.AgentSwitched():
            until = format_time(event.until)
            return f"{event.fallback} takes {event.phase}, since {event.agent} is at its usage limit until {until}"
        case ev.Progress():
            if event.phase:
                return f"{event.phase}: {event.text}"
            return event.text
        case ev.PhaseCompleted():
            return f"{_attempt(event)} finished in {_time_and_cost(event)}"
        case ev.PhaseFailed():
            text = f"{_attempt(event)} failed ({event.category}) after {_time_and_cost(event)}"
            if event.will_retry:
                text += "; it will be tried again"
            return f"{text}: {event.error}"
        case ev.PhaseInterrupted():
            return f"{_attempt(event)} interrupted ({event.cause.replace('_', ' ')}) after {_time_and_cost(event)}"
        case ev.QaVerdict():
            met = sum(criterion.status == "met" for criterion in event.criteria)
            return f"qa says {event.verdict}, {met} of {len(event.criteria)} criteria met: {event.summary}"
        case ev.GuardRefused():
            return f"{event.phase}: the guard refused {event.text} ({event.rule})"
        case ev.NetworkRefused():
            return f"the network allow-list refused {event.refusal}"
        case ev.McpDropped():
            return f"going on without the MCP servers: {event.error}"
        case ev.LimitHit() | ev.UsageLimitReached():
            return f"the usage limit is reached, and resets at {format_time(event.resets_at)}"
        case ev.UsageReported():
            return "usage: " + ", ".join(f"{window.name} {window.utilization:.0%}" for window in event.windows)
    return None


def _phase_started(event: ev.PhaseStarted) -> str:
    verb = "resumed" if event.resumed else "started"
    text = f"{_attempt(event)} {verb}"
    if event.driver not in ("", DEFAULT_AGENT):
        text += f" with {event.driver}"
    if event.model:
        text += f", {event.model}"
    if event.effort:
        text += f", {event.effort} effort"
    return text


def _attempt(event: ev.PhaseEvent) -> str:
    """Return the phase's name, with its iteration and attempt unless they are the first."""
    numbers = []
    if event.iteration > 1:
        numbers.append(f"iteration {event.iteration}")
    if event.attempt > 1:
        numbers.append(f"attempt {event.attempt}")
    if not numbers:
        return event.phase
    return f"{event.phase} ({', '.join(numbers)})"


def _time_and_cost(event: ev.PhaseEnded) -> str:
    if event.usage is None or event.usage.cost_usd is None:
        return f"{format_duration(event.duration)}, cost unknown"
    return f"{format_duration(event.duration)}, ${event.usage.cost_usd:.2f}"


def _about_commands(event: ev.Event) -> str | None:
    match event:
        case ev.SetupStarted():
            return f"setup: {'; '.join(event.commands) or 'nothing to run'}"
        case ev.SetupCompleted():
            return f"setup finished in {format_duration(event.duration)}"
        case ev.ServiceStarted():
            return f"starting the service {event.name}"
        case ev.ServiceReady():
            return f"the service {event.name} is ready after {format_duration(event.duration)}"
        case ev.ServiceLost():
            return f"lost the service {event.name}"
        case ev.ServicesStopRequested():
            return "stopping the services"
        case ev.ServicesStopped():
            return "stopped the services" + "".join(f"; failed: {result.command}" for result in event.failed)
        case ev.ChecksStarted(on_base=True):
            return f"running the checks on the base, {event.commit:.7}"
        case ev.ChecksStarted():
            return f"running the checks on {event.commit:.7}"
        case ev.ChecksCompleted():
            return _checks_completed(event)
        case ev.LogRepaired():
            return f"the log was repaired, and the damaged one is in {short_path(event.kept)}"
        case ev.IssueTriaged():
            return f"triage recommends {event.action} for {event.subject.full_name}: {event.reason}"
        case ev.TriagePosted(error=""):
            return f"posted the triage of {event.subject.full_name}: {event.url}"
        case ev.TriagePosted():
            return f"the triage of {event.subject.full_name} was not posted: {event.error}"
        case ev.BacktestStarted():
            return f"backtesting {counted(len(event.selection.cases), 'case')} of {short_path(event.checkout)}"
        case ev.BacktestJudged(solved=True):
            return "the real pull request's tests pass"
        case ev.BacktestJudged(called_ready=False):
            return "the real fix passes here, so the checks did not fail because of the machine"
        case ev.BacktestJudged():
            return f"called ready but wrong: {event.detail}"
        case ev.TrialStarted():
            return f"trying the commands of {short_path(event.checkout)}"
        case ev.TrialEnded(success=True):
            return f"the commands of {short_path(event.checkout)} passed"
        case ev.TrialEnded():
            return f"the commands of {short_path(event.checkout)} did not pass"
    return None


def _checks_completed(event: ev.ChecksCompleted) -> str:
    where = " on the base" if event.on_base else ""
    failed = [result.command for result in event.results if not result.passed]
    if failed:
        return f"checks failed{where}: {'; '.join(failed)}"
    if event.edits:
        return f"checks changed tracked files{where}: {'; '.join(edit.command for edit in event.edits)}"
    if not event.results:
        return f"setup failed{where}"
    if event.reused:
        where += ", when they last ran there"
    return f"{counted(len(event.results), 'check')} passed{where}"


def _about_experiments(event: ev.Event) -> str | None:
    match event:
        case ev.ExperimentStarted():
            return EXPERIMENTS[event.name]
        case ev.FailuresCompared():
            parts = [f"flaky: {flake.command}" for flake in event.flaky]
            parts += [f"new failures: {each.command}" for each in event.failures if each.is_new]
            parts += [f"red on the base too: {each.command}" for each in event.failures if not each.is_new]
            return "; ".join(parts)
        case ev.EvidenceCommandsRun():
            where = " on the base" if event.on_base else ""
            outcomes = "; ".join(f"{run.criterion} {run.outcome}" for run in event.runs)
            return f"evidence commands{where}: {outcomes or 'setup failed'}"
        case ev.BaseTestsTried():
            return f"of the base's tests, the change breaks {event.broken.count} and drops {event.dropped.count}"
        case ev.TestsOnBaseStarted():
            return "trying the new tests on the old source"
        case ev.TestsTried():
            return _tests_tried(event)
        case ev.HunksReverted():
            hunks = counted(event.total, "hunk")
            return f"undid {hunks} one by one: the tests caught {event.noticed}, and missed {event.unnoticed.count}"
    return None


def _tests_tried(event: ev.TestsTried) -> str:
    if not event.results:
        return "setup failed on the old source"
    if event.by_test and not event.by_test.failing.count:
        return "no test failed an assertion without the change, so none proves it"
    if event.by_test:
        return f"{counted(event.by_test.failing.count, 'test')} failed an assertion without the change, as intended"
    red = [result.command for result in event.results if not result.passed]
    if red:
        return f"red without the change: {'; '.join(red)}"
    return "the checks pass without the change"


def _about_git(event: ev.Event) -> str | None:
    match event:
        case ev.WorktreeRequested():
            return "fetching, and preparing the worktree"
        case ev.WorktreeReady():
            return f"the worktree is ready, from {event.base_branch} at {event.tip.base:.7}: {short_path(event.path)}"
        case ev.WorktreeRecovered():
            return "cleared away what an interrupted step had left"
        case ev.WorktreeReattached(lost_commits=True):
            return f"attached the worktree to a new clone at {event.tip.head:.7}; its files will be committed anew"
        case ev.WorktreeReattached():
            return f"attached the worktree to its clone and its branch again, at {event.tip.head:.7}"
        case ev.BranchRenamed():
            return f"renamed the branch {event.old} to {event.new}"
        case ev.CleanupStarted():
            return "removing the worktree and the branch"
        case ev.WorktreeRemoved(with_branch=True):
            return "removed the worktree and the branch"
        case ev.WorktreeRemoved():
            return "removed the worktree"
        case ev.WorktreeKept():
            return f"the worktree stays, as {event.why}"
        case ev.DependenciesDropped():
            return f"removing {', '.join(map(short_path, event.paths))}"
        case ev.FilesRestored():
            places = [short_path(place) for place in (event.patch, event.ref, event.files) if place]
            return f"undid what a reading step wrote, and kept it in {', '.join(places)}"
        case ev.WorkSaved():
            return f"saved the work as {event.ref}"
        case ev.WorkKept():
            text = f"kept in {short_path(event.place)}: {ev.KEPT[event.why]}"
            if event.paths:
                text += f" ({', '.join(event.paths)})"
            return text
        case ev.CommitRequested():
            return f"committing: {event.subject}"
        case ev.HookRejected():
            return f"a git hook rejected the {event.action}: {event.output}"
        case ev.ArtifactsFound():
            return f"not committed, because of {', '.join(artifact.path for artifact in event.artifacts)}"
        case ev.ChangesCommitted():
            return f"committed {event.tip.head:.7}; the branch changes {counted(event.tip.files, 'file')}"
        case ev.UpdateRequested():
            return "bringing the branch up to date"
        case ev.BranchUpdated():
            text = "the branch is up to date"
            if event.method != "none":
                text += f", by {event.method}"
            if event.took_commits:
                text += ", with commits from the remote"
            return text
        case ev.ConflictFound():
            return f"conflicts with the base in {', '.join(event.paths)}"
        case ev.MergeUndone():
            return "undid the unresolved merge"
        case ev.PushRequested():
            return f"pushing {event.commit:.7}"
        case ev.BranchPushed():
            return f"pushed {event.commit:.7}"
    return None


def _about_forge(event: ev.Event, forge: ForgeWords) -> str | None:
    match event:
        case ev.DuplicatesSearched() if event.error:
            return f"could not search for duplicates: {event.error}"
        case ev.DuplicatesSearched() if event.found:
            return f"it may be a duplicate of {'; '.join(each.describe(forge) for each in event.found)}"
        case ev.DuplicatesSearched():
            return f"nobody else has a {forge.pull} for the issue"
        case ev.PrRequested():
            return f"writing the {forge.pull}"
        case ev.PrOpened():
            return f"; {forge.name} refused ".join([f"opened {event.url}", *event.refused])
        case ev.PrUpdated():
            return f"; {forge.name} refused ".join([f"updated {event.url}", *event.refused])
        case ev.ThreadsResolved():
            return f"dropped the comments of {counted(len(event.threads), 'resolved thread')}"
        case ev.StatusLabelSet() if event.error:
            return f"could not change the status label: {event.error}"
        case ev.StatusLabelSet(label=None):
            return "removed the status label"
        case ev.StatusLabelSet():
            return f"labelled it {event.label}"
        case ev.CommentRequested():
            return f"posting the {event.kind} comment"
        case ev.CommentPosted():
            return f"posted the {event.kind} comment"
        case ev.CommentFailed(will_retry=True):
            return f"the {event.kind} comment will be posted later: {event.error}"
        case ev.CommentFailed():
            return f"could not post the {event.kind} comment: {event.error}"
        case ev.CiReported():
            text = f"CI on {event.commit:.7}: {event.outcome.replace('_', ' ')}"
            jobs = ", ".join(job.name for job in event.jobs if job.outcome == event.outcome)
            if jobs:
                text += f" ({jobs})"
            return text
        case ev.PrSeen():
            return f"read the {forge.pull}'s reviews"
        case ev.ReviewReceived():
            authors = dict.fromkeys(comment.author for comment in event.comments)
            return f"a review has {counted(len(event.comments), 'comment')} by {', '.join(authors)}"
        case ev.PushNoticed():
            return f"someone pushed {event.commit:.7} to the branch"
        case ev.BaseMoved():
            return f"the base moved to {event.commit:.7}" + "".join(f", conflict in {path}" for path in event.conflicts)
        case ev.BaseRenamed():
            return f"the base {event.old} is now {event.new}"
        case ev.PrClosed(merged=True):
            return f"merged into {event.base}: {event.url}"
        case ev.PrClosed():
            return f"closed without a merge: {event.url}"
        case ev.PrReopened():
            return f"the {forge.pull} was reopened"
        case ev.PrOrphaned():
            return f"the {forge.pull} went with its predecessor's branch, and needs a successor"
        case ev.ParentMerged():
            return f"its predecessor {event.ref} was merged"
        case ev.DependencyClosed(completed=True):
            return f"its dependency {event.ref} is done"
        case ev.DependencyClosed():
            return f"its dependency {event.ref} was closed without being done"
        case ev.IssueWithdrawn():
            return f"withdrawn: {event.why}"
    return None


def _about_queue(event: ev.Event, forge: ForgeWords) -> str | None:
    match event:
        case ev.IntakeAdded():
            return f"taking in the issues of {event.repo} with the label {event.label}"
        case ev.IntakeRemoved():
            return f"no longer taking in the issues of {event.repo} with the label {event.label}"
        case ev.CommandReceived():
            return _command_received(event, forge)
        case ev.CommandAcknowledged() if event.error:
            return f"could not acknowledge a command in {event.repo}: {event.error}"
        case ev.CommandAcknowledged():
            return f"acknowledged a command in {event.repo}"
        case ev.QueuePaused():
            return "you paused the queue"
        case ev.QueueHeld():
            return f"the queue is held: {event.error.message}"
        case ev.QueueResumed():
            return "you resumed the queue"
        case ev.UsageLimitWaived():
            return "you asked to try before the usage limit's reset"
        case ev.UsageLimitLifted():
            return "the usage limit is lifted"
    return None


def _command_received(event: ev.CommandReceived, forge: ForgeWords) -> str:
    comment = event.comment
    place = comment.issue or f"{event.repo}{forge.pull_sign}{comment.pull}"
    text = f"{comment.author} commented a command ({event.command}) on {place}"
    if event.outcome == "ignored":
        return f"{text}, and is not trusted"
    if event.outcome == "refused":
        return f"{text}, which was refused: {event.note}"
    return text
