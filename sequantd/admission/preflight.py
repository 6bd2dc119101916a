"""Settling what a run will work with, and refusing one that could not work, before any worktree or token."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sequantd.admission.projects import Project
from sequantd.engine import confinement
from sequantd.engine.runtime import Parts
from sequantd.errors import Refusal
from sequantd.model.options import CLAUDE, Flags, Options
from sequantd.settings.catalogue import catalogue, left_out, planned
from sequantd.settings.layers import cautions, resolve
from sequantd.settings.mcp import mcp_servers, unset_variables
from sequantd.settings.run_files import Kit


@dataclass(frozen=True)
class Settled:
    options: Options
    kit: Kit
    notes: list[str]  # what the user should know


async def without_agent(parts: Parts, ref: str, project: Project, flags: Flags, *, has_forge: bool) -> Settled:
    options, settings = resolve(project.layers, flags, has_forge=has_forge), project.layers.settings
    env = parts.environments.read(ref, settings, options)
    if any(parts.log.secrets.mask(command) != command for command in options.commands):
        raise Refusal("a command in the settings holds a secret", "Use a variable for it: commands are logged.")
    parts.environments.note_copied_secrets(ref, options, project.checkout.root)
    await parts.bubblewrap.probe()
    notes = parts.environments.cautions(settings)
    if confinement.program_for(options, parts.settings, parts.bubblewrap) and options.services:
        notes += [] if options.sandbox.services else ['the services run outside the sandbox; see "sandbox.services"']
    return Settled(options, Kit(env), notes)


async def preflight(
    parts: Parts, ref: str, project: Project, flags: Flags, labels: tuple[str, ...], *, has_forge: bool
) -> Settled:
    bare = await without_agent(parts, ref, project, flags, has_forge=has_forge)
    root, settings, environments = project.checkout.root, project.layers.settings.run, parts.environments
    options, prompts = catalogue(bare.options, project.layers, flags, root)
    options = planned(options, flags.phases, labels)
    notes = cautions(project.layers, flags, options, root) + bare.notes + left_out(options, labels)

    servers = {}
    if options.agent == CLAUDE and (settings.mcp if flags.mcp is None else flags.mcp):
        home = Path(environments.base.get("XDG_CONFIG_HOME") or Path(environments.base.get("HOME", "/"), ".config"))
        servers = mcp_servers(root, home, settings.mcp_allowlist, notes)
    ours = {"SEQUANT_CHECKOUT": str(root), "SEQUANT_WORKTREE": str(root)}
    env = environments.expand(ref, options, bare.kit.env, ours)
    notes += [] if options.wrapper else unset_variables(servers, environments.base | env)
    await parts.drivers[options.agent].check(options, env, root)
    return Settled(replace(options, mcp=tuple(servers)), replace(bare.kit, prompts=prompts, mcp=servers), notes)
