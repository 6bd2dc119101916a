"""Every setting, with its type and default.

A `title` says what is allowed. It appears in error messages, and with the `description` in the settings reference.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from sequantd.model.options import Agent, Effort, NetworkMode, Policy, SandboxMode
from sequantd.model.value import Value
from sequantd.settings.agent_schema import AcpSettings, AiderSettings, CodexSettings, GeminiSettings, OpencodeSettings
from sequantd.settings.schema_types import (
    BOOLEAN,
    COMMANDS,
    COUNT,
    DAY,
    DOLLARS,
    PATHS,
    SECONDS,
    Command,
    Dollars,
    HostPath,
    PhaseName,
    RelativePath,
    RepoName,
    ReportPattern,
    Section,
    Text,
    Variable,
    VariablePattern,
)
from sequantd.settings.scope_schema import ScopeSettings

AGENTS = '"claude-code", "codex", "opencode", "gemini", "acp" or "aider"'


def _template(required: str, *others: str) -> Meta:
    """Return the constraint on one line of text that has a `{required}` placeholder, and may have the others."""
    names = "|".join((required, *others))
    return Meta(pattern=rf"^(?=.*\{{({required})\}})([^{{}}\n\x00]|\{{({names})\}})+\Z")


class ForgeSettings(Section, forbid_unknown_fields=True):
    """One entry of `forges`."""

    kind: Literal["github", "gitea", "forgejo", "gitlab"]
    url: str | None = None
    token_env: Variable | None = None


class GitHubSettings(Section):
    """`github`: where the issues are, and how to reach them. It holds for any forge."""

    repo: Annotated[
        RepoName | None,
        Meta(
            title='"owner/repo" or "host/owner/repo"',
            description="Where the issues are. Unset: the `upstream` remote's repository, else `origin`'s.",
        ),
    ] = None
    comments: Annotated[
        bool | None,
        Meta(
            title=BOOLEAN,
            description="Post the plan, the verdict and any stop on the issue. Unset: if you have write access.",
        ),
    ] = None
    use_https: Annotated[
        bool,
        Meta(
            title=BOOLEAN, description="Fetch and push over HTTPS with the daemon's token, whatever the remote's URL."
        ),
    ] = False


class ConventionSettings(Section):
    """`conventions`: how branches, commits and pull requests are named."""

    branch: Annotated[
        Annotated[str, _template("issue", "slug", "type")] | None,
        Meta(
            title="text with {issue}, and perhaps {slug} and {type}",
            description="The branch's name. Unset: `feature/{issue}-{slug}`, or `task/{slug}-{issue}` for a task file.",
        ),
    ] = None
    commit_subject: Annotated[
        Annotated[str, _template("subject|title", "issue", "slug", "type")],
        Meta(
            title="text with {subject} or {title}, and perhaps {issue}, {slug} and {type}",
            description="The subject of the daemon's commits. `{subject}` is the agent's.",
        ),
    ] = "{subject}"
    pr_title: Annotated[
        Annotated[str, _template("subject|title", "issue", "slug", "type")] | None,
        Meta(
            title="text with {subject} or {title}, and perhaps {issue}, {slug} and {type}",
            description="The pull request's title. `{subject}` is the agent's. Unset: `{type}(#{issue}): {subject}`.",
        ),
    ] = None
    sign_off: Annotated[bool, Meta(title=BOOLEAN, description="Add your `Signed-off-by` to every commit.")] = False


Login = Annotated[str, Meta(pattern=r"^@?\w[\w.-]*\Z")]
BotLogin = Annotated[str, Meta(pattern=r"^@?\w[\w.-]*(\[bot\])?\Z")]
LoginOrTeam = Annotated[str, Meta(pattern=r"^@?\w[\w.-]*(\[bot\]|/\w[\w.-]*)?\Z")]


class TrustSettings(Section):
    """`trust`: whose text counts, besides that of people with write access."""

    users: Annotated[
        tuple[Login, ...],
        Meta(
            title="a list of people's logins",
            description="People to trust as if they had write access.",
        ),
    ] = ()
    bots: Annotated[
        tuple[BotLogin, ...],
        Meta(title='a list of bots\' logins, such as ["coderabbitai[bot]"]', description="Bots whose reviews count."),
    ] = ()
    author_comments: Annotated[
        bool,
        Meta(title=BOOLEAN, description="The comments of an issue's author count, also after it was queued."),
    ] = False


class PullRequestSettings(Section):
    """`pullRequest`: getting the pull requests reviewed."""

    labels: Annotated[
        tuple[Command, ...], Meta(title="a list of labels' names", description="Labels to add to each pull request.")
    ] = ()
    reviewers: Annotated[
        tuple[LoginOrTeam, ...],
        Meta(
            title='a list of logins, or of teams such as "acme/backend"',
            description="People and teams to ask for a review.",
        ),
    ] = ()
    ignore_checks: Annotated[
        tuple[Command, ...],
        Meta(title="a list of CI jobs' names, in which * stands for any text", description="CI jobs to ignore."),
    ] = ()
    max_unreviewed: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None,
        Meta(
            title=COUNT,
            description="No new issue starts while this many pull requests wait for a first review. Unset: no limit.",
        ),
    ] = None
    status_labels: Annotated[
        bool,
        Meta(title=BOOLEAN, description="Keep `sequant:solving`, `sequant:done` or `sequant:failed` on the issue."),
    ] = False


class ServiceSettings(Value, rename="camel", forbid_unknown_fields=True):
    """One entry of `services`."""

    up: Command
    ready: Command | None = None
    down: Command | None = None
    name: Command | None = None
    timeout: Annotated[float, Meta(gt=0, le=DAY)] = 120
    after_setup: bool = False


class PhaseSettings(Value, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """One entry of `run.phases`."""

    agent: Agent | None = None
    model: Command | None = None
    effort: Effort | None = None
    prompt: Command | None = None
    append_prompt: Command | None = None
    skill: Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z")] | None = None
    after: PhaseName | None = None
    labels: tuple[Command, ...] | None = None


class ReadySettings(Section):
    """`ready`: the ready gate."""

    policy: Annotated[Policy, Meta(title='"ac" or "a-plus"', description="What the ready gate accepts.")] = "ac"


class TestSettings(Section):
    """`tests`: which files are tests, where their reports are, and whether they are tried on the old source."""

    paths: Annotated[
        tuple[Command, ...], Meta(title="a list of patterns, as in .gitignore", description="Which files are tests.")
    ] = (
        "test/",
        "tests/",
        "__tests__/",
        "e2e/",
        "testdata/",
        "__snapshots__/",
        "__mocks__/",
        "*.Tests/",
        "test_*",
        "*_test.*",
        "*.test.*",
        "*.spec.*",
        "*_spec.*",
        "conftest.py",
        "tests.py",
        "test.py",
        "test.[jt]s",
        "test.[cm]js",
        "tests.rs",
        "*.feature",
        "__fixtures__/",
        "spec/support/",
        "spec/factories/",
        "spec/fixtures/",
        "spec_helper.rb",
    )
    on_old_source: Annotated[
        bool, Meta(title=BOOLEAN, description="Run the checks with a change's tests on the old source.")
    ] = True
    reports: Annotated[
        tuple[ReportPattern, ...],
        Meta(
            title='a list of paths inside the repository, with * and **, such as ["**/test-results/*.xml"]',
            description="JUnit XML files that the checks write, besides those in `$SEQUANT_REPORTS`.",
        ),
    ] = ()


class EvidenceSettings(Section):
    """`evidence`: what the daemon runs to find out whether a change is what it claims to be."""

    clean_checkout: Annotated[
        bool, Meta(title=BOOLEAN, description="Run the checks in a checkout that no agent has touched.")
    ] = True
    base_tests: Annotated[bool, Meta(title=BOOLEAN, description="Run the base's tests on the new source.")] = True
    commands: Annotated[bool, Meta(title=BOOLEAN, description="Run the criteria's `Evidence:` commands.")] = True
    revert_seconds: Annotated[
        float,
        Meta(
            ge=0,
            le=DAY,
            title="a number of seconds from 0 to a day",
            description="The time for reverting the change's hunks one by one. 0 turns that off.",
        ),
    ] = 120
    reruns: Annotated[
        int,
        Meta(
            ge=0,
            le=10,
            title="a whole number from 0 to 10",
            description="How often a red check runs again, to tell a flaky one.",
        ),
    ] = 1
    rebuild: Annotated[
        tuple[Command, ...] | None,
        Meta(
            title=COMMANDS,
            description="Build commands for the clean checkout. Unset: the `setup` commands that build.",
        ),
    ] = None


def _run_limit(description: str) -> Meta:
    """Return the documentation of a limit on the runs that one kind of reaction may open."""
    return Meta(title="a number of runs, or false for none", description=description)


RunLimit = Annotated[int, Meta(ge=0, le=10**9)] | bool


class ReactionSettings(Section):
    """`reactions`: how many runs each kind of activity on the forge may open."""

    ci: Annotated[RunLimit, _run_limit("The most runs that fix failed CI.")] = 3
    reviews: Annotated[RunLimit, _run_limit("The most runs that respond to reviews.")] = 5
    conflicts: Annotated[RunLimit, _run_limit("The most runs that resolve conflicts with the base.")] = 5
    pushes: Annotated[RunLimit, _run_limit("The most runs that review what someone else pushed.")] = 10
    restacks: Annotated[RunLimit, _run_limit("The most runs that rebase onto a chain's previous link.")] = 50
    answers: Annotated[RunLimit, _run_limit("The most runs that follow a comment on a blocked issue.")] = 5


MODES = '"auto", "required" or "off"'


class SandboxSettings(Section):
    """`sandbox`: what one repository's sandbox allows."""

    mode: Annotated[
        SandboxMode | None,
        Meta(title=MODES, description="Overrides `daemon.sandbox` for one repository."),
    ] = None
    read: Annotated[tuple[HostPath, ...], Meta(title=PATHS, description="More paths that the sandbox can read.")] = ()
    write: Annotated[tuple[HostPath, ...], Meta(title=PATHS, description="More paths that the sandbox can write.")] = ()
    sockets: Annotated[tuple[HostPath, ...], Meta(title=PATHS, description="Sockets that the sandbox can reach.")] = ()
    services: Annotated[bool, Meta(title=BOOLEAN, description="Run the `services` in the sandbox too.")] = False
    network: Annotated[
        NetworkMode,
        Meta(
            title='"open" or "allowlist"',
            description="allowlist: only your package registries and `sandbox.allowHosts` can be reached.",
        ),
    ] = "open"
    allow_hosts: Annotated[
        tuple[str, ...],
        Meta(
            title='a list of hosts, such as ["example.com", "*.example.org", "localhost:5432", "10.0.0.0/8"]',
            description="More hosts that the allow-list allows. Without a port, on 80 and 443.",
        ),
    ] = ()
    memory_mb: Annotated[
        Annotated[int, Meta(ge=64, le=10**9)] | None,
        Meta(
            title="a whole number of megabytes, 64 or more",
            description="The most memory that one issue may use. Unset: no limit.",
        ),
    ] = None
    processes: Annotated[
        Annotated[int, Meta(ge=16, le=4_000_000)] | None,
        Meta(
            title="a whole number from 16 to 4,000,000",
            description="The most processes and threads that one issue may have. Unset: no limit.",
        ),
    ] = None


