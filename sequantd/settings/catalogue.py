"""A run's phases: the built-in ones as the repository has changed them, those that it adds, and which are planned."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.model.options import EVERY_PHASE, FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP, Flags, Options, PhaseSetup
from sequantd.model.phases import AS_NEEDED, DEFAULT_PLAN, EXEC, LOOP, MERGER, PHASES, QA, named
from sequantd.settings.layers import Layers
from sequantd.settings.models import resolve_model
from sequantd.settings.run_files import OwnPrompt
from sequantd.settings.schema import PhaseSettings, RunSettings
from sequantd.userfile import FRONT_MATTER, read_user_file
from sequantd.workflow.plan import detect_plan, order_problem, stops_early, with_flagged
from sequantd.workflow.state import BY_HAND

T = TypeVar("T")
RESERVED = (FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP, BY_HAND, "service", "hooks")
SKILL = "The skill's other files are in {}."


def catalogue(options: Options, layers: Layers, flags: Flags, checkout: Path) -> tuple[Options, dict[str, OwnPrompt]]:
    """A phase that cannot run gets a `fault`, which matters only once it is in the plan."""
    settings, setups, prompts = layers.settings.run, [], {}
    own = settings.phases or {}
    order = _order(own, f"{layers.source('run.phases')}: run.phases")
    for flag, chosen in (("--models", flags.models), ("--efforts", flags.efforts)):
        if unknown := [name for name in chosen or () if name not in (EVERY_PHASE, *order)]:
            raise UserError(f"{flag} names {unknown[0]!r}, which is no phase", f"Choose from {', '.join(order)}.")

    for name in (name for name in order if not (options.aider and named(name).needs_shell)):
        given = own.get(name, PhaseSettings())
        setup = PhaseSetup(
            name,
            labels=named(name).labels if given.labels is None else given.labels,
            always=name not in PHASES and given.labels is None,
            requested_model=_for(name, flags.models) or given.model or (options.aider and settings.aider.model) or None,
            effort=_for(name, flags.efforts) or given.effort,
        )
        try:
            if prompt := _own_prompt(given, checkout):
                prompts[name] = prompt
            setups.append(replace(setup, own_prompt=bool(prompt), model=_model(setup, options, settings)))
        except UserError as refusal:
            setups.append(replace(setup, fault=f"{refusal.message}\n{refusal.remedy}"))
    return replace(options, catalogue=tuple(setups)), prompts


def planned(options: Options, given: tuple[str, ...] | None, labels: tuple[str, ...]) -> Options:
    """With the plan as far as it is known before spec. Refuses one that could not be carried out."""
    if given is None:
        options = replace(options, phases=detect_plan(options, labels).phases)
    else:
        options = replace(options, phases=with_flagged(_checked(given, options), options), given=True)
    for name in (*options.phases, *_as_needed(options)):
        if fault := options.setup_of(name).fault:
            message, _, remedy = fault.rpartition("\n")
            raise UserError(f"{name} cannot run: {message}", remedy)
    return options


def left_out(options: Options, labels: tuple[str, ...]) -> list[str]:
    wanted = detect_plan(replace(options, catalogue=Options().catalogue), labels).why if not options.given else {}
    missing = (name for name in wanted if name not in options.order)
    return [f"{name} is left out despite the {wanted[name]}: {options.agent} cannot run commands" for name in missing]


def _checked(given: tuple[str, ...], options: Options) -> tuple[str, ...]:
    remedy = f"Choose from {', '.join(options.order)}; {' and '.join(AS_NEEDED)} run by themselves when needed."
    for name in (name for name in given if name not in options.order):
        why = f", since {options.agent} cannot run commands" if named(name).needs_shell else ""
        raise UserError(f"--phases cannot hold {name!r}{why}", remedy)
    if why_not := order_problem(given, options) if given else "it is empty":
        raise UserError(f"--phases cannot be {','.join(given)!r}: {why_not}", remedy)
    return given


def _as_needed(options: Options) -> tuple[str, ...]:
    if stops_early(options.phases, options):
        return ()
    return (QA,) * bool(options.ready_gate) + (LOOP,) * options.may_run(LOOP) + (MERGER,) * options.rebase


def _order(own: Mapping[str, PhaseSettings], where: str) -> list[str]:
    order, added = list(PHASES), {name: each for name, each in own.items() if name not in PHASES}
    for name, each in own.items():
        if name in PHASES and (each.after or (each.labels is not None and name in (*DEFAULT_PLAN, *AS_NEEDED))):
            key = "after" if each.after else "labels"
            raise UserError(f"{where}.{name} cannot have `{key}`", "A built-in phase has its place. Remove the key.")
        if name in added and (name in RESERVED or not (each.prompt or each.skill)):
            remedy = (
                f"Choose from {', '.join(PHASES)}, or add a phase with a `prompt` or `skill` and a name of its own."
            )
            raise UserError(f"{where} names {name!r}, which is no phase", remedy)

    while added:
        places = order[: next(n for n, name in enumerate(order) if n > order.index(EXEC) and name in PHASES)]
        name = next((name for name, each in added.items() if (each.after or EXEC) in places), "")
        if not name:
            name, each = next(iter(added.items()))
            remedy = f"It may change files, so it comes before the checks. Choose from {', '.join(places)}."
            raise UserError(f"{where}.{name}.after cannot be {each.after!r}", remedy)
        after = order.index(added.pop(name).after or EXEC)
        order.insert(next(n for n, other in enumerate(order) if n > after and other in PHASES), name)
    return order


def _for(phase: str, by_phase: Mapping[str, T] | None) -> T | None:
    return by_phase.get(phase, by_phase.get(EVERY_PHASE)) if by_phase else None


def _model(setup: PhaseSetup, options: Options, settings: RunSettings) -> str | None:
    return setup.requested_model and resolve_model(setup.requested_model.strip(), options.agent, settings)


def _own_prompt(given: PhaseSettings, checkout: Path) -> OwnPrompt | None:
    parts = [_read(checkout, given.prompt)] if given.prompt else []
    if given.skill:
        directory = checkout / ".claude/skills" / given.skill
        parts += [FRONT_MATTER.sub("", _read(directory, "SKILL.md") + "\n").strip(), SKILL.format(directory)]
    more = _read(checkout, given.append_prompt) if given.append_prompt else ""
    return OwnPrompt("\n\n".join(parts) or None, more) if parts or more else None


def _read(directory: Path, name: str) -> str:
    path = directory / os.path.expanduser(name)  # noqa: PTH111 (which does not raise)
    if not (text := read_user_file(path).strip()):
        raise UserError(f"{path} is empty", "Write what the agent is to do.")
    return text
