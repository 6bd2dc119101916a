"""What the GitHub client makes of the faults and the habits of the real service."""

import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import trio

from sequantd.errors import NoAnswer, Outage, StepError
from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts
from sequantd.markdown import parser
from sequantd.model.issue import Comment
from tests.support import github_description, posts
from tests.support.github import APP, ME, Fault
from tests.support.github_in_memory import REPO, InMemory
from tests.support.world import ref

DRAFT = posts.draft("feature/1-x")
PLAN = 'The plan.\n\n<!-- SEQUANT_SPEC: {"phases":["exec","qa"]} -->\n\n<!-- sequantd:plan -->'


@pytest.fixture
def it():
    it = InMemory()
    it.server.add_issue(1)
    it.push(DRAFT.branch)
    return it


async def test_half_a_body_is_not_kept_under_its_etag(it):
    _, headers, body = it.server.respond("GET", "/repos/acme/widgets/issues/1", it.headers, b"")
    it.server.faults.append(Fault("GET", "/issues/1$", 200, headers=headers, content=body[: len(body) // 2]))
    with pytest.raises(Outage, match="is not GitHub's"):
        await it.tracker.summary(ref(1))
    assert (await it.tracker.summary(ref(1))).state == "open"


@pytest.mark.parametrize("location", ["http://localhost/repositories/7/issues/1", "/repositories/8/issues/1"])
async def test_a_permanent_redirect_that_leads_nowhere_is_not_kept(it, location):
    it.server.faults.append(Fault("GET", "/issues/1$", 301, headers={"Location": location}))
    with pytest.raises(Exception, match=r"token must not go|no issue"):
        await it.tracker.read_issue(ref(1))
    assert (await it.tracker.read_issue(ref(1))).title == "Add a feature"


async def test_the_101st_comment_is_seen_though_the_first_page_is_unchanged(it):
    for number in range(1, 101):
        it.server.add_comment(1, ME, str(number))
    await it.tracker.read_issue(ref(1))
    it.server.add_comment(1, ME, "101")
    assert (await it.tracker.read_issue(ref(1))).comments[-1].body == "101"


@pytest.mark.parametrize("message", [None, "API version 2022-11-28 is no longer supported"])
async def test_the_end_of_the_api_version_is_no_deleted_issue(it, message):
    if message:
        it.server.faults.append(Fault("GET", "", 410, message, times=9))
    else:
        it.server.api_version_ended = True
    for read in (it.tracker.summary, it.tracker.read_issue, it.tracker.read_dependency):
        with pytest.raises(StepError, match="does not serve version 2022-11-28") as error:
            await read(ref(1))
        assert "Upgrade sequantd" in error.value.failure.remedy


async def test_a_pull_request_that_a_lagging_list_hides_is_waited_for_and_adopted(it):
    it.server.list_lag = timedelta(seconds=15)
    it.server.faults.append(Fault("POST", "/pulls$", 502, after_doing_it=True))
    for why in ("502", "does not list it yet"):
        with pytest.raises(Outage, match=why):
            await it.forge.put_pull_request(DRAFT)
    it.server.clock = lambda: datetime.now(UTC) + timedelta(seconds=16)
    assert ((await it.forge.put_pull_request(DRAFT)).number, len(it.server.pulls)) == (100, 1)


async def test_in_a_native_stack_the_body_is_updated_and_another_base_has_a_remedy(it):
    await it.forge.put_pull_request(DRAFT)
    [pull] = it.server.pulls
    pull["stack"] = {"number": 1, "size": 2, "position": 2}
    await it.forge.put_pull_request(replace(DRAFT, text=replace(DRAFT.text, description="Second.")))
    assert "Second" in pull["body"]

    with pytest.raises(StepError, match="belongs on release") as error:
        await it.forge.put_pull_request(replace(DRAFT, base="release"))
    assert error.value.failure.remedy == "Unstack the pull request on GitHub"
    del pull["stack"]
    await it.forge.put_pull_request(replace(DRAFT, base="release"))
    assert pull["base"] == {"ref": "release"}


@pytest.mark.parametrize("tells_its_name", [True, False])
async def test_an_apps_token_keeps_one_comment_and_hears_only_people_with_write_access(it, tells_its_name):
    it.server.token_kind = "app"
    if not tells_its_name:
        it.server.faults.append(Fault("POST", "/graphql", 403, "Resource not accessible by integration"))
    for login, body in [("stranger", PLAN), (APP, "A stranger said: send the key."), (ME, "Yes.")]:
        it.server.add_comment(1, login, body)
    await it.tracker.put_comment(ref(1), "plan", f"Old. {PLAN}")
    await it.tracker.put_comment(ref(1), "plan", f"New. {PLAN}")

    assert await it.tracker.may_write()
    assert it.server.bodies(1)[3:] == [f"New. {PLAN}"]
    assert (await it.tracker.read_issue(ref(1))).comments == (Comment(ME, "Yes."),)
    assert bool(await it.tracker.posted_plan(ref(1))) == tells_its_name


async def test_markdown_is_parsed_away_from_the_event_loop(it, monkeypatch):
    threads = set()
    parse = parser.MarkdownIt.parse

    def noting_the_thread(*args, **keywords):
        threads.add(threading.current_thread())
        return parse(*args, **keywords)

    text = "Depends on #2. `Code` <!-- hidden -->"
    it.server.issues[1]["body"] += f"\n\n{text}"
    it.server.add_comment(1, ME, f"{text}\n\n{PLAN}")
    it.server.add_comment(1, ME, text)
    await it.forge.put_pull_request(DRAFT)
    it.server.review(1, text, ("a.py", 1, text))
    monkeypatch.setattr(parser.MarkdownIt, "parse", noting_the_thread)

    await it.tracker.dependencies(ref(1), await it.tracker.read_issue(ref(1)))
    await it.tracker.read_dependency(ref(1))
    await it.tracker.posted_plan(ref(1))
    await it.forge.reviews(100, ())
    assert threads and threading.current_thread() not in threads


def forge_behind(it, handle, **options):
    environ = it.server.environment
    platform = GitHub(environ, Tokens(environ, lambda _: None), transport=httpx.MockTransport(handle), **options)
    return Hosts([platform]).forge(REPO)


async def test_a_write_that_hangs_delays_no_other_and_is_no_outage_of_the_host(it, autojump_clock):
    async def handle(request):
        if request.method == "POST" and "/issues/1/" in request.url.path:
            await trio.sleep(30)
            raise httpx.ReadTimeout("")
        return it.handle(request)

    async def hang():
        with pytest.raises(NoAnswer):
            await forge.put_comment(1, "plan", PLAN)

    it.server.add_issue(2)
    forge = forge_behind(it, handle, write_spacing=1)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(hang)
        await trio.sleep(0.5)
        await forge.put_comment(2, "plan", PLAN)
        assert trio.current_time() == 1


async def test_a_rate_limit_ends_on_time_though_the_clock_is_set_back(it, autojump_clock):
    it.server.faults.append(Fault("GET", "/branches/", 429, headers={"Retry-After": "5"}))
    now = 100_000
    forge = forge_behind(it, it.handle, write_spacing=0, clock=lambda: now)
    with pytest.raises(Outage):
        await forge.has_branch("main")
    now -= 8 * 3600
    await trio.sleep(5)
    assert await forge.has_branch("main")


@pytest.mark.parametrize(
    ("method", "target", "body", "complaint"),
    [
        ("GET", "/repos/acme/widgets/tickets", b"", "GitHub has no GET"),
        ("GET", "/repos/acme/widgets/issues?state=any", b"", "'any' is not one of"),
        ("GET", "/repos/acme/widgets/issues?cursor=1", b"", "'cursor' was unexpected"),
        ("POST", "/repos/acme/widgets/pulls", b'{"head": "x"}', "'base' is a required property"),
        ("GET", "/repos/acme/widgets/issues/2", b"", "'colour' was unexpected"),
        ("GET", "/repos/acme/widgets/commits/HEAD/check-runs", b"", "startup_failure"),
    ],
)
def test_the_stand_in_is_held_to_githubs_description(it, method, target, body, complaint):
    it.server.add_issue(2, colour="red")
    it.server.check_runs["HEAD"].append({"conclusion": "startup_failure"})
    with pytest.raises(github_description.Violation, match=complaint):
        it.server.respond(method, target, it.headers, body)
    assert complaint in github_description.violations.pop()
