"""Build the `Job` for one attempt: the prompt, the environment, the session and the limits."""

import os
import uuid
from dataclasses import replace
from pathlib import Path

import trio

from sequantd.agents import prompt
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.agents.driver import GuardScope, Job
from sequantd.agents.prompt_knowledge import knowledge_parts
from sequantd.engine.agent_knowledge import knowledge_for
from sequantd.engine.agent_logs import share_logs
from sequantd.engine.base_results import BaseResults
from sequantd.engine.confinement import expand_home
from sequantd.engine.context import Context
from sequantd.engine.issue_commands import branch_sequencer
from sequantd.engine.pull_template import pull_template
from sequantd.engine.reports import read_tests, with_reports_directory
from sequantd.errors import StepError
from sequantd.model.capabilities import Capabilities
from sequantd.model.options import Assignment, Options
from sequantd.model.phases import LOOP, QA
from sequantd.model.reports import InspectionReport
from sequantd.process.environment import Environment
from sequantd.settings.mcp import secrets_of
from sequantd.settings.run_files import CustomPrompt, RunFiles, load_run_files
from sequantd.text import excerpt
from sequantd.workflow.effort import effort_for
from sequantd.workflow.evidence.mutations import ClassifiedMutation, classify_mutations
from sequantd.workflow.state import State
from sequantd.workflow.steps import RunPhase

DOCS_LABELS = {"docs", "documentation", "readme"}


async def job_for(ctx: Context, step: RunPhase, assignment: Assignment) -> Job:
    """Return the job for a step, apart from its cost limit, which is set at the moment that it starts."""
    state = ctx.state
    options = state.run.options
    agent = CAPABILITIES[assignment.agent]
    run_files = _run_files(ctx, step)
    await _require_unchanged_settings_files(ctx, assignment.agent)

    logs = await share_logs(ctx) if agent.shell else {}
    session = _session_to_resume(ctx, step, assignment.agent)
    template = await pull_template(ctx)
    knowledge = knowledge_parts(await knowledge_for(ctx, template))
    parts: frozenset[str] = frozenset()
    if session:
        text = prompt.resume_prompt(state, step)
    else:
        own_prompt = run_files.prompts.get(step.phase, CustomPrompt())
        inputs = await _prompt_inputs(ctx, step, own_prompt, agent)
        inputs = replace(inputs, knowledge=knowledge, logs=logs, pr_template=template.text)
        text = prompt.phase_prompt(state, step, inputs)
        parts = prompt.part_names(state, step, inputs)

    files = []
    if not agent.shell:
        files = sorted(map(os.fsdecode, await ctx.branch.worktree.tracked()))
    environment = await _environment(ctx, step)
    if logs:
        environment = environment.showing(read=[ctx.runtime.paths.logs_for_agents(state.ref)])
    if agent.shell and _attachments(ctx):
        environment = environment.showing(read=[ctx.runtime.paths.attachments(state.ref)])
    effort, _ = effort_for(state, step.phase, step.iteration)
    return Job(
        phase=step.kind,
        prompt=text,
        standing=prompt.standing_prompt(state, step, knowledge),
        parts=parts,
        worktree=ctx.worktree,
        environment=environment,
        network=ctx.isolation.network,
        sealed=state.ref.purpose == "backtest",
        session=session or str(uuid.uuid4()),
        resume=bool(session),
        guard_scope=guard_scope(ctx, environment),
        command_timeout=options.timeout,
        max_turns=options.max_turns,
        model=assignment.model,
        effort=effort,
        mcp=run_files.mcp if state.run.mcp and agent.mcp else {},
        agent_settings=options.settings_of(assignment.agent),
        files=files,
    )


async def mutations(ctx: Context) -> list[ClassifiedMutation]:
    """Return the mutations that agents claim to have tried, each classified against the branch's tests."""
    claimed = ctx.state.evidence.mutations
    if not claimed:
        return []
    tip = ctx.state.tip
    test_files = {}
    for path in await ctx.branch.tests(tip.head, tip.base):
        file = await ctx.branch.history.file(tip.head, path)
        if file:
            test_files[path] = file[1]
    runs = await read_tests(ctx.state.current_checks)
    reported = [test for run in runs.values() for test in run.tests]
    return await trio.to_thread.run_sync(classify_mutations, claimed, test_files, reported)


def _run_files(ctx: Context, step: RunPhase) -> RunFiles:
    """Load the repository's prompts and MCP servers if the phase has any, and have the servers' secrets masked."""
    run = ctx.state.run
    if not (run.options.config_of(step.phase).own_prompt or run.mcp):
        return RunFiles()
    run_files = load_run_files(ctx.runtime.paths, ctx.state.ref)
    for secret in secrets_of(run_files.mcp):
        ctx.runtime.log.secrets.add(secret, ctx.state.ref)
    return run_files


