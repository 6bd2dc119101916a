"""Resolving a run's options from its flags and the settings, and refusing a run that could not work with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sequantd.admission.project import Project
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.agents.limitations import limitation_notes, require_usable
from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.model.options import Assignment, Flags, Options
from sequantd.model.refs import IssueRef
from sequantd.network.namespace import open_namespace
from sequantd.settings.catalogue import build_catalogue, left_out, with_plan
from sequantd.settings.layers import resolve, setting_warnings
from sequantd.settings.mcp import mcp_servers, unset_variables
from sequantd.settings.run_files import RunFiles
from sequantd.variables import ACP_SIGN_IN, AGENT_SIGN_IN, AIDER_SIGN_IN, CODEX_SIGN_IN, secrets_in, select


@dataclass(frozen=True)
class Resolved:
    """What a run will work with."""

    options: Options
    run_files: RunFiles
    notes: list[str]  # what the user should know


async def without_agent(runtime: Runtime, name: str, project: Project, flags: Flags, *, has_forge: bool) -> Resolved:
    """Resolve what setup, the services and the checks need. Secrets that are found are masked for `name`."""
    settings = project.layers.settings
    options = resolve(project.layers, flags, has_forge=has_forge)
    env = runtime.environments.read(name, settings, options)
    if any(runtime.log.secrets.mask(command) != command for command in options.commands):
        raise UserError("a command in the settings holds a secret", "Use a variable for it: commands are logged.")
    runtime.environments.note_copied_secrets(name, options, project.checkout.root)

    await runtime.bubblewrap.probe()
    notes = runtime.environments.setting_warnings(settings)
    sandboxed = confinement.program_for(options, runtime.settings, runtime.bubblewrap)
    if sandboxed and options.services and not options.sandbox.services:
        notes.append('the services run outside the sandbox; see "sandbox.services"')
    if options.sandbox.has_limits and not sandboxed:
        notes.append("sandbox.memoryMb and sandbox.processes have no effect, since there is no sandbox")
    if sandboxed and options.sandbox.has_allow_list:
        async with open_namespace(sandboxed, runtime.environments.base):
            pass  # a run that could not have one is refused now
    return Resolved(options, RunFiles(env), notes)


async def preflight(
    runtime: Runtime, ref: IssueRef, project: Project, flags: Flags, labels: tuple[str, ...], *, has_forge: bool
) -> Resolved:
    """Resolve all that a run needs, with its phases and MCP servers, and check that its agents can start."""
    root = project.checkout.root
    environments = runtime.environments

    basic = await without_agent(runtime, ref, project, flags, has_forge=has_forge)
    catalogue = build_catalogue(basic.options, project.layers, flags, root, CAPABILITIES)
    options = with_plan(catalogue, flags.phases, labels)
    notes = setting_warnings(project.layers, flags, options, root) + basic.notes + left_out(catalogue, options, labels)

    servers = mcp_servers_for(runtime, project, flags, options, notes)
    our_variables = {"SEQUANT_CHECKOUT": str(root), "SEQUANT_WORKTREE": str(root)}
    env = environments.expand(ref, options, basic.run_files.env, our_variables)
    if not options.wrapper:  # which could set them
        notes += unset_variables(servers, environments.base | env)

    for assignment in options.assignments:
        require_agent_usable(runtime, options, assignment)
    for agent in options.agents:
        await runtime.drivers[agent].check(options, env, root)
    notes += catalogue.notes + limitation_notes(options)
    if options.sandbox.has_allow_list:
        notes += why_key_is_readable(runtime, options, env, root)
    run_files = RunFiles(env=basic.run_files.env, prompts=catalogue.prompts, mcp=servers)
    return Resolved(replace(options, mcp=tuple(servers)), run_files, notes)


def require_agent_usable(runtime: Runtime, options: Options, assignment: Assignment) -> None:
    """Raise `UserError` if an agent cannot work with this machine's sandbox, or with the budgets."""
    sandboxed = confinement.program_for(options, runtime.settings, runtime.bubblewrap) is not None
    has_daily_budget = runtime.settings.daily_budget_usd is not None
    require_usable(assignment, options, sandboxed=sandboxed, has_daily_budget=has_daily_budget)


def why_key_is_readable(runtime: Runtime, options: Options, env: Mapping[str, str], checkout: Path) -> list[str]:
    """Return a note for each way in which the agent can read a model's key in spite of the allow-list."""
    notes = []
    for agent in options.agents:
        why = runtime.drivers[agent].why_key_is_inside(options, checkout)
        if why:
            notes.append(f"the agent can read its own sign-in: {why}")
    passed = select(env, options.pass_env)
    for name, _ in secrets_in(select(passed, AGENT_SIGN_IN, AIDER_SIGN_IN, CODEX_SIGN_IN, ACP_SIGN_IN)):
        notes.append(f"the agent can read {name}, since passEnv passes it")
    return notes


def mcp_servers_for(
    runtime: Runtime, project: Project, flags: Flags, options: Options, notes: list[str]
) -> dict[str, dict[str, Any]]:
    """Return the MCP servers that a run's agents get, and add to `notes` what the user should know of them."""
    settings = project.layers.settings.run
    wants_mcp = settings.mcp if flags.mcp is None else flags.mcp
    if not (wants_mcp and any(CAPABILITIES[agent].mcp for agent in options.agents)):
        return {}
    config_home = _config_home(runtime.environments.base)
    return mcp_servers(project.checkout.root, config_home, settings.mcp_allowlist, notes)


def _config_home(environ: Mapping[str, str]) -> Path:
    if environ.get("XDG_CONFIG_HOME"):
        return Path(environ["XDG_CONFIG_HOME"])
    return Path(environ.get("HOME", "/"), ".config")
