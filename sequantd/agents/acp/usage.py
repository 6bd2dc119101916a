"""Keeps a session's running total, for an agent that counts only the tokens of each turn."""

from collections.abc import Iterable

from sequantd.agents.acp.messages import Tokens
from sequantd.agents.session_directories import SessionDirectory
from sequantd.model.results import Usage


def add_to_total(session: SessionDirectory, turns: Iterable[Tokens]) -> Usage:
    """Add the tokens of these turns to the session's total, and return that."""
    total = session.usage()
    for tokens in turns:
        cached = tokens.cached_read_tokens or 0  # which are among the input's
        total = Usage(
            input_tokens=total.input_tokens + (tokens.input_tokens or 0) - cached,
            output_tokens=total.output_tokens + (tokens.output_tokens or 0) + (tokens.thought_tokens or 0),
            cache_read_tokens=total.cache_read_tokens + cached,
            cost_usd=None,
        )
    session.save_usage(total)
    return total
