"""Single issues: as JSON, as the outcome of a run, as a dry run, and in detail."""

from collections.abc import Iterable

from sequantctl.render.agents import agents_text, assigned
from sequantctl.render.console import counted, draw, format_time, print_json, print_stdout, short_path, styled
from sequantctl.render.hosts import refused_hosts
from sequantctl.render.issue_status import cost_if_started, cost_text, group_of, next_action, phases_text, status_text
from sequantctl.render.layout import hanging, width_of, wrap, wrap_advice
from sequantd.model.evidence import EvidenceLine
from sequantd.protocol import CheckView, CriterionView, IssuesReply, IssueView
from sequantd.text import one_line

OUTPUT_LINES = 15  # from the end of a failed command's output
LABEL_WIDTH = 11
CRITERION_SIGNS = {"met": "✓", "not_met": "✗", "pending": "·"}
CHECK_SIGNS = {"passed": "✓", "pending": "·"}  # every other outcome is a failure
EVIDENCE_SIGNS = {"passed": "✓", "failed": "✗", "warning": "!", "note": "·"}
EXPECTATION_LINES = 3  # of a base's test that fails on the new source


def print_issues_json(reply: IssuesReply) -> None:
    print_json({"issues": reply.issues, "paused": reply.daemon.paused, "daemon": reply.daemon, "notes": reply.notes})


def print_outcomes(reply: IssuesReply) -> None:
    """Print how each issue's run ended, and what to do next."""
    for view in reply.issues:
        lines = headline(view)
        lines += field("gate", _ready_gate(view))
        lines += problem_fields(view)
        lines += pr_field(view)
        lines += next_field(view)
        draw(lines)


def details(view: IssueView) -> list[str]:
    """Return the lines of `status ISSUE`."""
    return [
        *headline(view),
        *field("phases", phases_text(view)),
        *field("agents", agents_text(view)),
        *field("models", _models(view)),
        *field("criteria", "\n".join(map(_criterion, view.criteria))),
        *field("look at", "\n".join(map(_warning, view.read_first))),
        *field("evidence", "\n".join(map(_evidence, view.evidence))),
        *field("checks", "\n".join(map(_check, view.checks))),
        *field("verdict", view.verdict or ""),
        *field("findings", _bullets(finding.description for finding in view.findings)),
        *field("gate", _ready_gate(view)),
        *problem_fields(view),
        *field("network", refused_hosts(view.refused_hosts)),
        *field("unread", _bullets(view.unread)),
        *field("branch", _branch(view)),
        *field("worktree", _worktree(view)),
        *field("backups", "\n".join(view.backups)),
        *pr_field(view),
        *field("CI", (view.ci or "").replace("_", " ")),
        *field("note", _duplicates(view)),
        *field("refused", _bullets(view.forge_refusals)),
        *field("left out", _bullets(view.left_out)),
        *field("cost", _cost(view)),
        *next_field(view),
    ]


def print_dry_run(view: IssueView) -> None:
    """Print what would be queued."""
    phases = ", ".join(phase.name for phase in view.phases)
    if not view.plan_source:
        phases += ", and what spec adds"
    agent = assigned(view)
    if view.mcp:
        agent += f", with the MCP servers {', '.join(view.mcp)}"
    lines = [
        *field("phases", phases),
        *field("agent", agent),
        *field("models", _models(view) or "the agent's default"),
        *field("criteria", "\n".join(f"{each.id} {one_line(each.description)}" for each in view.criteria)),
        *field("checks", "\n".join(one_line(check.command) for check in view.checks)),
        *field("branch", _branch(view)),
    ]
    print_stdout(f"{view.ref.short_name} would be queued: {title_and_dependencies(view)}")
    draw(lines)


def title_and_dependencies(view: IssueView) -> str:
    """Return a text such as `Add login (after #12, #13)`."""
    names = dict.fromkeys(dependency.ref.name_beside(view.ref) for dependency in view.waits_for)
    if not names:
        return one_line(view.title)
    return f"{one_line(view.title)} (after {one_line(', '.join(names))})"


def headline(view: IssueView) -> list[str]:
    """Return the issue's name, status and title, wrapped."""
    name = one_line(view.ref.short_name)
    status = status_text(view.status)
    start = f"{name} {status}"
    lines = wrap(f"{start}: {one_line(view.title)}", width_of())
    if lines[0].startswith(start):  # a long name may have been wrapped
        styled_start = f"{styled(name, 'bold')} {styled(status, group_of(view).colour)}"
        lines[0] = styled_start + lines[0].removeprefix(start)
    return lines


def field(label: str, text: str) -> list[str]:
    """Return the text wrapped beside its label, or no lines if it is empty."""
    if not text:
        return []
    return _beside_label(label, wrap(text, width_of() - LABEL_WIDTH))


