"""Shares a backtest's total cost limit out among its runs."""


def cost_limit(own_limit: float | None, spent: float, free: float, *, others_at_work: bool) -> float | None:
    """Return the limit to open a run with, or None if it cannot be opened now.

    `spent` is what its stream has cost so far, and `free` the part of the total that is neither spent nor set aside.
    A run that cannot have its own limit in full waits for the others, and then gets whatever they have left.
    """
    available = round(spent + free, 8)
    if own_limit is not None and own_limit <= available:
        return own_limit
    if others_at_work or free <= 0:
        return None
    return available
