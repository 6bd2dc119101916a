"""What the daemon says in a pull request. All that a reviewer need not read at once is folded."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from sequantd.forge.forge import PullRequestDraft
from sequantd.forge.render import evidence, review_sections
from sequantd.forge.render.markup import (
    block,
    code,
    code_list,
    document,
    filled_template,
    folded,
    line,
    section,
    signature,
    subject,
)
from sequantd.forge.render.pull_text import PART_LIMIT, PullText
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.events import QaVerdict
from sequantd.text import clip
from sequantd.workflow.conventions import title
from sequantd.workflow.evidence.mutations import ClassifiedMutation
from sequantd.workflow.review.verdicts import reservations
from sequantd.workflow.state import State

MAX_LISTED_PATHS = 20
TITLE_LIMIT = 245  # a forge allows 255 characters, and may need some to mark a draft
REPORT = "report"  # the kind of the comment that takes the body's place on an adopted pull request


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
    text = PullText(
        title=subject(title(state), limit=TITLE_LIMIT, own=state.ref.issue_number),
        closing_line=closing_line,
        evidence=_evidence(state, sensitive_paths),
        description=_description(state, template),
        details=_joined(_authorship(state), *_folds(state, mutations)),
        was_published=state.publication.pr is not None and state.publication.target is not None,
        earlier_title=state.visibility.title,
    )
    return PullRequestDraft(
        head_owner=target.head_owner,
        branch=target.branch,
        base=base,
        text=text,
        draft=state.run.options.draft,
        head_repo=target.head_repo,
        retargets=base != state.publication.target,
    )


def adoption_report(
    state: State, *, mutations: Sequence[ClassifiedMutation] = (), sensitive_paths: Sequence[str] = ()
) -> str:
    """Return the comment on an adopted pull request, whose title and body are its author's."""
    pull = state.run.target.forge.pull
    parts = [
        f"sequantd looks after this {pull}, with an AI agent. This is about {code(state.tip.head[:12])}.",
        _evidence(state, sensitive_paths),
        section("What the agent has changed", _summaries(state.implementation.summaries)),
        *_folds(state, mutations),
    ]
    return document(parts, signature(REPORT))


# The evidence


def _evidence(state: State, sensitive_paths: Sequence[str]) -> str:
    review = state.current_review
    review_lines = []
    open_findings = ""
    if review:
        review_lines.append(_review_line(review))
        open_findings = review_sections.findings(review.findings)
    return _joined(
        _place_in_stack(state),
        _built_on(state),
        _sensitive_paths_caution(sensitive_paths),
        _reservations_warning(state),
        evidence.sections(state, *review_lines),
        section("Findings left open", open_findings),
    )


def _review_line(review: QaVerdict) -> str:
    met = sum(assessment.status == "met" for assessment in review.criteria)
    text = "An agent has reviewed it"
    if review.criteria:
        text += f", and found {met} of {len(review.criteria)} acceptance criteria met"
    return f"- {evidence.ICONS['note']} {text}."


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


# The description


def _description(state: State, template: str) -> str:
    """Return the agent's description, under a heading unless it begins with one, as a filled-in template does.

    If the agent has not used the template, that follows as it is, for a person to fill in.
    """
    template = clip(template, PART_LIMIT)
    first, *later = state.implementation.summaries or ("",)
    own = _without_closing_line(first, state.ref.issue_number)
    text = _joined(filled_template(own, template, PART_LIMIT), _summaries(later))
    if not text.startswith("#"):
        text = section("Summary", text)
    if _lines(template).isdisjoint(_lines(first)):
        blank = _without_closing_line(template, state.ref.issue_number)
        text = _joined(text, filled_template(blank, template, PART_LIMIT))
    return text


def _without_closing_line(text: str, issue: int | None) -> str:
    """Drop a template's `Fixes #`, filled in or not, if the text opens or ends with it. The body has such a line."""
    closing = re.compile(rf"(close[sd]?|fix(e[sd])?|resolve[sd]?):? #({issue})?\.?", re.I)
    lines = text.strip().splitlines()
    for end in (0, -1):
        if lines and closing.fullmatch(lines[end].strip()):
            del lines[end]
    return "\n".join(lines)


def _lines(markdown: str) -> set[str]:
    """Return the words of each visible line, whether or not its checkbox is ticked."""
    lines = without_hidden_text(markdown).lower().replace("[x]", "").splitlines()
    return {" ".join(re.findall(r"\w+", each)) for each in lines} - {""}


def _summaries(summaries: Sequence[str]) -> str:
    return _joined(*(block(summary, review_sections.SUMMARY_CHARACTERS) for summary in summaries))


# The details


def _authorship(state: State) -> str:
    agents = state.attempts.agents
    authors = agents.authors or (state.run.options.agent,)  # none is logged for imported work
    who = "An AI agent" if len(authors) == 1 else "AI agents"
    text = f"{who} ({', '.join(authors)}) wrote this change and its description, run by sequantd."
    if state.evidence.review and agents.reviewer in authors:
        text += f" A new session of {agents.reviewer} reviewed it."
    elif state.evidence.review and agents.reviewer:
        text += f" Another agent ({agents.reviewer}) reviewed it."
    if state.implementation.edited_by_hand:
        text += " A person took this branch over for a while, so not all of it may be the agent's work."
    return f"---\n\n{text} To ask for a change, review it, or comment `/sequant` and what you want."


def _folds(state: State, mutations: Sequence[ClassifiedMutation]) -> list[str]:
    review = _joined(
        section(review_sections.criteria_heading(state), review_sections.criteria(state, state.current_review)),
        *_review_sections(state.current_review),
        section("Noted by an earlier review", _earlier_findings(state)),
        _gate_section(state),
        *map(review_sections.inspection, state.current_inspections),
        section("Mutations", review_sections.mutations(mutations)),
        review_sections.left_out(state),
    )
    checks = _joined(
        section("Checks", review_sections.checks(state) if state.current_checks else ""), evidence.details(state)
    )
    return [folded("Criteria and review", review), folded("Checks and logs", checks)]


def _review_sections(review: QaVerdict | None) -> list[str]:
    if review is None:
        return []
    summary = block(review.summary, review_sections.SUMMARY_CHARACTERS)
    return [section("Review", f"{code(review.verdict)}\n\n{summary}"), review_sections.suggestions(review)]


def _earlier_findings(state: State) -> str:
    """List what earlier reviews noted, unless the latest repeats it."""
    repeated = set()
    if state.current_review:
        repeated = {finding.description for finding in state.current_review.findings}
    return review_sections.findings(note for note in state.evidence.notes if note.description not in repeated)


def _gate_section(state: State) -> str:
    if not (state.active_gate and state.active_gate.report):
        return ""
    return review_sections.gate(replace(state.active_gate.report, remaining=()))  # the review's sections list those


def _joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
