"""Work out a run's phases from the settings.

The catalogue is every phase that the run could have: the built-in ones as the repository has changed them, and those
that it adds. A run's phases are chosen from it.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.markdown.front_matter import split_front_matter
from sequantd.model.capabilities import Capabilities
from sequantd.model.options import (
    EVERY_PHASE,
    FRESH,
    FROM_CHECKS,
    FROM_GATE,
    FROM_SETUP,
    Agent,
    Flags,
    Options,
    PhaseConfig,
)
from sequantd.model.phases import AS_NEEDED, DEFAULT_PHASES, EXEC, LOOP, MERGER, PHASES, QA, named
from sequantd.settings.assignments import (
    agent_for,
    assigned,
    fallback_for,
    is_for_another_agent,
    requested_model,
    with_agent_settings,
)
from sequantd.settings.layers import Layers
from sequantd.settings.run_files import CustomPrompt
from sequantd.settings.schema import PhaseSettings
from sequantd.userfile import read_user_file
from sequantd.workflow.phase_list import detect_phase_list, ends_before_exec, order_problem, with_flagged
from sequantd.workflow.state import BY_HAND

T = TypeVar("T")
# `retry --from` and `SEQUANT_PHASE` have these beside the names of phases.
RESERVED_NAMES = (FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP, BY_HAND, "service", "hooks")


@dataclass(frozen=True)
class Catalogue:
    """The phases that a run could have."""

    options: Options  # with their `catalogue` filled in
    prompts: dict[str, CustomPrompt]  # the repository's, by phase
    errors: dict[str, UserError]  # why a phase cannot run, which matters only if it is chosen
    without_shell: dict[str, Agent]  # the phases that are left out, each with its agent, which cannot run commands
    notes: list[str]  # what the user should know


def build_catalogue(
    options: Options, layers: Layers, flags: Flags, checkout: Path, capabilities: Mapping[str, Capabilities]
) -> Catalogue:
    """Give each phase its labels, agent, model, effort and prompt. One that its agent cannot do is left out."""
    settings = layers.settings.run
    configured = settings.phases or {}
    order = _phase_order(configured, f"{layers.source('run.phases')}: run.phases")
    _require_known_phases("--models", flags.models, order)
    _require_known_phases("--efforts", flags.efforts, order)
    _require_known_phases("--agent", flags.phase_agents, order)

    configs = []
    prompts = {}
    errors = {}
    without_shell = {}
    notes = []
    for name in order:
        agent = agent_for(name, flags, settings)
        if not _can_do(capabilities[agent], name):
            without_shell[name] = agent
            continue
        given = configured.get(name, PhaseSettings())
        config = _phase_config(name, given, flags, requested_model(name, flags, settings, capabilities[agent]))
        if is_for_another_agent(name, flags, settings, capabilities[agent]):
            notes.append(f"run.phases.{name}.model is not used, since it is for another agent than {agent}")
        if agent != options.agent:
            config = replace(config, agent=agent)
        try:
            prompt = _own_prompt(given, checkout)
            if prompt:
                prompts[name] = prompt
            own = assigned(agent, config.requested_model, settings)
            fallback = fallback_for(own, settings)
            # Only an agent that reports its usage limits ever waits for one.
            if fallback and capabilities[agent].usage_limits and _can_do(capabilities[fallback.agent], name):
                config = replace(config, fallback=fallback)
            configs.append(replace(config, own_prompt=prompt is not None, model=own.model))
        except UserError as error:
            errors[name] = error
            configs.append(replace(config, why_unusable=error.message))  # in case spec asks for it
    options = replace(options, catalogue=tuple(configs))
    agents = {each.agent for config in configs for each in options.assignments_of(config.name)}
    return Catalogue(with_agent_settings(options, agents, settings), prompts, errors, without_shell, notes)


def with_plan(catalogue: Catalogue, given: tuple[str, ...] | None, labels: tuple[str, ...]) -> Options:
    """Return the options with the phases as far as they are known before spec. `given` is `--phases`.

    Raises `UserError` if those could not run.
    """
    options = catalogue.options
    if given is None:
        options = replace(options, phases=detect_phase_list(options, labels).phases)
    else:
        _require_valid_plan(given, catalogue)
        options = replace(options, phases=with_flagged(given, options), phases_given=True)
    for name in (*options.phases, *_unplanned_phases(options)):
        error = catalogue.errors.get(name)
        if error:
            raise UserError(f"{name} cannot run: {error.message}", error.remedy)
    return options


def left_out(catalogue: Catalogue, options: Options, labels: tuple[str, ...]) -> list[str]:
    """Return a note for each phase that the issue calls for, but that its agent cannot do."""
    if options.phases_given:
        return []
    with_every_phase = replace(options, catalogue=Options().catalogue)
    return [
        f"{name} is left out despite the {reason}: {catalogue.without_shell[name]} cannot run commands"
        for name, reason in detect_phase_list(with_every_phase, labels).why.items()
        if name in catalogue.without_shell
    ]


def _can_do(agent: Capabilities, phase: str) -> bool:
    return agent.shell or not named(phase).needs_shell


def _require_known_phases(flag: str, by_phase: Mapping[str, object] | None, order: list[str]) -> None:
    for name in by_phase or ():
        if name != EVERY_PHASE and name not in order:
            raise UserError(f"{flag} names {name!r}, which is no phase", f"Choose from {', '.join(order)}.")


def _require_valid_plan(given: tuple[str, ...], catalogue: Catalogue) -> None:
    options = catalogue.options
    remedy = f"Choose from {', '.join(options.order)}; {' and '.join(AS_NEEDED)} run by themselves when needed."
    for name in given:
        if name in options.order:
            continue
        if name in catalogue.without_shell:
            agent = catalogue.without_shell[name]
            raise UserError(f"--phases cannot hold {name!r}, since {agent} cannot run commands", remedy)
        raise UserError(f"--phases cannot hold {name!r}", remedy)
    problem = order_problem(given, options) if given else "it is empty"
    if problem:
        raise UserError(f"--phases cannot be {','.join(given)!r}: {problem}", remedy)


def _unplanned_phases(options: Options) -> list[str]:
    """List the phases that may run without having been chosen."""
    if ends_before_exec(options.phases, options):
        return []
    phases = []
    if options.ready_gate:
        phases.append(QA)
    if options.may_run(LOOP):
        phases.append(LOOP)
    if options.rebase:
        phases.append(MERGER)
    return phases


def _phase_order(configured: Mapping[str, PhaseSettings], where: str) -> list[str]:
    """Return the built-in phases with the repository's own in their places. `where` names the setting, for errors."""
    for name, settings in configured.items():
        _require_valid_phase(name, settings, where)

    order = list(PHASES)
    unplaced = {name: settings.after or EXEC for name, settings in configured.items() if name not in PHASES}
    while unplaced:
        # An added phase may come after another added one, so each round places one whose predecessor has its place.
        allowed = order[: _next_built_in(order, EXEC)]
        placeable = [name for name, after in unplaced.items() if after in allowed]
        if not placeable:
            name, after = next(iter(unplaced.items()))
            remedy = f"It may change files, so it comes before the checks. Choose from {', '.join(allowed)}."
            raise UserError(f"{where}.{name}.after cannot be {after!r}", remedy)
        name = placeable[0]
        order.insert(_next_built_in(order, unplaced.pop(name)), name)
    return order


