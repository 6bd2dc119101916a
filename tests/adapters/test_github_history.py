"""What only GitHub has of an issue's past, and of the pull requests that close it."""

from datetime import UTC, datetime, timedelta

import pytest

from sequantd.errors import HttpError, ServerError, UserError
from sequantd.model.refs import IssueRef
from tests.support.github import Fault
from tests.support.github_in_memory import REPO, InMemory

ISSUE = IssueRef.of_issue(REPO, 1)


def day(number):
    return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=number)


@pytest.fixture
def it():
    it = InMemory()
    it.server.add_issue(1, "First title", "First body", created_at=it.server.stamp(day(1)))
    return it


async def closing(it):
    return [proposal.pull.number for proposal in await it.forge.closing_pulls(ISSUE)]


async def test_one_request_finds_what_closes_an_issue(it):
    by_bot = it.server.propose(1, by="helper[bot]")
    by_hand = it.server.propose(linked=[1])
    by_hand["user"] = None
    it.server.propose(linked=[1], base="release")
    it.server.propose(1, repo_id="R_other")

    found = await it.forge.closing_pulls(ISSUE)

    assert [(each.url, each.author) for each in found] == [
        (by_bot["html_url"], "helper[bot]"),
        (by_hand["html_url"], "ghost"),
    ]
    assert it.server.requests == [("POST", "/graphql", 200)]


async def test_a_merge_counts_only_if_it_came_after_the_last_reopening(it):
    it.server.reopen_issue(1, at=day(2))
    it.server.mark_merged(it.server.propose(1), at=day(3))
    it.server.reopen_issue(1, at=day(4))
    later = it.server.mark_merged(it.server.propose(1), at=day(5), close_issues=False)
    assert await closing(it) == [later["number"]]


async def test_a_transferred_issue_is_followed(it):
    pull = it.server.propose(1)
    it.server.transfer_issue(1)
    assert await closing(it) == [pull["number"]]
    assert (await it.tracker.read_as_of(ISSUE, day(2))).body == "First body"


@pytest.mark.parametrize(("kind", "raised"), [("RATE_LIMITED", ServerError), ("FORBIDDEN", HttpError)])
async def test_an_error_is_not_taken_for_an_empty_answer(it, kind, raised):
    content = f'{{"errors": [{{"type": "{kind}", "message": "No"}}]}}'.encode()
    it.server.faults.append(Fault("POST", "/graphql", 200, content=content, times=2))
    with pytest.raises(raised):
        await it.forge.closing_pulls(ISSUE)
    with pytest.raises(raised):
        await it.forge.merged_pulls(5)


async def test_comments_on_old_pull_requests_do_not_hide_the_latest_merges(it):
    server = it.server
    pulls = []
    for number in range(160):
        server.clock = lambda number=number: day(number)
        pulls.append(server.mark_merged(server.propose()))
        server.shown_pulls(pulls[-1:])
    server.clock = lambda: day(200)
    for pull in pulls[:55]:
        server.add_comment(pull["number"], "owner", "Released.")

    merged = await it.forge.merged_pulls(3)

    assert [each.merged for each in merged] == [day(159), day(158), day(157)]
    assert len(server.requests) == 2


async def test_a_merged_pull_request_names_only_this_repositorys_issues(it):
    it.server.mark_merged(it.server.propose(body="Fixes #1, and fixes acme/other#2", at=day(2)), "c" * 40, at=day(3))
    (merged,) = await it.forge.merged_pulls(5)
    assert (merged.closes, merged.commit, merged.opened, merged.merged) == ((ISSUE,), "c" * 40, day(2), day(3))


async def test_every_page_of_files_is_read(it):
    paths = [f"{number:03}.txt" for number in range(130)]
    pull = it.server.propose(files=[*paths, ("old.txt", "new.txt")], subjects=["One"])
    assert await it.forge.changed_files(pull["number"]) == [*paths, "new.txt", "old.txt"]
    assert await it.forge.commit_subjects(pull["number"]) == ["One"]


async def test_an_earlier_text_is_restored(it):
    it.server.edit_issue(1, title="Second title", body="Second body", at=day(3))
    it.server.edit_issue(1, title="Third title", body="Third body", at=day(5))
    for time, word in ((day(2), "First"), (day(4), "Second"), (day(6), "Third")):
        issue = await it.tracker.read_as_of(ISSUE, time)
        assert (issue.title, issue.body) == (f"{word} title", f"{word} body")


async def test_a_deleted_revision_is_not_replaced_by_a_later_one(it):
    it.server.edit_issue(1, body="The answer", at=day(3))
    it.server.issues[1]["revisions"][-1] |= {"deletedAt": it.server.stamp(day(4)), "diff": "deleted"}
    with pytest.raises(UserError, match="was edited after 2020-01-03 00:00 UTC"):
        await it.tracker.read_as_of(ISSUE, day(2))
