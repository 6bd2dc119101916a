"""A phase's whole prompt: its brief, then the material that it works from."""

import re
from dataclasses import dataclass
from importlib.resources import files

from sequantd.markdown.markers import without_markers
from sequantd.model.events import PromptSent, TestsTried
from sequantd.model.phases import DEFAULT_PLAN, EXEC, LOOP, QA, SPEC, TESTGEN, named
from sequantd.model.reports import Finding
from sequantd.text import clip
from sequantd.workflow.messages import as_finding, for_the_agent
from sequantd.workflow.reactions import heading, open_feedback
from sequantd.workflow.review.mutations import Classified
from sequantd.workflow.state import State
from sequantd.workflow.steps import RunPhase

DIFF_CHARACTERS = 60_000
INSTRUCTION_CHARACTERS = 60_000
PASSING_OUTPUT_CHARACTERS = 600
TRIED_OUTPUT_CHARACTERS = 3000
REMARKS = 30
OUR_TAGS = (
    "issue|comment|criteria|non-goals|plan|phases|findings|conflicts|checks|check|output|output-on-base"
    "|tests-on-old-source|mutations|report|diff|instructions|note|review|messages"
)
ARGUMENTS = re.compile(r"\$ARGUMENTS\b")  # in a skill, which is called with the issue


@dataclass(frozen=True)
class Material:
    """What a prompt needs from outside the log."""

    instructions: dict[str, str]
    diff: str
    mutations: list[Classified]
    own_brief: str | None = None
    more: str = ""


def prompt(state: State, step: RunPhase, material: Material) -> str:
    issue = state.run.issue
    phase = named(step.phase)
    plan = state.implementation.spec.plan if state.implementation.spec and step.phase != SPEC else ""
    own = (material.own_brief or text_of(step.phase), material.more)
    rules = material.instructions.items()
    parts = [
        *(ARGUMENTS.sub(lambda _: state.ref.short_name.lstrip("#"), text) for text in own),
        text_of(f"reports/{phase.report.stored_name}"),
        _heading(state, step),
        *(_tag("instructions", clip(text, INSTRUCTION_CHARACTERS), path) for path, text in rules),
        _tag("issue", f"# {issue.title}\n\n{issue.body}"),
        *(_tag("comment", each.body, each.author) for each in issue.comments if without_markers(each.body) != plan),
        _tag("criteria", _criteria(state)),
        _tag("non-goals", "\n".join(issue.non_goals)),
        _tag("plan", plan),
        _tag("phases", _optional_phases(state) if step.phase == SPEC else ""),
        _tag("findings", "\n\n".join(map(_finding, step.findings))),
        _tag("review", _answered_remarks(state)),
        *_messages(state, step),
        _tag("conflicts", _conflicts(state)),
        _check_results(state) if step.phase == QA else _tag("checks", "\n".join(state.run.options.checks)),
        *(_evidence(state, material.mutations) if step.phase == QA else ()),
        _tag("diff", _clipped(material.diff, state)),
        _tag("note", _earlier_work(state, step)),
        _tag(
            "note", text_of("respond") if step.phase == LOOP and set(step.findings) & set(open_feedback(state)) else ""
        ),
        _tag("note", _services(state)),
        _tag("note", _subject(state) if phase.writes else ""),
        _tag("note", text_of("gate") if step.phase == QA and state.open_gate else ""),
    ]
    return "\n\n".join(filter(None, parts))


def resumption(state: State, step: RunPhase) -> str:
    return f"{text_of('resume')}\n\n{_heading(state, step)}"


def message(sent: PromptSent) -> str:
    kind = "query" if sent.kind == "query" else "directive"
    return f"{text_of(f'messages/{kind}')}\n\n{sent.text}"


def text_of(name: str) -> str:
    return files(__package__).joinpath(f"prompts/{name}.md").read_text(encoding="utf-8").strip()


def _heading(state: State, step: RunPhase) -> str:
    return f"Phase: {step.phase}. Pass: {step.iteration}. Issue: {state.ref.short_name}\nBase commit: {state.tip.base}"


def _tag(name: str, text: str, source: str = "") -> str:
    if not text.strip():
        return ""
    # Text that closed one of our tags could pass for the daemon's own words.
    text = re.sub(rf"<(?=/(?:{OUR_TAGS})\s*>)", r"<\\", text.strip("\n"), flags=re.I)
    return f"<{name}{f' from={source!r}' if source else ''}>\n{text}\n</{name}>"


def _criteria(state: State) -> str:
    return "\n".join(
        f"{c.id}: {c.description}" + (f" (evidence asked for: {c.evidence})" if c.evidence else "")
        for c in state.criteria
    )


def _finding(finding: Finding) -> str:
    affects = f" [{', '.join(finding.affected_criteria)}]" if finding.affected_criteria else ""
    return f"{finding.category}{affects}: {finding.description}\n{finding.evidence}".strip()


