"""Which command is legal in which status: one table, `RULES`, which every command asks through `check`."""

from collections.abc import Collection
from typing import Literal

from msgspec.structs import replace

from sequantd.model.statuses import SUCCESSFUL
from sequantd.model.value import Value
from sequantd.workflow.agent_choice import agent_of_session
from sequantd.workflow.state import State


class Refusal(Value):
    """Why a whole request is not carried out, and the way out."""

    message: str
    remedy: str
    code: Literal["invalid", "failed"] = "invalid"


class Skip(Value):
    """The command leaves this issue alone, and goes on with the others."""

    note: str


Command = Literal[
    "adopt",
    "approve",
    "cancel",
    "clean",
    "enqueue",
    "enqueue --force",
    "import",
    "prompt",
    "prompt --type query",
    "reaction",  # the poller's
    "ready",
    "reject",
    "release",
    "resume",
    "retry",
    "take",
]

Condition = Literal[
    # `_conditions` reads these from the state.
    "about_to_start_afresh",
    "abandoned",
    "adopted",
    "has_no_error",
    "has_no_work",
    "live",
    "merged",
    "merged_here",
    "needs_retry",
    "not_awaiting_approval",
    "not_taken",
    "nothing_to_cancel",
    "stopped",
    "succeeded",
    "taken",
    "worked_on_here",
    # These depend on the request, so the command says whether they hold.
    "phases_given",
    "wants_missing_session",
    "wants_unsupported_session",
]

_TAKEN = Skip("{name} is taken, so nothing was done; `sequantctl release {argument}` gives it back")
_ALREADY = Skip("{name} is already {status}, so nothing was done; --force plans it again")
_NOT_STOPPED = Refusal("{name} has not stopped", "Wait for it to stop, or use `sequantctl cancel {argument}`.")
_ADOPTED = Refusal("{name} is an adopted {pull}", "Use `sequantctl retry {argument}`, or send it a `prompt`.")
_ENQUEUE_AGAIN = "To work on it again, {start_again}."

# For each command, the first condition that holds gives the answer. If none holds, the command is legal.
RULES: dict[Command, dict[Condition, Refusal | Skip]] = {
    "adopt": {
        "taken": _TAKEN,
        "live": Skip("{name} is already {status}, so nothing was done"),
    },
    "enqueue": {
        "adopted": _ADOPTED,
        "taken": _TAKEN,
        "live": _ALREADY,
        "succeeded": _ALREADY,
    },
    "enqueue --force": {
        "adopted": _ADOPTED,
        "taken": _TAKEN,
    },
    "retry": {
        "taken": _TAKEN,
        "merged_here": Skip("{name} is merged, so nothing was done"),
        "live": Skip("{name} has not stopped, so nothing was done"),
    },
    "ready": {
        "taken": _NOT_STOPPED,
        "live": _NOT_STOPPED,
        "has_no_work": Refusal(
            "{name} has no work to review", "Start it with `sequantctl retry {argument} --ready-gate`."
        ),
        "phases_given": Refusal(
            "ready has no --phases", "Use `sequantctl retry {argument} --ready-gate` with those --phases."
        ),
        "merged_here": Refusal("{name} is merged", _ENQUEUE_AGAIN),
    },
    "resume": {
        "has_no_error": Skip(""),
        "needs_retry": Skip("{name} needs `sequantctl retry {argument}`, not `resume`"),
    },
    "approve": {
        "not_awaiting_approval": Refusal("{name} is not waiting for approval", "See `sequantctl status {argument}`."),
    },
    "reject": {
        "not_awaiting_approval": Refusal(
            "{name} is not waiting for approval", "To stop a running issue, use `sequantctl cancel {argument}`."
        ),
    },
    "take": {
        "about_to_start_afresh": Refusal("{name} is about to start over", "Cancel it first, to keep the worktree."),
        "wants_unsupported_session": Refusal("{agent} has no session to open", "Take it without --agent."),
        "wants_missing_session": Refusal("no agent has worked on {name} yet", "Take it without --agent."),
        "merged": Refusal("{name} is merged", "What is left of its work is in {worktree}."),
    },
    "release": {
        "not_taken": Skip("{name} is not taken, so nothing was done"),
    },
    "prompt": {
        "merged": Refusal("{name} is merged", _ENQUEUE_AGAIN, "failed"),
        "abandoned": Refusal("{name} is abandoned", _ENQUEUE_AGAIN, "failed"),
    },
    "prompt --type query": {
        "stopped": Refusal(
            "{name} has stopped, so there is no agent to ask",
            "See `sequantctl logs {argument}`, or open its session with `sequantctl take {argument} --agent`.",
            "failed",
        ),
    },
    "cancel": {
        "nothing_to_cancel": Skip("{name} had already stopped"),
    },
    "clean": {
        "taken": Refusal("{name} is taken", "Release or cancel it first."),
        "live": Refusal("{name} has not stopped", "Cancel it first."),
    },
    "import": {
        "worked_on_here": Skip("{name} has been worked on here, so nothing was done"),
    },
    "reaction": {
        "merged_here": Refusal("{name} is merged", _ENQUEUE_AGAIN),
    },
}


def check(command: Command, state: State, also: Collection[Condition] = ()) -> Refusal | Skip | None:
    """Return why the command does not apply to the issue, or None if it is legal.

    `also` names the conditions that hold because of the request.
    """
    holds = _conditions(state)
    for condition, answer in RULES[command].items():
        if holds.get(condition) or condition in also:
            return _about(state, answer)
    return None


def _conditions(state: State) -> dict[Condition, bool]:
    taken = state.scheduling.taken
    imported = state.implementation.imported
    error = state.error
    return {
        "about_to_start_afresh": bool(state.workspace.to_discard),
        "abandoned": state.status == "abandoned",
        "adopted": state.run.target.adopted is not None,
        "has_no_error": error is None,
        "has_no_work": not state.tip.head and not imported,
        "live": state.live,
        "merged": state.status == "merged",
        "merged_here": state.status == "merged" and not imported,
        "needs_retry": error is not None and not error.resumable,
        "not_awaiting_approval": error is None or error.category != "approval",
        "not_taken": not taken,
        "nothing_to_cancel": not state.live and not taken,
        "stopped": not state.live,
        "succeeded": state.status in SUCCESSFUL,
        "taken": taken,
        "worked_on_here": not imported or taken or state.publication.closed is not None,
    }


def _about(state: State, answer: Refusal | Skip) -> Refusal | Skip:
    """Fill in the placeholders of an answer from the table."""
    argument = state.ref.shell_argument
    pull = state.run.target.forge.pull
    values = {
        "name": state.ref.short_name,
        "argument": argument,
        "pull": pull,
        "status": state.status.replace("_", " "),
        "agent": agent_of_session(state),
        "worktree": state.workspace.path,
        "start_again": f"use `sequantctl enqueue {argument} --force`",
    }
    if state.run.target.adopted:
        values["start_again"] = f"reopen it, or adopt a new {pull}"
    if state.status == "not_started":
        values["status"] = "queued"
    if isinstance(answer, Skip):
        return Skip(answer.note.format_map(values))
    return replace(answer, message=answer.message.format_map(values), remedy=answer.remedy.format_map(values))
