"""The flags that shape a run, declared once for `enqueue`, `run`, `retry`, `ready` and `intake add`."""

import os
import sys
from collections.abc import Callable
from typing import Annotated, get_args

import typer
from typer import Option

from sequantctl.arguments import by_phase, dollars, one_of, whole_number
from sequantctl.render.console import say
from sequantctl.shared_options import spread
from sequantd.errors import UserError
from sequantd.model.options import Agent, ApprovalPoint, Effort, Flags, Policy

# sequant's flags for things that this program does not have.
NO_EFFECT = (
    *("--resume", "--qa-gate", "--isolate-parallel", "--no-relay"),
    *("--signal-other", "--no-tui", "--experimental-tui", "--log-json", "--no-log", "--reflect"),
)


def _flags(
    phases: Annotated[
        str | None,
        Option(metavar="LIST", help="Run exactly these. Default: spec,exec,qa, and what labels and spec add."),
    ] = None,
    testgen: Annotated[
        bool | None, Option(envvar="SEQUANT_TESTGEN", help="Add testgen: tests are written first.")
    ] = None,
    security_review: Annotated[
        bool | None, Option(envvar="SEQUANT_SECURITY_REVIEW", help="Add security-review, before exec.")
    ] = None,
    quality_loop: Annotated[
        bool | None,
        Option(
            "--quality-loop/--no-quality-loop",
            "-Q",
            envvar="SEQUANT_QUALITY_LOOP",
            help="Send red checks and failed reviews back to the agent. Default: on.",
        ),
    ] = None,
    loop_alias: Annotated[bool, Option("-q", hidden=True)] = False,
    max_iterations: Annotated[
        int | None,
        Option(
            metavar="N",
            envvar="SEQUANT_MAX_ITERATIONS",
            parser=whole_number("--max-iterations", "the number of passes"),
            help="Passes through checks and qa, the first included. Default: 3.",
        ),
    ] = None,
    ready_gate: Annotated[bool | None, Option(help="Once the phases have passed, run the ready gate.")] = None,
    policy: Annotated[str | None, Option(metavar="ac|a-plus", help="What the ready gate accepts. Default: ac.")] = None,
    budget: Annotated[
        int | None,
        Option(
            metavar="TOKENS", parser=whole_number("--budget", "tokens"), help="For the ready gate. Default: no limit."
        ),
    ] = None,
    agent: Annotated[str | None, Option(metavar="claude-code|aider", help="Who does the work.")] = None,
    models: Annotated[
        str | None,
        Option(metavar="SPEC", help="One model or role:NAME for all, or a list such as qa=opus,exec=sonnet."),
    ] = None,
    efforts: Annotated[
        str | None, Option(metavar="SPEC", help="The same, with low, medium, high, xhigh or max.")
    ] = None,
    escalate_effort: Annotated[bool | None, Option(help="Think one step harder on every pass after the first.")] = None,
    mcp: Annotated[bool | None, Option(help="Give the agent MCP servers. Default: on.")] = None,
    base: Annotated[
        str | None, Option(metavar="BRANCH", help="Start from this branch. Default: the remote's default.")
    ] = None,
    rebase: Annotated[bool | None, Option(help="Rebase onto the base at the end. Default: on.")] = None,
    pr: Annotated[bool | None, Option(help="Push, and open a pull request. Default: on.")] = None,
    draft: Annotated[bool | None, Option(help="Open the pull request as a draft. Default: off.")] = None,
    timeout: Annotated[
        int | None,
        Option(
            metavar="SECONDS",
            parser=whole_number("--timeout", "seconds"),
            help="For each attempt at a phase, and each setup or check command. Default: 1800.",
        ),
    ] = None,
    retry: Annotated[
        bool | None, Option(help="Retry transient failures, and wait out usage limits. Default: on.")
    ] = None,
    auto_wait: Annotated[
        int | None,
        Option(
            metavar="MINUTES",
            envvar="SEQUANT_AUTO_WAIT_MINUTES",
            parser=whole_number("--auto-wait", "minutes", least=0),
            help="How long in all to wait for usage limits. Default: no limit.",
        ),
    ] = None,
    max_cost: Annotated[
        float | None,
        Option(metavar="USD", parser=dollars, help="Block the issue once it has cost this. Default: no limit."),
    ] = None,
    approve: Annotated[
        list[str] | None,
        Option(metavar="plan|publish", help="Stop there until `sequantctl approve`. Give both, or `none`."),
    ] = None,
    priority: Annotated[
        int | None,
        Option(
            metavar="N",
            parser=whole_number("--priority", "it", least=-(10**9)),
            help="A higher one gets a slot first. Default: 0.",
        ),
    ] = None,
    ignore_dependencies: Annotated[bool | None, Option(help="Start without waiting for what it depends on.")] = None,
    reactions: Annotated[
        bool | None, Option(help="React to CI, reviews, conflicts, pushes and answers. Default: on.")
    ] = None,
    smart_tests: Annotated[bool | None, Option(envvar="SEQUANT_SMART_TESTS", hidden=True)] = None,
    no_color: Annotated[bool, Option("--no-color", hidden=True)] = False,
    log_path: Annotated[str | None, Option(hidden=True)] = None,
    ignored: Annotated[bool, Option(*NO_EFFECT, hidden=True)] = False,
) -> Flags:
    typed = {argument.partition("=")[0] for argument in sys.argv}
    for flag in sorted(typed & {*NO_EFFECT, "--log-path", "--smart-tests", "--no-smart-tests"}):
        say(f"note: {flag} is a flag of sequant's, and has no effect here")
    if no_color:
        os.environ["NO_COLOR"] = "1"
    if base is not None and not base.strip():
        raise typer.BadParameter("it needs a branch's name", param_hint="--base")
    return Flags(
        phases=None if phases is None else tuple(phases.lower().replace(",", " ").split()),
        quality_loop=True if loop_alias else quality_loop,
        max_iterations=max_iterations,
        base=base,
        rebase=rebase,
        pr=pr,
        draft=draft,
        timeout=timeout,
        retry=retry,
        auto_wait=auto_wait,
        max_cost=max_cost,
        approve=_gates(approve) if approve else None,
        testgen=testgen,
        security_review=security_review,
        ready_gate=ready_gate,
        policy=None if policy is None else one_of("--policy", policy, get_args(Policy)),
        budget=budget,
        agent=None if agent is None else one_of("--agent", agent, get_args(Agent)),
        models=None if models is None else by_phase("--models", models),
        efforts=None if efforts is None else _efforts(efforts),
        escalate_effort=escalate_effort,
        mcp=mcp,
        smart_tests=smart_tests,
        priority=priority,
        ignore_dependencies=ignore_dependencies,
        reactions=reactions,
    )


def _efforts(text: str) -> dict[str, Effort]:
    return {phase: one_of("--efforts", each, get_args(Effort)) for phase, each in by_phase("--efforts", text).items()}


def _gates(given: list[str]) -> tuple[ApprovalPoint, ...]:
    names = ",".join(given).lower().replace(",", " ").split()
    if not names or not (set(names) <= set(get_args(ApprovalPoint)) or names == ["none"]):
        raise UserError(f"--approve cannot be {','.join(given)!r}", "Give plan, publish, both, or none.")
    return tuple(gate for gate in get_args(ApprovalPoint) if gate in names)


def takes_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    return spread("flags", _flags, command)
