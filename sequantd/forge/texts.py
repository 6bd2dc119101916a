"""What we write on GitHub and in commits."""

from sequantd.forge.markup import BEGIN, END, block, code, document, line, marker, signature, subject
from sequantd.forge.tracker import Proposal
from sequantd.workflow.conventions import title
from sequantd.workflow.events import QaVerdict
from sequantd.workflow.names import issue_number
from sequantd.workflow.phases import DEFAULT_PLAN, SPEC
from sequantd.workflow.reports import Finding
from sequantd.workflow.state import State
from sequantd.workflow.steps import Finish, PostComment
from sequantd.workflow.verdicts import reservations

SIGNS = {"met": "✅", "not_met": "❌", "pending": "⏳"}


def commit_message(text: str, issue: int | None = None) -> str:
    return subject(text.strip().partition("\n")[0], own=issue) + "\n"


def proposal(state: State, template: str = "") -> Proposal:
    run, work, review = state.run, state.work, state.review
    assert run.target.head_owner and work.base_branch
    doubts = [line(doubt) for doubt in reservations(state)]
    parts = [
        f"{BEGIN}\nFixes #{issue_number(state.ref)}",
        "\n> ".join(["> [!WARNING]", "**Verify before merging.**", *doubts]) if doubts else "",
        _section("Summary", "\n\n".join(block(summary, 8000) for summary in work.summaries)),
        _section("Checks", _checks(state)),
        _section("Acceptance criteria", _criteria(state, review)),
        _section("Review", f"{code(review.verdict)}\n\n{block(review.summary, 8000)}" if review else ""),
        *(_remarks(review, "Findings left open") if review else ()),
    ]
    heading, body = subject(title(state), 250, issue_number(state.ref)), document(parts, END)
    head = (run.target.head_owner, run.target.branch)
    return Proposal(*head, work.base_branch, heading, body, run.options.draft, template, run.target.head_repo)


def comment(state: State, step: PostComment) -> str:
    if step.ending:
        return _stopped(state, step.ending)
    return _plan(state) if step.kind == "plan" else _verdict(state)


def _plan(state: State) -> str:
    spec, options = state.work.spec, state.run.options
    assert spec is not None
    criteria = "\n".join(f"- **{line(c.id)}** {line(c.description)}" for c in state.criteria)
    heading = "Acceptance criteria" if state.run.issue.criteria else "Proposed acceptance criteria"
    phases = DEFAULT_PLAN if options.phases == (SPEC,) else options.phases
    return document(
        [_section("Plan", block(spec.plan, 50_000)), _section(heading, criteria)],
        marker("SEQUANT_SPEC", {"phases": phases, "qualityLoop": options.quality_loop}),
        signature("plan"),
    )


def _verdict(state: State) -> str:
    review = state.work.review
    assert review is not None
    lowered = f"The reviewer said {code(review.claimed)}, which its own criteria and findings do not bear out."
    parts = [
        f"## QA Verdict: {review.verdict}",
        f"Pass {review.iteration}, on {code(review.commit[:12])}.",
        lowered if review.claimed != review.verdict else "",
        block(review.summary, 8000),
        _section("Acceptance criteria", _criteria(state, review)),
        *_remarks(review, "Findings"),
    ]
    payload = {"verdict": review.verdict, "commit": review.commit, "iteration": review.iteration}
    return document(parts, marker("SEQUANT_QA_VERDICT", payload), signature("verdict"))


def _stopped(state: State, ending: Finish) -> str:
    if ending.error is None:
        where = f" See {state.work.pr.url}" if state.work.pr else ""
        return document([f"The work had stopped, and has since gone on.{where}"], signature("stopped"))
    retry = code(ending.error.command(str(issue_number(state.ref))))
    asked = ending.error.category == "question"
    parts = [
        f"## Work stopped: {ending.status} ({ending.error.category})",
        block(ending.error.message, 20_000),
        f"Answer in a comment, then run {retry}." if asked else f"The work so far is kept; {retry} goes on.",
    ]
    return document(parts, signature("stopped"))


def _section(heading: str, text: str) -> str:
    return f"## {heading}\n\n{text}" if text.strip() else ""


def _checks(state: State) -> str:
    if not state.checks:
        return "No checks ran: none are configured for this repository."
    rows = (
        f"- ✅ {code(r.command)} passed" if r.passed else f"- ❌ {code(r.command)} {r.outcome}, and fails on the base"
        for r in state.checks
    )
    return "\n".join([f"On {code(state.work.tip.head[:12])}:\n", *rows])


def _criteria(state: State, review: QaVerdict | None) -> str:
    described = {criterion.id: criterion.description for criterion in state.criteria}
    if review is None:
        return "\n".join(f"- ⏳ **{line(id)}** {line(text)} (not reviewed)" for id, text in described.items())
    return "\n".join(
        f"- {SIGNS[a.status]} **{line(a.id)}** {line(described.get(a.id, ''))}{_evidence(a.evidence)}"
        for a in review.criteria
    )


def _remarks(review: QaVerdict, heading: str) -> list[str]:
    return [
        _section(heading, "\n".join(_finding(finding) for finding in review.findings)),
        _section("Suggestions", "\n".join(f"- {line(text)}" for text in review.suggestions)),
    ]


def _finding(finding: Finding) -> str:
    tags = [finding.category, finding.recommended_action, *(["non-goal"] if finding.non_goal else [])]
    return f"- {line(finding.description)} ({', '.join(map(code, tags))}){_evidence(finding.evidence)}"


def _evidence(text: str) -> str:
    return f"\n  - Evidence: {line(text)}" if text.strip() else ""
