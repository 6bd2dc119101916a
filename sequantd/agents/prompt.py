"""Build a phase's prompt: its task from `prompts/`, and then the material that it works from, each part in a tag."""

import re
from dataclasses import dataclass
from importlib.resources import files

from sequantd.markdown.markers import without_markers
from sequantd.model.events import PromptSent, TestsTried
from sequantd.model.phases import DEFAULT_PHASES, EXEC, LOOP, QA, SPEC, TESTGEN, named
from sequantd.model.reports import Finding
from sequantd.text import clip
from sequantd.workflow.messages import for_the_agent
from sequantd.workflow.reactions import open_feedback
from sequantd.workflow.review.mutations import ClassifiedMutation
from sequantd.workflow.state import State
from sequantd.workflow.steps import RunPhase

DIFF_CHARACTERS = 60_000
INSTRUCTION_CHARACTERS = 60_000
PASSING_OUTPUT_CHARACTERS = 600
OLD_SOURCE_OUTPUT_CHARACTERS = 3000
REVIEW_COMMENT_CHARACTERS = 2000
MAX_REVIEW_COMMENTS = 30
OUR_TAGS = (
    "issue|comment|criteria|non-goals|plan|phases|findings|conflicts|checks|check|output|output-on-base"
    "|tests-on-old-source|mutations|report|diff|instructions|note|review|messages"
)
ARGUMENTS = re.compile(r"\$ARGUMENTS\b")  # in a skill, which is called with the issue's number


@dataclass(frozen=True)
class PromptInputs:
    """What a prompt needs from outside the log."""

    instructions: dict[str, str]  # the repository's CLAUDE.md and the like, by path
    diff: str
    mutations: list[ClassifiedMutation]
    own_task: str | None = None  # the repository's, in place of the built-in one
    appended: str = ""  # by the repository, to the task


def phase_prompt(state: State, step: RunPhase, inputs: PromptInputs) -> str:
    """Return the prompt that begins a new session. Parts that are empty are left out."""
    parts = [
        *_task(state, step, inputs),
        *_instructions(inputs),
        *_issue_and_plan(state, step),
        _tag("findings", "\n\n".join(map(_finding, step.findings))),
        _tag("review", _answered_review_comments(state)),
        *_messages(state, step),
        _tag("conflicts", _conflicts(state)),
    ]
    if step.phase == QA:
        parts += [_check_results(state), *_evidence(state, inputs.mutations)]
    else:
        parts.append(_tag("checks", "\n".join(state.run.options.checks)))
    parts.append(_tag("diff", _clipped_diff(inputs.diff, state)))
    parts += [_tag("note", note) for note in _notes(state, step)]
    return "\n\n".join(part for part in parts if part)


def resume_prompt(state: State, step: RunPhase) -> str:
    """Return the prompt that continues an interrupted session."""
    return f"{text_of('resume')}\n\n{_header(state, step)}"


def user_message(sent: PromptSent) -> str:
    """Return a message from the user, with an introduction that says how to treat it."""
    if sent.kind == "query":
        return f"{text_of('messages/query')}\n\n{sent.text}"
    return f"{text_of('messages/directive')}\n\n{sent.text}"


def text_of(name: str) -> str:
    """Return the text of a file in `prompts/`."""
    return files(__package__).joinpath(f"prompts/{name}.md").read_text(encoding="utf-8").strip()


def _tag(name: str, text: str, source: str = "") -> str:
    """Wrap a text in a tag, or return nothing if it is blank."""
    if not text.strip():
        return ""
    # Text that closed one of our tags could pass for the daemon's own words.
    text = re.sub(rf"<(?=/(?:{OUR_TAGS})\s*>)", r"<\\", text.strip("\n"), flags=re.IGNORECASE)
    if source:
        return f"<{name} from={source!r}>\n{text}\n</{name}>"
    return f"<{name}>\n{text}\n</{name}>"


