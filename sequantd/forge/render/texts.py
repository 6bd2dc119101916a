"""The texts that the daemon publishes: commit messages, pull requests and comments."""

from collections.abc import Sequence

from msgspec.structs import replace

from sequantd.forge.forge import PullRequestDraft
from sequantd.forge.render import evidence, execution
from sequantd.forge.render.markup import (
    BEGIN,
    END,
    block,
    code,
    code_list,
    document,
    line,
    marker,
    section,
    signature,
    subject,
)
from sequantd.markdown.markers import SPEC_MARKER
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.events import QaVerdict
from sequantd.model.issue import Criterion
from sequantd.workflow.conventions import title
from sequantd.workflow.evidence.commands import proposed_command
from sequantd.workflow.evidence.mutations import ClassifiedMutation
from sequantd.workflow.phase_list import detect_phase_list
from sequantd.workflow.review.verdicts import reservations
from sequantd.workflow.state import State
from sequantd.workflow.steps import Finish, PostComment

SUMMARY_CHARACTERS = 8000
MAX_LISTED_PATHS = 20


def commit_message(text: str, issue: int | None = None) -> str:
    """Return the text's first line as a commit message, which may close no issue but `issue`."""
    first_line = text.strip().partition("\n")[0]
    return subject(first_line, own=issue) + "\n"


# The pull request


def pull_request(
    state: State,
    closing_line: str,
    *,
    template: str = "",
    mutations: Sequence[ClassifiedMutation] = (),
    sensitive_paths: Sequence[str] = (),
) -> PullRequestDraft:
    """Return the pull request that proposes the branch as it is now."""
    target = state.run.target
    assert target.head_owner and state.base.branch
    base = state.base.branch
    if state.base.parent and state.base.parent.stacked:
        base = state.base.parent.branch
    parts = [
        f"{BEGIN}\n{closing_line}",
        _place_in_stack(state),
        _built_on(state),
        _sensitive_paths_caution(sensitive_paths),
        _reservations_warning(state),
        execution.sections(state),
        section("Summary", _summary(state)),
        section("Checks", evidence.checks(state) if state.current_checks else ""),
        section(evidence.criteria_heading(state), evidence.criteria(state, state.current_review)),
        *_review_sections(state.current_review),
        section("Noted by an earlier review", _earlier_findings(state)),
        _gate_section(state),
        *map(evidence.inspection, state.current_inspections),
        section("Mutations", evidence.mutations(mutations)),
    ]
    return PullRequestDraft(
        head_owner=target.head_owner,
        branch=target.branch,
        base=base,
        title=subject(title(state), limit=250, own=state.ref.number),
        body=document(parts, END),
        draft=state.run.options.draft,
        template=template,
        head_repo=target.head_repo,
        retargets=base != state.publication.target,
    )


def _place_in_stack(state: State) -> str:
    names = []
    for ref in state.run.relations.stack:
        name = line(ref.name_beside(state.ref))
        if ref == state.ref:
            name += " (this)"
        names.append(name)
    if not names:
        return ""
    return f"Part of stack: {' → '.join(names)}"


def _built_on(state: State) -> str:
    parent = state.base.parent
    if parent is None or parent.stacked:
        return ""
    return f"Built on {line(parent.ref.name_beside(state.ref))}, whose commits it holds until that is merged."