class SecretSettings(Section):
    """`secrets`: exceptions to the secret scan."""

    allow: Annotated[
        tuple[Command, ...],
        Meta(title="a list of patterns, as in .gitignore", description="Files that may hold what looks like a key."),
    ] = ()


class CommitSettings(Section):
    """`commit`: limits on what is committed."""

    max_file_mb: Annotated[
        float,
        Meta(
            gt=0, le=10**9, title="a number of megabytes above 0", description="The largest file that may be committed."
        ),
    ] = 10
    max_files: Annotated[int, Meta(ge=1, le=10**9, title=COUNT, description="The most new files in one commit.")] = 1000
    allow: Annotated[
        tuple[Command, ...],
        Meta(
            title="a list of patterns, as in .gitignore",
            description="Files that are committed whatever their size, number or directory.",
        ),
    ] = ()


class RunSettings(Section):
    """`run`: the agent, its phases, and the limits of a run."""

    quality_loop: Annotated[
        bool, Meta(title=BOOLEAN, description="Send failed checks and reviews back to the agent.")
    ] = True
    max_iterations: Annotated[
        int, Meta(ge=1, le=10**9, title=COUNT, description="The most rounds of checks and review, including the first.")
    ] = 3
    timeout: Annotated[
        float,
        Meta(
            gt=0,
            le=10**9,
            title=SECONDS,
            description="The time limit for each agent attempt, setup command and check.",
        ),
    ] = 1800
    stall_timeout: Annotated[
        float,
        Meta(gt=0, le=10**9, title=SECONDS, description="How long an agent may be silent before its attempt is ended."),
    ] = 600
    retry: Annotated[
        bool, Meta(title=BOOLEAN, description="Try a phase again after a transient failure, and wait out usage limits.")
    ] = True
    auto_wait_minutes: Annotated[
        Annotated[float, Meta(ge=0, le=10**9)] | None,
        Meta(
            title="a number of minutes, 0 or more",
            description="How long in all an issue waits for usage limits that it ran into. Unset: no limit.",
        ),
    ] = None
    max_cost_usd: Annotated[
        Dollars | None, Meta(title=DOLLARS, description="The cost limit for one issue, over all its runs.")
    ] = None
    max_turns: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None,
        Meta(title=COUNT, description="The most replies of the model in one attempt. Unset: no limit."),
    ] = None
    default_base: Annotated[
        Command | None,
        Meta(title="a branch name", description="The branch to start from. Unset: the remote's default."),
    ] = None
    auto_detect_phases: Annotated[
        bool, Meta(title=BOOLEAN, description="Let labels and the `spec` phase add phases.")
    ] = True
    phases: Annotated[
        dict[PhaseName, PhaseSettings] | None,
        Meta(
            title="an object for each phase, by its name in lower case, with any of `agent`, `model`, `effort` "
            "(low, medium, high, xhigh or max), `prompt`, `appendPrompt`, `skill`, `after` and `labels`",
            description="Changes or adds phases. The files are merged field by field.",
        ),
    ] = None
    model_roles: Annotated[
        dict[Command, Text | dict[str, Text]] | None,
        Meta(
            title='for each role a model, or one for each agent, such as {"fast": {"aider": "gpt-5-mini"}}',
            description="What `role:NAME` means. Unless set, fast is sonnet, strong opus and frontier fable.",
        ),
    ] = None
    effort_escalation: Annotated[
        bool, Meta(title=BOOLEAN, description="Use the next higher effort after the first iteration.")
    ] = False
    agent: Annotated[Agent, Meta(title=AGENTS, description="The coding agent, for phases that set none.")] = (
        "claude-code"
    )
    fallback_agent: Annotated[
        Agent | None,
        Meta(
            title=AGENTS, description="Takes the phases that have not started, while their agent is at its usage limit."
        ),
    ] = None
    codex: CodexSettings = CodexSettings()
    opencode: OpencodeSettings = OpencodeSettings()
    gemini: GeminiSettings = GeminiSettings()
    acp: AcpSettings = AcpSettings()
    aider: AiderSettings = AiderSettings()
    mcp: Annotated[bool, Meta(title=BOOLEAN, description="Give the agent the MCP servers of `.mcp.json`.")] = True
    mcp_allowlist: Annotated[
        tuple[Command, ...],
        Meta(title="a list of servers' names", description="Claude Desktop's MCP servers to give the agent too."),
    ] = ()
    smart_tests: Annotated[bool, Meta(title=BOOLEAN, description="Only sets `CLAUDE_HOOKS_SMART_TESTS`.")] = True
    sequential: Annotated[bool, Meta(title=BOOLEAN, description="As if `--sequential` were given.")] = False
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None,
        Meta(title=COUNT, description="How many of the issues of one `enqueue` may work at once."),
    ] = None
    resolved_issue_ttl: Annotated[
        float,
        Meta(
            ge=-100_000,
            le=100_000,
            title="a number of days",
            description="How long `status` lists a merged or abandoned issue. 0: for ever. Below 0: not at all.",
        ),
    ] = field(default=7, name="resolvedIssueTTL")


