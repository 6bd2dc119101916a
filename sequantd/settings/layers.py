"""Which value counts: a flag, the user's `repos` entry, the repository's file, the user's file, the default."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import msgspec

from sequantd.model.options import (
    Aider,
    CommitLimits,
    Confinement,
    Conventions,
    Flags,
    Options,
    Reaction,
    ReadyGate,
    Service,
)
from sequantd.model.phases import QA, SECURITY_REVIEW, TESTGEN
from sequantd.settings.files import Layer, read_settings, repo_key
from sequantd.settings.schema import DaemonSettings, PhaseSettings, ReactionSettings, ServiceSettings, Settings
from sequantd.workflow.plan import stops_early

REPOSITORY_FILE = ".sequant/settings.json"


@dataclass
class Layers:
    weakest_first: list[Layer]
    warnings: list[str]

    @property
    def settings(self) -> Settings:
        nested: dict[str, Any] = {}
        for layer in self.weakest_first:
            for key, value in layer.values.items():
                nested = _merged(nested, reduce(lambda inner, name: {name: inner}, key.split(".")[::-1], value))
        return msgspec.convert(nested, Settings)

    def source(self, key: str) -> str | None:
        return next((layer.source for layer in reversed(self.weakest_first) if key in layer.values), None)


def _merged(weaker: Any, stronger: Any) -> Any:
    """Objects are merged, and all else is replaced."""
    weaker, stronger = (
        msgspec.to_builtins(each) if isinstance(each, PhaseSettings) else each for each in (weaker, stronger)
    )
    if not (isinstance(weaker, dict) and isinstance(stronger, dict)):
        return stronger
    return weaker | {name: _merged(weaker.get(name), value) for name, value in stronger.items()}


def daemon_settings(user_file: Path) -> tuple[DaemonSettings, list[str]]:
    user = read_settings(user_file, users_own=True)
    return Layers([user.main], []).settings.daemon, user.warnings


def read_layers(user_file: Path, checkout: Path, remotes: list[str]) -> Layers:
    """A `repos` entry is found by the name of any remote's repository, or by the checkout's path."""
    user = read_settings(user_file, users_own=True)
    repository = read_settings(checkout / REPOSITORY_FILE, users_own=False)
    files = Layers([user.main, repository.main], user.warnings + repository.warnings)
    names = map(repo_key, (*remotes, files.settings.github.repo or "", str(checkout)))
    entries = [user.repos[name] for name in names if name in user.repos]
    return Layers(files.weakest_first + entries, files.warnings)


def resolve(layers: Layers, flags: Flags, *, has_forge: bool) -> Options:
    """All but the phases, which are `catalogue.py`'s."""
    settings = layers.settings
    box = settings.sandbox
    conventions, agent, aider = settings.conventions, flags.agent or settings.run.agent, settings.run.aider
    return Options(
        quality_loop=_first(flags.quality_loop, settings.run.quality_loop),
        max_iterations=flags.max_iterations or settings.run.max_iterations,
        base=flags.base or settings.run.default_base,
        rebase=flags.rebase is not False,
        pr=has_forge and flags.pr is not False,
        draft=bool(flags.draft),
        timeout=flags.timeout or settings.run.timeout,
        setup=settings.setup,
        checks=settings.checks,
        copy=settings.copy,
        comments=has_forge and settings.github.comments is not False,
        retry=_first(flags.retry, settings.run.retry),
        stall_timeout=settings.run.stall_timeout,
        auto_wait_minutes=settings.run.auto_wait_minutes if flags.auto_wait is None else flags.auto_wait,
        max_cost_usd=flags.max_cost or settings.run.max_cost_usd,
        max_turns=settings.run.max_turns,
        approve=flags.approve or (),
        env=tuple(settings.env or ()),
        pass_env=settings.pass_env,
        wrapper=settings.wrapper and settings.wrapper.strip(),
        slots=settings.slots,
        services=_services(settings.services),
        conventions=Conventions(conventions.commit_subject, conventions.pr_title, conventions.sign_off),
        detect=settings.run.auto_detect_phases,
        flagged=(SECURITY_REVIEW,) * bool(flags.security_review) + (TESTGEN,) * bool(flags.testgen),
        agent=agent,
        aider=Aider(aider.command, aider.edit_format, aider.extra_args) if agent == "aider" else None,
        escalate_effort=_first(flags.escalate_effort, settings.run.effort_escalation),
        smart_tests=_first(flags.smart_tests, settings.run.smart_tests),
        ready_gate=ReadyGate(flags.policy or settings.ready.policy, flags.budget) if flags.ready_gate else None,
        test_paths=settings.tests.paths,
        try_tests=settings.tests.on_old_source,
        reactions=bounds(settings.reactions) if has_forge and flags.reactions is not False else {},
        sandbox=Confinement(box.mode, box.read + box.sockets, box.write, box.services),
        allowed_secrets=settings.secrets.allow,
        commit=CommitLimits(settings.commit.max_file_mb, settings.commit.max_files, settings.commit.allow),
    )


def bounds(given: ReactionSettings) -> dict[Reaction, int]:
    def bound(kind: Reaction) -> int:
        return int(getattr(ReactionSettings() if getattr(given, kind) is True else given, kind))

    return {kind: bound(kind) for kind in get_args(Reaction) if bound(kind)}


def _first(flag: bool | None, setting: bool) -> bool:
    return setting if flag is None else flag


def _services(given: tuple[ServiceSettings, ...] | ServiceSettings) -> tuple[Service, ...]:
    services = (
        Service(each.name or str(number), each.up, each.ready, each.down, each.timeout, each.after_setup)
        for number, each in enumerate(given if isinstance(given, tuple) else [given], start=1)
    )
    return tuple(sorted(services, key=lambda service: service.after_setup))


def cautions(layers: Layers, flags: Flags, options: Options, checkout: Path) -> list[str]:
    """What makes this run less thorough than the user may think, and who decided that."""
    notes = list(layers.warnings)
    if stops_early(options.phases, options):
        return notes
    if not options.checks:
        why = f'{source} sets "checks" to []' if (source := layers.source("checks")) else None
        notes.append(f"""no checks will run: {why or f'no "checks" in {checkout / REPOSITORY_FILE}'}""")
    if options.auto_wait_minutes == 0 and flags.auto_wait is None:
        notes.append(f"a usage limit will block: run.autoWaitMinutes is 0 in {layers.source('run.autoWaitMinutes')}")
    if not options.quality_loop and not (options.ready_gate and options.phases == (QA,)):
        by_file = f"run.qualityLoop is false in {layers.source('run.qualityLoop')}"
        by_flag = "--no-quality-loop or SEQUANT_QUALITY_LOOP turned it off"
        notes.append(f"the quality loop is off: {by_file if flags.quality_loop is None else by_flag}")
    if (flags.policy or flags.budget) and not options.ready_gate:
        notes.append("--policy and --budget have no effect without --ready-gate")
    return notes
