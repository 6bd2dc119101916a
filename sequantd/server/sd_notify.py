"""Telling systemd that the daemon is ready, alive or stopping, or why it has failed."""

import logging
import socket
from collections.abc import Mapping

import trio

from sequantd.text import one_line

logger = logging.getLogger(__name__)
MAX_STATUS_CHARACTERS = 450  # for each of a status's two parts: systemd drops a message of more than 4,096 bytes


def notify(environ: Mapping[str, str], message: str) -> None:
    """Send a message to systemd, if that has started the daemon."""
    address = environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = f"\0{address[1:]}"  # in the abstract namespace
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
        try:
            sender.sendto(message.encode(errors="replace"), address)
        except OSError as error:
            logger.warning("could not send %s to systemd: %s", message, error)


def notify_error(environ: Mapping[str, str], message: str, remedy: str) -> None:
    """Leave the reason for an exit as the unit's status, where `systemctl status` and the client find it."""
    message = one_line(message, MAX_STATUS_CHARACTERS)
    remedy = one_line(remedy, MAX_STATUS_CHARACTERS)
    notify(environ, f"STATUS={message} → {remedy}")


async def watchdog(environ: Mapping[str, str]) -> None:
    """Tell systemd, twice in each of its periods, that the daemon is alive.

    This runs on the event loop, so that systemd notices when that hangs.
    """
    period_seconds = int(environ.get("WATCHDOG_USEC") or 0) / 1e6
    if not period_seconds:
        return
    while True:
        notify(environ, "WATCHDOG=1")
        await trio.sleep(period_seconds / 2)
