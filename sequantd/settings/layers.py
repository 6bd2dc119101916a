"""Which value counts: a flag, the user's `repos` entry, the repository's file, the user's file, the default."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sequantd.errors import Refusal
from sequantd.settings.files import Layer, read_settings, repo_key
from sequantd.settings.schema import DaemonSettings, ServiceSettings, Settings
from sequantd.workflow.options import Conventions, Flags, Options, Service
from sequantd.workflow.phases import DEFAULT_PLAN, EXEC, QA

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
                section, _, name = key.rpartition(".")
                merged = (nested.get("env") or {}) | value if key == "env" and value else value
                (nested.setdefault(section, {}) if section else nested)[name] = merged
        return msgspec.convert(nested, Settings)

    def source(self, key: str) -> str | None:
        return next((layer.source for layer in reversed(self.weakest_first) if key in layer.values), None)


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
    settings = layers.settings
    conventions = settings.conventions
    return Options(
        phases=_phases(flags.phases),
        quality_loop=settings.run.quality_loop if flags.quality_loop is None else flags.quality_loop,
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
        retry=settings.run.retry if flags.retry is None else flags.retry,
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
    )


def _services(given: tuple[ServiceSettings, ...] | ServiceSettings) -> tuple[Service, ...]:
    services = (
        Service(each.name or str(number), each.up, each.ready, each.down, each.timeout, each.after_setup)
        for number, each in enumerate(given if isinstance(given, tuple) else [given], start=1)
    )
    return tuple(sorted(services, key=lambda service: service.after_setup))


def cautions(layers: Layers, flags: Flags, options: Options, checkout: Path) -> list[str]:
    """What makes this run less thorough than the user may think, and who decided that."""
    notes = list(layers.warnings)
    if not {EXEC, QA} & set(options.phases):
        return notes
    if not options.checks:
        why = f'{source} sets "checks" to []' if (source := layers.source("checks")) else None
        notes.append(f"""no checks will run: {why or f'no "checks" in {checkout / REPOSITORY_FILE}'}""")
    if options.auto_wait_minutes == 0 and flags.auto_wait is None:
        notes.append(f"a usage limit will block: run.autoWaitMinutes is 0 in {layers.source('run.autoWaitMinutes')}")
    if not options.quality_loop:
        by_file = f"run.qualityLoop is false in {layers.source('run.qualityLoop')}"
        by_flag = "--no-quality-loop or SEQUANT_QUALITY_LOOP turned it off"
        notes.append(f"the quality loop is off: {by_file if flags.quality_loop is None else by_flag}")
    return notes


def _phases(chosen: tuple[str, ...] | None) -> tuple[str, ...]:
    if chosen is None:
        return DEFAULT_PLAN
    remedy = f"Choose from {','.join(DEFAULT_PLAN)}, in that order; loop runs by itself when it is needed."
    if unknown := [name for name in chosen if name not in DEFAULT_PLAN]:
        raise Refusal(f"--phases cannot hold {unknown[0]!r}", remedy)
    if not chosen or chosen != tuple(name for name in DEFAULT_PLAN if name in chosen):
        raise Refusal(f"--phases cannot be {','.join(chosen)!r}", remedy)
    return chosen
