"""Build a phase's prompt: its task from `prompts/`, and then the material that it works from, each part in a tag.

`prompt_tags.py` says how to add a part, and how a task explains only the parts that are there.
"""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from sequantd.agents import prompt_evidence, prompt_issue, prompt_triage
from sequantd.agents.prompt_tags import fitted, names_of, tag
from sequantd.model.events import PromptSent
from sequantd.model.phases import DEFAULT_PHASES, EXEC, QA, SPEC, TESTGEN, named
from sequantd.model.reports import Finding, has_outcome
from sequantd.model.review_comments import ReviewComment
from sequantd.text import clip
from sequantd.workflow.evidence.commands import all_passed_before_work
from sequantd.workflow.evidence.mutations import ClassifiedMutation
from sequantd.workflow.messages import for_the_agent
from sequantd.workflow.reactions import ci_findings
from sequantd.workflow.state import State
from sequantd.workflow.state.inbox import is_request
from sequantd.workflow.steps import RunPhase

DIFF_CHARACTERS = 60_000
STANDING_CHARACTERS = 30_000  # of the criteria, and of the non-goals, in the copy that compaction cannot shorten
REVIEW_COMMENT_CHARACTERS = 2000
MAX_REVIEW_COMMENTS = 30
TEMPLATE_CHARACTERS = 8000
ARGUMENTS = re.compile(r"\$ARGUMENTS\b")  # in a skill, which is called with the issue's number


@dataclass(frozen=True)
class PromptInputs:
    """What a prompt needs from outside the log."""

    diff: str
    mutations: list[ClassifiedMutation]
    knowledge: Sequence[str] = ()  # the parts of the standing prompt that come from the repository
    own_task: str | None = None  # the repository's, in place of the built-in one
    appended: str = ""  # by the repository, to the task
    setup: Sequence[str] = ()  # the commands that have run in the worktree
    check_seconds: Mapping[str, float] = field(default_factory=dict)  # by command, where it is known
    logs: Mapping[str, Path] = field(default_factory=dict)  # whole outputs that the agent may read
    attachments: Sequence[tuple[str, Path]] = ()  # each with the name that the issue gives it
    pr_template: str = ""


def phase_prompt(state: State, step: RunPhase, inputs: PromptInputs) -> str:
    """Return the prompt that begins a new session. Parts that are empty are left out."""
    present = part_names(state, step, inputs)
    parts = [*_task(state, step, inputs, present), *_material(state, step, inputs)]
    parts += [tag("note", note) for note in _notes(state, step, present)]
    return "\n\n".join(part for part in parts if part)


def part_names(state: State, step: RunPhase, inputs: PromptInputs) -> frozenset[str]:
    """Return the names of the parts that the agent is given."""
    return names_of([*inputs.knowledge, *_material(state, step, inputs)])


def _material(state: State, step: RunPhase, inputs: PromptInputs) -> list[str]:
    parts = [
        *_issue_and_plan(state, step, inputs),
        *_pull_request(state, step, inputs),
        tag("findings", "\n\n".join(map(_finding, step.findings))),
        tag("review", _answered_review_comments(state)),
        *_messages(state, step),
        tag("conflicts", _conflicts(state)),
        prompt_evidence.setup(state, inputs.setup),
    ]
    if step.phase == QA:
        parts += [*prompt_evidence.for_review(state, inputs.mutations), *_inspections(state)]
    else:
        parts.append(prompt_evidence.commands_to_come(state, inputs.check_seconds))
    parts.append(prompt_evidence.whole_logs(inputs.logs))
    parts.append(tag("diff", _clipped_diff(inputs.diff, state)))
    return parts


def standing_prompt(state: State, step: RunPhase, knowledge: Sequence[str]) -> str:
    """Return what the agent must not forget, however long its session gets."""
    parts = [
        *knowledge,
        tag("criteria", clip(prompt_issue.criteria(state), STANDING_CHARACTERS)),
        tag("non-goals", clip("\n".join(state.run.issue.non_goals), STANDING_CHARACTERS)),
    ]
    rules = [_built_in("standing", state, names_of(parts)), _header(state, step)]
    if not step.kind.writes:
        rules.append("This phase only reads: change no file in the worktree.")
    return "\n\n".join(part for part in (*rules, *parts) if part)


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


def _built_in(name: str, state: State, present: Set[str]) -> str:
    """Return a file in `prompts/` for the parts that are present, with the forge's words for `{forge}` and `{pull}`."""
    forge = state.run.target.forge
    text = fitted(text_of(name), present)
    return text.replace("{forge}", forge.name).replace("{pull}", forge.pull)


def _task(state: State, step: RunPhase, inputs: PromptInputs, present: Set[str]) -> list[str]:
    def with_issue(text: str) -> str:
        return ARGUMENTS.sub(lambda _: state.ref.bare_name, text)

    return [
        with_issue(inputs.own_task or _built_in(step.phase, state, present)),
        with_issue(inputs.appended),
        _built_in("background", state, present),
        _built_in(f"reports/{step.kind.report.stored_name}", state, present),
        _built_in("outcome", state, present) if has_outcome(step.kind.report) else "",
        _header(state, step),
    ]


