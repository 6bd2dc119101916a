"""Telling systemd that the daemon is ready, alive or stopping."""

import logging
import socket
from collections.abc import Mapping

import trio

logger = logging.getLogger(__name__)


def notify(environ: Mapping[str, str], message: str) -> None:
    address = environ.get("NOTIFY_SOCKET")
    if not address:
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
        try:
            sender.sendto(message.encode(), f"\0{address[1:]}" if address.startswith("@") else address)
        except OSError as error:
            logger.warning("could not send %s to systemd: %s", message, error)


async def watchdog(environ: Mapping[str, str]) -> None:
    """Runs on the event loop, so that systemd notices when that hangs."""
    if microseconds := int(environ.get("WATCHDOG_USEC") or 0):
        while True:
            notify(environ, "WATCHDOG=1")
            await trio.sleep(microseconds / 2e6)