def _sensitive_paths_caution(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    return f"> [!CAUTION]\n> This changes what CI, hooks or agents run: {code_list(paths, MAX_LISTED_PATHS)}."


def _reservations_warning(state: State) -> str:
    lines = [line(reservation) for reservation in reservations(state)]
    if not lines:
        return ""
    return "\n> ".join(["> [!WARNING]", "**Verify before merging.**", *lines])


def _summary(state: State) -> str:
    paragraphs = [block(summary, SUMMARY_CHARACTERS) for summary in state.implementation.summaries]
    if state.implementation.edited_by_hand:
        paragraphs.append("A person took this branch over for a while, so not all of it may be the agent's work.")
    return "\n\n".join(paragraphs)


def _review_sections(review: QaVerdict | None) -> list[str]:
    if review is None:
        return []
    return [
        section("Review", f"{code(review.verdict)}\n\n{block(review.summary, SUMMARY_CHARACTERS)}"),
        section("Findings left open", evidence.findings(review.findings)),
        _suggestions(review),
    ]


def _suggestions(review: QaVerdict) -> str:
    return section("Suggestions", "\n".join(f"- {line(text)}" for text in review.suggestions))


def _earlier_findings(state: State) -> str:
    """List what earlier reviews noted, unless the latest repeats it."""
    repeated = set()
    if state.current_review:
        repeated = {finding.description for finding in state.current_review.findings}
    return evidence.findings(note for note in state.evidence.notes if note.description not in repeated)


def _gate_section(state: State) -> str:
    if not (state.active_gate and state.active_gate.report):
        return ""
    return evidence.gate(replace(state.active_gate.report, remaining=()))  # the review's sections list those


# Comments


def comment(state: State, step: PostComment) -> str:
    """Return the comment that the step posts."""
    if step.ending:
        return _stopped_comment(state, step.ending)
    writers = {"plan": _plan_comment, "verdict": _verdict_comment, "gate": _gate_comment, "reply": _reply_comment}
    return writers[step.kind](state)


def plan_in(comment: str) -> str:
    """Return the plan in a posted comment: the text that a reader sees."""
    return without_hidden_text(comment).strip()


def reply_kind(state: State) -> str:
    """Return the kind of the reply that is due. Each round of review comments gets a reply of its own."""
    last_answered = state.feedback.review_comments[state.feedback.answered_count - 1]
    return f"reply-{last_answered.id}"


def _reply_comment(state: State) -> str:
    feedback = state.feedback
    answered = feedback.review_comments[feedback.replied_count : feedback.answered_count]
    quotes = [f"> {line(each.heading)}: {line(each.body, 200)}\n" for each in answered]
    status = f"The branch is at {code(state.tip.head[:12])}"
    if state.current_review:
        status += f", where qa says {code(state.current_review.verdict)}"
    parts = [
        "\n".join(quotes).strip(),
        *(block(answer, SUMMARY_CHARACTERS) for answer in feedback.answers),
        f"{status}.",
        section("Checks", evidence.checks(state)),
    ]
    return document(parts, signature(reply_kind(state)))


def _gate_comment(state: State) -> str:
    assert state.gate.progress and state.gate.progress.report
    report = state.gate.progress.report
    return document([evidence.gate(report)], evidence.gaps_marker(report.remaining), signature("gate"))


def _plan_comment(state: State) -> str:
    run = state.run
    spec = state.implementation.spec
    assert spec is not None
    criteria = "\n".join(_planned_criterion(state, each) for each in state.criteria)
    phases = run.phases
    if run.ends_before_exec:  # the marker is for the run that goes on from the plan
        phases = detect_phase_list(run.options, run.issue.labels, spec).phases
    return document(
        [section("Plan", block(spec.plan, 50_000)), section(evidence.criteria_heading(state), criteria)],
        marker(SPEC_MARKER, {"phases": phases, "qualityLoop": run.options.quality_loop}),
        signature("plan"),
    )


def _planned_criterion(state: State, criterion: Criterion) -> str:
    """Return a criterion with the command that spec proposed. A posted plan is read back, so none is shown in part."""
    text = f"- **{line(criterion.id)}** {line(criterion.description)}"
    command = proposed_command(state, criterion)
    if command and code(command) == f"`{command}`":
        text += f" Evidence: {code(command)}"
    return text


def _verdict_comment(state: State) -> str:
    review = state.evidence.review
    assert review is not None
    parts = [f"## QA Verdict: {review.verdict}", f"Pass {review.iteration}, on {code(review.commit[:12])}."]
    if review.claimed != review.verdict:
        parts.append(f"The reviewer said {code(review.claimed)}, which its own criteria and findings do not bear out.")
    parts += [
        evidence.coverage(review),
        block(review.summary, SUMMARY_CHARACTERS),
        section(evidence.criteria_heading(state), evidence.criteria(state, review)),
        section("Findings", evidence.findings(review.findings)),
        _suggestions(review),
    ]
    payload = {"verdict": review.verdict, "commit": review.commit, "iteration": review.iteration}
    return document(parts, marker("SEQUANT_QA_VERDICT", payload), signature("verdict"))


def _stopped_comment(state: State, ending: Finish) -> str:
    """Say why the run stopped, or withdraw an earlier such comment once a later run has succeeded."""
    error = ending.error
    if error is None:
        text = "The work had stopped, and has since gone on."
        if state.publication.pr:
            text += f" See {state.publication.pr.url}"
        return document([text], signature("stopped"))

    retry = code(error.command(str(state.ref.number)))
    if error.category != "question":
        next_step = f"The work so far is kept; {retry} goes on."
    elif "answers" in state.run.options.reactions:
        next_step = "Answer in a comment; the work goes on once someone with write access has."
    else:
        next_step = f"Answer in a comment, then run {retry}."
    parts = [f"## Work stopped: {ending.status} ({error.category})", block(error.message, 20_000), next_step]
    return document(parts, signature("stopped"))
