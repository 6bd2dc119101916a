"""What each event says, in words."""

from msgspec.structs import asdict

from sequantctl.render.console import count, duration, moment, shorten
from sequantctl.render.issue_status import status_words
from sequantd.model import events as ev

# For those whose fields need no more than putting in.
PLAIN: dict[type[ev.Event], str] = {
    ev.WorkImported: "took over sequant's account of the work",
    ev.RunStarted: "started in slot {slot}",
    ev.RunResumed: "going on in slot {slot}",
    ev.RunInterrupted: "interrupted by the daemon's {cause}",
    ev.WaitEnded: "the wait is over; queued for a slot",
    ev.CancelRequested: "you cancelled it",
    ev.IssueTaken: "you took it over, with slot {slot}",
    ev.IssueReleased: "you gave it back",
    ev.PromptDelivered: "{phase} has read your message",
    ev.PromptAnswered: "the agent answers: {text}",
    ev.WorktreeRequested: "fetching, and preparing the worktree",
    ev.WorktreeRecovered: "cleared away what an interrupted step had left",
    ev.WorkSaved: "saved the work as {ref}",
    ev.ServiceStarted: "starting the service {name}",
    ev.ServiceLost: "lost the service {name}",
    ev.ServicesStopRequested: "stopping the services",
    ev.GuardRefused: "{phase}: the guard refused {text} ({rule})",
    ev.McpDropped: "going on without the MCP servers: {error}",
    ev.CommitRequested: "committing: {subject}",
    ev.HookRejected: "a git hook rejected the {action}: {output}",
    ev.TestsTrialStarted: "trying the new tests on the old source",
    ev.GateOpened: "the ready gate begins",
    ev.UpdateRequested: "bringing the branch up to date",
    ev.MergeUndone: "undid the unresolved merge",
    ev.PushRequested: "pushing {commit:.7}",
    ev.BranchPushed: "pushed {commit:.7}",
    ev.PrRequested: "writing the pull request",
    ev.PrOpened: "opened {url}",
    ev.PrUpdated: "updated {url}",
    ev.CommentRequested: "posting the {kind} comment",
    ev.CommentPosted: "posted the {kind} comment",
    ev.CommentFailed: "could not post the {kind} comment: {error}",
    ev.PredecessorMerged: "its predecessor {ref} was merged",
    ev.IssueWithdrawn: "withdrawn: {why}",
    ev.PrSeen: "read the pull request's reviews",
    ev.PushNoticed: "someone pushed {commit:.7} to the branch",
    ev.PrReopened: "the pull request was reopened",
    ev.PrOrphaned: "the pull request went with its predecessor's branch, and needs a successor",
    ev.TidyingStarted: "removing the worktree and the branch",
    ev.WorktreeKept: "the worktree stays, as {why}",
    ev.IntakeAdded: "taking in the issues of {repo} with the label {label}",
    ev.IntakeRemoved: "no longer taking in the issues of {repo} with the label {label}",
    ev.QueuePaused: "you paused the queue",
    ev.QueueHeld: "the queue is held: {error.message}",
    ev.QueueResumed: "you released the queue",
    ev.UsageLimitWaived: "you asked to try before the usage limit's reset",
    ev.UsageLimitLifted: "the usage limit is lifted",
}
CAUSES = {"enqueue": "queued", "retry": "retried", "import": "imported", "ready": "queued for the ready gate"}


def sentence(event: ev.Event) -> str:
    if template := PLAIN.get(type(event)):
        return template.format_map(asdict(event))
    return _of_runs(event) or _of_agents(event) or _of_commands(event) or _of_git(event) or _of_the_world(event)


def opening(cause: ev.Cause, reactions: tuple[str, ...]) -> str:
    return f"queued for {', '.join(reactions)}" if reactions else CAUSES.get(cause, f"queued by {cause}")


def _of_runs(event: ev.Event) -> str:
    match event:
        case ev.RunEnqueued():
            return f"{opening(event.cause, event.reactions)}: {event.issue.title}"
        case ev.PlanFixed():
            added = {name: f" ({why})" for name, why in event.why.items() if why not in ("default", "flag")}
            return f"the phases are {', '.join(name + added.get(name, '') for name in event.phases)}"
        case ev.WaitStarted():
            return f"waiting{f' until {moment(event.until)}' if event.until else ''}: {event.detail}"
        case ev.Approved():
            return "you approved the plan" if event.gate == "plan" else f"you approved publishing {event.commit:.7}"
        case ev.PromptSent():
            return f"you {'ask' if event.kind == 'query' else 'say'}: {event.text}"
        case ev.StepFailed():
            return f"{event.step.replace('_', ' ')} failed ({event.error.category}): {event.error.message}"
        case ev.GateClosed():
            return f"the ready gate says {event.reason}, after {count(event.passes, 'review')}, {event.tokens:,} tokens"
        case ev.RunCompleted():
            why = f": {event.error.message}" if event.error else ""
            return f"{status_words(event.status)} after {duration(event.duration)}{why}"
        case ev.IssueStatusChanged():
            return f"status: {status_words(event.from_ or 'new')} → {status_words(event.to)}"
    return ""


