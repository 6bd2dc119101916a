"""Finds the commands that criteria give as their evidence, and says what their results amount to."""

import re
from typing import NamedTuple

from sequantd.model import events as ev
from sequantd.model.issue import Criterion
from sequantd.model.reports import Finding
from sequantd.workflow.review.findings import criterion_key
from sequantd.workflow.state import State

# One code span, with no words around it but those that expect success. After "`grep x` finds nothing", or "`app --bad`
# exits 2", the exit code is not the answer.
ONLY_A_COMMAND = re.compile(
    r"(?:run |running )?(`+)(?!`)\s*(?:\$ )?(?P<command>(?:(?!\1).)+?)\s*\1"
    r"(?: (?:passes|pass|succeeds|is green|exits(?: with)?(?: code)? 0))?\.?",
    re.I,
)
QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# A call such as `parse(text)`, and a command with a gap to fill in, such as `app export <file>`.
NOT_FOR_A_SHELL = re.compile(r"^[\w.]+\(|<[\w-]+>|(^|\s)(\.\.\.|\u2026)(\s|$)")
# A sentence can begin with a program's name, as "make sure that it works" does.
PROSE = re.compile(r"\s(the|an?|that|is|are|should|passes)(\s|$)|[a-z]\.$|^(none|n/a|manual(ly)?)\b(?![./-])", re.I)
CANNOT_RUN = (126, 127)  # a shell's exit codes for something that is not a program
WHY_NOT_RUN: dict[ev.NotRun, str] = {
    "env_file": "It needs a person, since it reads a .env file.",
    "production_cli": "It needs a person, since it runs a hosting provider's program.",
    "live_url": "It needs a person, since it names a server on another machine.",
    "guard": "The guard does not allow it.",
    "not_found": "The shell found no such program.",
}


class EvidenceCommand(NamedTuple):
    """A command that passes if its criterion is met."""

    criterion: str
    command: str
    proposed: bool  # by spec, and not by the issue


def command_in(evidence: str) -> str | None:
    """Return the command that a criterion's `Evidence:` text consists of, or None if it is anything else."""
    match = ONLY_A_COMMAND.fullmatch(evidence.strip())
    if match is None or NOT_FOR_A_SHELL.search(QUOTED.sub("''", match["command"])):
        return None
    return match["command"]


def evidence_commands(state: State) -> tuple[EvidenceCommand, ...]:
    """Return each criterion's command: the issue's own if a trusted person wrote that, and otherwise spec's."""
    if not state.run.options.evidence.commands:
        return ()
    commands = []
    for criterion in state.criteria:
        own = command_in(criterion.evidence)
        proposed = proposed_command(state, criterion)
        if own and state.run.issue.evidence_is_trusted:
            commands.append(EvidenceCommand(criterion.id, own, proposed=False))
        elif proposed:
            commands.append(EvidenceCommand(criterion.id, proposed, proposed=True))
    return tuple(commands)


def proposed_command(state: State, criterion: Criterion) -> str | None:
    """Return the command that spec gave for a criterion, with or without backticks."""
    spec = state.implementation.spec
    for proposed in spec.criteria if spec else ():
        if criterion_key(proposed.id) == criterion_key(criterion.id):
            text = proposed.evidence.replace("\0", "").strip()
            if "`" in text:
                return command_in(text)
            unquoted = QUOTED.sub("''", text)
            if PROSE.search(unquoted) or NOT_FOR_A_SHELL.search(unquoted):
                return None
            return text or None
    return None


def needs_base_results(state: State) -> bool:
    """Return whether a command that passes on the head has still to run on the base."""
    assert state.current_commands
    passed = {run.criterion for run in state.current_commands.runs if run.passed}
    on_base = state.current_base_commands
    if on_base is None:
        return bool(passed)
    if on_base.setup_failure and not on_base.before_work:  # before the work, it lacked the head's dependencies
        return False
    return not passed <= {run.criterion for run in on_base.runs if run.result}


def must_run_before_work(state: State) -> bool:
    """Return whether the commands have still to run on the base, to see whether the issue needs any change.

    They can show that only if every criterion has one.
    """
    if not state.run.options.commands_before_work or state.run.triage or state.current_base_commands:
        return False
    if state.tip.files or state.implementation.pending or state.implementation.implemented:
        return False
    if state.run.issue.criteria_are_partial and state.implementation.spec is None:
        return False
    return 0 < len(state.criteria) == len(evidence_commands(state))


def all_passed_before_work(state: State) -> bool:
    """Return whether every criterion's command passes on the base, and the change has still to be written."""
    on_base = state.current_base_commands
    if on_base is None or not on_base.before_work or state.implementation.implemented:
        return False
    passed = {run.criterion for run in on_base.runs if run.passed}
    return bool(passed) and passed == {criterion.id for criterion in state.criteria}


def command_findings(event: ev.EvidenceCommandsRun) -> tuple[Finding, ...]:
    """Return a finding for each command that failed on the head."""
    findings = []
    for run in event.runs:
        if run.failed and run.result:
            description = f"The evidence for {run.criterion}, `{run.command}`, {run.result.outcome}."
            findings.append(Finding("requirement_gap", description, run.result.output, "fix_now", (run.criterion,)))
    return tuple(findings)
