"""Looking after a pull request: which news opens a run, and what loop is then given.

Only red CI and reviews need anything of their own. To a conflict, a person's push, a merged predecessor and an answer,
the reaction is simply a run, since every run fetches, brings the branch up to date and judges what has changed.
"""

from collections.abc import Iterable

from sequantd.model.failures import Failure
from sequantd.model.options import Reaction
from sequantd.model.reports import Finding
from sequantd.model.results import CiJob, CiOutcome, ReviewComment
from sequantd.workflow.state import Care, State

PUBLISHED = ("ready_for_merge", "awaiting_verification", "waiting_for_human_merge")
AGAIN: dict[Reaction, str] = {
    "ci": "CI is red again",
    "reviews": "There is another review",
    "conflicts": "The branch conflicts with its base again",
    "pushes": "Someone has pushed to the branch again",
    "restacks": "The branch below has moved again",
    "answers": "There is another answer",
}


def enabled_reactions(state: State) -> tuple[Reaction, ...]:
    """The kinds of news that would open a run now. One that has stopped short goes on only by a person's doing."""
    work, options, error = state.work, state.run.options, state.error
    if state.live or work.taken or work.care.withdrawn or work.imported:
        return ()
    kinds: list[Reaction] = []
    has_pr = options.pr and bool(work.pr or work.care.published)
    if state.status in PUBLISHED and has_pr:
        kinds = ["ci", "reviews", "pushes"]
        kinds += ["conflicts"] if options.rebase else []
        kinds += ["restacks"] if options.rebase or work.unlinked or not work.pr else []
    elif error and not (error.resumable or error.category in ("approval", "budget")):
        kinds = ["reviews", "pushes"] if has_pr else []
        kinds += ["ci"] if has_pr and work.care.ci_given == work.tip.head else []
        kinds += ["answers"] if state.status == "blocked" and state.run.target.repo else []
    return tuple(kind for kind in kinds if kind in options.reactions)


def pending_reactions(state: State) -> tuple[Reaction, ...]:
    care = state.work.care
    news = set(care.noticed) - {"ci"}
    if len(care.remarks) > care.given:
        news.add("reviews")
    if ci := care.current_ci:
        newly_red = ci.outcome == "failed" and ci.commit != care.ci_given
        cleared = ci.outcome == "passed" and state.error and "ci" in care.noticed  # a person ran it again
        news |= {"ci"} if newly_red or cleared else set()
    return tuple(kind for kind in enabled_reactions(state) if kind in news)


def over_the_bound(state: State) -> Failure | None:
    care = state.work.care
    for kind in state.run.reactions:
        bound = state.run.options.reactions.get(kind, 0)
        if care.spent.count(kind) > bound and (kind != "ci" or (care.ci and care.ci.outcome == "failed")):
            message = f"{AGAIN[kind]}, after {bound} {'run' if bound == 1 else 'runs'} for that, the limit."
            return Failure("max_iterations", message, f"Look at the pull request, or raise reactions.{kind}")
    return None


def open_feedback(state: State) -> tuple[Finding, ...]:
    return (*red_in_ci(state), *asked(state.work.care))


def red_in_ci(state: State) -> tuple[Finding, ...]:
    """Any new commit, a person's too, settles them."""
    ci = state.work.care.ci
    if not (ci and ci.outcome == "failed" and ci.commit == state.work.care.ci_given == state.work.tip.head):
        return ()
    failed = (job for job in ci.jobs if job.outcome == "failed")
    return tuple(Finding("execution_gap", f"The CI job `{job.name}` failed.", job.output, "fix_now") for job in failed)


def asked(care: Care) -> tuple[Finding, ...]:
    return tuple(
        Finding("requirement_gap", f"{heading(remark)}: {remark.body}", remark.context, "fix_now")
        for remark in care.remarks[care.answered : care.given]
    )


def heading(remark: ReviewComment) -> str:
    where = f" on {remark.path}{f':{remark.line}' if remark.line else ''}" if remark.path else ""
    return f"Review by {remark.author}{where}"


def ci_outcome(jobs: Iterable[CiJob]) -> CiOutcome:
    """Failures wait for the rest, since loop gets one go at a commit."""
    outcomes = {job.outcome for job in jobs}
    worst_first: tuple[CiOutcome, ...] = ("pending", "failed", "not_run", "passed")
    return next((outcome for outcome in worst_first if outcome in outcomes), "none")
