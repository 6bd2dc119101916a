"""Requests and replies on the socket: one JSON object a line. See `docs/reference/protocol.md`."""

from sequantd.protocol.history import *  # noqa: F403
from sequantd.protocol.replies import *  # noqa: F403
from sequantd.protocol.requests import *  # noqa: F403
from sequantd.protocol.views import *  # noqa: F403
