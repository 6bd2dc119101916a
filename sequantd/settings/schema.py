"""Every setting. A `title` says what is allowed; it and the `description` are the reference in the docs."""

from typing import Annotated

from msgspec import Meta

from sequantd.workflow.value import Value

COMMANDS = 'a list of shell commands, such as ["make test"]'
SWITCH = "true or false"
COUNT = "a whole number, 1 or more"
SECONDS = "a number of seconds above 0"
DOLLARS = "a number of US dollars above 0"
DAY = 86_400

Command = Annotated[str, Meta(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Dollars = Annotated[float, Meta(gt=0, le=10**9)]
RelativePath = Annotated[str, Meta(pattern=r"^(?![/~])(?!(.*/)?\.\.(/|$))[^\x00]+$")]
RepoName = Annotated[str, Meta(pattern=r"^([\w.-]+/)?[\w-]+/(?!\.+$)[\w.-]+$")]


class Section(Value, rename="camel"):
    pass


class GitHubSettings(Section):
    repo: Annotated[
        RepoName | None,
        Meta(
            title='"owner/repo" or "host/owner/repo"',
            description="Where the issues are. Unset: the `upstream` remote's repository, else `origin`'s.",
        ),
    ] = None
    comments: Annotated[
        bool, Meta(title=SWITCH, description="Post the plan, the verdict and any stop on the issue.")
    ] = True


class RunSettings(Section):
    quality_loop: Annotated[
        bool, Meta(title=SWITCH, description="Send red checks and failed reviews back to the agent.")
    ] = True
    max_iterations: Annotated[
        int, Meta(ge=1, le=10**9, title=COUNT, description="Passes through checks and qa, the first included.")
    ] = 3
    timeout: Annotated[
        float,
        Meta(
            gt=0,
            le=10**9,
            title=SECONDS,
            description="For each attempt at a phase, and for each `setup` or `checks` command.",
        ),
    ] = 1800
    stall_timeout: Annotated[
        float,
        Meta(gt=0, le=10**9, title=SECONDS, description="Of silence from the agent, before its attempt is ended."),
    ] = 600
    retry: Annotated[
        bool, Meta(title=SWITCH, description="Try a phase again after a transient failure, and wait out usage limits.")
    ] = True
    auto_wait_minutes: Annotated[
        Annotated[float, Meta(ge=0, le=10**9)] | None,
        Meta(
            title="a number of minutes, 0 or more",
            description="How long in all an issue waits for usage limits that it ran into. Unset: no limit.",
        ),
    ] = None
    max_cost_usd: Annotated[
        Dollars | None, Meta(title=DOLLARS, description="An issue that has cost this, over all its runs, is blocked.")
    ] = None
    max_turns: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None,
        Meta(title=COUNT, description="The model's replies in one attempt. Unset: no limit."),
    ] = None
    default_base: Annotated[
        Command | None,
        Meta(title="a branch name", description="The branch to start from. Unset: the remote's default."),
    ] = None


class DaemonSettings(Section):
    concurrency: Annotated[int, Meta(ge=1, title=COUNT, description="How many issues work at once.")] = 3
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
        Meta(ge=0, le=DAY, title="a number of seconds from 0 to a day", description="Added to a usage window's reset."),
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
        Meta(title=DOLLARS, description="Once a day's work has cost this, all wait for the next."),
    ] = None
    write_spacing_seconds: Annotated[
        float,
        Meta(ge=0, le=60, title="a number of seconds from 0 to 60", description="Between writes to GitHub."),
    ] = 1


class Settings(Section):
    setup: Annotated[
        tuple[Command, ...] | None,
        Meta(title=COMMANDS, description="Run once in each worktree. Unset: chosen by lockfile."),
    ] = None
    checks: Annotated[
        tuple[Command, ...], Meta(title=COMMANDS, description="Must pass before qa and before a push.")
    ] = ()
    copy: Annotated[
        tuple[RelativePath, ...],
        Meta(
            title="a list of paths inside the repository",
            description="Untracked files or directories copied from your checkout, and never committed.",
        ),
    ] = (".env.local",)
    github: GitHubSettings = GitHubSettings()
    run: RunSettings = RunSettings()
    daemon: DaemonSettings = DaemonSettings()


# `sequant` writes these into its settings. They steer things that this program does not have.
MEANINGLESS = frozenset(
    {"$schema", "version", "agents", "qa", "scopeAssessment"}
    | {"run.logJson", "run.logPath", "run.rotation", "run.smartTests", "run.staleBranchThreshold"}
    | {"run.relay", "run.pmRun", "run.devUrl"}
)

# It writes these too. Any other value asks for something that will not happen, and so draws a warning.
HARMLESS_AT: dict[str, object] = {
    "ready": {"policy": "ac"},
    "run.agent": "claude-code",
    "run.autoDetectPhases": True,
    "run.concurrency": 3,
    "run.effortEscalation": False,
    "run.mcp": True,
    "run.resolvedIssueTTL": 7,
    "run.sequential": False,
}
