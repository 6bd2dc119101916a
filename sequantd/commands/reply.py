"""How a command answers its client."""

from collections.abc import Awaitable, Callable

from sequantd.protocol import Reply

Send = Callable[[Reply], Awaitable[None]]
