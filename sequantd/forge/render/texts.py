"""What we write on GitHub and in commits."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sequantd.forge.render import evidence
from sequantd.forge.render.evidence import section
from sequantd.forge.render.markup import BEGIN, END, block, code, document, line, marker, signature, subject
from sequantd.forge.tracker import PullRequestDraft
from sequantd.markdown.markers import SPEC_MARKER
from sequantd.markdown.sanitize import visible
from sequantd.model.events import QaVerdict
from sequantd.model.refs import issue_number, name_beside
from sequantd.workflow.conventions import title
from sequantd.workflow.plan import choose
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
    run, work, review = state.run, state.work, state.review
    assert run.target.head_owner and work.base_branch
    last = {finding.description for finding in (review.findings if review else ())}
    doubts = [line(doubt) for doubt in reservations(state)]
    parts = [
        f"{BEGIN}\nFixes #{issue_number(state.ref)}",
        _place_in_chain(state),
        _caution(sensitive),
        "\n> ".join(["> [!WARNING]", "**Verify before merging.**", *doubts]) if doubts else "",
        section("Summary", "\n\n".join(block(summary, 8000) for summary in work.summaries)),
        section("Checks", evidence.checks(state)),
        section("Acceptance criteria", evidence.criteria(state, review)),
        section("Review", f"{code(review.verdict)}\n\n{block(review.summary, 8000)}" if review else ""),
        *(_remarks(review, "Findings left open") if review else ()),
        section(
            "Noted by an earlier review", evidence.findings(each for each in work.noted if each.description not in last)
        ),
        evidence.gate(replace(state.gate.report, remaining=())) if state.gate and state.gate.report else "",
        *map(evidence.inspection, state.inspections),
        section(
            "Do the tests need the change?", evidence.tests_on_old_source(state.tried, private) if state.tried else ""
        ),
        section("Mutations", evidence.mutations(list(mutations))),
    ]
    name, body = subject(title(state), 250, issue_number(state.ref)), document(parts, END)
    head = (run.target.head_owner, run.target.branch)
    base = work.parent.branch if work.parent and work.parent.stacked else work.base_branch
    return PullRequestDraft(
        *head, base, name, body, run.options.draft, template, run.target.head_repo, base != work.care.target
    )


def comment(state: State, step: PostComment) -> str:
    if step.ending:
        return _stopped(state, step.ending)
    return {"plan": _plan, "verdict": _verdict, "gate": _gate, "reply": _reply}[step.kind](state)


def plan_in(comment: str) -> str:
    return visible(comment).strip()


def reply_kind(state: State) -> str:
    """Each round of remarks has a reply of its own."""
    care = state.work.care
    return f"reply-{care.remarks[care.answered - 1].id}"


def _caution(paths: Sequence[str]) -> str:
    names = ", ".join(map(code, paths[:20])) + ", and more" * (len(paths) > 20)
    return f"> [!CAUTION]\n> This changes what CI, hooks or agents run: {names}." if paths else ""


def _place_in_chain(state: State) -> str:
    link, stack = state.work.parent, state.run.relations.stack
    names = (line(name_beside(ref, state.ref)) + " (this)" * (ref == state.ref) for ref in stack)
    parts = [f"Part of stack: {' → '.join(names)}" if stack else ""]
    if link and not link.stacked:
        parts.append(f"Built on {line(name_beside(link.ref, state.ref))}, whose commits it holds until that is merged.")
    return "\n\n".join(filter(None, parts))


def _reply(state: State) -> str:
    care, review = state.work.care, state.review
    remarks = care.remarks[care.replied : care.answered]
    parts = [
        "\n".join(f"> {line(heading(remark))}: {line(remark.body, 200)}\n" for remark in remarks).strip(),
        *(block(answer, 8000) for answer in care.answers),
        f"The branch is at {code(state.work.tip.head[:12])}"
        + (f", where qa says {code(review.verdict)}." if review else "."),
        section("Checks", evidence.checks(state)),
    ]
    return document(parts, signature(reply_kind(state)))


def _gate(state: State) -> str:
    report = state.work.gate and state.work.gate.report
    assert report
    return document([evidence.gate(report)], evidence.gaps_marker(report.remaining), signature("gate"))


def _plan(state: State) -> str:
    spec, options = state.work.spec, state.run.options
    assert spec is not None
    criteria = "\n".join(f"- **{line(c.id)}** {line(c.description)}" for c in state.criteria)
    name = "Acceptance criteria" if state.run.issue.criteria else "Proposed acceptance criteria"
    phases = tuple(choose(options, state.run.issue.labels, spec.phases)) if state.run.stops_early else state.run.phases
    return document(
        [section("Plan", block(spec.plan, 50_000)), section(name, criteria)],
        marker(SPEC_MARKER, {"phases": phases, "qualityLoop": options.quality_loop}),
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
        section("Acceptance criteria", evidence.criteria(state, review)),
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
