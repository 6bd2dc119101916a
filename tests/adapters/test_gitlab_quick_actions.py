"""No text that the daemon sends to GitLab runs as a quick action, and escaping it changes nothing that is read back."""

import random
from dataclasses import replace

import pytest

from sequantd.errors import HttpError
from sequantd.forge.forge import PullRequestDraft
from sequantd.forge.gitlab.escape import escape_quick_actions, unescape_quick_actions
from sequantd.forge.render import markup
from sequantd.forge.render.comments import plan_in
from sequantd.forge.render.pull_text import first_body
from tests.simulation.fake_git import Repository
from tests.support import posts
from tests.support.gitlab_client import REPO, Client, issue, merge_request
from tests.support.gitlab_people import CLOSES, QUICK_ACTION

BRANCH = "feature/1-x"
DRAFT = PullRequestDraft(REPO.owner, BRANCH, "main", posts.TEXT, draft=False)
SPEC = '<!-- SEQUANT_SPEC: {"phases":["exec","qa"]} -->'
PIECES = [
    *["/close", "/MERGE", "/assign @me", "/target_branch x", "/clo\u017fe", "/", "close", "/usr/bin", "/\u200bclose"],
    *["\n", "\n", "\n", "\n\n", "\r\n", "\r", " ", "\t", "\u200b", "\u2028", "\x0b", "\x85", "\u00a0"],
    *["```", "`", "~~~", ">>>", "> ", "- ", "<p>", "</p>", "<!--", "-->", "\\", "Text."],
]


def any_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 25)))


@pytest.fixture
def client():
    repo = Repository()
    repo.remote[BRANCH] = repo.add(frozenset({"a"}))
    client = Client(repo)
    client.server.add_issue(1)
    return client


def test_escaping_leaves_no_quick_action_and_can_be_undone():
    rng = random.Random(0)
    texts = [any_text(rng) for _ in range(20_000)]
    assert sum(bool(QUICK_ACTION.search(text)) for text in texts) > 2000
    for text in texts:
        escaped = escape_quick_actions(text)
        assert not QUICK_ACTION.search(escaped.replace("\r", "").strip()), repr(text)
        assert unescape_quick_actions(escaped) == text


def test_a_path_is_left_as_it_is():
    text = "```\n/usr/bin/env python\n/tmp/a.py:3: error\n// a comment\n```\nand/or /close"
    assert escape_quick_actions(text) == text


@pytest.mark.parametrize("seed", range(10))
async def test_no_comment_or_reply_runs_one(client, seed):
    rng = random.Random(seed)
    server = client.server
    number = (await client.forge.put_pull_request(DRAFT)).number
    first = server.thread(server.merge_requests[0], "Why?")
    for attempt in range(10):
        text = any_text(rng)
        await client.tracker.put_comment(issue(1), "plan", markup.document([text], markup.signature("plan")))
        await client.forge.put_comment(number, "report", markup.document([text], markup.signature("report")))
        kind = f"reply-{attempt}"
        await client.forge.reply_in_thread(number, str(first.id), kind, markup.document([text], markup.signature(kind)))
    assert server.quick_actions == []
    assert len(server.replies(server.merge_requests[0], first)) == 10


@pytest.mark.parametrize("seed", range(10))
async def test_no_description_runs_one_or_looks_edited_for_its_escapes(client, seed):
    rng = random.Random(seed)
    for _ in range(10):
        parts = {name: markup.block(any_text(rng), 1000) for name in ("description", "details")}
        text = replace(posts.TEXT, evidence=markup.output(any_text(rng), 1000), **parts)
        await client.forge.put_pull_request(replace(DRAFT, text=text))
        assert unescape_quick_actions(client.server.merge_requests[0].description) == first_body(text)
        writes = client.server.writes()
        await client.forge.put_pull_request(replace(DRAFT, text=text))
        assert client.server.writes() == writes
    assert client.server.quick_actions == []


@pytest.mark.parametrize("seed", range(10))
async def test_what_someone_left_in_a_description_does_not_run_when_we_update_it(client, seed):
    """It may have been spared as code, until our part changed."""
    rng = random.Random(seed)
    await client.forge.put_pull_request(DRAFT)
    [request] = client.server.merge_requests
    for attempt in range(10):
        request.description = f"{any_text(rng)}\n/merge\n\n{first_body(posts.TEXT)}\n{any_text(rng)}"
        await client.forge.put_pull_request(replace(DRAFT, text=replace(posts.TEXT, evidence=f"Run {attempt}.")))
        assert f"Run {attempt}." in request.description
    assert client.server.quick_actions == []


@pytest.mark.parametrize("seed", range(10))
async def test_a_plan_is_read_back_as_it_was_written_and_is_not_posted_again(client, seed):
    rng = random.Random(seed)
    for _ in range(10):
        plan = markup.block(f"Implements #2.\n\n/close\n{any_text(rng)}", 1000)
        body = markup.document([plan], SPEC, markup.signature("plan"))
        await client.tracker.put_comment(issue(1), "plan", body)
        assert (await client.tracker.posted_plan(issue(1))).plan == plan_in(body)
        writes = client.server.writes()
        await client.tracker.put_comment(issue(1), "plan", body)
        assert client.server.writes() == writes


@pytest.mark.parametrize(("old", "new"), [([], "sequant:solving"), (["sequant:solving"], None)])
@pytest.mark.parametrize("ref", [issue(2), merge_request(1)])
async def test_a_label_does_not_run_what_a_stranger_has_left_in_a_description(client, ref, old, new):
    """GitLab strips a text only once, and taking one line out can bring another out of a code block."""
    server = client.server
    for item in (server.add_issue(2, by="stranger"), server.add_merge_request(BRANCH, by="stranger")):
        item.description = "<span>\n```\n\n/approve"
        item.labels = old
    with pytest.raises(HttpError, match="could run as a quick action"):
        await client.tracker.put_status_label(ref, new)
    assert server.quick_actions == []


@pytest.mark.parametrize(("author", "body"), [("owner", "```\n/tmp\n```"), ("stranger", "/usr/bin/env fails.")])
async def test_a_trusted_or_harmless_description_gets_its_label(client, author, body):
    labelled = client.server.add_issue(2, body=body, by=author)
    await client.tracker.put_status_label(issue(2), "sequant:solving")
    assert labelled.labels == ["sequant:solving"]


async def test_only_our_closing_line_closes_an_issue(client):
    description = markup.block("Implements #2, fixing #3. Closes issue #4.\nRESOLVING: issues #5", 1000)
    await client.forge.put_pull_request(replace(DRAFT, text=replace(posts.TEXT, description=description)))
    assert CLOSES.findall(client.server.merge_requests[0].description) == ["1"]


@pytest.mark.parametrize(
    ("title", "closed"), [("Implement #2", []), ("Fixes issue #2", []), ("Fix #1, #2", []), ("fix: #1 at last", ["1"])]
)
async def test_a_title_closes_no_other_issue(client, title, closed):
    draft = replace(DRAFT, text=replace(posts.TEXT, title=markup.subject(title, own=1)))
    await client.forge.put_pull_request(draft)
    assert CLOSES.findall(client.server.merge_requests[0].title) == closed
    await client.forge.put_pull_request(draft)
    assert len(client.server.writes()) == 1
