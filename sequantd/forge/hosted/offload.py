"""How Markdown is parsed away from the event loop."""

from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Offload(Protocol):
    """Calls a function in a thread. A simulation gives one that needs none, since its clock does not wait for them."""

    async def __call__(self, function: Callable[[], T], /) -> T: ...
