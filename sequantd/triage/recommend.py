"""From the facts of all issues to a recommendation for each, and the commands that queue them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from sequantd.model.phases import SPEC
from sequantd.model.refs import IssueRef
from sequantd.model.statuses import LIVE
from sequantd.model.triage import Enqueue, Recommendation, ScopeLimits
from sequantd.model.value import Value
from sequantd.triage.actions import Choice, choose_actions
from sequantd.triage.collisions import collisions_of
from sequantd.triage.facts import IssueFacts, Work
from sequantd.triage.order import Phases, enqueues
from sequantd.triage.size import Measures, Sizing, size_of

IDLE_DAYS = 14
UNHEEDED_REPORTS = 3
GO_AHEAD = ("PROCEED", "REWRITE")


class Surroundings(Value, kw_only=True):
    """What holds for all the issues of one triage."""

    limits: ScopeLimits | None = None
    open_issues: Collection[IssueRef] = ()
    other_work: Sequence[Work] = ()  # the daemon's runs in queue order, and open pull requests
    link: Literal["stacked", "chain"] = "stacked"


class Advice(Value):
    """What triage comes to."""

    issues: list[Recommendation]
    commands: list[Enqueue]


def recommend(issues: Sequence[IssueFacts], around: Surroundings) -> Advice:
    """Choose each issue's action, size and phases. Then find the collisions, and put what can proceed in order."""
    choices = choose_actions(issues, around.open_issues)
    alone = [_for_one(facts, choices[facts.ref], around.limits) for facts in issues]
    planned = {each.ref: Work(each.ref, "issue", frozenset(each.files)) for each in alone if each.action in GO_AHEAD}
    # The plan for an issue takes the place of its earlier run.
    other_work = [work for work in around.other_work if work.ref not in planned]

    recommendations = []
    to_queue: dict[IssueRef, Phases] = {}
    for facts, each in zip(issues, alone, strict=True):
        if each.ref in planned:
            own_pulls = [pull.ref for pull in facts.pulls]
            collisions = collisions_of(planned[each.ref], [*planned.values(), *other_work], own_pulls)
            each = replace(each, collisions=collisions, collides_with=tuple(other.ref for other in collisions))
        if each.action == "PROCEED" and not each.split and not facts.is_unvetted:
            to_queue[each.ref] = each.phases if each.phases != facts.phases else None
        recommendations.append(each)
    commands = enqueues([planned[ref] for ref in to_queue], to_queue, other_work, around.link)
    return Advice(recommendations, commands)


def _for_one(facts: IssueFacts, choice: Choice, limits: ScopeLimits | None) -> Recommendation:
    """Return the recommendation without its collisions."""
    sizing = _sizing(facts, limits)
    recommendation = Recommendation(
        ref=facts.ref,
        issue=facts.ref.number,
        title=facts.issue.title,
        action=choice.action,
        reason=choice.reason,
        need=choice.need,
        resume_after=choice.resume_after,
        merge_target=choice.merge_target,
        command=_command(facts, choice),
        size=sizing.size if sizing else None,
        warnings=tuple(_warnings(facts, choice, sizing)),
    )
    answer = facts.answer
    if answer is None:
        return recommendation
    recommendation = replace(recommendation, run=answer.run, commit=answer.commit or None, files=answer.files)
    if answer.report is None or choice.action not in GO_AHEAD:
        return recommendation

    phases = facts.phases
    is_clear = answer.report.is_clear and bool(facts.issue.criteria)  # or qa would have no criterion to go by
    if recommendation.size == "small" and is_clear and not facts.keeps_spec:
        phases = tuple(name for name in phases if name != SPEC)
    recommendation = replace(recommendation, phases=phases, quality_loop=facts.quality_loop)
    if recommendation.size == "large" and len(answer.report.split) > 1:
        return replace(recommendation, split=answer.report.split)
    return recommendation


def _sizing(facts: IssueFacts, limits: ScopeLimits | None) -> Sizing | None:
    answer = facts.answer
    if limits is None or answer is None or answer.report is None:
        return None
    if answer.report.action != "PROCEED" and not answer.files:
        return None  # there is no change to measure
    measures = Measures(
        features=answer.report.features,
        criteria=len(facts.issue.criteria),
        directories=answer.directories,
        files=len(answer.files),
    )
    return size_of(measures, limits)


def _command(facts: IssueFacts, choice: Choice) -> str:
    """Return what the user has to run. Triage itself ends no work, and replaces nobody's."""
    argument = facts.ref.shell_argument
    own_run = facts.own_run
    if choice.action == "REWRITE" and any(pull.is_ours for pull in facts.pulls):
        return f"sequantctl retry {argument} --fresh"
    if choice.action == "REWRITE":
        return f"sequantctl enqueue {argument}"
    if choice.action == "CLOSE" and own_run and own_run.status in LIVE:
        return f"sequantctl cancel {argument}"
    if choice.action == "CLOSE" and own_run and own_run.has_worktree:
        return f"sequantctl clean --discard {argument}"
    return ""


def _warnings(facts: IssueFacts, choice: Choice, sizing: Sizing | None) -> Iterator[str]:
    if choice.warning:
        yield choice.warning
    if choice.action not in GO_AHEAD:
        return
    assert facts.answer
    assert facts.answer.report
    if sizing and sizing.reached:
        reached = ", ".join(sizing.reached)
        if sizing.size == "medium":
            yield f"it is on the large side: {reached}"
        elif len(facts.answer.report.split) > 1:
            yield f"it is too large for one run, so it is not queued: {reached}"
        else:
            yield f"it is large, but the agent proposed no split: {reached}"
    if not facts.answer.files:
        yield "the agent named no file, so its collisions are not known"
    if facts.is_unvetted:
        yield "its author has no write access, so it is queued only if you name it"
    if facts.own_run and facts.own_run.status != "planned":
        yield f"its last run ended as {facts.own_run.status.replace('_', ' ')}. {facts.own_run.error}".strip()
    if facts.idle_days >= IDLE_DAYS:
        yield f"nothing has happened on it for {facts.idle_days} days"
    if facts.answer.unheeded >= UNHEEDED_REPORTS:
        yield f"it was triaged {facts.answer.unheeded} times before, and has not been run since"
