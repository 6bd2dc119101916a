"""Making a text fit to be published."""

import re

from sequantd.engine.context import Context


def public(ctx: Context, text: str) -> str:
    """Return a text without secrets, and without the paths of this machine."""
    text = ctx.mask(text)
    for path, replacement in _private_paths(ctx).items():
        text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)", replacement, text)
    return text


def _private_paths(ctx: Context) -> dict[str, str]:
    """Return the paths of this machine that a check's output may hold, each with what to show in its place.

    The text is escaped already, so none of those may complete a mention, a tag or a fence, as `~` would.
    """
    own = ctx.runtime.paths
    ref = ctx.state.ref
    paths = {
        str(own.clean_checkout(ref)): ".",
        f"{own.worktree(ref)}.base": ".",  # where an older daemon ran the new tests on the old source
        str(ctx.worktree): ".",
        ctx.state.run.target.checkout: ".",
        str(own.reports(ref)): "$SEQUANT_REPORTS",
        str(own.state): "$SEQUANTD_HOME",
    }
    home = ctx.runtime.environments.base.get("HOME", "/")
    if home != "/":
        paths[home] = "$HOME"
    return paths
