"""A `World` that works in a thread and answers on its socket, with a dashboard in front of it."""

import inspect
import subprocess
import threading
from contextlib import contextmanager

import trio
from msgspec.structs import replace

from sequantd.engine.supervisor import supervise
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.server.listener import serve
from tests.support.machine import BIN
from tests.support.world import PATIENCE, World, ref


class Desk:
    """The log belongs to the world's thread, so everything that touches it goes through `call`."""

    def __init__(self, world, token, stop):
        self.world, self.agent, self.project, self.github = world, world.agent, world.project, world.github
        self.token, self.stop, self.servers = token, stop, []

    def call(self, function, *args, **keywords):
        async def in_the_world():
            with trio.fail_after(PATIENCE):
                result = function(*args, **keywords)
                return await result if inspect.isawaitable(result) else result

        return trio.from_thread.run(in_the_world, trio_token=self.token)

    def run(self, number=1, **flags):
        self.call(self.world.enqueue, number, **flags)
        return self.stopped(number)

    def stopped(self, number=1, run=1):
        """Wait until that run or a later one has ended, and return the issue's view."""
        self.call(self.world.log.until, ref(number), lambda state: state.run.number >= run and not state.live)
        return self.view(number)

    def view(self, number=1):
        return self.call(self.world.view, number)

    def events(self, kind, number=1):
        return self.call(self.world.events, kind, number)

    def poll(self):
        self.call(self.world.poller.poll)

    def copy_issue(self, number, name, title):
        """Log an issue that has stopped once more under another name, which may be in any repository."""
        events = [each for each in self.events(ev.Event, number) if not isinstance(each, ev.IssueStatusChanged)]
        events[0] = replace(events[0], issue=replace(events[0].issue, title=title))
        self.call(self.world.log.append, IssueRef(name), *events)

    def dashboard(self):
        """Start one, on a port of its own, and return its address."""
        options = {"cwd": self.project.checkout, "env": self.world.environ, "stdout": subprocess.PIPE, "text": True}
        self.servers.append(subprocess.Popen([BIN / "sequantctl", "dashboard"], **options))
        return self.servers[-1].stdout.readline().strip()


@contextmanager
def desk_for(project, github):
    desks, ready = [], threading.Event()

    async def main():
        world = World(project, github)
        await world.bubblewrap.probe()
        async with trio.open_nursery() as nursery:
            await nursery.start(supervise, world.runtime)
            await nursery.start(serve, world.paths, world.handlers.handle)
            desks.append(Desk(world, trio.lowlevel.current_trio_token(), nursery.cancel_scope.cancel))
            ready.set()
        await world.hosts.aclose()
        world.log.close()

    thread = threading.Thread(target=trio.run, args=[main], daemon=True)
    thread.start()
    assert ready.wait(PATIENCE)
    (desk,) = desks
    try:
        yield desk
    finally:
        for server in desk.servers:
            with server:
                server.terminate()
        trio.from_thread.run_sync(desk.stop, trio_token=desk.token)
        thread.join()
