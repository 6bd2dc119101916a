"""The real supervisor, actors, handlers, log and GitHub client on a virtual clock, in a daemon that can be killed."""

import random
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial, reduce
from itertools import islice
from unittest import mock

import trio
import trio.testing

from sequantd import protocol as p
from sequantd.admission.pipeline import Admission
from sequantd.engine.runtime import Runtime
from sequantd.engine.supervisor import supervise
from sequantd.errors import LogUnwritable, UserError
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.options import Flags, Grouping
from sequantd.network.registries import Registries
from sequantd.paths import Paths
from sequantd.polling.poller import Poller
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.process.sandbox.scope import Limiter
from sequantd.server.dispatch import Handlers
from sequantd.settings.project_variables import Environments
from sequantd.settings.schema import DaemonSettings
from sequantd.workflow.fold import apply
from tests.simulation import fake_agent, fake_forge, fake_git, fake_projects, fake_shell, invariants
from tests.support.github import Forge
from tests.support.world import ref

START = datetime(2026, 1, 5, 9, 30, tzinfo=UTC)
HOUR = 3600
WITH_EVIDENCE = "## Acceptance criteria\n- It works. Evidence: `verify`"


class Dead(BaseException):
    """Whatever a killed daemon tries to do next."""


class FixedPaths(Paths):
    """Resolves each worktree's path once, since no link changes in a simulation."""

    worktree = lru_cache(Paths.worktree)


class MortalLog(Log):
    def __init__(self, sim):
        self.sim, self.queue_seq = sim, None
        super().__init__(sim.path, sim.now, Secrets({}))
        self._db.execute("PRAGMA synchronous = OFF")  # no simulated crash loses the page cache

    # A seed looks at the log thousands of times. The next two methods read only what an append may have changed.

    def state(self, ref):
        if ref in self._active:
            return self._active[ref]
        [(stored,)] = self._rows("SELECT count(*) FROM events WHERE stream = ?", ref)
        folded, state = self.sim.folds.get(ref, (0, None))
        if folded < stored:
            state = reduce(apply, islice(self.records(ref), folded, None), state)
            self.sim.folds[ref] = (stored, state)
        return state

    def queue(self):
        if self.queue_seq != self.seq:
            self.queue_seq, self.entries = self.seq, super().queue()
        return list(self.entries)

    def append_all(self, batch):
        self.sim.require_life()
        if not any(batch.values()):
            return
        if self.sim.is_on("full disk"):
            raise LogUnwritable("the disk is full")
        super().append_all(batch)
        for stream, events in batch.items():
            if events and not isinstance(events[-1], NO_INTENT):
                self.sim.intents[stream] = type(events[-1])
        self.sim.point(" and ".join(ev.type_name(event) for events in batch.values() for event in events))


# These may arrive in the middle of a step, from a person or the poller.
NO_INTENT = (ev.Progress, ev.CancelRequested, ev.IssueTaken, ev.IssueWithdrawn, ev.PrClosed, ev.PrOrphaned)
NO_INTENT += (ev.PrSeen, ev.ReviewReceived, ev.CiReported, ev.PushNoticed, ev.BaseMoved, ev.PromptSent)
NO_INTENT += (ev.DependencyClosed, ev.ParentMerged, ev.PrReopened, ev.StatusLabelSet, ev.ThreadsResolved)


def simulate(story, path, seed=0):
    """Task order is part of what a seed decides."""
    trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING = True
    trio._core._run._r.seed(seed)
    sim = Sim(path, seed)

    async def main():
        async with trio.open_nursery() as sim.nursery:
            await story(sim)
            await sim.stop()

    with mock.patch("trio.to_thread.run_sync", without_a_thread):
        trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    return sim


async def without_a_thread(function, *args, **options):
    """The virtual clock would jump ahead while a thread worked."""
    return function(*args)


def story(test):
    """Runs on the virtual clock, and is held to the invariants at its end."""

    async def checked(sim):
        await test(sim)
        invariants.check(sim)
        invariants.check_rebuild(sim)

    def run(tmp_path):
        simulate(checked, tmp_path / "events.db")

    return run


