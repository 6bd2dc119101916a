"""The longest stall of the event loop, with each input at its limit, or at ten times its usual size if it has none.

The daemon's parts run in this process, beside a task that wakes every 2 ms. A stall is the longest gap between two
wakings, so it includes any wait for a thread that holds the interpreter's lock. `CASES=reports,scan` runs only some.
"""

import base64
import os
import random
import tempfile
import time
import tracemalloc
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from sequantctl.demo.model import serving
from sequantd import protocol as p
from sequantd.engine.agent_logs import share_logs
from sequantd.engine.context import Context
from sequantd.engine.reports import Reports, read_tests
from sequantd.engine.transcript import Transcript
from sequantd.model import events as ev
from sequantd.model.results import CommandResult, Tip
from sequantd.process import junit
from sequantd.protocol import MAX_ISSUES
from sequantd.userfile import MAX_BYTES
from sequantd.workflow.evidence.base_tests import Runs, judge_base_tests
from tests.adapters.test_guard import guard_of
from tests.bench.measure import amount
from tests.support import streams
from tests.support.github import GitHubStandIn
from tests.support.repos import Project, scratch_environment
from tests.support.world import World, ref

TARGET_MS = 1000
TICK_SECONDS = 0.002
SECRETS = [f"secret-value-{number:04}-abcdefghijklmnop" for number in range(50)]


@asynccontextmanager
async def measured(what):
    longest = 0
    last = time.perf_counter()

    def note():
        nonlocal longest, last
        longest = max(longest, time.perf_counter() - last)
        last = time.perf_counter()

    async def tick():
        while True:
            await trio.sleep(TICK_SECONDS)
            note()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(tick)
        yield
        note()
        nursery.cancel_scope.cancel()
    amount(what, round(1000 * longest), "ms", TARGET_MS)


