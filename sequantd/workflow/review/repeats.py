"""Tells when a criterion has failed twice running for the same reason, so that another loop is not worth paying for.

Stopping wrongly costs a person's time, and going on wrongly costs one iteration. So when in doubt, reasons differ.

- For an evidence command, the reason is how it ended and what it printed, apart from what changes on every run.
  A command that prints nothing gives no reason, unless it tests just one thing.
- For a review, two reviewers word one fault differently, and two faults can differ by one word. So shared words prove
  nothing. The second reviewer is shown the first one's reason, and says whether it has found the same. If it does
  not say so, the two count as the same only if they use the same words.
"""

import re
from collections.abc import Sequence

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.reports import Assessment
from sequantd.model.results import CommandResult
from sequantd.workflow.review.findings import criterion_key, findings_to_fix
from sequantd.workflow.state import State

MAX_REASON_CHARACTERS = 2000
REMEDY = "Commit a fix in its worktree, change the criterion, or add -m HINT to the retry"

LINE_NUMBER = re.compile(r"(?<=[A-Za-z]):\d+(:\d+)?|\blines? \d+(-\d+)?", re.I)
CHANGES_ON_EVERY_RUN = re.compile(
    r"\b\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b"  # a duration
    r"|\b\d\d:\d\d:\d\d(\.\d+)?"  # a time
    r"|\b0x[0-9a-f]{8,}"  # an address
    r"|/tmp/\S+"
)
ONE_QUIET_TEST = re.compile(r"(! )?(test|\[|grep|cmp|false)(?!\S)((?! -[ao] )[^;&|\n])*")
WORD = re.compile(r"\w+|[<>=!]+")
FILLERS = frozenset({"a", "again", "an", "are", "is", "it", "still", "that", "the", "this"})


def repeated_in_review(state: State) -> Failure | None:
    """Return why to stop, if the last two reviews fail a criterion for the same reason."""
    reviews = state.evidence.passes.reviews
    if not _applies(state) or not _are_of_two_commits(reviews):
        return None
    first, second = reviews
    earlier = {criterion_key(each.id): each for each in _unmet(first)}
    for now in _unmet(second):
        before = earlier.get(criterion_key(now.id))
        if before is None:
            continue
        words = _words(second, now)
        if now.same_reason or (words and words == _words(first, before)):
            passes = [f"pass {each.iteration}, on {each.commit[:12]}: {each.verdict}" for each in reviews]
            return _failure(now.id, _reason(second, now) or _reason(first, before), passes)
    return None


def repeated_in_commands(state: State) -> Failure | None:
    """Return why to stop, if a criterion's evidence command has failed in the same way on the last two commits."""
    events = state.evidence.passes.commands
    if not _applies(state) or not _are_of_two_commits(events):
        return None
    first, second = events
    earlier = {run.criterion: run.result for run in first.runs if run.failed}
    for run in second.runs:
        before = earlier.get(run.criterion)
        if not (run.failed and run.result and before) or _symptoms(before) != _symptoms(run.result):
            continue
        if not (run.result.output.strip() or ONE_QUIET_TEST.fullmatch(run.command)):
            continue  # nothing shows whether it got further this time
        outcome = run.result.outcome
        passes = [f"on {each.commit[:12]}: {outcome}" for each in events]
        return _failure(run.criterion, f"Its evidence, `{run.command}`, {outcome}.", passes, run.result.output)
    return None


def earlier_reasons(state: State) -> dict[str, str]:
    """Return the criteria that the last review failed, each with its reason, for the next reviewer to compare."""
    reviews = state.evidence.passes.reviews
    if not _applies(state) or not reviews:
        return {}
    reasons = {each.id: _reason(reviews[-1], each) for each in _unmet(reviews[-1])}
    return {criterion: reason for criterion, reason in reasons.items() if reason}


def _applies(state: State) -> bool:
    """The ready gate has limits of its own."""
    return state.run.options.stops_on_repeat and not state.gate.is_open


def _are_of_two_commits(events: Sequence[ev.QaVerdict | ev.EvidenceCommandsRun]) -> bool:
    """One commit may be judged twice, as after a wait. No fix has failed then."""
    return len({event.commit for event in events}) == 2


def _failure(criterion: str, reason: str, passes: Sequence[str], output: str = "") -> Failure:
    heading = f"{criterion} has failed twice running for the same reason: {reason}"
    return Failure("no_progress", "\n- ".join([heading, *passes]), REMEDY, output)


def _unmet(review: ev.QaVerdict) -> list[Assessment]:
    return [each for each in review.criteria if each.status == "not_met"]


def _reason(review: ev.QaVerdict, unmet: Assessment) -> str:
    """Return what the reviewer wrote about an unmet criterion: its evidence, and the findings that name it."""
    parts = [unmet.evidence]
    for finding in findings_to_fix(review.findings):
        names_it = criterion_key(unmet.id) in map(criterion_key, finding.affected_criteria)
        is_ours = finding.evidence == unmet.evidence and finding.description.startswith(f"{unmet.id} is not met")
        if names_it and not is_ours:  # `verdicts.judge` adds one that says nothing new
            parts.append(finding.description)
    return " ".join(" ".join(parts).split())[:MAX_REASON_CHARACTERS]


def _words(review: ev.QaVerdict, unmet: Assessment) -> list[str]:
    """Return the words of a reason that matter. A finding that names no criterion may be the real reason."""
    unassigned = [each.description for each in findings_to_fix(review.findings) if not each.affected_criteria]
    text = LINE_NUMBER.sub("", " ".join([_reason(review, unmet), *unassigned]))
    return [word for word in WORD.findall(text.casefold()) if word not in FILLERS]


def _symptoms(result: CommandResult) -> tuple[str, str, list[str]]:
    output = CHANGES_ON_EVERY_RUN.sub("", LINE_NUMBER.sub("", result.output))
    return result.command, result.outcome, output.split()
