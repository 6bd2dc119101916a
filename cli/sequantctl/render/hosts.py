"""The hosts that a sandbox asked for, and the setting that allows those which it did not get."""

from collections.abc import Sequence

from sequantd.model.hosts import Host, Refusal, how_to_allow
from sequantd.protocol import HostView


def host_text(view: HostView) -> str:
    return str(Refusal(Host(view.host, view.port), view.address))


def refused_hosts(views: Sequence[HostView]) -> str:
    """Return a line for each refused host, and say how to allow them."""
    if not views:
        return ""
    lines = [f"refused {text}" for text in dict.fromkeys(map(host_text, views))]
    return "\n".join(
        [
            *lines,
            how_to_allow(view.entry for view in views),
            "Add only hosts that you know: an issue's text can name any.",
        ]
    )
