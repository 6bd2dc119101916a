"""What we write on GitHub and in commits."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sequantd.forge.forge import PullRequestDraft
from sequantd.forge.render import evidence
from sequantd.forge.render.evidence import section
from sequantd.forge.render.markup import BEGIN, END, block, code, document, line, marker, signature, subject
from sequantd.markdown.markers import SPEC_MARKER
from sequantd.markdown.sanitize import visible
from sequantd.model.events import QaVerdict
from sequantd.workflow.conventions import title
from sequantd.workflow.plan import detect_plan
from sequantd.workflow.reactions import heading
from sequantd.workflow.review.mutations import Classified
from sequantd.workflow.review.verdicts import reservations
from sequantd.workflow.state import State
from sequantd.workflow.steps import Finish, PostComment


def commit_message(text: str, issue: int | None = None) -> str:
    return subject(text.strip().partition("\n")[0], own=issue) + "\n"


def proposal(
    state: State,
    template: str = "",
    mutations: Sequence[Classified] = (),
    private: Mapping[str, str] = {},
    sensitive: Sequence[str] = (),
) -> PullRequestDraft:
    run = state.run
    review = state.current_review
    assert run.target.head_owner and state.base.branch
    last = {finding.description for finding in (review.findings if review else ())}
    doubts = [line(doubt) for doubt in reservations(state)]
    parts = [
        f"{BEGIN}\nFixes #{state.ref.number}",
        _place_in_chain(state),
        _caution(sensitive),
        "\n> ".join(["> [!WARNING]", "**Verify before merging.**", *doubts]) if doubts else "",
        section("Summary", _summary(state)),
        section("Checks", evidence.checks(state)),
        section("Acceptance criteria", evidence.criteria(state, review)),
        section("Review", f"{code(review.verdict)}\n\n{block(review.summary, 8000)}" if review else ""),
        *(_remarks(review, "Findings left open") if review else ()),
        section(
            "Noted by an earlier review",
            evidence.findings(each for each in state.evidence.notes if each.description not in last),
        ),
        evidence.gate(replace(state.open_gate.report, remaining=()))
        if state.open_gate and state.open_gate.report
        else "",
        *map(evidence.inspection, state.current_inspections),
        section(
            "Do the tests need the change?",
            evidence.tests_on_old_source(state.current_old_source_tests, private)
            if state.current_old_source_tests
            else "",
        ),
        section("Mutations", evidence.mutations(list(mutations))),
    ]
    name, body = subject(title(state), 250, state.ref.number), document(parts, END)
    head = (run.target.head_owner, run.target.branch)
    base = state.base.parent.branch if state.base.parent and state.base.parent.stacked else state.base.branch
    return PullRequestDraft(
        *head, base, name, body, run.options.draft, template, run.target.head_repo, base != state.publication.target
    )


def comment(state: State, step: PostComment) -> str:
    if step.ending:
        return _stopped(state, step.ending)
    return {"plan": _plan, "verdict": _verdict, "gate": _gate, "reply": _reply}[step.kind](state)


def plan_in(comment: str) -> str:
    return visible(comment).strip()


def reply_kind(state: State) -> str:
    """Each round of remarks has a reply of its own."""
    return f"reply-{state.feedback.review_comments[state.feedback.answered - 1].id}"


def _summary(state: State) -> str:
    paragraphs = [block(summary, 8000) for summary in state.implementation.summaries]
    if state.implementation.edited_by_hand:
        paragraphs.append("A person took this branch over for a while, so not all of it may be the agent's work.")
    return "\n\n".join(paragraphs)


def _caution(paths: Sequence[str]) -> str:
    names = ", ".join(map(code, paths[:20])) + ", and more" * (len(paths) > 20)
    return f"> [!CAUTION]\n> This changes what CI, hooks or agents run: {names}." if paths else ""


def _place_in_chain(state: State) -> str:
    link, stack = state.base.parent, state.run.relations.stack
    names = (line(ref.name_beside(state.ref)) + " (this)" * (ref == state.ref) for ref in stack)
    parts = [f"Part of stack: {' → '.join(names)}" if stack else ""]
    if link and not link.stacked:
        parts.append(f"Built on {line(link.ref.name_beside(state.ref))}, whose commits it holds until that is merged.")
    return "\n\n".join(filter(None, parts))


def _reply(state: State) -> str:
    review = state.current_review
    remarks = state.feedback.review_comments[state.feedback.replied : state.feedback.answered]
    parts = [
        "\n".join(f"> {line(heading(remark))}: {line(remark.body, 200)}\n" for remark in remarks).strip(),
        *(block(answer, 8000) for answer in state.feedback.answers),
        f"The branch is at {code(state.tip.head[:12])}"
        + (f", where qa says {code(review.verdict)}." if review else "."),
        section("Checks", evidence.checks(state)),
    ]
    return document(parts, signature(reply_kind(state)))


def _gate(state: State) -> str:
    report = state.gate.progress and state.gate.progress.report
    assert report
    return document([evidence.gate(report)], evidence.gaps_marker(report.remaining), signature("gate"))


def _plan(state: State) -> str:
    spec, options = state.implementation.spec, state.run.options
    assert spec is not None
    criteria = "\n".join(f"- **{line(c.id)}** {line(c.description)}" for c in state.criteria)
    name = "Acceptance criteria" if state.run.issue.criteria else "Proposed acceptance criteria"
    phases = detect_plan(options, state.run.issue.labels, spec).phases if state.run.stops_early else state.run.phases
    return document(
        [section("Plan", block(spec.plan, 50_000)), section(name, criteria)],
        marker(SPEC_MARKER, {"phases": phases, "qualityLoop": options.quality_loop}),
        signature("plan"),
    )


def _verdict(state: State) -> str:
    review = state.evidence.review
    assert review is not None
    lowered = f"The reviewer said {code(review.claimed)}, which its own criteria and findings do not bear out."
    parts = [
        f"## QA Verdict: {review.verdict}",
        f"Pass {review.iteration}, on {code(review.commit[:12])}.",
        lowered if review.claimed != review.verdict else "",
        block(review.summary, 8000),
        section("Acceptance criteria", evidence.criteria(state, review)),
        *_remarks(review, "Findings"),
    ]
    payload = {"verdict": review.verdict, "commit": review.commit, "iteration": review.iteration}
    return document(parts, marker("SEQUANT_QA_VERDICT", payload), signature("verdict"))


def _stopped(state: State, ending: Finish) -> str:
    if ending.error is None:
        where = f" See {state.publication.pr.url}" if state.publication.pr else ""
        return document([f"The work had stopped, and has since gone on.{where}"], signature("stopped"))
    retry = code(ending.error.command(str(state.ref.number)))
    asked = ending.error.category == "question"
    by_itself = "answers" in state.run.options.reactions
    then = "; the work goes on once someone with write access has" if by_itself else f", then run {retry}"
    parts = [
        f"## Work stopped: {ending.status} ({ending.error.category})",
        block(ending.error.message, 20_000),
        f"Answer in a comment{then}." if asked else f"The work so far is kept; {retry} goes on.",
    ]
    return document(parts, signature("stopped"))


def _remarks(review: QaVerdict, name: str) -> list[str]:
    return [
        section(name, evidence.findings(review.findings)),
        section("Suggestions", "\n".join(f"- {line(text)}" for text in review.suggestions)),
    ]
