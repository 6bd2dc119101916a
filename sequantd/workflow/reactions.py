"""Looking after a pull request: which news opens a run, and what loop is then given.

Only failed CI and review comments need anything of their own. To a conflict, a person's push, a merged parent and an
answer, the reaction is simply a run, since every run fetches, brings the branch up to date and judges what has changed.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from sequantd.model.failures import Failure
from sequantd.model.options import Reaction
from sequantd.model.reports import Finding
from sequantd.model.results import CiJob, CiOutcome
from sequantd.workflow.state import State

PARTIAL_CI = "the token cannot see other apps' checks"
MAX_BOT_ROUNDS = 2  # a bot reviews each push, so without a person the two would go on for ever

PUBLISHED = ("ready_for_merge", "awaiting_verification", "waiting_for_human_merge")
HAPPENED_AGAIN: dict[Reaction, str] = {
    "ci": "CI is red again",
    "reviews": "There is another review",
    "conflicts": "The branch conflicts with its base again",
    "pushes": "Someone has pushed to the branch again",
    "restacks": "The branch below has moved again",
    "answers": "There is another answer",
}


def enabled_reactions(state: State) -> tuple[Reaction, ...]:
    """Return the kinds of news that would open a run now."""
    if state.live or state.scheduling.taken or state.feedback.withdrawn or state.implementation.imported:
        return ()
    publication = state.publication
    has_pr = state.run.options.pr and bool(publication.pr or publication.last_pushed)
    if state.status in PUBLISHED and has_pr:
        kinds = _reactions_when_published(state)
    else:
        kinds = _reactions_when_stopped(state, has_pr=has_pr)
    return tuple(kind for kind in kinds if kind in state.run.options.reactions)


def _reactions_when_published(state: State) -> list[Reaction]:
    kinds: list[Reaction] = ["ci", "reviews", "pushes"]
    if state.run.options.rebase:
        kinds.append("conflicts")
    if state.rebases or state.publication.pr is None:
        kinds.append("restacks")
    return kinds


def _reactions_when_stopped(state: State, *, has_pr: bool) -> list[Reaction]:
    """A run that stopped short goes on only because of something that a person did."""
    error = state.error
    if error is None or error.resumable or error.category in ("approval", "budget", "duplicate"):
        return []
    kinds: list[Reaction] = []
    if has_pr:
        kinds += ["reviews", "pushes"]
    if has_pr and state.feedback.ci_to_fix == state.tip.head:
        kinds.append("ci")
    # In a pull request's conversation, only a comment that addresses the daemon is an answer.
    if state.status == "blocked" and state.run.target.repo and not state.run.target.adopted:
        kinds.append("answers")
    return kinds


def pending_reactions(state: State) -> tuple[Reaction, ...]:
    """Return the enabled reactions for which there is news."""
    feedback = state.feedback
    news = set(feedback.noticed) - {"ci"}
    if feedback.new_comments and not bots_wait_for_a_person(state):
        news.add("reviews")
    if _has_ci_news(state):
        news.add("ci")
    return tuple(kind for kind in enabled_reactions(state) if kind in news)


def bots_wait_for_a_person(state: State) -> bool:
    """Return whether there are new review comments that open no run, since only bots wrote them."""
    new = state.feedback.new_comments
    if not new or not all(comment.by_bot for comment in new):
        return False
    return state.status not in PUBLISHED or state.feedback.bot_rounds >= MAX_BOT_ROUNDS


def _has_ci_news(state: State) -> bool:
    """Return whether CI has newly failed, or a person has run it again and it has passed."""
    ci = state.current_ci
    if ci is None:
        return False
    if ci.outcome == "failed":
        return ci.commit != state.feedback.ci_to_fix
    return ci.outcome == "passed" and state.error is not None and "ci" in state.feedback.noticed


def over_the_limit(state: State) -> Failure | None:
    """Return why the run must stop, if it is one reaction more than the settings allow."""
    feedback = state.feedback
    ci_failed = feedback.ci is not None and feedback.ci.outcome == "failed"
    for kind in state.run.reactions:
        limit = state.run.options.reactions.get(kind, 0)
        if feedback.reactions_run.count(kind) <= limit:
            continue
        if kind == "ci" and not ci_failed:
            continue
        unit = "runs"
        if limit == 1:
            unit = "run"
        message = f"{HAPPENED_AGAIN[kind]}, after {limit} {unit} for that, the limit."
        remedy = f"Look at the {state.run.target.forge.pull}, or raise reactions.{kind}"
        return Failure("max_iterations", message, remedy)
    return None


def open_feedback(state: State) -> tuple[Finding, ...]:
    """Return the failed CI jobs and the review comments that loop has to deal with."""
    return ci_findings(state) + review_findings(state)


def ci_findings(state: State) -> tuple[Finding, ...]:
    """Return a finding for each CI job that failed on the head. Any new commit, a person's too, settles them."""
    ci = state.feedback.ci
    if ci is None or ci.outcome != "failed":
        return ()
    if ci.commit != state.tip.head or ci.commit != state.feedback.ci_to_fix:
        return ()
    jobs = jobs_that_count(ci.jobs, state.run.options.pull_request.ignore_checks)  # the settings may be newer
    failed = [job for job in jobs if job.outcome == "failed"]
    return tuple(Finding("execution_gap", f"The CI job `{job.name}` failed.", job.output, "fix_now") for job in failed)


def review_findings(state: State) -> tuple[Finding, ...]:
    return tuple(comment.as_finding() for comment in state.feedback.open_comments)


def jobs_that_count(jobs: Iterable[CiJob], ignored: Iterable[str]) -> list[CiJob]:
    """Return the jobs that `pullRequest.ignoreChecks` does not name. Only `*` is special there, and case is ignored."""
    patterns = [name.casefold().replace("[", "[[]").replace("?", "[?]") for name in ignored]
    return [job for job in jobs if not any(fnmatchcase(job.name.casefold(), pattern) for pattern in patterns)]


def ci_outcome(jobs: Iterable[CiJob]) -> CiOutcome:
    """Return how CI stands as a whole. A failure waits for the pending jobs, since loop gets one go at a commit."""
    outcomes = {job.outcome for job in jobs}
    by_precedence: tuple[CiOutcome, ...] = ("pending", "failed", "not_run", "passed")
    for outcome in by_precedence:
        if outcome in outcomes:
            return outcome
    return "none"
