"""The flags that shape a run, declared once for `enqueue` and every other command that opens one."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, cast, get_args

from typer import Option

from sequantctl.arguments import MAX_NUMBER, split_list
from sequantctl.help_format import AGENT, BRANCH, LIMITS, ORDER, PHASES
from sequantctl.render.console import print_stderr
from sequantctl.shared_options import with_shared_options
from sequantd.errors import UserError
from sequantd.model.options import EVERY_PHASE, Agent, ApprovalPoint, Effort, Flags, Policy

# sequant's flags for things that this program does not have.
NO_EFFECT = (
    "--resume",
    "--qa-gate",
    "--isolate-parallel",
    "--no-relay",
    "--signal-other",
    "--no-tui",
    "--experimental-tui",
    "--log-json",
    "--no-log",
    "--reflect",
    "--full-qa",
)


def parse_dollars(text: str, name: str = "--max-cost") -> float:
    """Parse a cost limit. `name` is what an error calls it."""
    amount = text.removeprefix("$")
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", amount) or not 0 < float(amount) <= MAX_NUMBER:
        raise UserError(f"{name} must be a number above 0, not {text!r}", "Use US dollars, such as 5 or 2.50.")
    return float(amount)


def build_flags(
    max_cost: Annotated[
        float | None,
        Option(
            metavar="USD",
            parser=parse_dollars,
            help="Stop the issue once it has cost this many US dollars. Default: run.maxCostUsd, or no limit.",
        ),
    ] = None,
    approve: Annotated[
        list[str] | None,
        Option(
            metavar="plan|publish",
            help="Wait for your approval of the plan, or before publishing. Also `plan,publish` or `none`.",
        ),
    ] = None,
    base: Annotated[
        str | None,
        Option(
            metavar="BRANCH",
            help="Branch to start from and merge into. Default: the remote's default branch.",
            rich_help_panel=BRANCH,
        ),
    ] = None,
    draft: Annotated[
        bool | None, Option(help="Open the pull request as a draft. Default: off.", rich_help_panel=BRANCH)
    ] = None,
    pr: Annotated[
        bool | None, Option(help="Push the branch and open a pull request. Default: on.", rich_help_panel=BRANCH)
    ] = None,
    rebase: Annotated[
        bool | None, Option(help="Rebase onto the base branch before pushing. Default: on.", rich_help_panel=BRANCH)
    ] = None,
    reactions: Annotated[
        bool | None,
        Option(
            help="Respond to failed CI, reviews, conflicts, pushes and answers. Default: on.", rich_help_panel=BRANCH
        ),
    ] = None,
    max_iterations: Annotated[
        int | None,
        Option(
            metavar="N",
            envvar="SEQUANT_MAX_ITERATIONS",
            min=1,
            max=MAX_NUMBER,
            help="Most rounds of checks and review, including the first. Default: 3.",
            rich_help_panel=LIMITS,
        ),
    ] = None,
    timeout: Annotated[
        int | None,
        Option(
            metavar="SECONDS",
            min=1,
            max=MAX_NUMBER,
            help="Time limit for each agent attempt, setup command and check. Default: 1800.",
            rich_help_panel=LIMITS,
        ),
    ] = None,
    retry: Annotated[
        bool | None,
        Option(
            help="Retry temporary failures, and wait for usage limits to reset. Default: on.", rich_help_panel=LIMITS
        ),
    ] = None,
    auto_wait: Annotated[
        int | None,
        Option(
            metavar="MINUTES",
            envvar="SEQUANT_AUTO_WAIT_MINUTES",
            min=0,
            max=MAX_NUMBER,
            help="Longest total wait for usage limits to reset. Default: no limit.",
            rich_help_panel=LIMITS,
        ),
    ] = None,
    priority: Annotated[
        int | None,
        Option(
            metavar="N",
            min=-MAX_NUMBER,
            max=MAX_NUMBER,
            help="Issues with a higher priority start first. Default: 0.",
            rich_help_panel=ORDER,
        ),
    ] = None,
    ignore_dependencies: Annotated[
        bool | None,
        Option(help="Start without waiting for the issues that it depends on. Default: off.", rich_help_panel=ORDER),
    ] = None,
    phases: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="Run exactly these phases. Default: spec,exec,qa, plus any that labels or the plan add.",
            rich_help_panel=PHASES,
        ),
    ] = None,
    testgen: Annotated[
        bool | None,
        Option(
            envvar="SEQUANT_TESTGEN", help="Write the tests before the change. Default: off.", rich_help_panel=PHASES
        ),
    ] = None,
    security_review: Annotated[
        bool | None,
        Option(
            envvar="SEQUANT_SECURITY_REVIEW",
            help="Review the plan for security problems. Default: off.",
            rich_help_panel=PHASES,
        ),
    ] = None,
    quality_loop: Annotated[
        bool | None,
        Option(
            "--quality-loop/--no-quality-loop",
            "-Q",
            envvar="SEQUANT_QUALITY_LOOP",
            help="Send failed checks and reviews back to the agent to fix. Default: on.",
            rich_help_panel=PHASES,
        ),
    ] = None,
    loop_alias: Annotated[bool, Option("-q", hidden=True)] = False,
    ready_gate: Annotated[
        bool | None, Option(help="Add the ready gate, a stricter final review. Default: off.", rich_help_panel=PHASES)
    ] = None,
    policy: Annotated[
        Policy | None,
        Option(
            metavar="ac|a-plus",
            case_sensitive=False,
            help="What the ready gate requires: all criteria met (ac), or also no suggestions (a-plus). Default: ac.",
            rich_help_panel=PHASES,
        ),
    ] = None,
    budget: Annotated[
        int | None,
        Option(
            metavar="TOKENS",
            min=1,
            max=MAX_NUMBER,
            help="Token limit for the ready gate. For a cost limit, see --max-cost.",
            rich_help_panel=PHASES,
        ),
    ] = None,
    agent: Annotated[
        list[str] | None,
        Option(
            metavar="AGENTS",
            autocompletion=lambda: list(get_args(Agent)),
            help=f"Coding agent for all phases (codex), or for some (qa=codex): {', '.join(get_args(Agent))}."
            " Default: claude-code.",
            rich_help_panel=AGENT,
        ),
    ] = None,
    models: Annotated[
        str | None,
        Option(
            metavar="MODELS",
            help="Model for all phases (opus, role:fast), or for some (qa=opus,exec=sonnet).",
            rich_help_panel=AGENT,
        ),
    ] = None,
    efforts: Annotated[
        str | None,
        Option(
            metavar="EFFORTS",
            help="Reasoning effort for all phases (high), or for some (qa=high): low, medium, high, xhigh or max.",
            rich_help_panel=AGENT,
        ),
    ] = None,
    escalate_effort: Annotated[
        bool | None,
        Option(help="Use the next higher effort after the first iteration. Default: off.", rich_help_panel=AGENT),
    ] = None,
    mcp: Annotated[
        bool | None, Option(help="Give the agent your MCP servers. Default: on.", rich_help_panel=AGENT)
    ] = None,
    smart_tests: Annotated[bool | None, Option(envvar="SEQUANT_SMART_TESTS", hidden=True)] = None,
    no_color: Annotated[bool, Option("--no-color", hidden=True)] = False,
    log_path: Annotated[str | None, Option(hidden=True)] = None,
    model_ladder: Annotated[str | None, Option(hidden=True)] = None,
    ignored: Annotated[bool, Option(*NO_EFFECT, hidden=True)] = False,
) -> Flags:
    typed = {argument.partition("=")[0] for argument in sys.argv}
    for flag in sorted(typed & {*NO_EFFECT, "--log-path", "--model-ladder"}):
        print_stderr(f"note: {flag} is a flag of sequant's, and has no effect here")
    for flag in sorted(typed & {"--smart-tests", "--no-smart-tests"}):
        print_stderr(f"note: {flag} is a flag of sequant's, and only sets CLAUDE_HOOKS_SMART_TESTS here")
    if no_color:
        os.environ["NO_COLOR"] = "1"
    if base is not None and not base.strip():
        raise UserError("--base is empty", "Pass the name of a branch.")
    if loop_alias:
        quality_loop = True
    agents = _parse_agents(agent or [])
    return Flags(
        phases=parse_phases(phases),
        quality_loop=quality_loop,
        max_iterations=max_iterations,
        base=base,
        rebase=rebase,
        pr=pr,
        draft=draft,
        timeout=timeout,
        retry=retry,
        auto_wait=auto_wait,
        max_cost=max_cost,
        approve=_parse_approval_points(approve),
        testgen=testgen,
        security_review=security_review,
        ready_gate=ready_gate,
        policy=policy,
        budget=budget,
        agent=agents.pop(EVERY_PHASE, None),
        phase_agents=agents or None,
        models=_parse_by_phase("--models", models),
        efforts=_parse_efforts(efforts),
        escalate_effort=escalate_effort,
        mcp=mcp,
        smart_tests=smart_tests,
        priority=priority,
        ignore_dependencies=ignore_dependencies,
        reactions=reactions,
    )


def parse_phases(text: str | None) -> tuple[str, ...] | None:
    if text is None:
        return None
    return split_list(text.lower())


def _parse_agents(given: list[str]) -> dict[str, Agent]:
    """Parse each `--agent`, which is a list of `phase=agent` and perhaps an agent for all other phases."""
    agents = {}
    for text in given:
        named = set()
        for item in text.lower().split(","):
            phase, equals, agent = (part.strip() for part in item.rpartition("="))
            if not equals:
                phase = EVERY_PHASE
            if not phase or phase in named:
                remedy = "Pass one agent for all phases, or a list such as codex,qa=gemini that names each phase once."
                raise UserError(f"--agent must be an agent or a list of phase=agent, not {text!r}", remedy)
            if agent not in get_args(Agent):
                raise UserError(
                    f"--agent must be one of {', '.join(get_args(Agent))}, not {agent!r}",
                    "For one phase, pass qa=AGENT.",
                )
            named.add(phase)
            agents[phase] = cast(Agent, agent)
    return agents


def _parse_by_phase(flag: str, text: str | None) -> dict[str, str] | None:
    """Parse one value for every phase, or a list of `phase=value`."""
    if text is None:
        return None
    if text.strip() and "," not in text and "=" not in text:
        return {EVERY_PHASE: text.strip()}
    values = {}
    for item in text.split(","):
        phase, _, value = item.partition("=")
        phase = phase.strip().lower()
        value = value.strip()
        if not phase or not value or phase in values:
            remedy = "Pass one value for all phases, or a list such as qa=VALUE,exec=VALUE that names each phase once."
            raise UserError(f"{flag} must be a value or a list of phase=value, not {text!r}", remedy)
        values[phase] = value
    return values


def _parse_efforts(text: str | None) -> dict[str, Effort] | None:
    values = _parse_by_phase("--efforts", text)
    if values is None:
        return None
    efforts = {}
    for phase, value in values.items():
        if value.lower() not in get_args(Effort):
            raise UserError(
                f"--efforts has the unknown effort {value!r}", f"Choose from {', '.join(get_args(Effort))}."
            )
        efforts[phase] = cast(Effort, value.lower())
    return efforts


def _parse_approval_points(given: list[str] | None) -> tuple[ApprovalPoint, ...] | None:
    if not given:
        return None
    text = ",".join(given)
    names = split_list(text.lower())
    if names == ("none",):
        return ()
    points = get_args(ApprovalPoint)
    if not names or any(name not in points for name in names):
        raise UserError(f"--approve must be plan, publish or none, not {text!r}", "For both, pass plan,publish.")
    return tuple(point for point in points if point in names)


def takes_run_flags(command: Callable[..., None], own_help: Mapping[str, str | None] = {}) -> Callable[..., None]:
    """Give a command these flags, which it gets as its parameter `flags`.

    `own_help` has the help of those that mean something else for it, and None for those that do not apply to it.
    The latter are still parsed, so that scripts which pass them keep working.
    """
    return with_shared_options("flags", build_flags, command, own_help)
