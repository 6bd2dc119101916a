"""The sets of flags that a backtest compares, and those that it cannot have."""

from collections.abc import Sequence

from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.model.backtest import DEFAULT_LABEL, Variant
from sequantd.model.options import Flags
from sequantd.workflow.run_policy import overridden

NOT_PUBLISHED = "nothing is published"
# By the field of `Flags`. Turning one of these off is harmless.
WHY_NOT = {
    "approve": "nobody looks at its runs",
    "base": "each run starts from the commit before the real fix",
    "draft": NOT_PUBLISHED,
    "pr": NOT_PUBLISHED,
    "reactions": NOT_PUBLISHED,
    "rebase": "the base never moves",
    "ignore_dependencies": "no run waits for another issue",
    "mcp": "a server could show the real fix",
}


def variants_of(common: Flags, compared: Sequence[Variant]) -> list[Variant]:
    """Return each compared set on top of the common flags, or else only those. Raises `UserError`."""
    variants: list[Variant] = []
    for each in compared or [Variant("", Flags())]:
        flags = overridden(common, each.flags)
        for field, reason in WHY_NOT.items():
            if getattr(flags, field):
                flag = f"--{field.replace('_', '-')}"
                raise UserError(f"{flag} cannot be used in a backtest, since {reason}", "Leave it out.")
        variant = Variant(each.label.strip() or DEFAULT_LABEL, replace(flags, mcp=False))
        for other in variants:
            if other.flags == variant.flags:
                message = f"--compare {other.label!r} and --compare {variant.label!r} give the same flags"
                raise UserError(message, "Leave one of them out.")
        variants.append(variant)
    return variants
