"""What a coding agent can do. Code outside `agents/` asks this, and never compares an agent's name."""

from sequantd.model.value import Value

# The provider of a stored event that names none. Logs from before there were providers knew no other.
ANTHROPIC = "anthropic"


class Capabilities(Value, kw_only=True):
    """What a driver declares about its agent."""

    title: str = "the agent"  # its name in the manual
    provider: str | None  # whose usage limits and holds it shares; None if that depends on the model
    sessions: bool  # an interrupted attempt can be resumed, and a person can open it
    shell: bool  # it runs commands, and so can read the repository for itself
    mcp: bool
    live_messages: bool  # it takes the user's messages while it works
    structured_reports: bool  # or else its report is read from its text
    cost: bool  # it reports what an attempt has cost, soon enough to keep a budget
    tokens: bool = False  # it reports all of an attempt's tokens
    prices: bool = False  # its cost is worked out from the `prices` in its settings
    usage_limits: bool = False  # it says when its provider's usage limit resets
    effort: bool = False  # it can set the model's reasoning effort
    turn_limit: bool = False  # it keeps to `run.maxTurns`
    guard: bool = True  # the guard sees each of its commands. Without that, it runs only in the sandbox
    account: str = "the provider's account"  # what messages call the account that pays
    settings_files: tuple[str, ...] = ()  # that it would obey in the worktree, so the branch must not change them