def repeated(unit, size):
    return unit * (size // len(unit))


async def settings(world):
    (world.project.checkout / "task.md").write_text("# A task\n")
    world.project.settings(**{f"key{number:06}": [1] for number in range(MAX_BYTES // 19)})
    async with measured("A settings file of 1 MiB"):
        await world.enqueue("task.md")


async def task(world):
    item = "- [ ] It *works* with `code` <!-- and a comment -->, as the issue says\n"
    (world.project.checkout / "task.md").write_text("## Acceptance criteria\n" + repeated(item, MAX_BYTES - 30))
    async with measured("A task file of 1 MiB, with 14,000 criteria"):
        await world.enqueue("task.md")


async def env_file(world):
    lines = [f"NAME{number}=value" for number in range(58_000)]
    lines += [f"APP{number}_TOKEN=made-up-{number:06}" for number in range(2000)]
    (world.project.checkout / ".env").write_text("\n".join(lines))
    world.project.settings(copy=[".env"])
    async with measured("A run with a copied `.env` of 1 MiB, with 2,000 secrets"):
        await world.run()


async def scan(world):
    project = world.project
    world.without_sandbox()
    await world.enqueue()
    branch = Context(world.runtime, world.log.known(ref(1))).bare_branch
    base = project.git("rev-parse", "HEAD")
    await branch.ensure_worktree(base)
    project.git("config", "core.compression", "0")  # which only makes the blob sooner
    text = base64.encodebytes(random.Random(1).randbytes(1_110_000)).decode()  # 1.5 MB
    head = project.commit(branch.worktree.path, {"dump.txt": text * 100 + SECRETS[0]}, "Add a dump")

    async with measured("The secret scan of a 150 MB blob"):
        tracemalloc.start()
        (finding,) = await branch.unpushed_secrets(Tip(head, base, 1), [head], [], SECRETS[:5])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert "the value of a secret" in finding
    amount("… its peak memory", peak / 2**20, "MiB", 5)
    async with measured("… that file in qa's patch"):
        await branch.patch(Tip(head, base, 1))


async def reports(world):
    case = '<testcase classname="tests.test_module" name="test_{:06}"><system-out>{}</system-out></testcase>'
    cases = "".join(case.format(number, "x" * 900) for number in range(junit.MAX_BYTES // 1000))
    (world.shared / "report.xml").write_text(f"<testsuite>{cases}</testsuite>")
    del cases
    result = CommandResult("test", 0, 1, output_file=str(world.shared / "test.log"))
    async with measured("A JUnit report of 100 MB, with 100,000 tests"):
        result = await Reports(world.shared, world.shared, ()).add_to(result, {})
    assert result.tests.passed == 100_000
    async with measured("… compared with the base's and the head's"):
        runs = [(await read_tests([result]))["test"] for _ in range(3)]
        await trio.to_thread.run_sync(judge_base_tests, "head", [Runs(*runs)], set())  # as the step does


async def outputs(world):
    for secret in SECRETS:
        world.log.secrets.add(secret)
    text = repeated(f"\x1b[32mtests/test_module.py::test_case PASSED\x1b[0m for a café… {SECRETS[0][:12]}\n", 9 << 20)
    (world.shared / "test.log").write_text(text)
    commands = tuple(f"check {number}" for number in range(5))
    results = tuple(CommandResult(each, 0, 1, output_file=str(world.shared / "test.log")) for each in commands)
    state = streams.after(*streams.implemented(checks=commands), ev.ChecksCompleted("head", False, results))
    ctx = Context(world.runtime, state)
    async with measured("Masking 50 secrets in five outputs of 9 MiB"):
        assert len(await share_logs(ctx)) == 5
    async with measured("… and in a tool's result of 1 MB"):
        Transcript(world.shared / "transcript", ctx.mask).add("result", text[:1_000_000])


async def guard(world):
    checker = guard_of(world.project)
    for what, script in (
        ("The guard, on a script of 30 KB", repeated("cp src/a.txt build/a.txt && echo $HOME | wc -l\n", 30_000)),
        ("… on one command of 30 KB", "rm -f" + repeated(" build/a.txt", 30_000)),
        ("… on a here-document of 1 MB", "cat > a.txt <<EOF\n" + repeated("a line with $HOME\n", 1_000_000) + "EOF"),
    ):
        async with measured(what):
            assert await checker.check("Bash", {"command": script}, checker.worktree) is None


async def stream(world):
    call = [ev.Progress("Bash: make test")] * 200
    events = [*streams.opening("retry"), *streams.started("exec"), *call, *streams.ended("failed")]
    world.log.append(ref(1), *events * 100)
    async with measured("`logs` of an issue with 100 runs and 20,000 events"):
        await world.ask(p.LogsRequest, ("1",))


async def history(world):
    blocked = [*streams.implemented(), *streams.ended("blocked", "auth")]
    world.log.append_all({ref(number): blocked for number in range(1, MAX_ISSUES + 1)})
    world.log.append("daemon", ev.QueuePaused())
    world.log.append_all({ref(number): [streams.enqueued("retry")] for number in range(1, MAX_ISSUES + 1)})
    issues = tuple(str(number) for number in range(1, MAX_ISSUES + 1))
    async with measured("`rebuild` of 1,000 issues"):
        await world.handlers.handle(p.RebuildRequest(protocol=1), lambda reply: trio.sleep(0))
    async with measured("… `status` and `stats` of them"):
        await world.ask(p.StatusRequest, issues)
        await world.handlers.handle(p.StatsRequest(protocol=1), lambda reply: trio.sleep(0))
    async with measured("… `enqueue`, which finds them all queued"):
        await world.ask(p.EnqueueRequest, issues)
    async with measured("… `cancel`"), world.running():
        await world.ask(p.CancelRequest, issues)


async def many(world):
    names = [f"{number}.md" for number in range(MAX_ISSUES)]
    for name in names:
        (world.project.checkout / name).write_text("# A task\n## Acceptance criteria\n- It works\n")
    world.log.append("daemon", ev.QueuePaused())
    async with measured("`enqueue` of 1,000 new issues"), world.running():
        await world.ask(p.EnqueueRequest, tuple(names))
        await trio.testing.wait_all_tasks_blocked()


CASES = (settings, task, env_file, scan, reports, outputs, guard, stream, history, many)


async def _run(case, root):
    project = Project(root, scratch_environment(root))
    with serving(github := GitHubStandIn(project)):
        world = World(project, github)
        try:
            await case(world)
        finally:
            await world.hosts.aclose()
            world.log.close()


def run():
    for case in CASES:
        if case.__name__ in os.environ.get("CASES", case.__name__).split(","):
            with tempfile.TemporaryDirectory(prefix="sequantd-bench-") as root:
                trio.run(_run, case, Path(root))
