"""Amounts of money, of which a part may be unknown."""

UNKNOWN = "unknown"


def dollars(cost_usd: float, unknown_attempts: int = 0) -> str:
    """Return a cost. A `+` says that some attempts reported none, and `unknown` that none reported any."""
    if not unknown_attempts:
        return f"${cost_usd:,.2f}"
    if not cost_usd:
        return UNKNOWN
    return f"${cost_usd:,.2f}+"