def _answered_remarks(state: State) -> str:
    """So that qa does not fail, and loop does not undo, what a person asked for."""
    lines = [
        f"{heading(remark)}: {clip(remark.body, 2000)}"
        for remark in state.feedback.review_comments[: state.feedback.answered][-REMARKS:]
    ]
    opening = "Maintainers asked for these on the pull request. They are in scope, and count before the plan."
    return "\n\n".join([opening, *lines, *(f"The answer: {each}" for each in state.feedback.answers)]) if lines else ""


def _messages(state: State, step: RunPhase) -> list[str]:
    """Those that are among the findings are not said twice."""
    inbox = state.inbox
    standing = [each.text for each in inbox.standing if as_finding(each) not in step.findings]
    new = (*inbox.unanswered, *for_the_agent(state, writes=named(step.phase).writes))
    return [
        _tag("messages", "\n\n".join([text_of("messages/standing"), *standing]) if standing else ""),
        *(_tag("messages", message(each)) for each in new if as_finding(each) not in step.findings),
    ]


def _check_results(state: State) -> str:
    if not state.current_checks:
        return _tag("checks", "None are configured, so nothing has been run on this commit.")
    parts = []
    for result in state.current_checks:
        parts.append(_tag("check", f"{result.command}\n{result.outcome}"))
        parts.append(_tag("output", result.output[-PASSING_OUTPUT_CHARACTERS:] if result.passed else result.output))
        if not result.passed and (base := (state.failed_on_base or {}).get(result.command)):
            parts.append(_tag("output-on-base", f"{base.outcome}\n{base.output}"))
    return "\n".join(filter(None, parts))


def _clipped(diff: str, state: State) -> str:
    if len(diff) <= DIFF_CHARACTERS:
        return diff
    rest = f"[Cut here. Read the rest with: git diff {state.tip.base} HEAD -- PATH]"
    return f"{diff[:DIFF_CHARACTERS].rpartition(chr(10))[0]}\n{rest}"


def _earlier_work(state: State, step: RunPhase) -> str:
    base = state.tip.base
    if (
        state.implementation.pending
        and not state.implementation.pending.report
        and (step.attempt > 1 or not state.workspace.conflict)
    ):
        return f"An earlier attempt was cut short. Go on from what it left: see `git status` and `git diff {base}`."
    if state.tip.files and step.phase in (SPEC, TESTGEN, EXEC):
        return f"The branch already holds work on this issue. Build on it: see `git diff {base}`."
    return ""


def _services(state: State) -> str:
    commands = "\n".join(service.up for service in state.run.options.services)
    return commands and f"These services are running for this worktree. Use them, and leave them running.\n{commands}"


def _subject(state: State) -> str:
    template = state.run.options.conventions.commit_subject
    if template == "{subject}" or "{subject}" not in template:
        return ""
    return f"Your commit_subject takes the place of {{subject}} in `{template}`, so do not repeat the rest of that."


def _optional_phases(state: State) -> str:
    options, lines = state.run.options, []
    for setup in map(options.setup_of, options.order) if options.detect else ():
        when = named(setup.name).worth_it or (setup.labels and f"the issue is about {', '.join(setup.labels)}")
        if setup.name in options.phases and setup.name not in DEFAULT_PLAN:
            lines.append(f"{setup.name}: already planned")
        elif when:
            lines.append(f"{setup.name}: if {when}")
    return "\n".join(lines)


def _conflicts(state: State) -> str:
    merging = state.workspace.conflict
    return "\n".join([f"With {state.base.built_on} at {merging.base}, in:", *merging.paths]) if merging else ""


def _evidence(state: State, mutations: list[Classified]) -> list[str]:
    reports = (
        _tag("report", "\n\n".join([each.summary, *map(_finding, each.findings)]), each.phase)
        for each in state.current_inspections
    )
    claims = (f"{each.ac} ({kind}): {each.mutation} -> {each.failed_test}" for each, kind in mutations)
    return [
        _tried(state.current_old_source_tests) if state.current_old_source_tests else "",
        _tag("mutations", "\n".join(claims)),
        *reports,
    ]


def _tried(tried: TestsTried) -> str:
    if not tried.results:
        return _tag("tests-on-old-source", "They could not be run there: setup failed.")
    lines = [f"With these from the branch: {', '.join(tried.tests)}"]
    if not tried.red:
        lines.append("test_gap: every check still passes, so these tests do not need the change.")
    for result in tried.red:
        anyway = ", and fails there without them too" if result.command in (tried.red_anyway or ()) else ""
        anyway = ", and could not be tried without them" if tried.red_anyway is None else anyway
        lines.append(f"$ {result.command}: {result.outcome}{anyway}\n{result.output[-TRIED_OUTPUT_CHARACTERS:]}")
    return _tag("tests-on-old-source", "\n".join(lines))
