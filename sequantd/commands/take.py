"""`take`: stop the work on an issue, and hand its worktree to a person."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.refusals import raise_if_refused
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, issues_reply
from sequantd.engine.context import Context
from sequantd.engine.reports import with_reports_directory
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.options import Options
from sequantd.model.refs import IssueRef
from sequantd.scheduler.schedule import free_slot, slots_in_use
from sequantd.workflow import command_rules
from sequantd.workflow.agent_choice import Session, agent_of_session, sessions_to_open
from sequantd.workflow.state import BY_HAND, State


async def take(request: p.TakeRequest, daemon: Daemon, send: Send) -> None:
    """Reply, once the agent and the services have stopped, with what the client needs to open a shell or a session."""
    runtime = daemon.runtime
    log = daemon.log
    ref = await daemon.projects.one(request.issue, request.cwd)
    state = _with_worktree(log, ref)
    if state.publication.cleanup == "begun":
        raise no_worktree(state)
    raise_if_refused(command_rules.check("take", state, _session_conditions(request, state)))
    Context(runtime, state).environment(BY_HAND)  # so that nothing is stopped for a shell that cannot open

    if not state.scheduling.taken:
        log.append(ref, ev.IssueTaken(_slot_for(runtime, state)))
    await until_handed_over(log, ref)
    if not log.known(ref).scheduling.taken:
        raise UserError(f"{ref.short_name} was released or cancelled meanwhile", "Take it again.", "failed")

    async with runtime.lock(ref):
        state = _with_worktree(log, ref)  # `clean` may have removed it
        ctx = Context(runtime, state)
        await ctx.leave_worktree()

    environment = ctx.environment(BY_HAND)
    if state.run.options.checks:
        environment = with_reports_directory(environment, runtime.paths.reports(ref))
    variables = {**runtime.environments.base, **environment.variables}
    agent_command: list[str] = []
    agent_variables: dict[str, str] = {}
    agent_name = agent_of_session(state)
    session = _session(state)
    if request.agent and session:
        agent_name = session.agent
        driver = runtime.drivers[agent_name]
        agent_command, agent_variables = await driver.attach(
            session.id, ctx.worktree, _options_with(log, ref, agent_name)
        )
        variables.update(agent_variables)
    service_commands = tuple(service.up for service in state.run.options.services)
    issues = issues_reply(daemon, log.views([ref]), [ref])
    await send(
        p.TakenReply(
            issues,
            variables,
            environment.wrapper,
            service_commands,
            agent=tuple(agent_command),
            agent_name=agent_name,
            agent_variables=tuple(agent_variables),
        )
    )


async def until_handed_over(log: Log, ref: IssueRef) -> None:
    """Wait until a taken issue's actor has stopped, or the issue is no longer taken."""
    await log.until(ref, lambda state: not (state.needs_actor and state.scheduling.taken))


def no_worktree(state: State) -> UserError:
    remedy = f"`sequantctl retry {state.ref.shell_argument}` makes it again."
    if state.live:
        remedy = "It gets one when it starts."
    return UserError(f"{state.ref.short_name} has no worktree", remedy, "failed")


def _with_worktree(log: Log, ref: IssueRef) -> State:
    """Return the issue's state, if it has a worktree."""
    state = log.known(ref)
    path = state.workspace.path
    if not path or not Path(path).is_dir() or state.workspace.to_discard == "begun":
        raise no_worktree(state)
    return state


def _session_conditions(request: p.TakeRequest, state: State) -> list[command_rules.Condition]:
    if not request.agent or _session(state):
        return []
    if not CAPABILITIES[agent_of_session(state)].sessions:
        return ["wants_unsupported_session"]
    return ["wants_missing_session"]


def _session(state: State) -> Session | None:
    return next((each for each in sessions_to_open(state) if CAPABILITIES[each.agent].sessions), None)


def _options_with(log: Log, ref: IssueRef, agent: str) -> Options:
    """Return the options of the latest run that had an agent. A later one may have replaced it."""
    runs = [record.event.options for record in log.records(ref) if isinstance(record.event, ev.RunEnqueued)]
    return next((options for options in reversed(runs) if agent in options.agents), runs[-1])


def _slot_for(runtime: Runtime, state: State) -> int:
    """Return the slot number that the person gets: the one that the run is using, or else a free one."""
    if state.scheduling.has_slot or state.services.started_count:
        return state.scheduling.slot
    others = [entry for entry in runtime.log.queue() if entry.ref != state.ref]
    return free_slot(slots_in_use(others, runtime.leases), state.scheduling.slot)
