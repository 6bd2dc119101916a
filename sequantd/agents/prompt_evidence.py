"""The parts of a prompt that say what the daemon runs, and what it has found by running it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sequantd.agents.prompt_tags import tag
from sequantd.model.evidence import EvidenceKind, EvidenceLine
from sequantd.workflow.evidence.checks import failure_of
from sequantd.workflow.evidence.mutations import ClassifiedMutation
from sequantd.workflow.evidence.summary import evidence_lines
from sequantd.workflow.evidence.wording import itemised
from sequantd.workflow.review.repeats import earlier_reasons
from sequantd.workflow.state import State

PASSING_OUTPUT_CHARACTERS = 600
OLD_SOURCE_OUTPUT_CHARACTERS = 3000


def commands_to_come(state: State, seconds: Mapping[str, float]) -> str:
    """Return the checks, each with how long it took when it last ran."""
    lines = []
    for command in state.run.options.checks:
        if command in seconds:
            command += f"  # takes about {_duration(seconds[command])}"
        lines.append(command)
    return tag("checks", "\n".join(lines))


def setup(state: State, commands: Sequence[str]) -> str:
    if not commands:
        return ""
    text = "These have run in this worktree. Run them again if you change what they install."
    options = state.run.options
    if options.checks and options.evidence.clean_checkout:
        text += " The checks that count run after them in a clean checkout, which has only what is committed."
    return tag("setup", "\n".join([text, *commands]))


def whole_logs(logs: Mapping[str, Path]) -> str:
    return tag("logs", "\n".join(f"{title}: {path}" for title, path in logs.items()))


def for_review(state: State, mutations: Sequence[ClassifiedMutation]) -> list[str]:
    """Return what qa is shown: the author's claims, and then what the daemon has seen for itself."""
    lines = evidence_lines(state)
    claimed = [f"{claim.ac} ({kind}): {claim.mutation} -> {claim.failed_test}" for claim, kind in mutations]
    old_source = [_text(lines, "new_tests"), *_old_source_outputs(state)]
    return [
        tag("claims", _claims(state)),
        tag("mutations", "\n".join(claimed)),
        tag("checks", _text(lines, "checks", "flaky")),
        *_check_results(state),
        tag("evidence-commands", _text(lines, "commands")),
        tag("base-tests", _text(lines, "base_tests")),
        tag("tests-on-old-source", "\n".join(old_source)),
        tag("hunks", _text(lines, "hunks")),
        tag("unmet-before", "\n".join(f"{criterion}: {why}" for criterion, why in earlier_reasons(state).items())),
    ]


def _claims(state: State) -> str:
    """Return the pull request's title and description, or what agents have said of their commits to an adopted one."""
    implementation = state.implementation
    if state.run.target.adopted or not implementation.pr_title:
        return "\n\n".join(implementation.summaries)
    return "\n\n".join([f"Title: {implementation.pr_title}", *implementation.summaries])


def _text(lines: Sequence[EvidenceLine], *kinds: EvidenceKind) -> str:
    return "\n".join(f"{line.text}\n{itemised(line.about)}".strip() for line in lines if line.kind in kinds)


def _check_results(state: State) -> list[str]:
    failed_on_base = state.failed_on_base or {}
    parts = []
    for result in state.current_checks or ():
        parts.append(tag("check", f"{result.command}\n{result.outcome}, after {_duration(result.duration)}"))
        if result.passed or failure_of(state, result).old_count:  # the daemon has compared those test by test
            parts.append(tag("output", result.output[-PASSING_OUTPUT_CHARACTERS:]))
            continue
        parts.append(tag("output", result.output))
        on_base = failed_on_base.get(result.command)
        if on_base:
            parts.append(tag("output-on-base", f"{on_base.outcome}\n{on_base.output}"))
    return parts


def _old_source_outputs(state: State) -> list[str]:
    """Return the output of the checks that failed on the old source, and have no report to say how."""
    tried = state.current_old_source_tests
    outputs = []
    for result in tried.results if tried else ():
        if not result.passed and result.tests is None:
            outputs += [f"$ {result.command}: {result.outcome}", result.output[-OLD_SOURCE_OUTPUT_CHARACTERS:]]
    return outputs


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(round(seconds), 1)} s"
    return f"{round(seconds / 60)} min"