async def _require_unchanged_settings_files(ctx: Context, agent: str) -> None:
    """Fail if the branch has changed the agent's settings, which could run commands or send its key elsewhere."""
    settings_files = CAPABILITIES[agent].settings_files
    if not settings_files:
        return
    worktree = ctx.branch.worktree
    tip = ctx.state.tip
    committed = await ctx.branch.history.changed_paths(tip.base, tip.head, deleted_too=False)
    uncommitted = await worktree.uncommitted() - worktree.left_out.paths
    changed = {*committed, *map(os.fsdecode, uncommitted)}.intersection(settings_files)
    if changed:
        message = f"The branch has changed {min(changed)}, which {agent} would take its settings from."
        default_agent = Options().agent
        raise StepError("environment", message, f"Undo that in the worktree, or use --agent {default_agent}")


def _session_to_resume(ctx: Context, step: RunPhase, agent: str) -> str | None:
    """Return the step's session, if this agent began it in this directory."""
    last = ctx.state.attempts.unfinished
    if last is None or not CAPABILITIES[agent].sessions:
        return None
    if last.agent != agent or last.directory != str(ctx.worktree):
        return None
    return step.resume


async def _prompt_inputs(ctx: Context, step: RunPhase, own: CustomPrompt, agent: Capabilities) -> prompt.PromptInputs:
    tip = ctx.state.tip
    reviews = step.phase == QA or step.kind.report is InspectionReport
    diff = ""
    # An agent that cannot run `git diff` has to be shown what it is to build on.
    if tip.files and (reviews or not agent.shell):
        diff = await ctx.branch.patch(tip)
    claimed_mutations = []
    if step.phase == QA:
        claimed_mutations = await mutations(ctx)
    return prompt.PromptInputs(
        diff=diff,
        mutations=claimed_mutations,
        own_task=own.instead,
        appended=own.more,
        setup=branch_sequencer(ctx).setup_commands() if agent.shell else (),
        check_seconds=_check_seconds(ctx),
        attachments=_attachments(ctx) if agent.shell else [],
    )


def _attachments(ctx: Context) -> list[tuple[str, Path]]:
    """Return the name and the file of each attachment that was downloaded."""
    directory = ctx.runtime.paths.attachments(ctx.state.ref)
    return [(each.attachment.name, directory / each.file) for each in ctx.state.run.downloads if each.file]


def _check_seconds(ctx: Context) -> dict[str, float]:
    """Return how long each check took when it last ran to its end: for this issue, or else on any base."""
    results = BaseResults(ctx.runtime.paths, ctx.workplace).latest()
    if ctx.state.evidence.checks:
        results += ctx.state.evidence.checks.results
    return {result.command: result.duration for result in results if result.exit_code is not None}


async def _environment(ctx: Context, step: RunPhase) -> Environment:
    """Return the agent's environment. Only a writing agent's private git directory is taken over afterwards."""
    environment = ctx.environment(step.phase).plus(_phase_variables(ctx.state, step))
    if ctx.state.run.options.checks:
        environment = with_reports_directory(environment, ctx.runtime.paths.reports(ctx.state.ref))
    if ctx.state.run.triage:
        environment = environment.with_read_only_worktree()
    if step.kind.writes:
        return await ctx.bare_branch.with_agent_git(environment)
    return await ctx.bare_branch.with_private_git(environment, "reader")


def _phase_variables(state: State, step: RunPhase) -> dict[str, str]:
    """Return the variables that only agents get, which `sequant`'s skills read."""
    variables = {"CLAUDE_HOOKS_SMART_TESTS": str(state.run.options.smart_tests).lower()}
    if any(label.lower() in DOCS_LABELS for label in state.run.issue.labels):
        variables["SEQUANT_ISSUE_TYPE"] = "docs"
    if step.phase == QA and state.active_gate:
        variables["SEQUANT_FULL_QA"] = "1"
    if step.phase == LOOP:
        variables["SEQUANT_LAST_VERDICT"] = state.current_review.verdict if state.current_review else ""
        variables["SEQUANT_FAILED_ACS"] = excerpt("; ".join(finding.description for finding in step.findings))
    return variables


def guard_scope(ctx: Context, environment: Environment) -> GuardScope:
    """Return what the guard needs to know of a program that runs for the issue."""

    async def is_tracked(path: str) -> bool:
        return await ctx.branch.history.file(ctx.state.tip.base, path) is not None

    run = ctx.state.run
    paths = ctx.runtime.paths
    home = ctx.runtime.environments.base.get("HOME", "")
    return GuardScope(
        is_tracked,
        checkout=Path(run.target.checkout),
        private=(paths.state, paths.config),
        readable=(
            *expand_home(run.options.sandbox.read, home),
            paths.logs_for_agents(ctx.state.ref),
            paths.attachments(ctx.state.ref),
        ),
        writable=(
            *expand_home(run.options.sandbox.write, home),
            paths.scratch(ctx.state.ref),
            paths.reports(ctx.state.ref),
        ),
        git_dir=Path(run.target.git_dir),
        branch=run.target.branch,
        sandboxed=environment.sandbox is not None,
    )