def next_field(view: IssueView) -> list[str]:
    label = "now" if view.status == "in_progress" else "next"
    return _beside_label(label, wrap_advice(next_action(view), width_of() - LABEL_WIDTH))


def pr_field(view: IssueView) -> list[str]:
    if view.pr is None:
        return []
    return field(view.forge.pull_abbreviation, view.pr.url)


def problem_fields(view: IssueView) -> list[str]:
    """Return what the user has to verify, and why the issue stopped."""
    lines = field("verify", "\n".join(view.reservations))
    error = view.error
    if error is None:
        return lines
    first_line, newline, rest = error.message.partition("\n")
    if first_line.endswith(":"):  # a list follows
        lines += field("why", f"{first_line[:-1]} ({error.category}):{newline}{rest}")
    else:
        lines += field("why", f"{first_line} ({error.category}){newline}{rest}")
    if error.resume_at:
        lines += field("resets", format_time(error.resume_at))
    if view.approval:
        subject = f"{view.approval.subject} {view.approval.id[:12]}"
        lines += field("decide", f"on {subject}: approve it, ask for changes with `prompt`, or `reject` it")
    if error.category == "approval":
        return lines + field("plan", error.output)
    return lines + output_field(error.output)


def output_field(output: str) -> list[str]:
    """Return the end of a command's output."""
    return field("output", "\n".join(output.splitlines()[-OUTPUT_LINES:]))


def _beside_label(label: str, lines: list[str]) -> list[str]:
    return hanging(styled(f"  {label}".ljust(LABEL_WIDTH), "dim"), lines)


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {one_line(text)}" for text in texts)


def _duplicates(view: IssueView) -> str:
    if view.error and view.error.category == "duplicate":
        return ""  # the error names them
    return _bullets(f"this may be a duplicate of {each.describe(view.forge)}" for each in view.duplicates)


def _branch(view: IssueView) -> str:
    if view.follows:
        return f"{view.branch}, from the work on {view.follows.short_name}"
    return f"{view.branch}, from {view.base or 'the default branch'}"


def _worktree(view: IssueView) -> str:
    if not view.worktree:
        return ""
    if view.slot:
        return f"{short_path(view.worktree)}, in slot {view.slot}"
    return short_path(view.worktree)


def _cost(view: IssueView) -> str:
    if view.max_cost_usd is None:
        return cost_if_started(view)
    return f"{cost_text(view)} of ${view.max_cost_usd:,.2f}"


def _models(view: IssueView) -> str:
    """Return a line for each choice of model and effort, with the phases that use it."""
    phases_by_choice: dict[str, list[str]] = {}
    for each in view.models:
        choice = each.model or "the default"
        if each.requested != each.model:
            choice += f" ({each.requested})"
        if each.effort:
            choice += f", {each.effort} effort"
        phases_by_choice.setdefault(choice, []).append(each.phase)
    return "\n".join(f"{', '.join(phases)}: {one_line(choice)}" for choice, phases in phases_by_choice.items())


def _ready_gate(view: IssueView) -> str:
    gate = view.gate
    if gate is None:
        return ""
    lines = [f"{gate.reason} under {gate.policy}; {counted(gate.passes, 'review')}, {gate.tokens:,} tokens"]
    lines += [f"fixed: {one_line(finding.description)}" for finding in gate.fixed]
    lines += [f"left: {one_line(finding.description)}" for finding in gate.remaining]
    return "\n".join(lines)


def _evidence(line: EvidenceLine) -> str:
    return f"{EVIDENCE_SIGNS[line.outcome]} {one_line(line.text)}"


def _warning(line: EvidenceLine) -> str:
    """Return a line of evidence with what it is about, and for a test of the base with what that expected."""
    lines = [_evidence(line)]
    for item in line.about.items:
        lines.append(f"    {one_line(item.name)}  {one_line(item.note)}".rstrip())
        if line.kind == "base_tests":
            lines += [f"      {one_line(text)}" for text in item.detail.splitlines()[:EXPECTATION_LINES]]
    if line.about.count > len(line.about.items):
        lines.append(f"    and {line.about.count - len(line.about.items):,} more")
    return "\n".join(lines)


def _check(check: CheckView) -> str:
    sign = CHECK_SIGNS.get(check.outcome, "✗")
    text = f"{sign} {one_line(check.command)}: {check.outcome}"
    if check.output_file and check.outcome != "passed":
        text += f", see {short_path(check.output_file)}"
    return text


def _criterion(criterion: CriterionView) -> str:
    text = f"{CRITERION_SIGNS[criterion.status]} {criterion.id} {one_line(criterion.description)}"
    if criterion.proposed:
        text += " (proposed)"
    if criterion.evidence:
        text += f"\n    {one_line(criterion.evidence)}"
    return text
