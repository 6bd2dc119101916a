"""Combine the flags and the settings files into a run's options.

From strongest to weakest: a flag, the user's `repos` entry, the repository's file, the user's file, the default.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from sequantd.model.options import (
    CommitLimits,
    Confinement,
    Conventions,
    EvidenceOptions,
    Flags,
    Options,
    PullRequestOptions,
    Reaction,
    ReadyGate,
    Service,
    TrustOptions,
)
from sequantd.model.phases import QA, SECURITY_REVIEW, TESTGEN
from sequantd.model.servers import Server
from sequantd.settings.files import Layer, read_settings, repo_key
from sequantd.settings.forges import servers_in
from sequantd.settings.schema import (
    DaemonSettings,
    PhaseSettings,
    PullRequestSettings,
    ReactionSettings,
    SandboxSettings,
    ServiceSettings,
    Settings,
)
from sequantd.workflow.phase_list import ends_before_exec

T = TypeVar("T")
REPOSITORY_FILE = ".sequant/settings.json"


@dataclass
class Layers:
    """The settings that apply to a repository, each with the place that it comes from."""

    weakest_first: list[Layer]
    warnings: list[str]

    @property
    def settings(self) -> Settings:
        """All layers merged."""
        merged: dict[str, Any] = {}
        for layer in self.weakest_first:
            for key, value in layer.values.items():
                merged = _merged(merged, _nested(key, value))
        return msgspec.convert(merged, Settings)

    def source(self, key: str) -> str | None:
        """Return where the value of a dotted key comes from, or None if it is the default."""
        for layer in reversed(self.weakest_first):
            if key in layer.values:
                return layer.source
        return None


def daemon_settings(user_file: Path) -> tuple[DaemonSettings, list[str]]:
    """Return the daemon's own settings, and the warnings about the user's file."""
    user = read_settings(user_file, users_own=True)
    return Layers([user.main], []).settings.daemon, user.warnings


def configured_servers(user_file: Path) -> list[Server]:
    """Return the servers that the user's `forges` names."""
    user = read_settings(user_file, users_own=True)
    return servers_in(user.main.values.get("forges", {}), user.main.source)


def read_layers(user_file: Path, checkout: Path, remotes: list[str]) -> Layers:
    """Read a checkout's settings. A `repos` entry is found by any remote's repository, or by the checkout's path."""
    user = read_settings(user_file, users_own=True)
    repository = read_settings(checkout / REPOSITORY_FILE, users_own=False)
    files = Layers([user.main, repository.main], user.warnings + repository.warnings)
    names = map(repo_key, (*remotes, files.settings.github.repo or "", str(checkout)))
    entries = [user.repos[name] for name in names if name in user.repos]
    return Layers(files.weakest_first + entries, files.warnings)


def resolve(layers: Layers, flags: Flags, *, has_forge: bool) -> Options:
    """Return a run's options, apart from its phases and their agents' settings, which `catalogue.py` adds."""
    settings = layers.settings
    run = settings.run
    conventions = settings.conventions

    ready_gate = None
    if flags.ready_gate:
        ready_gate = ReadyGate(_flag_or(flags.policy, settings.ready.policy), flags.budget)
    reactions = {}
    if has_forge and flags.reactions is not False:
        reactions = _reaction_limits(settings.reactions)
    wrapper = settings.wrapper
    if wrapper:
        wrapper = wrapper.strip()

    return Options(
        quality_loop=_flag_or(flags.quality_loop, run.quality_loop),
        max_iterations=_flag_or(flags.max_iterations, run.max_iterations),
        base=flags.base or run.default_base,
        rebase=flags.rebase is not False,
        pr=has_forge and flags.pr is not False,
        draft=bool(flags.draft),
        timeout=_flag_or(flags.timeout, run.timeout),
        setup=settings.setup,
        checks=settings.checks,
        copy=settings.copy,
        comments=has_forge and settings.github.comments is not False,
        retry=_flag_or(flags.retry, run.retry),
        stall_timeout=run.stall_timeout,
        auto_wait_minutes=_flag_or(flags.auto_wait, run.auto_wait_minutes),
        max_cost_usd=_flag_or(flags.max_cost, run.max_cost_usd),
        max_turns=run.max_turns,
        approve=flags.approve or (),
        env=tuple(settings.env or ()),
        pass_env=settings.pass_env,
        wrapper=wrapper,
        slots=settings.slots,
        services=_services(settings.services),
        conventions=Conventions(conventions.commit_subject, conventions.pr_title, conventions.sign_off),
        detect_phases=run.auto_detect_phases,
        flagged=_flagged_phases(flags),
        agent=_flag_or(flags.agent, run.agent),
        fallback_agent=run.fallback_agent,
        escalate_effort=_flag_or(flags.escalate_effort, run.effort_escalation),
        smart_tests=_flag_or(flags.smart_tests, run.smart_tests),
        ready_gate=ready_gate,
        test_paths=settings.tests.paths,
        tests_on_old_source=settings.tests.on_old_source,
        reactions=reactions,
        sandbox=_confinement(settings.sandbox),
        allowed_secrets=settings.secrets.allow,
        commit=CommitLimits(settings.commit.max_file_mb, settings.commit.max_files, settings.commit.allow),
        test_reports=settings.tests.reports,
        evidence=EvidenceOptions(**msgspec.structs.asdict(settings.evidence)),
        trust=trust_options(settings),
        pull_request=_pull_request_options(settings.pull_request),
        commands_before_work=True,
        stops_on_repeat=True,
    )