def _header(state: State, step: RunPhase) -> str:
    return f"Phase: {step.phase}. Pass: {step.iteration}. Issue: {state.ref.short_name}\nBase commit: {state.tip.base}"


def _issue_and_plan(state: State, step: RunPhase, inputs: PromptInputs) -> list[str]:
    plan = ""
    if state.implementation.spec and step.phase != SPEC:
        plan = state.implementation.spec.plan
    parts = [*prompt_issue.issue_parts(state, inputs.attachments, plan), tag("plan", plan)]
    if step.phase == SPEC:
        parts.append(tag("phases", _optional_phases(state)))
    if state.run.triage:
        parts += prompt_triage.parts(state.run.triage)
    return parts


def _pull_request(state: State, step: RunPhase, inputs: PromptInputs) -> list[str]:
    """Return what a writing phase needs to describe the whole change. An adopted pull request is its author's."""
    if not step.kind.writes or state.run.target.adopted:
        return []
    implementation = state.implementation
    text = "It has no title or description yet."
    if implementation.summaries:
        text = "\n\n".join([f"Title: {implementation.pr_title}", *implementation.summaries])
    return [tag("pull-request", text), tag("pr-template", clip(inputs.pr_template, TEMPLATE_CHARACTERS))]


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
    pull = state.run.target.forge.pull
    parts = [f"Reviewers asked for these on the {pull}. They are in scope, and count before the plan."]
    parts += map(_review_comment, comments)
    parts += [f"The answer: {answer}" for answer in feedback.answers]
    parts += [f"The answer in thread {answer.thread}: {answer.text}" for answer in feedback.thread_answers]
    return "\n\n".join(parts)


def _review_comment(comment: ReviewComment) -> str:
    heading = comment.heading
    if comment.thread:
        heading += f", in thread {comment.thread.id}"
    body = clip(comment.body, REVIEW_COMMENT_CHARACTERS)
    return f"{heading}: {body}\n{clip(comment.earlier_comments, REVIEW_COMMENT_CHARACTERS)}".strip()


def _messages(state: State, step: RunPhase) -> list[str]:
    """Return the user's earlier and new messages, except those that are among the findings."""
    parts = []
    earlier = [sent.text for sent in state.inbox.standing if sent.as_finding() not in step.findings]
    if earlier:
        parts.append(tag("messages", "\n\n".join([text_of("messages/earlier"), *earlier])))
    for sent in (*state.inbox.unanswered, *for_the_agent(state, writes=step.kind.writes)):
        if sent.kind == "query" or sent.as_finding() not in step.findings:  # a question is never a finding
            parts.append(tag("messages", user_message(sent)))
    return parts


def _conflicts(state: State) -> str:
    conflict = state.workspace.conflict
    if conflict is None:
        return ""
    return "\n".join([f"With {state.base.built_on} at {conflict.base}, in:", *conflict.paths])


def _inspections(state: State) -> list[str]:
    parts = []
    for inspection in state.current_inspections:
        text = "\n\n".join([inspection.summary, *map(_finding, inspection.findings)])
        parts.append(tag("report", text, inspection.phase))
    return parts


def _clipped_diff(diff: str, state: State) -> str:
    if len(diff) <= DIFF_CHARACTERS:
        return diff
    whole_lines, _, _ = diff[:DIFF_CHARACTERS].rpartition("\n")
    return f"{whole_lines}\n[Cut here. Read the rest with: git diff {state.tip.base} HEAD -- PATH]"


def _notes(state: State, step: RunPhase, present: Set[str]) -> list[str]:
    notes = [_earlier_work_note(state, step)]
    notes += [_built_in(f"notes/{name}", state, present) for name in _situations(state, step)]
    notes.append(_services_note(state))
    if step.kind.writes:
        notes.append(_subject_note(state))
    if step.phase == QA and state.active_gate:
        notes.append(text_of("gate"))
    return notes


def _situations(state: State, step: RunPhase) -> list[str]:
    """Return the names of the files in `prompts/notes/` that apply to this step."""
    findings = set(step.findings)
    review_comments = [each for each in state.feedback.open_comments if each.as_finding() in findings]
    requests = [*state.inbox.requests_to_answer, *filter(is_request, state.inbox.unread)]
    applies = {
        "adopted": state.run.target.adopted is not None,
        "partial-criteria": step.phase == SPEC and state.run.issue.criteria_are_partial,
        "passes-on-base": all_passed_before_work(state),
        "ci": not findings.isdisjoint(ci_findings(state)),
        "review": bool(review_comments),
        "threads": any(comment.thread for comment in review_comments),
        "request": step.kind.writes and bool(requests),
        "network": state.run.options.sandbox.has_allow_list,
    }
    return [name for name, is_so in applies.items() if is_so]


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