def _task(state: State, step: RunPhase, inputs: PromptInputs) -> list[str]:
    def with_issue(text: str) -> str:
        return ARGUMENTS.sub(lambda _: state.ref.bare_name, text)

    return [
        with_issue(inputs.own_task or text_of(step.phase)),
        with_issue(inputs.appended),
        text_of(f"reports/{named(step.phase).report.stored_name}"),
        _header(state, step),
    ]


def _header(state: State, step: RunPhase) -> str:
    return f"Phase: {step.phase}. Pass: {step.iteration}. Issue: {state.ref.short_name}\nBase commit: {state.tip.base}"


def _instructions(inputs: PromptInputs) -> list[str]:
    return [
        _tag("instructions", clip(text, INSTRUCTION_CHARACTERS), path) for path, text in inputs.instructions.items()
    ]


def _issue_and_plan(state: State, step: RunPhase) -> list[str]:
    issue = state.run.issue
    plan = ""
    if state.implementation.spec and step.phase != SPEC:
        plan = state.implementation.spec.plan

    parts = [_tag("issue", f"# {issue.title}\n\n{issue.body}")]
    for comment in issue.comments:
        if without_markers(comment.body) != plan:  # a posted plan is not shown twice
            parts.append(_tag("comment", comment.body, comment.author))
    parts.append(_tag("criteria", _criteria(state)))
    parts.append(_tag("non-goals", "\n".join(issue.non_goals)))
    parts.append(_tag("plan", plan))
    if step.phase == SPEC:
        parts.append(_tag("phases", _optional_phases(state)))
    return parts


def _criteria(state: State) -> str:
    lines = []
    for criterion in state.criteria:
        line = f"{criterion.id}: {criterion.description}"
        if criterion.evidence:
            line += f" (evidence asked for: {criterion.evidence})"
        lines.append(line)
    return "\n".join(lines)


def _optional_phases(state: State) -> str:
    """List the phases that spec may recommend, each with when it should."""
    options = state.run.options
    if not options.detect_phases:
        return ""
    lines = []
    for name in options.order:
        labels = options.config_of(name).labels
        if name in options.phases and name not in DEFAULT_PHASES:
            lines.append(f"{name}: already planned")
        elif named(name).worth_it:
            lines.append(f"{name}: if {named(name).worth_it}")
        elif labels:
            lines.append(f"{name}: if the issue is about {', '.join(labels)}")
    return "\n".join(lines)


def _finding(finding: Finding) -> str:
    label: str = finding.category
    if finding.affected_criteria:
        label += f" [{', '.join(finding.affected_criteria)}]"
    return f"{label}: {finding.description}\n{finding.evidence}".strip()


def _answered_review_comments(state: State) -> str:
    """List what reviewers asked for earlier, so that qa does not fail it and loop does not undo it."""
    feedback = state.feedback
    comments = feedback.review_comments[: feedback.answered_count][-MAX_REVIEW_COMMENTS:]
    if not comments:
        return ""
    parts = ["Maintainers asked for these on the pull request. They are in scope, and count before the plan."]
    parts += [f"{comment.heading}: {clip(comment.body, REVIEW_COMMENT_CHARACTERS)}" for comment in comments]
    parts += [f"The answer: {answer}" for answer in feedback.answers]
    return "\n\n".join(parts)


def _messages(state: State, step: RunPhase) -> list[str]:
    """Return the user's earlier and new messages, except those that are among the findings."""
    parts = []
    earlier = [sent.text for sent in state.inbox.standing if sent.as_finding() not in step.findings]
    if earlier:
        parts.append(_tag("messages", "\n\n".join([text_of("messages/earlier"), *earlier])))
    for sent in (*state.inbox.unanswered, *for_the_agent(state, writes=named(step.phase).writes)):
        if sent.kind == "query" or sent.as_finding() not in step.findings:  # a question is never a finding
            parts.append(_tag("messages", user_message(sent)))
    return parts


def _conflicts(state: State) -> str:
    conflict = state.workspace.conflict
    if conflict is None:
        return ""
    return "\n".join([f"With {state.base.built_on} at {conflict.base}, in:", *conflict.paths])


