"""Issues as JSON, as outcomes, and in detail."""

from sequantctl.render.console import count, draw, moment, paint, shorten, show, show_json
from sequantctl.render.issue_status import cost, group_of, next_action, roadmap, words
from sequantctl.render.layout import command_apart, hanging, width_of, wrap
from sequantd.protocol import CheckView, CriterionView, IssuesReply, IssueView
from sequantd.text import one_line

OUTPUT_LINES = 15
CRITERION_SIGNS = {"met": "✓", "not_met": "✗", "pending": "·"}


def print_json(reply: IssuesReply) -> None:
    show_json({"issues": reply.issues, "paused": reply.daemon.paused, "daemon": reply.daemon, "notes": reply.notes})


def after(view: IssueView) -> str:
    names = dict.fromkeys(edge.ref.name_beside(view.ref) for edge in view.waits_for)
    return f" (after {one_line(', '.join(names))})" if names else ""


def print_outcomes(reply: IssuesReply) -> None:
    for view in reply.issues:
        pr = view.pr.url if view.pr else ""
        draw([*headline(view), *rows(("gate", _gate(view)), *trouble(view), ("PR", pr), ("next", next_action(view)))])


def headline(view: IssueView) -> list[str]:
    name, status = one_line(view.ref.short_name), words(view)
    first, *rest = wrap(f"{name} {status}: {one_line(view.title)}", width_of())
    return [
        first.replace(f"{name} {status}", f"{paint(name, 'bold')} {paint(status, group_of(view).colour)}", 1),
        *rest,
    ]


def details(view: IssueView) -> list[str]:
    return headline(view) + rows(
        ("phases", roadmap(view)),
        ("models", _models(view)),
        ("criteria", "\n".join(map(_criterion, view.criteria))),
        ("checks", "\n".join(map(_check, view.checks))),
        ("verdict", view.verdict or ""),
        ("findings", "\n".join(f"- {one_line(finding.description)}" for finding in view.findings)),
        ("gate", _gate(view)),
        *trouble(view),
        ("unread", "\n".join(f"- {one_line(text)}" for text in view.unread)),
        ("branch", _branch(view)),
        ("worktree", shorten(view.worktree or "") + (f", in slot {view.slot}" if view.worktree and view.slot else "")),
        ("backups", "\n".join(view.backups)),
        ("PR", view.pr.url if view.pr else ""),
        ("CI", (view.ci or "").replace("_", " ")),
        ("cost", cost(view) if view.started or view.cost_usd else ""),
        ("next", next_action(view)),
    )


def print_plan(view: IssueView) -> None:
    show(f"{view.ref.short_name} would be queued: {one_line(view.title)}{after(view)}")
    lines = rows(
        ("phases", ", ".join(phase.name for phase in view.phases) + ", and what spec adds" * (not view.plan_source)),
        ("agent", view.agent + (f", with the MCP servers {', '.join(view.mcp)}" if view.mcp else "")),
        ("models", _models(view) or "the agent's default"),
        ("criteria", "\n".join(f"{c.id} {one_line(c.description)}" for c in view.criteria)),
        ("checks", "\n".join(one_line(check.command) for check in view.checks)),
        ("branch", _branch(view)),
    )
    draw(lines)


def _branch(view: IssueView) -> str:
    start = f"the work on {view.follows.short_name}" if view.follows else view.base or "the default branch"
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


def trouble(view: IssueView) -> list[tuple[str, str]]:
    found = [("verify", "\n".join(view.reservations))]
    if error := view.error:
        found.append(("why", f"{error.message} ({error.category})" if "\n" not in error.message else error.message))
        found.append(("resets", moment(error.resume_at) if error.resume_at else ""))
        is_plan, end = error.category == "approval", error.output.splitlines()[-OUTPUT_LINES:]
        found.append(("plan", error.output) if is_plan else ("output", "\n".join(end)))
    return found


def _criterion(criterion: CriterionView) -> str:
    evidence = f"\n    {one_line(criterion.evidence)}" if criterion.evidence else ""
    return f"{CRITERION_SIGNS[criterion.status]} {criterion.id} {one_line(criterion.description)}{evidence}"


def rows(*labelled: tuple[str, str]) -> list[str]:
    lines, room = [], width_of() - 11
    for label, text in labelled:
        wrapped = wrap(command_apart(text, room) if label == "next" else text, room) if text else []
        lines += hanging(paint(f"  {label:9}", "dim"), wrapped)
    return lines
