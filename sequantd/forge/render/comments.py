"""The comments about a run: its plan, its verdict, the ready gate's report, and why it has stopped."""

from sequantd.forge.render import review_sections
from sequantd.forge.render.markup import block, code, document, line, marker, section, signature
from sequantd.markdown.markers import SPEC_MARKER
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.failures import Failure
from sequantd.model.issue import Criterion
from sequantd.workflow.evidence.commands import proposed_command
from sequantd.workflow.phase_list import detect_phase_list
from sequantd.workflow.remedies import command_to_continue
from sequantd.workflow.state import State
from sequantd.workflow.steps import Finish, PostComment


def comment(state: State, step: PostComment) -> str:
    """Return the comment that the step posts."""
    if step.ending:
        return _stopped_comment(state, step.ending)
    writers = {"plan": _plan_comment, "verdict": _verdict_comment, "gate": _gate_comment}
    return writers[step.kind](state)


def plan_in(comment: str) -> str:
    """Return the plan in a posted comment: the text that a reader sees."""
    return without_hidden_text(comment).strip()


def _gate_comment(state: State) -> str:
    assert state.gate.progress and state.gate.progress.report
    report = state.gate.progress.report
    return document([review_sections.gate(report)], review_sections.gaps_marker(report.remaining), signature("gate"))


def _plan_comment(state: State) -> str:
    run = state.run
    spec = state.implementation.spec
    assert spec is not None
    criteria = "\n".join(_planned_criterion(state, each) for each in state.criteria)
    phases = run.phases
    if run.ends_before_exec:  # the marker is for the run that goes on from the plan
        phases = detect_phase_list(run.options, run.issue.labels, spec).phases
    return document(
        [section("Plan", block(spec.plan, 50_000)), section(review_sections.criteria_heading(state), criteria)],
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
        review_sections.coverage(review),
        block(review.summary, review_sections.SUMMARY_CHARACTERS),
        section(review_sections.criteria_heading(state), review_sections.criteria(state, review)),
        section("Findings", review_sections.findings(review.findings)),
        review_sections.suggestions(review),
    ]
    payload = {"verdict": review.verdict, "commit": review.commit, "iteration": review.iteration}
    return document(parts, marker("SEQUANT_QA_VERDICT", payload), signature("verdict"))


def gone_on_comment(state: State) -> str:
    """Return what replaces the comment about a run that stopped, once that is out of date."""
    text = "The work had stopped, and has since gone on."
    if state.publication.pr and not state.run.target.adopted:
        text += f" See {state.publication.pr.url}"
    return document([text], signature("stopped"))


def _stopped_comment(state: State, ending: Finish) -> str:
    error = ending.error
    if ending.status == "cancelled":
        return document(
            ["The work was cancelled, and is kept. To continue, comment `/sequant retry`."], signature("stopped")
        )
    if error is None:
        return gone_on_comment(state)
    parts = [
        f"## Work stopped: {ending.status} ({error.category})",
        block(error.message, 20_000),
        review_sections.left_out(state) if error.category == "question" else "",
        _how_to_go_on(state, error),
    ]
    return document(parts, signature("stopped"))


def _how_to_go_on(state: State, error: Failure) -> str:
    command = code(command_to_continue(state, error, state.ref.shell_argument))
    if error.resumable or error.category == "budget":
        return f"The work so far is kept. To continue, run {command}."
    if error.category == "approval" and state.next_approval == "publish":
        return f"To publish {code(state.tip.head[:12])}, comment `/sequant approve`, or run {command}."
    if error.category == "approval":
        return f"To have the plan carried out, comment `/sequant approve`, or run {command}."
    if error.category != "question":
        return f"The work so far is kept. To continue, comment `/sequant retry`, or run {command}."
    if state.publication.pr:
        return "Answer in a comment that begins with `/sequant`."
    if "answers" not in state.run.options.reactions:
        return f"Answer in a comment, then run {command}."
    if state.run.options.trust.author_comments:
        return "Answer in a comment; the work continues once the issue's author or someone with write access has."
    return "Answer in a comment; the work continues once someone with write access has."