def _check_results(state: State) -> str:
    if not state.current_checks:
        return _tag("checks", "None are configured, so nothing has been run on this commit.")
    failed_on_base = state.failed_on_base or {}
    parts = []
    for result in state.current_checks:
        parts.append(_tag("check", f"{result.command}\n{result.outcome}"))
        if result.passed:
            parts.append(_tag("output", result.output[-PASSING_OUTPUT_CHARACTERS:]))
            continue
        parts.append(_tag("output", result.output))
        on_base = failed_on_base.get(result.command)
        if on_base:
            parts.append(_tag("output-on-base", f"{on_base.outcome}\n{on_base.output}"))
    return "\n".join(part for part in parts if part)


def _evidence(state: State, mutations: list[ClassifiedMutation]) -> list[str]:
    """Return what qa is shown beside the checks: tests on the old source, mutations and inspections."""
    parts = []
    if state.current_old_source_tests:
        parts.append(_tag("tests-on-old-source", _old_source_tests(state.current_old_source_tests)))
    claims = [f"{claim.ac} ({kind}): {claim.mutation} -> {claim.failed_test}" for claim, kind in mutations]
    parts.append(_tag("mutations", "\n".join(claims)))
    for inspection in state.current_inspections:
        text = "\n\n".join([inspection.summary, *map(_finding, inspection.findings)])
        parts.append(_tag("report", text, inspection.phase))
    return parts


def _old_source_tests(tried: TestsTried) -> str:
    if not tried.results:
        return "They could not be run there: setup failed."
    lines = [f"With these from the branch: {', '.join(tried.tests)}"]
    if not tried.red:
        lines.append("test_gap: every check still passes, so these tests do not need the change.")
    for result in tried.red:
        line = f"$ {result.command}: {result.outcome}"
        if tried.red_anyway is None:
            line += ", and could not be tried without them"
        elif result.command in tried.red_anyway:
            line += ", and fails there without them too"
        lines += [line, result.output[-OLD_SOURCE_OUTPUT_CHARACTERS:]]
    return "\n".join(lines)


def _clipped_diff(diff: str, state: State) -> str:
    if len(diff) <= DIFF_CHARACTERS:
        return diff
    whole_lines, _, _ = diff[:DIFF_CHARACTERS].rpartition("\n")
    return f"{whole_lines}\n[Cut here. Read the rest with: git diff {state.tip.base} HEAD -- PATH]"


def _notes(state: State, step: RunPhase) -> list[str]:
    notes = [_earlier_work_note(state, step)]
    if step.phase == LOOP and set(step.findings) & set(open_feedback(state)):
        notes.append(text_of("respond"))
    notes.append(_services_note(state))
    if named(step.phase).writes:
        notes.append(_subject_note(state))
    if step.phase == QA and state.active_gate:
        notes.append(text_of("gate"))
    return notes


def _earlier_work_note(state: State, step: RunPhase) -> str:
    base = state.tip.base
    pending = state.implementation.pending
    first_at_a_conflict = state.workspace.conflict is not None and step.attempt <= 1
    if pending and not pending.report and not first_at_a_conflict:
        return f"An earlier attempt was cut short. Go on from what it left: see `git status` and `git diff {base}`."
    if state.tip.files and step.phase in (SPEC, TESTGEN, EXEC):
        return f"The branch already holds work on this issue. Build on it: see `git diff {base}`."
    return ""


def _services_note(state: State) -> str:
    commands = "\n".join(service.up for service in state.run.options.services)
    if not commands:
        return ""
    return f"These services are running for this worktree. Use them, and leave them running.\n{commands}"


def _subject_note(state: State) -> str:
    template = state.run.options.conventions.commit_subject
    if template == "{subject}" or "{subject}" not in template:
        return ""
    return f"Your commit_subject takes the place of {{subject}} in `{template}`, so do not repeat the rest of that."
