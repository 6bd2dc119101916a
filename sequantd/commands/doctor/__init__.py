"""`doctor`: try what a run needs, in the way that a run uses it. It spends no token and changes no forge."""

from sequantd.commands.context import Daemon
from sequantd.commands.doctor.examination import Doctor
from sequantd.commands.reply import Send
from sequantd.protocol import DoctorRequest

__all__ = ["Doctor", "doctor"]


async def doctor(request: DoctorRequest, daemon: Daemon, send: Send) -> None:
    await send(await Doctor(daemon.runtime, daemon.projects, request).examine())