def _next_built_in(order: list[str], after: str) -> int:
    """Return the index of the first built-in phase that follows `after`."""
    index = order.index(after) + 1
    while order[index] not in PHASES:
        index += 1
    return index


def _require_valid_phase(name: str, settings: PhaseSettings, where: str) -> None:
    if name in PHASES:
        remedy = "A built-in phase has its place. Remove the key."
        if settings.after:
            raise UserError(f"{where}.{name} cannot have `after`", remedy)
        if settings.labels is not None and name in (*DEFAULT_PHASES, *AS_NEEDED):
            raise UserError(f"{where}.{name} cannot have `labels`", remedy)
    elif name in RESERVED_NAMES or not (settings.prompt or settings.skill):
        remedy = f"Choose from {', '.join(PHASES)}, or add a phase with a `prompt` or `skill` and a name of its own."
        raise UserError(f"{where} names {name!r}, which is no phase", remedy)


def _phase_config(name: str, given: PhaseSettings, flags: Flags, model: str | None) -> PhaseConfig:
    return PhaseConfig(
        name,
        labels=named(name).labels if given.labels is None else given.labels,
        always=name not in PHASES and given.labels is None,
        requested_model=model,
        effort=_flag_for(name, flags.efforts) or given.effort,
    )


def _flag_for(phase: str, by_phase: Mapping[str, T] | None) -> T | None:
    """Return what `--efforts` gives a phase."""
    if not by_phase:
        return None
    return by_phase.get(phase, by_phase.get(EVERY_PHASE))


def _own_prompt(given: PhaseSettings, checkout: Path) -> CustomPrompt | None:
    """Read the files that replace a phase's prompt or add to it."""
    parts = []
    if given.prompt:
        parts.append(_read_prompt(checkout, given.prompt))
    if given.skill:
        directory = checkout / ".claude/skills" / given.skill
        skill = _read_prompt(directory, "SKILL.md")
        _, instructions = split_front_matter(skill + "\n")  # its closing `---` needs the end of its line
        parts.append(instructions.strip())
        parts.append(f"The skill's other files are in {directory}.")
    appended = ""
    if given.append_prompt:
        appended = _read_prompt(checkout, given.append_prompt)
    if not (parts or appended):
        return None
    return CustomPrompt("\n\n".join(parts) or None, appended)


def _read_prompt(directory: Path, name: str) -> str:
    path = directory / os.path.expanduser(name)  # noqa: PTH111 (which does not raise)
    text = read_user_file(path).strip()
    if not text:
        raise UserError(f"{path} is empty", "Write what the agent is to do.")
    return text
