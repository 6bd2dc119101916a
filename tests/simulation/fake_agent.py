"""An agent in memory."""

import copy
import re
from collections import Counter, defaultdict
from datetime import timedelta

import trio
from msgspec.structs import replace

from sequantd.agents.capabilities import CAPABILITIES
from sequantd.agents.driver import Answer, SessionLost
from sequantd.errors import StepError, TransientError
from sequantd.model import events as ev
from sequantd.model.phases import named
from sequantd.model.reports import ChangeReport, InspectionReport, SpecReport
from sequantd.model.results import RateLimit, Usage, UsageWindow
from tests.support.world import FAIL, PASS

REPLY_COST = 0.25


class Agent:
    """Each attempt is two replies, a minute apart. Before each, the simulation may have a mishap in store."""

    # It stands in for Claude Code, but has no tools.
    capabilities = replace(CAPABILITIES["claude-code"], shell=False, mcp=False)

    def __init__(self, sim):
        self.sim = sim
        self.working = set()
        self.jobs = []
        self.sessions = {}  # what each has cost so far
        self.billed = Counter()  # what each issue has really cost
        self.approved = defaultdict(set)
        self.limited_until = self.window = None
        self.heard = Counter()  # the messages that came in the middle of an attempt
        self.mishaps = defaultdict(list)  # by issue, or None for whoever comes next

    def with_another_account(self):
        """Return an agent with its own sessions and limits, whose work is counted with this one's."""
        other = copy.copy(self)
        other.sessions, other.mishaps = {}, defaultdict(list)
        return other

    async def check(self, *args):
        pass

    def sign_in_paths(self):
        return []

    def saved_usage(self, worktree, session):
        return Usage("model", cost_usd=self.sessions.get(session, 0))

    def session_files(self, worktree, sessions):
        return []

    def remove_sessions(self, worktree, sessions):
        for session in sessions:
            self.sessions.pop(session, None)

    async def attach(self, session, worktree, options):
        return ["agent", "--resume", session], {}

    async def run(self, job, observer):
        number = int(job.env["SEQUANT_ISSUE"])
        await self.sim.begin(number, ev.PhaseStarted, seconds=0)
        assert number not in self.working, "two agents in one worktree"
        assert job.resume or job.session not in self.sessions
        self.sim.shell.require_service(job.env)
        self.jobs.append(job)
        if job.resume and job.session not in self.sessions:
            raise SessionLost
        before = self.sessions.setdefault(job.session, 0)
        self.working.add(number)
        try:
            assert len(self.working) <= self.sim.settings.concurrency
            for _ in range(2):
                await self.reply(number, job, observer)
                if job.max_cost is not None and self.sessions[job.session] - before >= job.max_cost:
                    raise StepError("budget", "Reached maximum budget")
            self.sim.point(f"the answer of {job.env['SEQUANT_PHASE']}")
            return Answer(self.report(number, job.env["SEQUANT_PHASE"]))
        finally:
            self.working.remove(number)
            if job.session in self.sessions:
                observer.usage(Usage("model", cost_usd=self.sessions[job.session]))

    async def reply(self, number, job, observer):
        observer.alive()
        if self.limited_until and self.sim.now() < self.limited_until:
            observer.rate_limited(RateLimit("five_hour", self.limited_until, out_of_credits=True))
            raise TransientError("rate_limit", "You've hit your limit")
        if self.sim.is_on("signed out"):
            raise StepError("auth", "Not logged in", "Sign in")
        mishap = next((queue.pop(0) for queue in (self.mishaps[number], self.mishaps[None]) if queue), None)
        if mishap == "stall":
            await trio.sleep_forever()
        if isinstance(mishap, timedelta):
            self.limited_until = self.sim.now() + mishap
            await self.reply(number, job, observer)
        if isinstance(mishap, Exception):
            raise mishap
        await trio.sleep(60)
        observer.answered()
        with trio.move_on_after(0):  # as Claude Code does, between two replies
            while message := await observer.next_message():
                self.heard[message.text.rpartition("\n")[2]] += 1
                observer.delivered(message)
        observer.model_text("On it.")
        if self.window:
            observer.usage_windows((UsageWindow("five_hour", *self.window),))
        self.sessions[job.session] += REPLY_COST
        self.billed[number] += REPLY_COST
        if job.phase.writes and job.env["SEQUANT_PHASE"] != "merger":  # each writes one more file
            committed = len(self.sim.repo.commits[self.sim.repo.worktrees[number].head])
            kind = {"loop": "fix", "testgen": "test"}.get(job.env["SEQUANT_PHASE"], "file")
            if "None of it is committed yet" in job.prompt or "cannot be committed" in job.prompt:
                kind = "fix"  # exec may be the one that has to fix a commit
            name = f"{kind}-{number}-{committed}"
            assert number not in self.sim.in_hand, "an agent wrote in a worktree that a person holds"
            self.sim.repo.worktrees[number].dirty.add(name)
            self.sim.repo.written[number].add(name)
        self.sim.point("a tool call")
        observer.progress("working")

    def jobs_of(self, number):
        return [job for job in self.jobs if job.env["SEQUANT_ISSUE"] == str(number)]

    def report(self, number, phase):
        if named(phase).report is InspectionReport:
            return InspectionReport("Seen.")
        if phase != "qa":
            if (
                phase == "spec"
                and number in self.sim.unclear
                and not re.search("</(comment|messages)>", self.jobs_of(number)[-1].prompt)
            ):
                return SpecReport("", questions=("Which?",))
            return SpecReport("The plan.") if phase == "spec" else ChangeReport("Done.")
        if len(files := self.sim.repo.files(number)) <= self.sim.failing_passes.get(number, 0):
            return replace(FAIL, criteria=(replace(FAIL.criteria[0], evidence=f"fault {len(files)}"),))
        self.approved[number].add(files)
        return PASS