class DaemonSettings(Section):
    """`daemon`: settings for all repositories, which only the user's own file can have."""

    concurrency: Annotated[int, Meta(ge=1, title=COUNT, description="How many issues work at once.")] = 3
    sandbox: Annotated[
        SandboxMode, Meta(title=MODES, description="auto: wherever bubblewrap works. required: no run without it.")
    ] = "auto"
    poll_seconds: Annotated[
        float,
        Meta(
            gt=0,
            le=DAY,
            title="a number of seconds above 0, up to a day",
            description="How often to ask the forge for news.",
        ),
    ] = 60
    retry_base_seconds: Annotated[
        float,
        Meta(
            gt=0,
            le=DAY,
            title="a number of seconds above 0, up to a day",
            description="The first wait after a transient failure or an outage. It doubles, up to 15 minutes.",
        ),
    ] = 5
    wake_buffer_seconds: Annotated[
        float,
        Meta(
            ge=0,
            le=DAY,
            title="a number of seconds from 0 to a day",
            description="How long to wait after a usage limit has reset.",
        ),
    ] = 60
    usage_ceiling: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        Meta(
            title="a fraction above 0 and up to 1, such as 0.7",
            description="No phase starts while a subscription's usage window is fuller than this.",
        ),
    ] = None
    daily_budget_usd: Annotated[
        Dollars | None,
        Meta(title=DOLLARS, description="The cost limit for all issues together, each day."),
    ] = None
    write_spacing_seconds: Annotated[
        float,
        Meta(
            ge=0,
            le=60,
            title="a number of seconds from 0 to 60",
            description="The shortest time between two writes to a forge.",
        ),
    ] = 1
    min_free_disk_mb: Annotated[
        float,
        Meta(
            ge=0, title="a number of megabytes, 0 or more", description="The free disk space that a new worktree needs."
        ),
    ] = 500
    notify: Annotated[
        tuple[Command, ...],
        Meta(
            title='a list of shell commands, such as ["notify-send -- \\"$SEQUANT_SUMMARY\\""]',
            description="Commands to run when an issue is ready, blocked or failed, or the queue is held.",
        ),
    ] = ()


