"""Thirty issues in mixed states, from three simulated weeks that end now, and a daemon that only shows them."""

import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import trio

from sequantd import protocol as p
from sequantd.errors import StepError
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model.phases import named
from sequantd.model.reports import Assessment, ChangeReport, Finding, QaReport, SpecReport
from sequantd.model.results import Usage
from sequantd.server.dispatch import Handlers
from sequantd.server.listener import serve
from tests.simulation import fake_agent, fake_projects
from tests.simulation.sim import HOUR, START, simulate
from tests.support.world import FAIL, PASS

TITLES = [
    *("Rename the config flag", "Cache avatar lookups", "Fix the timezone in reports", "Drop Python 3.9"),
    *("Paginate the audit log", "Retry failed webhooks", "Add a health endpoint", "Trim whitespace in imports"),
    *("Speed up the search index", "Document the API limits", "Validate email on sign-up", "Export invoices as PDF"),
    *("Move uploads to object storage", "Fix the flaky queue test", "Support dark mode in emails"),
    *("Expire old sessions", "Show progress during a restore", "日本語の検索結果が正しく並ばない問題を修正する"),
    *("Split the billing module so that invoices and subscriptions can be released apart", "Add rate limits to login"),
    *("Bump the PostgreSQL driver", "Fix CSV export", "Add login", "Log slow queries", "Resize images on upload"),
    *(
        "Add two-factor codes",
        "Remove the legacy importer",
        "Translate error pages",
        "Sort tags by use",
        "Add a sitemap",
    ),
]
BODY = "## Acceptance Criteria\n- [ ] The new behaviour is the default\n- [ ] Existing callers keep working"
SEEN = (Assessment("AC-1", "met", "tests/test_defaults.py::test_default fails without the change"),)
FOUND = Finding("test_gap", "The old keyword argument now raises TypeError.", "src/api.py:41", "fix_now", ("AC-2",))
REPORTS = {
    PASS: QaReport(
        "READY_FOR_MERGE", "Small and tested.", (*SEEN, Assessment("AC-2", "met", "The whole suite passes"))
    ),
    FAIL: QaReport("AC_NOT_MET", "One caller breaks.", (*SEEN, Assessment("AC-2", "not_met", "It crashes")), (FOUND,)),
}
UNSURE = QaReport(
    "NEEDS_VERIFICATION", "It needs a look.", (*SEEN, Assessment("AC-2", "pending", "Needs a mail client"))
)
DOING = {"spec": "reading src/app.py", "qa": "running make test"}


class VerboseAgent(fake_agent.Agent):
    """The simulation's agent, with more to say, and tokens and times that vary."""

    async def run(self, job, observer):
        phase, random = job.env["SEQUANT_PHASE"], self.sim.random
        observer.progress(DOING.get(phase, "editing src/auth.py"))
        seconds = random.randint(0, 400 if job.phase.writes else 60)
        if (job.env["SEQUANT_ISSUE"], phase) == ("122", "exec"):
            seconds = 400  # so that it is still editing when the story ends
        await trio.sleep(seconds)
        answer = await super().run(job, observer)
        size = random.uniform(0.5, 1.5) * (3 if job.phase.writes else 1)
        tokens = (round(size * each) for each in (900, 4000, 210_000, 18_000))
        observer.usage(Usage("claude-opus-5-6" if phase == "qa" else "claude-sonnet-5-6", *tokens, round(size / 5, 4)))
        return answer

    def report(self, number, phase):
        plain = super().report(number, phase)
        if phase == "spec":
            asked = ("Should archived accounts be moved too?",) if plain.questions else ()
            return SpecReport("Change the default in src/app.py, and keep the old name as an alias.", questions=asked)
        if named(phase).writes:
            return ChangeReport("Kept the old keyword." if phase == "loop" else "Changed the default, with a test.")
        return UNSURE if number == 115 else REPORTS.get(plain, plain)


async def _weeks(sim):
    sim.slept = datetime.now(UTC) - START - timedelta(weeks=3)
    sim.agent, sim.polls, sim.run_settings["checks"] = VerboseAgent(sim), True, ("test",)
    sim.settings = msgspec.structs.replace(sim.settings, poll_seconds=600)
    sim.failing_passes, sim.red_passes, sim.unclear = {103: 1, 106: 1, 116: 2, 119: 9}, {105: 1, 116: 1}, {113}
    for number, title in enumerate(TITLES, start=101):
        body = BODY + {126: "\n\nDepends on #123", 127: "\n\nDepends on #117"}.get(number, "")
        sim.forge.add_issue(number, title, body, labels=[{"name": "bug" if "Fix" in title else "feature"}])
    for first in (101, 104, 107):
        await sim.enqueue(*range(first, first + 3))
        await sim.settle()
        for number in range(first, first + 3):
            sim.forge.merge(number) if number != 108 else sim.forge.close_pull(sim.forge.pull_of(number))
        await sim.advance(HOUR)
        sim.slept += timedelta(weeks=1) if first < 107 else datetime.now(UTC) - sim.now() - timedelta(hours=4)
    sim.agent.mishaps[114].append(StepError("timeout", "spec did not finish in 30 seconds.", "Raise --timeout"))
    sim.agent.mishaps[116].append(timedelta(minutes=12))
    await sim.enqueue(*range(110, 120))
    await sim.advance(9000)
    await sim.enqueue(120, approve=("plan",))
    await sim.enqueue(121, max_cost=10)
    await sim.advance(400)
    await sim.ask(p.CancelRequest, 121)
    sim.slept += datetime.now(UTC) - sim.now() - timedelta(seconds=330)
    await sim.enqueue(*range(122, 131))
    await sim.advance(330)
    sim.kill()


@contextmanager
def showcase(paths):
    paths.create()
    sim, ready = simulate(_weeks, paths.log), threading.Event()

    async def main():
        with closing(Log(paths.log, now, Secrets({}))) as log:
            runtime = replace(sim.runtime, log=log, clock=now)
            signed_in = lambda: p.SignIn("api_key", "an API key", False)  # noqa: E731
            async with trio.open_nursery() as nursery:
                await nursery.start(
                    serve, paths, Handlers(runtime, fake_projects.Projects({}, runtime.hosts), signed_in, None).handle
                )
                ready.set()
                await trio.to_thread.run_sync(done.wait)
                nursery.cancel_scope.cancel()

    now, done = lambda: datetime.now(UTC), threading.Event()
    (thread := threading.Thread(target=trio.run, args=[main])).start()
    try:
        assert ready.wait(60)
        yield
    finally:
        done.set()
        thread.join()
