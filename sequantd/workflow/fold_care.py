"""The part of the fold that follows what happens on GitHub: to the pull request, the issue, and those that it needs."""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.options import FRESH, Reaction
from sequantd.model.phases import LOOP
from sequantd.model.refs import name_beside
from sequantd.model.results import PullRequest
from sequantd.workflow.reactions import asked
from sequantd.workflow.state import Care, Run, State, Work

WITHOUT_IT = "Reopen it, remove the dependency, or add --ignore-dependencies"


def care_after(state: State, event: ev.Event) -> State:
    work = _after_linking(state, _after_closing(state.work, event), event)
    care = _after_remarks(_after_news(work, event), work, event)
    return State(state.ref, _after_others(state, event), replace(work, care=care))


def reopened(work: Work, event: ev.RunEnqueued) -> Work:
    """What is owed to reviewers and to CI outlives a run, unless the work starts again."""
    care, link = replace(work.care, taken_in=work.care.taken_in or bool(event.relations.label)), event.relations.parent
    work = replace(work, parent=link, unlinked=link is None and (work.unlinked or work.parent is not None))
    if care.closed:
        # Half a worktree is of no use, and commits that were merged are not to be proposed again.
        work = replace(work, to_discard="begun") if care.tidying == "begun" else work
        return replace(
            work, pr=None, care=Care(taken_in=care.taken_in), starts_over=work.starts_over or care.closed.merged
        )
    if event.cause == "enqueue" or event.start == FRESH:
        done = len(care.remarks)
        care = replace(care, ci_given=None, given=done, answered=done, replied=done, answers=())
    if "ci" in event.reactions and care.ci:
        care = replace(care, ci_given=care.ci.commit)
    if "reviews" in event.reactions:
        care = replace(care, given=len(care.remarks))
    spent = (*care.spent, *event.reactions) if event.cause in ("reaction", "resume", "approve") else ()
    return replace(work, care=replace(care, spent=spent, noticed=(), withdrawn=""))


def _after_others(state: State, event: ev.Event) -> Run:
    run, ties = state.run, state.run.relations
    match event:
        case ev.RunStarted():
            return replace(run, relations=replace(ties, dependencies=()))
        case ev.DependencyClosed(completed=False):
            message = f"This depends on {name_beside(event.ref, state.ref)}, which was closed without being done."
            return replace(run, failure=Failure("question", message, WITHOUT_IT))
        case ev.DependencyClosed():
            edges = (edge for edge in ties.dependencies if (edge.ref, edge.until) != (event.ref, "merged"))
            return replace(run, relations=replace(ties, dependencies=tuple(edges)))
        case ev.PredecessorMerged():
            left = tuple(edge for edge in ties.dependencies if edge.ref != event.ref)
            return replace(run, relations=replace(ties, dependencies=left), up_to_date=False, described=None)
        case ev.PrOrphaned():
            return replace(run, described=None)
        case ev.PrReopened() if run.result and run.result.status == "abandoned":  # the closing had cut it short
            return replace(run, result=replace(run.result, status="cancelled"))
        case ev.IssueWithdrawn():
            return replace(run, cancelled=run.cancelled or state.live, relations=replace(ties, label=None))
    return run


def _after_closing(work: Work, event: ev.Event) -> Work:
    care = work.care
    match event:
        case ev.PrClosed():
            kept = "it was taken" if work.taken else care.kept
            care = replace(care, closed=event, kept=kept, tidying=care.tidying or (None if work.taken else "due"))
            return replace(work, pr=PullRequest(event.number, event.url), taken=False, care=care)
        case ev.PrReopened():
            return replace(work, care=replace(care, closed=None, tidying=None, kept=""))
        case ev.PrOrphaned():
            number = work.pr.number if work.pr else care.orphaned
            return replace(work, pr=None, care=_noticing(replace(care, below=None, orphaned=number), "restacks"))
        case ev.TidyingStarted():
            return replace(work, care=replace(care, tidying="begun"))
        case ev.WorktreeKept():
            return replace(work, care=replace(care, tidying=None, kept=event.why))
        case ev.WorktreeRemoved(with_branch=True):
            return replace(work, care=replace(care, tidying=None, kept=""))
        case ev.IssueWithdrawn():
            return replace(work, care=replace(care, withdrawn=event.why))
    return work


def _after_linking(state: State, work: Work, event: ev.Event) -> Work:
    match event:
        case ev.PredecessorMerged():
            care = work.care if state.live else _noticing(work.care, "restacks")
            return replace(work, parent=event.parent, unlinked=bool(work.tip.head), care=care)
        case ev.DependencyClosed():
            return replace(work, needs_fresh_base=True)
        case ev.WorktreeReady():
            return replace(work, needs_fresh_base=False)
        case ev.BranchUpdated():
            return replace(work, unlinked=False)
    return work


def _after_news(work: Work, event: ev.Event) -> Care:
    care = work.care
    match event:
        case ev.BranchPushed():
            return replace(care, published=event.commit)
        case ev.PrEvent():
            below = work.parent if work.parent and work.parent.stacked else None
            return replace(care, below=below, target=below.branch if below else work.base_branch)
        case ev.PrRequested():
            return replace(care, proposed=True)
        case ev.PrSeen():
            return replace(care, seen=event.updated)
        case ev.CiReported():
            return _noticing(replace(care, ci=event), "ci")
        case ev.PushNoticed():
            return _noticing(replace(care, theirs=event.commit), "pushes")
        case ev.BaseMoved():
            return _noticing(replace(care, base=event.commit), "conflicts" if event.conflicts else "restacks")
    return care


def _after_remarks(care: Care, work: Work, event: ev.Event) -> Care:
    match event:
        case ev.ReviewReceived():
            return replace(care, remarks=(*care.remarks, *event.remarks))
        case ev.PhaseCompleted(change=change) if change and event.phase == LOOP and work.writing:
            if (findings := asked(care)) and findings[-1] in work.writing.findings:
                care = replace(care, answered=care.given)
            return replace(care, answers=(*care.answers, change.summary)) if care.answered > care.replied else care
        case ev.CommentPosted(kind="reply") | ev.CommentFailed(kind="reply"):
            return replace(care, replied=care.answered, answers=())
    return care


def _noticing(care: Care, reaction: Reaction) -> Care:
    return replace(care, noticed=tuple(dict.fromkeys((*care.noticed, reaction))))
