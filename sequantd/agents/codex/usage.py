"""Counts a session's tokens, and works out their cost, of which Codex reports nothing."""

from sequantd.agents.json_rpc import Json
from sequantd.agents.session_directories import SessionDirectory
from sequantd.model.options import Price
from sequantd.model.results import Usage


class Meter:
    """The running total of a session, which it keeps with the session.

    Codex's own total starts again when the context window overflows, and a retry may use another model.
    """

    def __init__(self, session: SessionDirectory) -> None:
        self.replies = 0  # in this attempt
        self.cost_usd = 0.0  # of this attempt, as far as there is a price
        self.total = session.usage()
        self._session = session
        self._reported = 0  # the output and input tokens in Codex's last total

    def is_new(self, token_usage: Json) -> bool:
        """Return whether a report of Codex's is of a reply that it has not reported before."""
        before = self._reported
        self._reported = int(token_usage["total"]["inputTokens"] + token_usage["total"]["outputTokens"])
        return self._reported > before

    def add(self, tokens: Json, model: str, price: Price | None) -> None:
        """Add the tokens of one reply."""
        cached = tokens["cachedInputTokens"]
        cache_written = tokens.get("cacheWriteInputTokens", 0)
        not_cached = tokens["inputTokens"] - cached
        output = tokens["outputTokens"]  # reasoning is part of it
        total_cost = None
        if price:
            cost = (not_cached * price.input + cached * price.cached_input + output * price.output) / 1e6
            self.cost_usd += cost
            total_cost = round((self.total.cost_usd or 0) + cost, 8)
        self.replies += 1
        self.total = Usage(
            model=model,
            input_tokens=self.total.input_tokens + not_cached - cache_written,
            output_tokens=self.total.output_tokens + output,
            cache_read_tokens=self.total.cache_read_tokens + cached,
            cache_write_tokens=self.total.cache_write_tokens + cache_written,
            cost_usd=total_cost,
        )
        self._session.save_usage(self.total)
