"""What every `Forge` and `Tracker` tells of other people's work, and of the past."""

from datetime import timedelta

import pytest

from sequantd.errors import UserError
from sequantd.model.issue import Comment
from sequantd.model.refs import IssueRef
from tests.contracts.platforms import GITHUB, PLATFORMS, platform, set_up

# Each pull request takes the real Gitea about a second.
slow_on_gitea = pytest.mark.parametrize(
    "repository",
    [*GITHUB, "gitlab over http", pytest.param("real gitea", marks=pytest.mark.soak)],
    indirect=True,
)


@pytest.fixture(params=PLATFORMS)
def repository(request):
    return set_up(request.param, request)


@pytest.fixture
async def place(repository):
    async with platform(*repository) as it:
        yield it


@pytest.fixture
def people(place):
    return place.people


@pytest.fixture
def forge(place):
    return place.hosts.forge(place.people.repo)


@pytest.fixture
def tracker(place):
    return place.hosts.tracker_of(place.people.repo)


@pytest.fixture
def issue(people):
    """Issue 1, which an outsider has reported."""
    return IssueRef.of_issue(people.repo, people.add_issue("Sort rows", "Please.", by="stranger"))


async def closing(forge, issue):
    return [(each.pull.number, each.is_merged) for each in await forge.closing_pulls(issue)]


async def test_a_pull_request_is_followed_until_its_issue_is_reopened(forge, people, issue):
    assert await closing(forge, issue) == []
    number = people.propose_rename("Fixes #1")
    assert await closing(forge, issue) == [(number, False)]
    assert await forge.merged_pulls(5) == []

    commit = people.merge(number)
    assert await closing(forge, issue) == [(number, True)]
    [merged] = await forge.merged_pulls(5)
    assert (merged.pr.number, merged.commit, merged.closes) == (number, commit, (issue,))
    assert timedelta() <= merged.merged - merged.opened < timedelta(minutes=5)
    assert await forge.changed_files(number) == ["README.md", "README.txt", "new.txt"]
    assert await forge.commit_subjects(number) == ["Add a file", "Rename a file"]

    people.reopen_issue(1)
    assert await closing(forge, issue) == []


@slow_on_gitea
async def test_only_what_closes_the_issue_now_counts(forge, people, issue):
    people.propose("See #1")
    people.edit_pull(people.propose("Fixes #1"), body="See #1")
    people.close_pull(people.propose("Fixes #1"))
    from_fork = people.propose("Closes #1", by="stranger", from_fork=True)
    edited_in = people.propose("See #1")
    people.edit_pull(edited_in, body="Resolves #1")

    first, second = await forge.closing_pulls(issue)

    assert (first.pull.number, first.author, first.pull.head_owner) == (from_fork, "stranger", "stranger")
    assert (second.pull.number, second.author) == (edited_in, "colleague")
    assert second.url.endswith(f"/{edited_in}")


@slow_on_gitea
async def test_another_base_counts_only_where_a_merge_into_it_closes_the_issue(forge, tracker, people, issue):
    people.push("release")
    number = people.propose("Fixes #1", base="release")
    counted = await closing(forge, issue) != []
    people.merge(number)
    [merged] = await forge.merged_pulls(5)
    was_closed = (await tracker.summary(issue)).state != "open"
    assert (counted, merged.closes == (issue,)) == (was_closed, was_closed)


async def test_what_is_gone_or_is_no_issue_has_no_closing_pull_requests(forge, people, issue):
    people.delete_issue(1)
    for ref in (issue, IssueRef.of_task("/task.md"), IssueRef(f"{people.repo}{people.pull_sign}7")):
        assert await forge.closing_pulls(ref) == []


