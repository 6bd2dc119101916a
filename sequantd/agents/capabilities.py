"""What each agent can do. Code outside `agents/` asks this, and never compares an agent's name."""

from sequantd.model.value import Value


class Capabilities(Value, kw_only=True):
    """What a driver offers."""

    provider: str | None  # whose usage limits it shares; None if that depends on the model
    sessions: bool  # an interrupted attempt can be resumed, and a person can open it
    shell: bool  # it runs commands, and so can look at the repository for itself
    mcp: bool
    live_messages: bool  # it takes the user's messages while it works
    structured_reports: bool  # or else its report is read from its text
    cost: bool  # it says what an attempt has cost


CAPABILITIES = {
    "claude-code": Capabilities(
        provider="anthropic",
        sessions=True,
        shell=True,
        mcp=True,
        live_messages=True,
        structured_reports=True,
        cost=True,
    ),
    "aider": Capabilities(
        provider=None,
        sessions=False,
        shell=False,
        mcp=False,
        live_messages=False,
        structured_reports=False,
        cost=True,
    ),
}