class Sim:
    def __init__(self, path, seed):
        self.path, self.random, self.paths = path, random.Random(seed), FixedPaths(path.parent, path.parent)
        self.settings = DaemonSettings(min_free_disk_mb=0, sandbox="off")
        self.run_settings = {"setup": ("install",), "checks": ("test",)}
        self.repo, self.agent, self.shell = fake_git.Repository(), fake_agent.Agent(self), fake_shell.Shell(self)
        self.second_agent = self.agent.with_another_account()
        self.forge = Forge(self.repo, "http://127.0.0.1", self.now)
        self.red_passes, self.failing_passes, self.hook_refuses = {}, {}, {}
        self.artifacts = {}  # by issue, up to how many files a commit meets one
        self.tested = set()  # the issues whose changes have tests
        self.flaky = set()  # those whose check fails the first time on each commit
        self.unclear, self.polls = set(), False  # those that spec asks about; whether the daemon has its poller
        self.faults, self.slept = {}, timedelta()
        self.points, self.dies_at = [], lambda name: False
        self.intents, self.acknowledged, self.in_hand = {}, set(), set()
        self.folds = {}  # by ref: how many of its stored events have been folded, and the state after them
        self.alive, self.gone = False, trio.Event()
        self.gone.set()

    def now(self):
        return START + self.slept + timedelta(seconds=round(trio.current_time(), 6))

    def turn_on(self, fault, seconds):
        self.faults[fault] = self.now() + timedelta(seconds=seconds)

    def is_on(self, fault):
        return fault in self.faults and self.now() < self.faults[fault]

    def require_life(self):
        if not self.alive:
            raise Dead

    async def begin(self, number, intent, seconds):
        self.require_life()
        assert issubclass(self.intents[ref(number)], intent), "an effect began with no intent in the log"
        await trio.sleep(seconds)
        self.require_life()

    def point(self, name):
        """A place where the daemon can be stopped dead."""
        self.points.append(name)
        if self.dies_at(name):
            self.kill()
            raise Dead

    def kill(self):
        self.alive = False
        self.life.cancel()

    async def stop(self):
        if self.alive:
            self.life.cancel()
        await self.gone.wait()

    async def start(self):
        if not self.alive:
            await self.gone.wait()
            self.alive, self.gone, self.life = True, trio.Event(), trio.CancelScope()
            await self.nursery.start(self.live)

    async def live(self, task_status):
        with closing(MortalLog(self)) as self.log:
            runtime = Runtime(
                log=self.log,
                clock=self.now,
                paths=self.paths,
                settings=self.settings,
                drivers={"claude-code": self.agent, "codex": self.second_agent},
                runner=self.shell,
                hosts=fake_forge.hosts(self),
                branch=lambda workplace, env: fake_git.Branch(self, workplace.target.branch, workplace.issue_number),
                environments=Environments(self.paths, {}, self.log.secrets.add),
                bubblewrap=Bubblewrap({"PATH": ""}),
                limiter=Limiter({"PATH": ""}),
                registries=Registries({"PATH": ""}),
            )
            signed_in = lambda: p.SignIn("api_key", "a key", False)  # noqa: E731
            projects = fake_projects.Projects(self.run_settings, runtime.hosts)
            self.runtime, self.handlers = runtime, Handlers(runtime, projects, signed_in, self.life.cancel)
            self.poller = Poller(runtime, Admission(runtime, projects), partial(fake_git.RemoteProbe, self))
            task_status.started()
            try:
                with self.life:
                    async with trio.open_nursery() as self.requests:
                        if self.polls:
                            self.requests.start_soon(self.poller.run)
                        await supervise(runtime)
            except* Dead:
                pass
        self.alive = False
        self.gone.set()

    async def ask(self, kind, /, *numbers, **fields):
        """The reply or the refusal. None if the daemon died first."""
        await self.start()
        await trio.testing.wait_all_tasks_blocked()
        if numbers:
            fields |= {"issues": tuple(map(str, numbers)), "cwd": "/widgets"}
        answers, done = [], trio.Event()

        async def send(reply):
            answers.append(reply)

        async def handle():
            try:
                await self.handlers.handle(kind(protocol=1, **fields), send)
            except UserError as refusal:
                answers.append(refusal)
            finally:
                done.set()

        if self.alive:
            self.requests.start_soon(handle)
            await done.wait()
        return answers[0] if answers else None

    async def enqueue(self, *numbers, force=False, group=None, **flags):
        for number in set(numbers) - set(self.forge.issues):
            self.forge.add_issue(number)
        reply = await self.ask(
            p.EnqueueRequest, *numbers, flags=Flags(**flags), force=force, group=Grouping(**group or {})
        )
        if isinstance(reply, p.IssuesReply):
            self.acknowledged |= set(numbers)
        return reply

    async def add_intake(self, label="sequant", **fields):
        return await self.ask(p.IntakeAddRequest, cwd="/widgets", label=label, **fields)

    async def prompt(self, number, text, kind="directive"):
        return await self.ask(p.PromptRequest, issue=str(number), text=text, kind=kind)

    async def take(self, number):
        """A person takes the issue over, and writes a file."""
        reply = await self.ask(p.TakeRequest, issue=str(number))
        if isinstance(reply, p.TakenReply):
            self.in_hand.add(number)
            self.repo.worktrees[number].dirty.add("mine")
            self.repo.written[number].add("mine")
        return reply

    async def release(self, *numbers):
        self.in_hand -= set(numbers)
        return await self.ask(p.ReleaseRequest, *numbers)

    async def advance(self, seconds):
        """Time passes, and a daemon that dies is started again five seconds later."""
        with trio.move_on_after(seconds):
            while True:
                with trio.CancelScope(shield=True):
                    await self.start()
                await self.gone.wait()
                await trio.sleep(5)
        await self.start()

    async def settle(self, within=48 * HOUR):
        give_up = trio.current_time() + within
        await self.advance(1)
        while not self.alive or self.log.queue() or self.log.cleanups_due():
            assert trio.current_time() < give_up, f"still live: {self.log.queue()}"
            await self.advance(600)

    def view(self, number):
        return self.log.views([ref(number)])[0]

    def statuses(self):
        return {view.issue: view.status for view in self.log.views()}

    def events(self, number, kind=ev.Event):
        return [record.event for record in self.log.records(ref(number)) if isinstance(record.event, kind)]
