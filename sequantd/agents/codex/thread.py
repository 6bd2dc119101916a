"""Starts or resumes a session's thread, and finds out what its model can do and what it costs."""

from dataclasses import dataclass
from typing import get_args

from sequantd.agents.driver import Job, Observer, SessionLost
from sequantd.agents.json_rpc import Connection, Json, RpcError
from sequantd.agents.session_directories import SessionDirectory
from sequantd.errors import StepError
from sequantd.model.options import Effort, Price

ASK_ABOUT_EVERYTHING = "untrusted"  # Codex's name for that approval policy
NO_THREAD = "no rollout found"


@dataclass(frozen=True)
class Thread:
    """An open thread."""

    id: str  # Codex's choice
    model: str
    effort: Effort | None
    price: Price | None


async def open_thread(
    codex: Connection, job: Job, session: SessionDirectory, provider: str, observer: Observer
) -> Thread:
    """Return the job's thread. Raises `SessionLost`, or `StepError` if the job's budget could not be kept."""
    settings = {
        "cwd": str(job.worktree),
        "model": job.model,
        "modelProvider": provider,
        "approvalPolicy": ASK_ABOUT_EVERYTHING,
        "developerInstructions": job.standing or None,
        "config": {"skills.config": await _skills_turned_off(codex, job)},
    }
    if job.resume:
        opened = await _resume(codex, settings | {"threadId": session.agents_id(), "excludeTurns": True})
    else:
        opened = await codex.request("thread/start", settings)
        session.save_agents_id(opened["thread"]["id"])

    assert job.agent_settings
    model = opened["model"]
    price = job.agent_settings.prices.get(model)
    if job.max_cost is not None and price is None:
        message = f"The budget cannot be kept, since Codex reports no cost and {model} has no price."
        raise StepError("environment", message, f'Add "{model}" to run.codex.prices')

    effort = None
    if job.effort:
        effort = await _supported_effort(codex, model, job.effort)
        if effort is None:
            observer.ignores_effort()
        elif effort != job.effort:
            observer.progress(f"{model} has no effort {job.effort}, and gets {effort}")
    return Thread(opened["thread"]["id"], model, effort, price)


async def _resume(codex: Connection, request: Json) -> Json:
    try:
        return await codex.request("thread/resume", request)
    except RpcError as error:
        if NO_THREAD in error.message:
            raise SessionLost from error
        raise


async def _skills_turned_off(codex: Connection, job: Job) -> list[Json]:
    """Return a setting for each skill. A `$name` in a prompt would load the worktree's, trusted or not."""
    listed = await codex.request("skills/list", {"cwds": [str(job.worktree)]})
    return [{"path": skill["path"], "enabled": False} for place in listed["data"] for skill in place["skills"]]


async def _supported_effort(codex: Connection, model: str, wanted: Effort) -> Effort | None:
    """Return the effort that is wanted, or the next lower one if the model is known not to have it."""
    listed = await codex.request("model/list", {"includeHidden": True})
    known = next((each for each in listed["data"] if each["model"] == model), None)
    if known is None:
        return wanted
    supported = {each["reasoningEffort"] for each in known["supportedReasoningEfforts"]}
    levels: tuple[Effort, ...] = get_args(Effort)
    up_to_wanted = levels[: levels.index(wanted) + 1]
    return next((level for level in reversed(up_to_wanted) if level in supported), None)
