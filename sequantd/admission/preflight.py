"""Settling what a run will work with, and refusing one that could not work, before any worktree or token."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sequantd.admission.projects import Project
from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.model.options import CLAUDE, Flags, Options
from sequantd.model.refs import IssueRef
from sequantd.settings.catalogue import catalogue, left_out, planned
from sequantd.settings.layers import cautions, resolve
from sequantd.settings.mcp import mcp_servers, unset_variables
from sequantd.settings.run_files import RunFiles


@dataclass(frozen=True)
class Settled:
    options: Options
    run_files: RunFiles
    notes: list[str]  # what the user should know


async def without_agent(runtime: Runtime, ref: IssueRef, project: Project, flags: Flags, *, has_forge: bool) -> Settled:
    options, settings = resolve(project.layers, flags, has_forge=has_forge), project.layers.settings
    env = runtime.environments.read(ref, settings, options)
    if any(runtime.log.secrets.mask(command) != command for command in options.commands):
        raise UserError("a command in the settings holds a secret", "Use a variable for it: commands are logged.")
    runtime.environments.note_copied_secrets(ref, options, project.checkout.root)
    await runtime.bubblewrap.probe()
    notes = runtime.environments.cautions(settings)
    if confinement.program_for(options, runtime.settings, runtime.bubblewrap) and options.services:
        notes += [] if options.sandbox.services else ['the services run outside the sandbox; see "sandbox.services"']
    return Settled(options, RunFiles(env), notes)


async def preflight(
    runtime: Runtime, ref: IssueRef, project: Project, flags: Flags, labels: tuple[str, ...], *, has_forge: bool
) -> Settled:
    bare = await without_agent(runtime, ref, project, flags, has_forge=has_forge)
    root, settings, environments = project.checkout.root, project.layers.settings.run, runtime.environments
    options, prompts = catalogue(bare.options, project.layers, flags, root)
    options = planned(options, flags.phases, labels)
    notes = cautions(project.layers, flags, options, root) + bare.notes + left_out(options, labels)

    servers = {}
    if options.agent == CLAUDE and (settings.mcp if flags.mcp is None else flags.mcp):
        home = Path(environments.base.get("XDG_CONFIG_HOME") or Path(environments.base.get("HOME", "/"), ".config"))
        servers = mcp_servers(root, home, settings.mcp_allowlist, notes)
    ours = {"SEQUANT_CHECKOUT": str(root), "SEQUANT_WORKTREE": str(root)}
    env = environments.expand(ref, options, bare.run_files.env, ours)
    notes += [] if options.wrapper else unset_variables(servers, environments.base | env)
    await runtime.drivers[options.agent].check(options, env, root)
    return Settled(replace(options, mcp=tuple(servers)), replace(bare.run_files, prompts=prompts, mcp=servers), notes)
