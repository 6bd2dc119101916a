"""A phase's whole prompt: its brief, then the material that it works from."""

import re
from importlib.resources import files

from sequantd.text import clip
from sequantd.workflow.names import short_name
from sequantd.workflow.phases import LOOP, PHASES, QA, SPEC
from sequantd.workflow.reports import Finding
from sequantd.workflow.state import State
from sequantd.workflow.steps import RunPhase

DIFF_CHARACTERS = 60_000
INSTRUCTION_CHARACTERS = 60_000
PASSING_OUTPUT_CHARACTERS = 600
OUR_TAGS = "issue|comment|criteria|plan|findings|checks|check|output|output-on-base|diff|instructions|note"


def prompt(state: State, step: RunPhase, instructions: dict[str, str], diff: str) -> str:
    issue, work = state.run.issue, state.work
    parts = [
        _brief(step.phase),
        _heading(state, step),
        *(_tag("instructions", clip(text, INSTRUCTION_CHARACTERS), path) for path, text in instructions.items()),
        _tag("issue", f"# {issue.title}\n\n{issue.body}"),
        *(_tag("comment", comment.body, comment.author) for comment in issue.comments),
        _tag("criteria", _criteria(state)),
        _tag("plan", work.spec.plan if work.spec and step.phase != SPEC else ""),
        _tag("findings", "\n\n".join(_finding(finding) for finding in step.findings)),
        _check_results(state) if step.phase == QA else _tag("checks", "\n".join(state.run.options.checks)),
        _tag("diff", _clipped(diff, state)),
        _tag("note", _earlier_work(state, step)),
        _tag("note", _services(state)),
        _tag("note", _subject(state) if PHASES[step.phase].writes else ""),
    ]
    return "\n\n".join(filter(None, parts))


def resumption(state: State, step: RunPhase) -> str:
    return f"{_brief('resume')}\n\n{_heading(state, step)}"


def _brief(name: str) -> str:
    return files(__package__).joinpath(f"prompts/{name}.md").read_text(encoding="utf-8").strip()


def _heading(state: State, step: RunPhase) -> str:
    return (
        f"Phase: {step.phase}. Pass: {step.iteration}. Issue: {short_name(state.ref)}\n"
        f"Base commit: {state.work.tip.base}"
    )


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


def _check_results(state: State) -> str:
    if not state.checks:
        return _tag("checks", "None are configured, so nothing has been run on this commit.")
    parts = []
    for result in state.checks:
        parts.append(_tag("check", f"{result.command}\n{result.outcome}"))
        parts.append(_tag("output", result.output[-PASSING_OUTPUT_CHARACTERS:] if result.passed else result.output))
        if not result.passed and (base := (state.red_on_base or {}).get(result.command)):
            parts.append(_tag("output-on-base", f"{base.outcome}\n{base.output}"))
    return "\n".join(filter(None, parts))


def _clipped(diff: str, state: State) -> str:
    if len(diff) <= DIFF_CHARACTERS:
        return diff
    rest = f"[Cut here. Read the rest with: git diff {state.work.tip.base} HEAD -- PATH]"
    return f"{diff[:DIFF_CHARACTERS].rpartition(chr(10))[0]}\n{rest}"


def _earlier_work(state: State, step: RunPhase) -> str:
    base = state.work.tip.base
    if state.work.writing and not state.work.writing.report:
        return f"An earlier attempt was cut short. Go on from what it left: see `git status` and `git diff {base}`."
    if state.work.tip.files and step.phase not in (QA, LOOP):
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
