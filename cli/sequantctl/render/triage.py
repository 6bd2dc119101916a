"""Triage's result: the table, what goes with each action, and the commands that queue what can proceed."""

from collections.abc import Iterator

from msgspec.structs import replace

from sequantctl.render.console import styled
from sequantctl.render.cost import dollars
from sequantctl.render.flags import as_typed
from sequantctl.render.layout import GAP, columns, hanging, wrap
from sequantd import protocol as p
from sequantd.model.forge_words import ForgeWords
from sequantd.model.options import Flags
from sequantd.model.triage import Collision, Enqueue, Recommendation
from sequantd.text import one_line

STYLES = {"PROCEED": "green", "REWRITE": "yellow", "CLARIFY": "yellow", None: "red"}
MAX_FILES = 8
MAX_REASON_LINES = 4
NARROWEST_REASON = 30


def triage_lines(result: p.TriageResult, width: int, *, queued: bool) -> list[str]:
    """Return the result as lines. `queued` says that the commands have been run."""
    if not result.issues:
        return ["There is no issue to triage."]
    lines = _table(result.issues, width)
    for each in result.issues:
        details = [line for text in _details(each, result.forge) for line in wrap(f"  {text}", width)]
        if details:
            lines += ["", styled(one_line(f"{each.ref.short_name} {each.title}", width), "bold"), *details]
    if result.commands:
        lines += ["", "Queued with:" if queued and not result.errors else "To queue what can proceed:"]
        lines += [f"  {_command(command, result.flags)}" for command in result.commands]
    cost = dollars(result.cost_usd, result.unknown_costs)
    return [*lines, "", f"Triaged on {result.base} at {result.commit[:7]}. Cost: {cost}."]


def _table(issues: tuple[Recommendation, ...], width: int) -> list[str]:
    rows = [["ISSUE", "ACTION", "SIZE", "PLAN"]]
    for each in issues:
        action = styled(each.action or "FAILED", STYLES.get(each.action))
        rows.append([one_line(each.ref.short_name, 30), action, each.size or "", _plan(each)])
    heading, *starts = (line + GAP for line in columns(rows))
    room = max(width - len(heading), NARROWEST_REASON)
    lines = [f"{heading}REASON"]
    for start, each in zip(starts, issues, strict=True):
        lines += hanging(start, wrap(one_line(each.reason, 1000), room, MAX_REASON_LINES))
    return lines


def _plan(each: Recommendation) -> str:
    if each.split:
        return f"split in {len(each.split)}"
    if each.merge_target:
        return f"into {each.merge_target.short_name}"
    return ",".join(each.phases)


def _details(each: Recommendation, forge: ForgeWords) -> Iterator[str]:
    if each.action is None and each.run:
        yield f"See: sequantctl logs {each.run.shell_name}"
    if each.need:
        yield f"Needs: {one_line(each.need, 2000)}"
    if each.resume_after:
        yield f"Resume after: {one_line(each.resume_after)}"
    if each.phases and each.files:
        yield f"Files: {_some(each.files)}"
    for number, part in enumerate(each.split, start=1):
        yield f"Part {number}: {one_line(part.title)} — {one_line(part.description, 1000)}"
    yield from _collisions(each.collisions, forge)
    for warning in each.warnings:
        yield f"Warning: {one_line(warning, 1000)}"
    if each.command:
        purpose = "To start over" if each.action == "REWRITE" else "To clean up"
        yield f"{purpose}: {each.command}"
    if each.comment:
        yield f"Posted: {each.comment}"


def _collisions(collisions: tuple[Collision, ...], forge: ForgeWords) -> Iterator[str]:
    """Yield a line for each set of shared files."""
    names: dict[tuple[str, ...], list[str]] = {}
    for collision in collisions:
        name = collision.ref.short_name
        if collision.kind == "pull":
            name = f"{forge.pull_abbreviation} {name}"
        elif collision.kind == "run":
            name = f"the run of {name}"
        names.setdefault(collision.files, []).append(name)
    for files, others in names.items():
        yield f"Collides in {_some(files)} with {', '.join(others)}"


def _some(files: tuple[str, ...]) -> str:
    listed = ", ".join(files[:MAX_FILES])
    if len(files) > MAX_FILES:
        return f"{listed} and {len(files) - MAX_FILES} more"
    return listed


def _command(command: Enqueue, flags: Flags) -> str:
    words = ["sequantctl enqueue", *(ref.shell_argument for ref in command.arguments)]
    if command.link:
        words.append(f"--{command.link}")
    words += as_typed(replace(flags, phases=command.phases or flags.phases))
    if command.on:
        words.append(f" # builds on {one_line(command.on.short_name)}, and leaves that as it is")
    return " ".join(words)