def trust_options(settings: Settings) -> TrustOptions:
    """Return whom the settings trust."""
    trust = settings.trust
    return TrustOptions(_logins(trust.users), _logins(trust.bots), trust.author_comments)


def setting_warnings(layers: Layers, flags: Flags, options: Options, checkout: Path) -> list[str]:
    """Return a note for each thing that makes this run less thorough than the user may think, and what decided it."""
    notes = list(layers.warnings)
    if ends_before_exec(options.phases, options):
        return notes

    if not options.checks:
        source = layers.source("checks")
        if source:
            notes.append(f'no checks will run: {source} sets "checks" to []')
        else:
            notes.append(f'no checks will run: no "checks" in {checkout / REPOSITORY_FILE}')

    if options.auto_wait_minutes == 0 and flags.auto_wait is None:
        notes.append(f"a usage limit will block: run.autoWaitMinutes is 0 in {layers.source('run.autoWaitMinutes')}")

    only_ready_gate = options.ready_gate and options.phases == (QA,)  # which has a loop of its own
    if not options.quality_loop and not only_ready_gate:
        if flags.quality_loop is None:
            notes.append(f"the quality loop is off: run.qualityLoop is false in {layers.source('run.qualityLoop')}")
        else:
            notes.append("the quality loop is off: --no-quality-loop or SEQUANT_QUALITY_LOOP turned it off")

    if (flags.policy or flags.budget) and not options.ready_gate:
        notes.append("--policy and --budget have no effect without --ready-gate")
    return notes


def _nested(key: str, value: Any) -> Any:
    """Turn `"a.b"` and a value into `{"a": {"b": value}}`."""
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def _merged(weaker: Any, stronger: Any) -> Any:
    """Merge two objects key by key. Any other value is replaced."""
    if isinstance(weaker, PhaseSettings):
        weaker = msgspec.to_builtins(weaker)
    if isinstance(stronger, PhaseSettings):
        stronger = msgspec.to_builtins(stronger)
    if not (isinstance(weaker, dict) and isinstance(stronger, dict)):
        return stronger
    return weaker | {name: _merged(weaker.get(name), value) for name, value in stronger.items()}


def _flag_or(flag: T | None, setting: T) -> T:
    if flag is None:
        return setting
    return flag


def _logins(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return logins without the `@` that people write before them."""
    return tuple(name.removeprefix("@") for name in names)


def _confinement(settings: SandboxSettings) -> Confinement:
    return Confinement(
        mode=settings.mode,
        read=settings.read + settings.sockets,
        write=settings.write,
        services=settings.services,
        network=settings.network,
        allow_hosts=tuple(entry.strip() for entry in settings.allow_hosts),
        memory_mb=settings.memory_mb,
        processes=settings.processes,
    )


def _pull_request_options(settings: PullRequestSettings) -> PullRequestOptions:
    return PullRequestOptions(
        labels=tuple(label.strip() for label in settings.labels),
        reviewers=_logins(settings.reviewers),
        ignore_checks=tuple(name.strip() for name in settings.ignore_checks),
        max_unreviewed=settings.max_unreviewed,
        status_labels=settings.status_labels,
    )


def _flagged_phases(flags: Flags) -> tuple[str, ...]:
    phases = []
    if flags.security_review:
        phases.append(SECURITY_REVIEW)
    if flags.testgen:
        phases.append(TESTGEN)
    return tuple(phases)


def _reaction_limits(settings: ReactionSettings) -> dict[Reaction, int]:
    """Return how often each reaction that is on may happen. `true` stands for the default."""
    limits = {}
    for reaction in get_args(Reaction):
        limit = getattr(settings, reaction)
        if limit is True:
            limit = getattr(ReactionSettings(), reaction)
        if limit:
            limits[reaction] = int(limit)
    return limits


def _services(given: tuple[ServiceSettings, ...] | ServiceSettings) -> tuple[Service, ...]:
    """Return the services in the order that they start. One without a name is known by its number."""
    if isinstance(given, ServiceSettings):
        given = (given,)
    services = [
        Service(
            name=settings.name or str(number),
            up=settings.up,
            ready=settings.ready,
            down=settings.down,
            timeout=settings.timeout,
            after_setup=settings.after_setup,
        )
        for number, settings in enumerate(given, start=1)
    ]
    return tuple(sorted(services, key=lambda service: service.after_setup))