class Settings(Section):
    """The top level of a settings file."""

    setup: Annotated[
        tuple[Command, ...] | None,
        Meta(title=COMMANDS, description="Commands that prepare each worktree. Unset: chosen by lockfile."),
    ] = None
    checks: Annotated[
        tuple[Command, ...], Meta(title=COMMANDS, description="Commands that must pass before a review and a push.")
    ] = ()
    copy: Annotated[
        tuple[RelativePath, ...],
        Meta(
            title="a list of paths inside the repository",
            description="Untracked files or directories copied from your checkout, and never committed.",
        ),
    ] = (".env.local",)
    env: Annotated[
        dict[Variable, Text | int | bool] | None,
        Meta(
            title='variables and their values, such as {"APP_ENV": "test"}',
            description="Variables for setup, services, checks, hooks and the agent.",
        ),
    ] = None
    pass_env: Annotated[
        tuple[VariablePattern, ...],
        Meta(
            title='a list of variables\' names, such as ["NPM_TOKEN", "AWS_*"]',
            description="The daemon's variables to pass to setup, services, checks, hooks and the agent.",
        ),
    ] = ()
    wrapper: Annotated[
        Command | None,
        Meta(
            title='the start of a shell command, such as "mise exec --"',
            description="A command to put in front of setup, services, checks, hooks and the agent.",
        ),
    ] = None
    slots: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None,
        Meta(title=COUNT, description="How many of the repository's worktrees may be busy at once. Unset: no limit."),
    ] = None
    services: Annotated[
        tuple[ServiceSettings, ...] | ServiceSettings,
        Meta(
            title="one or a list of objects with the command `up`, and perhaps `ready`, `down`, `name`, `timeout` "
            "and `afterSetup`",
            description="Programs, such as a database, that run while an issue works.",
        ),
    ] = ()
    forges: Annotated[
        dict[str, ForgeSettings],
        Meta(
            title="hosts, each with a `kind` (github, gitea, forgejo or gitlab), and perhaps `url` and `tokenEnv`",
            description="The servers that repositories are on. Only at the top of your own file.",
        ),
    ] = field(default_factory=dict)
    tests: TestSettings = TestSettings()
    evidence: EvidenceSettings = EvidenceSettings()
    ready: ReadySettings = ReadySettings()
    conventions: ConventionSettings = ConventionSettings()
    github: GitHubSettings = GitHubSettings()
    trust: TrustSettings = TrustSettings()
    pull_request: PullRequestSettings = PullRequestSettings()
    sandbox: SandboxSettings = SandboxSettings()
    commit: CommitSettings = CommitSettings()
    secrets: SecretSettings = SecretSettings()
    reactions: ReactionSettings = ReactionSettings()
    scope_assessment: ScopeSettings = ScopeSettings()
    run: RunSettings = RunSettings()
    daemon: DaemonSettings = DaemonSettings()


# `sequant` writes these into its settings. They are for features that this program does not have, and get no warning.
IGNORED_SEQUANT_KEYS = {
    "$schema",
    "version",
    "agents",
    "qa",
    "run.logJson",
    "run.logPath",
    "run.rotation",
    "run.staleBranchThreshold",
    "run.relay",
    "run.pmRun",
    "run.devUrl",
    "run.modelLadder",
    "run.fullQa",
}