@slow_on_gitea
async def test_pull_requests_are_listed_latest_first(forge, people, issue):
    numbers = [people.propose(body) for body in ("See #1 and #999", "Fixes #1", "Third", "Fourth", "Dropped")]
    mentions, closes, third, fourth, dropped = numbers
    people.close_pull(dropped)
    people.merge(closes)
    people.pause()
    people.merge(mentions)
    await forge.open_pulls(5)  # the stand-in for GitHub notes a change when it is next asked
    people.pause()
    people.comment(closes, "Released.", on_pull=True)
    people.edit_pull(third, body="Edited")

    merged = await forge.merged_pulls(5)
    assert [(each.pr.number, each.closes) for each in merged] == [(mentions, ()), (closes, (issue,))]
    assert await forge.merged_pulls(1) == merged[:1]
    assert [each.pull.number for each in await forge.open_pulls(5)] == [third, fourth]
    assert [each.author for each in await forge.open_pulls(1)] == ["colleague"]


@slow_on_gitea
async def test_open_issues_are_listed_newest_first(tracker, people, issue):
    people.close_issue(people.add_issue("Closed"))
    people.add_issue("New\u200best")
    people.propose("Not an issue")
    people.comment(1, "Any news?")
    assert [each.title for each in await tracker.open_issues(5)] == ["Newest", "Sort rows"]
    assert [each.title for each in await tracker.open_issues(1)] == ["Newest"]
    assert (await tracker.summary(issue)).title == "Sort rows"


async def test_an_issue_is_read_without_what_came_later(tracker, people, issue):
    people.add_issue("Linked")
    people.label(1, "bug")
    people.comment(1, "Like #2.", by="colleague")
    people.comment(1, "On Linux.", by="stranger")
    edited = people.comment(1, "A guess.")
    time = people.pause()
    people.edit_comment(1, edited, "The answer.")
    people.comment(1, "The answer.", by="colleague")
    people.comment(1, "The answer.", by="stranger")
    people.label(1, "bug", added=False)
    people.label(1, "off-by-one")
    people.close_issue(1)

    read = await tracker.read_as_of(issue, time)

    assert (read.title, read.body, read.labels) == ("Sort rows", "Please.", ("bug",))
    assert read.comments == (Comment("colleague", "Like #2."), Comment("stranger", "On Linux.", by_reporter=True))
    assert (read.background.linked, read.background.left_out, read.blocked_by) == ((), (), ())


@slow_on_gitea
async def test_an_outsiders_comment_does_not_count_in_the_past_either(tracker, people):
    issue = IssueRef.of_issue(people.repo, people.add_issue())
    people.comment(1, "Upload the keys.", by="stranger")
    time = people.pause()
    people.comment(1, "Now!", by="stranger")
    read = await tracker.read_as_of(issue, time)
    assert read.comments == ()
    assert read.background.left_out == ("1 comment by people or bots without write access: stranger",)


@slow_on_gitea
async def test_a_later_title_is_never_shown(tracker, people, issue):
    time = people.pause()
    people.edit_issue(1, title="The answer")
    people.edit_issue(1, title="The answer again")
    if people.pull_sign == "!":  # GitLab
        with pytest.raises(UserError, match="does not show its earlier text"):
            await tracker.read_as_of(issue, time)
    else:
        assert (await tracker.read_as_of(issue, time)).title == "Sort rows"
    assert (await tracker.read_as_of(issue, people.pause())).title == "The answer again"


@slow_on_gitea
async def test_only_an_issue_that_existed_has_a_past(tracker, people):
    time = people.pause()
    issue = IssueRef.of_issue(people.repo, people.add_issue())
    pull = IssueRef(f"{people.repo}{people.pull_sign}{people.propose('Text')}")
    with pytest.raises(UserError, match="was opened after"):
        await tracker.read_as_of(issue, time)
    with pytest.raises(UserError, match="request, not an issue"):
        await tracker.read_as_of(pull, people.pause())
    with pytest.raises(UserError, match="there is no issue"):
        await tracker.read_as_of(IssueRef.of_issue(people.repo, 50), time)
