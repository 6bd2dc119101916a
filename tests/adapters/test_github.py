import time
from contextlib import aclosing

import pytest

from sequantd.errors import Outage, StepError, UserError
from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts
from sequantd.model.issue import Comment
from sequantd.model.refs import Repo
from tests.support import posts
from tests.support.github import ME, Fault
from tests.support.repos import executable
from tests.support.world import ref

REPO = Repo("github.com", "acme", "widgets")
PLAN = "The plan.\n\n<!-- sequantd:plan -->"
PROPOSAL = posts.draft("main")


@pytest.fixture
def small_cache(monkeypatch):
    monkeypatch.setattr("sequantd.forge.hosted.rest.CACHED_BYTES", 10_000)


@pytest.fixture
async def platform(github, environ):
    environ |= github.environment
    github.add_issue(1)
    async with aclosing(Hosts([GitHub(environ, Tokens(environ, lambda _: None), write_spacing=0)])) as platform:
        yield platform


@pytest.fixture
def tracker(platform):
    return platform.tracker_of(REPO)


@pytest.fixture
def forge(platform):
    return platform.forge(REPO)


async def test_only_comments_by_people_with_write_access_are_read_and_never_our_own(github, tracker):
    github.permissions["colleague"] = "write"
    for login, body in [(ME, "Mine."), (ME, PLAN), ("stranger", "No."), ("ci[bot]", "No."), (None, "No.")]:
        github.add_comment(1, login, body)
    github.add_comment(1, "colleague", PLAN)

    assert (await tracker.read_issue(ref(1))).comments == (Comment(ME, "Mine."), Comment("colleague", "The plan."))


async def test_our_comment_is_found_on_any_page_and_a_strangers_copy_is_not_ours(github, tracker):
    for _ in range(250):
        github.add_comment(1, "stranger", PLAN)
    await tracker.put_comment(ref(1), "plan", PLAN)
    await tracker.put_comment(ref(1), "plan", f"New. {PLAN}")
    await tracker.put_comment(ref(1), "plan", f"New. {PLAN}")

    assert github.bodies(1) == [PLAN] * 250 + [f"New. {PLAN}"]
    assert [method for method, _ in github.writes()] == ["POST", "PATCH"]


async def test_our_comment_is_found_even_if_it_appeared_after_the_issue_was_read(github, tracker):
    await tracker.read_issue(ref(1))
    github.add_comment(1, ME, PLAN)  # as when GitHub is slow to store a post from before a restart
    await tracker.put_comment(ref(1), "plan", f"New. {PLAN}")

    assert github.bodies(1) == [f"New. {PLAN}"]


async def test_what_has_not_changed_is_answered_from_its_etag_on_every_page(github, tracker):
    for number in range(150):
        github.add_comment(1, ME, str(number))
    first = await tracker.read_issue(ref(1))
    github.requests.clear()

    assert await tracker.read_issue(ref(1)) == first
    assert (len(first.comments), [status for _, _, status in github.requests]) == (150, [304] * 4)


async def test_the_cache_of_pages_is_bounded_and_drops_the_least_recently_used(small_cache, github, tracker):
    for number in range(2, 21):
        github.add_issue(number)
    for number in range(1, 21):
        await tracker.summary(ref(number))
    github.requests.clear()

    await tracker.summary(ref(20))
    await tracker.summary(ref(1))

    assert [status for _, _, status in github.requests] == [304, 200]


async def test_a_renamed_repository_is_followed_and_remembered_and_a_post_stays_a_post(github, tracker):
    github.name, github.old_name = "neo/gadgets", "acme/widgets"
    github.add_issue(1)
    await tracker.read_issue(ref(1))
    await tracker.put_comment(ref(1), "plan", PLAN)
    github.requests.clear()
    await tracker.read_issue(ref(1))

    assert github.bodies(1) == [PLAN]
    assert 301 not in [status for _, _, status in github.requests]


async def test_a_transferred_or_deleted_issue_is_refused(github, tracker):
    github.add_issue(2, html_url="https://github.com/acme/elsewhere/issues/2")
    with pytest.raises(UserError, match="transferred to"):
        await tracker.read_issue(ref(2))
    github.faults.append(Fault("GET", "/issues/1$", 410, "This issue was deleted"))
    with pytest.raises(UserError, match="there is no issue"):
        await tracker.read_issue(ref(1))


async def test_the_token_follows_no_redirect_to_another_address(github, tracker):
    github.faults.append(
        Fault("GET", "/issues/1$", 302, headers={"Location": f"http://localhost:{github.server_port}"})
    )
    with pytest.raises(StepError, match="token must not go"):
        await tracker.read_issue(ref(1))
    assert len(github.requests) == 1


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [(403, {"Retry-After": "90"}, 90), (403, {"x-ratelimit-remaining": "0"}, 1000), (429, {}, 60)],
)
async def test_a_rate_limit_says_how_long_and_holds_every_request(github, tracker, status, headers, seconds):
    headers = headers | {"x-ratelimit-reset": str(int(time.time()) + 1000)}
    github.faults.append(Fault("GET", "", status, "Slow down", headers))
    for _ in range(2):
        with pytest.raises(Outage) as outage:
            await tracker.read_issue(ref(1))
        assert outage.value.retry_after == pytest.approx(seconds, abs=20)
    assert len(github.requests) == 1


async def test_a_missing_permission_is_no_rate_limit(github, forge):
    github.faults.append(Fault("POST", "", 403, "Forbidden", {"X-Accepted-GitHub-Permissions": "pull_requests=write"}))
    with pytest.raises(StepError, match="the token needs pull_requests=write") as error:
        await forge.put_pull_request(PROPOSAL)
    assert error.value.failure.category == "auth"


async def test_a_pull_request_that_appears_between_the_look_and_the_post_is_adopted(github, forge):
    message = "A pull request already exists for acme:main."
    github.faults.append(Fault("POST", "/pulls$", 422, message, after_doing_it=True))

    assert (await forge.put_pull_request(PROPOSAL)).number == 100
    assert len(github.pulls) == 1


async def test_each_host_gets_only_its_own_token(environ, tmp_path):
    executable(tmp_path / "bin/gh", 'echo "from-gh-for-$4$GH_TOKEN"')
    secrets = []

    async def token(host, **variables):
        return await Tokens(environ | variables, secrets.append).get(host)

    assert await token("github.com", GH_TOKEN="first", GITHUB_TOKEN="second") == "first"
    assert await token("github.com", GH_ENTERPRISE_TOKEN="theirs") == "from-gh-for-github.com"
    assert await token("ghe.example", GH_TOKEN="public") == "from-gh-for-ghe.example"
    assert await token("ghe.example", GH_ENTERPRISE_TOKEN="theirs") == "theirs"
    assert await token("ghe.example", GH_ENTERPRISE_TOKEN="theirs", GH_HOST="other") == "from-gh-for-ghe.example"
    assert "from-gh-for-github.com" in secrets


async def test_a_renamed_branch_is_known_by_its_new_name_until_the_old_one_is_used_again(github, forge):
    assert (await forge.renamed_branch("main"), await forge.renamed_branch("other")) == (None, None)
    github.rename_branch("main", "trunk")
    assert (await forge.renamed_branch("main"), await forge.has_branch("main")) == ("trunk", False)
    github.project.git("branch", "main", "trunk", cwd=github.project.remote)
    assert (await forge.renamed_branch("main"), await forge.has_branch("main")) == (None, True)
