"""The routes that the page reads from."""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from sequantctl.async_connection import ask, call, follow
from sequantctl.connection import Client, NoDaemon
from sequantctl.dashboard.actions import offered_actions
from sequantctl.dashboard.diffs import parse_diff
from sequantctl.dashboard.markdown import markdown_tree
from sequantctl.dashboard.responses import READ_SECONDS, json_response
from sequantctl.dashboard.text import output_with_failure, visible
from sequantctl.render import daemon
from sequantctl.render.board import display_names
from sequantctl.render.console import short_path
from sequantctl.render.events import BOOKKEEPING, describe
from sequantctl.render.issue_status import STATUS_GROUPS
from sequantd import protocol as p
from sequantd.model import codec

PING_SECONDS = 4
FIRST_EVENTS = 150
EVENTS_OF_AN_ISSUE = 100


async def ping(_: Request) -> Response:
    return json_response(await ask(p.PingRequest(protocol=p.PROTOCOL), p.DaemonReply, PING_SECONDS))


async def status(_: Request) -> Response:
    reply = await ask(p.StatusRequest(protocol=p.PROTOCOL), p.IssuesReply, READ_SECONDS)
    groups = [
        {"name": group.name, "colour": group.colour, "statuses": group.statuses, "share": group.share}
        for group in STATUS_GROUPS
    ]
    return json_response(
        {
            "issues": reply.issues,
            "names": display_names(reply.issues),
            "groups": groups,
            "notes": daemon.notes(reply.daemon),
            "usage": daemon.usage(reply.daemon),
            "hidden": reply.hidden,
            "seq": reply.seq,
            "checkouts": [{"path": path, "name": short_path(path)} for path in _checkouts(reply.issues)],
        }
    )


def _checkouts(views: Iterable[p.IssueView]) -> list[str]:
    """Return the clones that an issue can be queued from: the one that this runs in, and those of the issues."""
    here = Path().absolute()
    around_here = [directory for directory in (here, *here.parents) if (directory / ".git").exists()]
    of_issues = sorted({Path(view.checkout) for view in views if view.checkout})
    return [str(path) for path in dict.fromkeys([*around_here[:1], *of_issues]) if path.is_dir()]


async def stats(_: Request) -> Response:
    reply = await ask(p.StatsRequest(protocol=p.PROTOCOL), p.StatsReply, READ_SECONDS)
    return json_response(reply.stats)


async def timeline(request: Request) -> Response:
    """Reply as to the socket's `logs`. The page does not use this route, but 0.2 has released it."""
    logs = p.LogsRequest((request.query_params.get("ref", ""),), protocol=p.PROTOCOL)
    return json_response(await ask(logs, p.LogsReply, READ_SECONDS))


async def issue(request: Request) -> Response:
    """Reply with all that the page shows of one issue, except its diff."""
    ref = request.query_params.get("ref", "")
    return json_response(await call(lambda client: _read_issue(client, ref), READ_SECONDS))


def _read_issue(client: Client, ref: str) -> dict[str, object]:
    details = client.ask(p.DetailsRequest(ref, protocol=p.PROTOCOL), p.DetailsReply)
    runs = client.ask(p.LogsRequest((ref,), protocol=p.PROTOCOL), p.LogsReply).runs
    latest = client.events(p.TailRequest((ref,), last=EVENTS_OF_AN_ISSUE, protocol=p.PROTOCOL), restart_seconds=0)
    return {
        "issue": _with_visible_text(details.issue),
        "actions": offered_actions(details),
        "error_output": _error_output(details),
        "plan": markdown_tree(details.plan),
        "plan_source": visible(details.plan),
        "commit": details.commit,
        "title": visible(details.title),
        "description": markdown_tree(details.description),
        "review": visible(details.review),
        "checks": [_command_json(check) for check in details.checks],
        "ci_jobs": [msgspec.to_builtins(job) | {"output": output_with_failure(job.output)} for job in details.ci_jobs],
        "runs": [msgspec.structs.asdict(run) | {"steps": list(map(_step_json, run.steps))} for run in runs],
        "events": _events_json(latest),
    }


def _with_visible_text(view: p.IssueView) -> p.IssueView:
    """Spell out invisible characters in what an approval covers besides the plan, and in the findings."""
    criteria = tuple(replace(each, description=visible(each.description)) for each in view.criteria)
    findings = tuple(replace(each, description=visible(each.description)) for each in view.findings)
    return replace(view, criteria=criteria, findings=findings)


def _error_output(details: p.DetailsReply) -> dict[str, object] | None:
    """Return the output that comes with the issue's error, unless the page shows it as a plan or with its check."""
    error = details.issue.error
    if error is None or error.category == "approval":
        return None
    is_about_the_checks = error.category in ("checks", "max_iterations")
    if is_about_the_checks and any(check.outcome.startswith(("failed", "timed out")) for check in details.checks):
        return None
    return output_with_failure(error.output)


def _command_json(command: p.CommandOutput) -> dict[str, object]:
    return {
        "command": command.command,
        "outcome": command.outcome,
        "output": output_with_failure(command.output),
        "file": short_path(command.file),
    }


def _step_json(step: p.StepView) -> dict[str, object]:
    outputs = {"output": output_with_failure(step.output), "failures": list(map(_command_json, step.failures))}
    return msgspec.structs.asdict(step) | outputs


async def diff(request: Request) -> Response:
    """Reply with the files that a commit changes. The daemon refuses unless it is the branch's head."""
    ref = request.query_params.get("ref", "")
    commit = request.query_params.get("commit", "")
    reply = await ask(p.DiffRequest(ref, commit=commit, protocol=p.PROTOCOL), p.DiffReply, READ_SECONDS)
    files = await anyio.to_thread.run_sync(parse_diff, reply.patch.decode(errors="replace"))
    return json_response({"ref": ref, "commit": commit, "files": files})


async def events(request: Request) -> Response:
    """Stream the log as server-sent events. The browser reconnects by itself, and says where it was."""
    last = request.headers.get("last-event-id") or request.query_params.get("after", "")
    after = None
    if re.fullmatch(r"[0-9]{1,17}", last):
        after = int(last)

    async def stream() -> AsyncIterator[bytes]:
        yield b"retry: 1000\n\n"
        with suppress(NoDaemon):
            tail = p.TailRequest(last=FIRST_EVENTS, after=after, follow=True, protocol=p.PROTOCOL)
            async with aclosing(follow(tail)) as replies:
                async for reply in replies:
                    yield b"id: %d\ndata: %b\n\n" % (reply.seq, codec.encode(_events_json(reply.events)))

    return StreamingResponse(stream(), media_type="text/event-stream")


def _events_json(views: Iterable[p.EventView]) -> list[dict[str, object]]:
    return [_event_json(event) for event in views if event.type not in BOOKKEEPING]


def _event_json(event: p.EventView) -> dict[str, object]:
    name, text, colour = describe(event)
    about = {"seq": event.seq, "time": event.time, "ref": event.ref, "type": event.type}
    return about | {"name": name, "text": text, "colour": colour}