def _of_agents(event: ev.Event) -> str:
    match event:
        case ev.PhaseStarted():
            choices = filter(None, (event.model, event.effort and f"{event.effort} effort"))
            return ", ".join([f"{_attempt(event)} {'resumed' if event.resumed else 'started'}", *choices])
        case ev.Progress():
            return f"{event.phase}: {event.text}" if event.phase else event.text
        case ev.PhaseCompleted():
            return f"{_attempt(event)} finished in {_spent(event)}"
        case ev.PhaseFailed():
            again = "; it will be tried again" if event.will_retry else ""
            return f"{_attempt(event)} failed ({event.category}) after {_spent(event)}{again}: {event.error}"
        case ev.PhaseInterrupted():
            return f"{_attempt(event)} interrupted ({event.cause.replace('_', ' ')}) after {_spent(event)}"
        case ev.QaVerdict():
            met = sum(criterion.status == "met" for criterion in event.criteria)
            return f"qa says {event.verdict}, {met} of {len(event.criteria)} criteria met: {event.summary}"
        case ev.LimitHit() | ev.UsageLimitReached():
            return f"the usage limit is reached, and resets at {moment(event.resets_at)}"
        case ev.UsageReported():
            return f"usage: {', '.join(f'{each.name} {each.utilization:.0%}' for each in event.windows)}"
    return ""


def _attempt(event: ev.PhaseEvent) -> str:
    which = [
        f"{word} {number}" for word, number in (("pass", event.iteration), ("attempt", event.attempt)) if number > 1
    ]
    return f"{event.phase} ({', '.join(which)})" if which else event.phase


def _spent(event: ev.PhaseEnded) -> str:
    return f"{duration(event.duration)}, {f'${event.usage.cost_usd:.2f}' if event.usage else 'cost unknown'}"


def _of_commands(event: ev.Event) -> str:
    match event:
        case ev.SetupStarted():
            return f"setup: {'; '.join(event.commands) or 'nothing to run'}"
        case ev.SetupCompleted():
            return f"setup finished in {duration(event.duration)}"
        case ev.ServiceReady():
            return f"the service {event.name} is ready after {duration(event.duration)}"
        case ev.ServicesStopped():
            return "; ".join(["stopped the services", *(f"failed: {result.command}" for result in event.failed)])
        case ev.ChecksStarted():
            return f"running the checks on {'the base, ' * event.on_base}{event.commit:.7}"
        case ev.ChecksCompleted():
            red, where = [each.command for each in event.results if not each.passed], " on the base" * event.on_base
            passed = f"{count(len(event.results), 'check')} passed{where}" if event.results else f"setup failed{where}"
            if event.edits and not red:
                return f"checks changed tracked files{where}: {'; '.join(edit.command for edit in event.edits)}"
            return f"checks failed{where}: {'; '.join(red)}" if red else passed
        case ev.TestsTried():
            green = "the checks pass without the change" if event.results else "setup failed on the old source"
            return f"red without the change: {'; '.join(each.command for each in event.red)}" if event.red else green
        case ev.TrialStarted():
            return f"trying the commands of {shorten(event.checkout)}"
        case ev.TrialEnded():
            return f"the commands of {shorten(event.checkout)} {'passed' if event.success else 'did not pass'}"
    return ""


def _of_git(event: ev.Event) -> str:
    match event:
        case ev.WorktreeReady():
            return f"the worktree is ready, from {event.base_branch} at {event.tip.base:.7}: {shorten(event.path)}"
        case ev.WorktreeRemoved():
            return f"removed the worktree{' and the branch' * event.with_branch}"
        case ev.DependenciesDropped():
            return f"removing {', '.join(map(shorten, event.paths))}"
        case ev.FilesRestored():
            kept = ", ".join(map(shorten, filter(None, (event.patch, event.ref, event.files))))
            return f"undid what a reading step wrote, and kept it in {kept}"
        case ev.WorkKept():
            names = f" ({', '.join(event.paths)})" if event.paths else ""
            return f"kept in {shorten(event.place)}: {ev.KEPT[event.why]}{names}"
        case ev.ArtifactsFound():
            return f"not committed, because of {', '.join(each.path for each in event.artifacts)}"
        case ev.ChangesCommitted():
            return f"committed {event.tip.head:.7}; the branch changes {count(event.tip.files, 'file')}"
        case ev.BranchUpdated():
            how = "the branch is up to date" + ("" if event.method == "none" else f", by {event.method}")
            return how + ", with commits from the remote" * event.took_commits
        case ev.ConflictFound():
            return f"conflicts with the base in {', '.join(event.paths)}"
    return ""


def _of_the_world(event: ev.Event) -> str:
    match event:
        case ev.CiReported():
            names = ", ".join(job.name for job in event.jobs if job.outcome == event.outcome)
            return f"CI on {event.commit:.7}: {event.outcome.replace('_', ' ')}{f' ({names})' if names else ''}"
        case ev.ReviewReceived():
            authors = dict.fromkeys(remark.author for remark in event.comments)
            return f"a review has {count(len(event.comments), 'remark')} by {', '.join(authors)}"
        case ev.BaseMoved():
            return f"the base moved to {event.commit:.7}" + "".join(f", conflict in {path}" for path in event.conflicts)
        case ev.PrClosed():
            return f"{f'merged into {event.base}' if event.merged else 'closed without a merge'}: {event.url}"
        case ev.DependencyClosed():
            return f"its dependency {event.ref} {'is done' if event.completed else 'was closed without being done'}"
    return ""
