"""Issues as JSON, as outcomes, and in detail."""

import textwrap

from sequantctl.render.console import count, moment, shorten, show, show_json
from sequantd.protocol import CheckView, IssuesReply, IssueView
from sequantd.text import one_line
from sequantd.workflow.names import name_beside, short_name

OUTPUT_LINES = 15
CRITERION_SIGNS = {"met": "✓", "not_met": "✗", "pending": "·"}
PHASE_SIGNS = {"pending": "·", "in_progress": "●", "completed": "✓", "failed": "✗", "skipped": "-"}


def print_json(reply: IssuesReply) -> None:
    show_json({"issues": reply.issues, "paused": reply.daemon.paused, "daemon": reply.daemon, "notes": reply.notes})


def words(view: IssueView) -> str:
    return "queued" if view.status == "not_started" else view.status.replace("_", " ")


def roadmap(view: IssueView) -> str:
    signs = PHASE_SIGNS | ({"in_progress": "‖"} if view.wait else {})
    return " ".join(f"{phase.name} {signs[phase.status]}" for phase in view.phases)


def next_action(view: IssueView) -> str:
    return f"{view.next}, resumes {moment(view.wait.until)}" if view.wait and view.wait.until else view.next


def after(view: IssueView) -> str:
    names = dict.fromkeys(name_beside(edge.ref, view.ref) for edge in view.waits_for)
    return f" (after {one_line(', '.join(names))})" if names else ""


def cost(view: IssueView) -> str:
    """A `+` says that an attempt ended before it reported its cost."""
    return f"${view.cost_usd:.2f}{'+' if view.unknown_cost_attempts else ''}"


def print_outcomes(reply: IssuesReply) -> None:
    for view in reply.issues:
        show(f"{short_name(view.ref)} {words(view)}: {one_line(view.title)}")
        _rows(
            ("gate", _gate(view)), *_trouble(view), ("PR", view.pr.url if view.pr else ""), ("next", next_action(view))
        )


def print_details(view: IssueView) -> None:
    show(f"{short_name(view.ref)} {words(view)}: {one_line(view.title)}")
    _rows(
        ("phases", roadmap(view)),
        ("models", _models(view)),
        ("criteria", "\n".join(f"{CRITERION_SIGNS[c.status]} {c.id} {one_line(c.description)}" for c in view.criteria)),
        ("checks", "\n".join(map(_check, view.checks))),
        ("verdict", view.verdict or ""),
        ("findings", "\n".join(f"- {one_line(finding.description)}" for finding in view.findings)),
        ("gate", _gate(view)),
        *_trouble(view),
        ("branch", _branch(view)),
        ("worktree", shorten(view.worktree or "") + (f", in slot {view.slot}" if view.worktree and view.slot else "")),
        ("backups", "\n".join(view.backups)),
        ("PR", view.pr.url if view.pr else ""),
        ("CI", (view.ci or "").replace("_", " ")),
        ("cost", cost(view) if view.started or view.cost_usd else ""),
        ("next", next_action(view)),
    )


def print_plan(view: IssueView) -> None:
    show(f"{short_name(view.ref)} would be queued: {one_line(view.title)}{after(view)}")
    _rows(
        ("phases", ", ".join(phase.name for phase in view.phases) + ", and what spec adds" * (not view.plan_source)),
        ("agent", view.agent + (f", with the MCP servers {', '.join(view.mcp)}" if view.mcp else "")),
        ("models", _models(view) or "the agent's default"),
        ("criteria", "\n".join(f"{c.id} {one_line(c.description)}" for c in view.criteria)),
        ("checks", "\n".join(one_line(check.command) for check in view.checks)),
        ("branch", _branch(view)),
    )


def _branch(view: IssueView) -> str:
    start = f"the work on {short_name(view.follows)}" if view.follows else view.base or "the default branch"
    return f"{view.branch}, from {start}"


def _models(view: IssueView) -> str:
    phases: dict[str, list[str]] = {}
    for each in view.models:
        role = f" ({each.requested})" if each.requested != each.model else ""
        effort = f", {each.effort} effort" if each.effort else ""
        phases.setdefault(f"{each.model or 'the default'}{role}{effort}", []).append(each.phase)
    return "\n".join(f"{', '.join(names)}: {one_line(choice)}" for choice, names in phases.items())


def _gate(view: IssueView) -> str:
    if (gate := view.gate) is None:
        return ""
    head = f"{gate.reason} under {gate.policy}; {count(gate.passes, 'review')}, {gate.tokens:,} tokens"
    gaps = (("fixed", gate.fixed), ("left", gate.remaining))
    return "\n".join([head, *(f"{word}: {one_line(each.description)}" for word, found in gaps for each in found)])


def _check(check: CheckView) -> str:
    where = f", see {shorten(check.output_file)}" if check.output_file and check.outcome != "passed" else ""
    return f"{one_line(check.command)}: {check.outcome}{where}"


def _trouble(view: IssueView) -> list[tuple[str, str]]:
    rows = [("verify", "\n".join(view.reservations))]
    if error := view.error:
        rows.append(("why", f"{error.message} ({error.category})" if "\n" not in error.message else error.message))
        rows.append(("resets", moment(error.resume_at) if error.resume_at else ""))
        is_plan, end = error.category == "approval", error.output.splitlines()[-OUTPUT_LINES:]
        rows.append(("plan", error.output) if is_plan else ("output", "\n".join(end)))
    return rows


def _rows(*rows: tuple[str, str]) -> None:
    for label, text in rows:
        if text:
            show(f"  {label:9}" + textwrap.indent(text, " " * 11)[11:])
