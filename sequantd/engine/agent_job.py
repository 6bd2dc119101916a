"""All that an agent is given for one attempt."""

import os
import uuid
from functools import partial
from pathlib import Path

from sequantd.agents import prompt
from sequantd.agents.aider.driver import OWN_FILES
from sequantd.agents.driver import Bounds, Job
from sequantd.agents.instructions import instructions
from sequantd.engine.confinement import expand_home
from sequantd.engine.context import Context
from sequantd.errors import StepError
from sequantd.model.phases import LOOP, QA, named
from sequantd.model.reports import InspectionReport
from sequantd.settings.mcp import secrets_of
from sequantd.settings.run_files import OwnPrompt, RunFiles, load_run_files
from sequantd.text import excerpt
from sequantd.workflow.effort import effort_for
from sequantd.workflow.review.mutations import Classified, classify
from sequantd.workflow.steps import RunPhase

DOCS_LABELS = {"docs", "documentation", "readme"}


async def job_for(ctx: Context, step: RunPhase) -> Job:
    state, run, last = ctx.state, ctx.state.run, ctx.state.attempts.unfinished
    options, setup = run.options, run.options.setup_of(step.phase)
    run_files = load_run_files(ctx.runtime.paths, state.ref) if setup.own_prompt or run.mcp else RunFiles()
    for secret in secrets_of(run_files.mcp):
        ctx.runtime.log.secrets.add(secret, state.ref)

    same_home = last and (last.agent, last.directory) == (options.agent, str(ctx.worktree))
    resume = step.resume if same_home and ctx.runtime.drivers[options.agent].has_sessions else None
    if options.aider:
        await _require_users_own(ctx, {*OWN_FILES, ".env"})
    own = run_files.prompts.get(step.phase, OwnPrompt())
    sandbox = ctx.environment(step.phase).sandbox
    return Job(
        named(step.phase),
        prompt.resumption(state, step) if resume else prompt.prompt(state, step, await _material(ctx, step, own)),
        ctx.worktree,
        _variables(ctx, step),
        resume or str(uuid.uuid4()),
        bool(resume),
        _bounds(ctx, sandboxed=sandbox is not None),
        sandbox,
        command_timeout=options.timeout,
        max_turns=options.max_turns,
        wrapper=options.wrapper,
        model=setup.model,
        effort=effort_for(state, step.phase, step.iteration)[0],
        mcp=run_files.mcp if run.mcp else {},
        aider=options.aider,
        files=sorted(map(os.fsdecode, await ctx.branch.files.tracked())) if options.aider else (),
    )


async def mutations(ctx: Context) -> list[Classified]:
    return (
        classify(ctx.state.evidence.mutations, await ctx.branch.tests(ctx.state.tip.head, ctx.state.tip.base))
        if ctx.state.evidence.mutations
        else []
    )


def _bounds(ctx: Context, *, sandboxed: bool) -> Bounds:
    async def is_tracked(path: str) -> bool:
        return await ctx.branch.history.file(ctx.state.tip.base, path) is not None

    run, paths, home = ctx.state.run, ctx.runtime.paths, ctx.runtime.environments.base.get("HOME", "")
    read, write = expand_home(run.options.sandbox.read, home), expand_home(run.options.sandbox.write, home)
    return Bounds(
        is_tracked,
        checkout=Path(run.target.checkout),
        private=(paths.state, paths.config),
        readable=read,
        writable=(*write, paths.scratch(ctx.state.ref)),
        git_dir=Path(run.target.git_dir),
        branch=run.target.branch,
        sandboxed=sandboxed,
    )


async def _require_users_own(ctx: Context, settings: set[str]) -> None:
    """aider reads these where it runs, and they can give it commands to run and another address for the key."""
    files, tip = ctx.branch.files, ctx.state.tip
    changed = {*await ctx.branch.history.changed_paths(tip.base, tip.head, deleted_too=False)}
    changed |= set(map(os.fsdecode, await files.uncommitted() - files.left_out.paths))
    if found := sorted(settings & changed):
        message = f"The branch has changed {found[0]}, which aider would take its settings from."
        raise StepError("environment", message, "Undo that in the worktree, or use --agent claude-code")


async def _material(ctx: Context, step: RunPhase, own: OwnPrompt) -> prompt.Material:
    # An agent that cannot run `git diff` has to be shown what it is to build on.
    judges = step.phase == QA or named(step.phase).report is InspectionReport
    shows_diff = ctx.state.tip.files and (judges or ctx.state.run.options.aider)
    return prompt.Material(
        await instructions(partial(ctx.branch.history.file, ctx.state.tip.base)),
        await ctx.branch.diff() if shows_diff else "",
        await mutations(ctx) if step.phase == QA else [],
        own.instead,
        own.more,
    )


def _variables(ctx: Context, step: RunPhase) -> dict[str, str]:
    state, env = ctx.state, dict(ctx.environment(step.phase).variables)
    env["CLAUDE_HOOKS_SMART_TESTS"] = str(state.run.options.smart_tests).lower()
    if DOCS_LABELS & {label.lower() for label in state.run.issue.labels}:
        env["SEQUANT_ISSUE_TYPE"] = "docs"
    if step.phase == QA and state.open_gate:
        env["SEQUANT_FULL_QA"] = "1"
    if step.phase == LOOP:
        env["SEQUANT_LAST_VERDICT"] = state.current_review.verdict if state.current_review else ""
        env["SEQUANT_FAILED_ACS"] = excerpt("; ".join(finding.description for finding in step.findings))
    return env
