"""The flags that shape a run, declared once for `enqueue`, `run`, `retry`, `ready` and `intake add`."""

import os
import re
import sys
from collections.abc import Callable
from typing import Annotated, cast, get_args

import typer
from typer import Option

from sequantctl.arguments import MAX_NUMBER, split_list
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
)


def _parse_dollars(text: str) -> float:
    amount = text.removeprefix("$")
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", amount) or not 0 < float(amount) <= MAX_NUMBER:
        raise UserError(f"--max-cost cannot be {text!r}", "Give US dollars above 0, such as 5 or 2.50.")
    return float(amount)


def _build_flags(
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
            min=1,
            max=MAX_NUMBER,
            help="Iterations of checks and qa, the first included. Default: 3.",
        ),
    ] = None,
    ready_gate: Annotated[bool | None, Option(help="Once the phases have passed, run the ready gate.")] = None,
    policy: Annotated[
        Policy | None,
        Option(metavar="ac|a-plus", case_sensitive=False, help="What the ready gate accepts. Default: ac."),
    ] = None,
    budget: Annotated[
        int | None,
        Option(metavar="TOKENS", min=1, max=MAX_NUMBER, help="For the ready gate. Default: no limit."),
    ] = None,
    agent: Annotated[
        Agent | None, Option(metavar="|".join(get_args(Agent)), case_sensitive=False, help="Who does the work.")
    ] = None,
    models: Annotated[
        str | None,
        Option(metavar="SPEC", help="One model or role:NAME for all, or a list such as qa=opus,exec=sonnet."),
    ] = None,
    efforts: Annotated[
        str | None, Option(metavar="SPEC", help="The same, with low, medium, high, xhigh or max.")
    ] = None,
    escalate_effort: Annotated[
        bool | None, Option(help="Think one step harder in every iteration after the first.")
    ] = None,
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
            min=1,
            max=MAX_NUMBER,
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
            min=0,
            max=MAX_NUMBER,
            help="How long in all to wait for usage limits. Default: no limit.",
        ),
    ] = None,
    max_cost: Annotated[
        float | None,
        Option(metavar="USD", parser=_parse_dollars, help="Block the issue once it has cost this. Default: no limit."),
    ] = None,
    approve: Annotated[
        list[str] | None,
        Option(metavar="plan|publish", help="Stop there until `sequantctl approve`. Give both, or `none`."),
    ] = None,
    priority: Annotated[
        int | None,
        Option(
            metavar="N",
            min=-MAX_NUMBER,
            max=MAX_NUMBER,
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
        print_stderr(f"note: {flag} is a flag of sequant's, and has no effect here")
    if no_color:
        os.environ["NO_COLOR"] = "1"
    if base is not None and not base.strip():
        raise typer.BadParameter("it needs a branch's name", param_hint="--base")
    if loop_alias:
        quality_loop = True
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
        agent=agent,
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
            remedy = "Give one value for all phases, or phase=value for each of some, with commas between."
            raise UserError(f"{flag} cannot be {text!r}", remedy)
        values[phase] = value
    return values


def _parse_efforts(text: str | None) -> dict[str, Effort] | None:
    values = _parse_by_phase("--efforts", text)
    if values is None:
        return None
    efforts = {}
    for phase, value in values.items():
        if value.lower() not in get_args(Effort):
            raise UserError(f"--efforts cannot be {value!r}", f"Choose from {', '.join(get_args(Effort))}.")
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
        raise UserError(f"--approve cannot be {text!r}", "Give plan, publish, both, or none.")
    return tuple(point for point in points if point in names)


def takes_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these flags, which it gets as its parameter `flags`."""
    return with_shared_options("flags", _build_flags, command)
