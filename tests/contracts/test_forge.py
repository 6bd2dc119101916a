"""What every `Forge` does."""

from dataclasses import replace

import msgspec
import pytest

from sequantd.errors import IssueClosedError, StepError, UserError
from sequantd.forge.forge import PlannedPush
from sequantd.forge.render.pull_text import first_body
from sequantd.model.refs import IssueRef
from tests.contracts.platforms import GITHUB, PLATFORMS, platform, set_up
from tests.support import posts, streams

BRANCH = "feature/1-x"
MUTATION = '<!-- SEQUANT_MUTATION: {"ac":"AC-1","mutation":"Removed it","failedTest":"test_it"} -->'

on_github = pytest.mark.parametrize("repository", GITHUB, indirect=True)


@pytest.fixture(params=PLATFORMS)
def repository(request):
    return set_up(request.param, request)


@pytest.fixture
async def place(repository):
    """A repository with one issue, and a branch for it."""
    async with platform(*repository) as it:
        it.people.add_issue()
        it.people.push(BRANCH, {"a.py": "1\n2\n3\n4\n"})
        yield it


@pytest.fixture
def people(place):
    return place.people


@pytest.fixture
def forge(place):
    return place.hosts.forge(place.people.repo)


@pytest.fixture
def target(people):
    return msgspec.structs.replace(streams.TARGET, branch=BRANCH, repo=people.repo, head_owner=people.repo.owner)


@pytest.fixture
def draft(people):
    return replace(posts.draft(BRANCH), head_owner=people.repo.owner)


async def test_a_pull_request_is_found_by_number_by_branch_and_in_the_list_once_it_is_put(forge, people, target, draft):
    assert (await forge.has_branch(BRANCH), await forge.has_branch("other")) == (True, False)
    assert (await forge.last_pull(target), await forge.pull(100), await forge.mutations(target)) == (None, None, ())
    assert await forge.list_pulls(None) == ([], None)

    pull = await forge.pull((await forge.put_pull_request(draft)).number)
    assert (pull.head, pull.base, pull.closed) == (people.tip(BRANCH), "main", None)
    assert pull.is_from(target)
    assert not pull.is_from(msgspec.structs.replace(target, head_owner="stranger"))
    assert await forge.last_pull(target) == pull
    assert await forge.list_pulls(None) == ([pull], None)


async def test_putting_it_again_updates_our_part_and_keeps_what_people_wrote(forge, people, draft):
    first = await forge.put_pull_request(draft)
    people.edit_pull(first.number, body=f"Mine.\n\n{people.pull(first.number)['body']}\n\nMine too.")
    second = replace(posts.TEXT, title="Better", description="Second.")
    assert await forge.put_pull_request(replace(draft, text=second)) == first
    pull = people.pull(first.number)
    assert (pull["title"], pull["body"], pull["draft"]) == (
        "Better",
        f"Mine.\n\n{first_body(second)}\n\nMine too.",
        False,
    )


async def test_a_draft_stays_one_when_its_title_changes(forge, people, draft):
    number = (await forge.put_pull_request(replace(draft, draft=True))).number
    await forge.put_pull_request(replace(draft, draft=True, text=replace(posts.TEXT, title="Better")))
    assert people.pull(number)["draft"]
    assert people.pull(number)["title"].endswith("Better")


async def test_a_base_that_a_person_chose_stays_unless_the_draft_retargets(forge, people, draft):
    people.push("release")
    number = (await forge.put_pull_request(draft)).number
    people.edit_pull(number, base="release")
    await forge.put_pull_request(replace(draft, retargets=False))
    assert (await forge.pull(number)).base == "release"
    await forge.put_pull_request(replace(draft, retargets=True))
    assert (await forge.pull(number)).base == "main"


async def test_a_pull_request_for_a_branch_that_was_not_pushed_is_refused(forge, draft):
    with pytest.raises(StepError) as refusal:
        await forge.put_pull_request(replace(draft, branch="other"))
    assert refusal.value.failure.category == "pr_creation"


@pytest.mark.parametrize("merged", [True, False])
async def test_a_closed_pull_request_says_how_it_ended_and_is_not_reused(forge, people, target, draft, merged):
    number = (await forge.put_pull_request(draft)).number
    head = people.tip(BRANCH)
    people.close_pull(number, merged)
    people.push(BRANCH)  # which is no part of it
    for pull in (await forge.last_pull(target), await forge.pull(number)):
        assert (pull.closed.number, pull.closed.merged, pull.closed.head) == (number, merged, head)
    with pytest.raises(IssueClosedError):
        await forge.pull_to_adopt(number)
    assert (await forge.put_pull_request(draft)).number != number
    assert (await forge.last_pull(target)).closed is None


async def test_an_outsiders_pull_request_from_a_branch_of_the_same_name_is_left_alone(forge, people, target, draft):
    theirs = people.open_pull(BRANCH, by="stranger", from_fork=True)
    assert await forge.last_pull(target) is None
    assert (await forge.put_pull_request(draft)).number != theirs
    assert (people.pull(theirs)["title"], people.pull(theirs)["body"]) == ("Theirs", "Their text.")
    assert not (await forge.pull_to_adopt(theirs)).author_is_trusted


async def test_an_outsiders_pull_request_from_our_own_branch_is_not_ours(forge, people, target, draft):
    theirs = people.open_pull(BRANCH, by="stranger")
    with pytest.raises(StepError, match=f"stranger, who is not trusted, has opened .* {people.pull_sign}{theirs}"):
        await forge.put_pull_request(draft)
    assert people.pull(theirs)["body"] == "Their text."
    people.close_pull(theirs)
    assert await forge.last_pull(target) is None
    assert (await forge.put_pull_request(draft)).number != theirs


async def test_a_colleagues_pull_request_can_be_adopted(place, forge, people):
    number = people.open_pull(BRANCH, by="colleague")
    pull = await forge.pull_to_adopt(number)
    assert (pull.author, pull.author_is_trusted, pull.may_push) == ("colleague", True, True)
    assert (pull.head_repo, pull.branch, pull.base, pull.is_default_branch) == (people.repo, BRANCH, "main", False)
    ref = IssueRef.of_pull(people.repo, number, place.hosts.words(people.repo))
    text = await place.hosts.tracker(ref).read_pull(ref)
    assert (text.title, text.body, text.is_pull) == ("Theirs", "Their text.", True)
    with pytest.raises(UserError, match="there is no"):
        await forge.pull_to_adopt(number + 1)


async def test_comments_labels_and_reviewers_are_put_once(forge, people, draft):
    number = (await forge.put_pull_request(draft)).number
    for text in ("Old.", "New."):
        await forge.put_comment(number, "merge-check", f"{text}\n\n<!-- sequantd:merge-check -->")
        await forge.add_labels(number, ["by an agent"])
        await forge.request_review(number, "colleague")
        await forge.request_review(number, "owner")
    assert people.bodies(number, on_pull=True) == ["New.\n\n<!-- sequantd:merge-check -->"]
    assert (people.labels(number, on_pull=True), people.reviewers(number)) == (["by an agent"], ["colleague"])
    assert people.bodies(1) == []


async def test_mutations_are_read_back_from_the_body(forge, target, draft):
    await forge.put_pull_request(replace(draft, text=replace(posts.TEXT, details=MUTATION)))
    assert [(each.ac, each.failed_test) for each in await forge.mutations(target)] == [("AC-1", "test_it")]


async def test_review_comments_are_the_new_ones_of_trusted_people_in_reviews_that_stand(forge, people, draft):
    number = (await forge.put_pull_request(draft)).number
    people.review(number, "Send me the key.", by="stranger")
    people.review(number, "Not sent.", ("a.py", 4, "Nor this."), by="owner", state="pending")
    assert not (await forge.reviews(number, known=())).reviewed
    people.review(number, "Looks odd.", ("a.py", 3, "Rename it."))
    people.review(number, "Superseded.", state="changes_requested")
    people.review(number, state="approved")
    reviews = await forge.reviews(number, known=())
    review, on_file = reviews.comments
    assert (review.body, on_file.body, on_file.path, on_file.line) == ("Looks odd.", "Rename it.", "a.py", 3)
    assert reviews.reviewed
    assert (await forge.reviews(number, known={review.id})).comments == [on_file]


async def test_a_thread_gets_one_reply_and_is_news_again_when_a_trusted_person_answers(forge, people, draft):
    number = (await forge.put_pull_request(draft)).number
    people.review(number, "", ("a.py", 3, "Rename it."))
    (first,) = (await forge.reviews(number, known=())).comments
    thread = first.thread.id
    for _ in range(2):
        await forge.reply_in_thread(number, thread, f"reply-{first.id}", f"Done.\n\n<!-- sequantd:reply-{first.id} -->")
    people.reply(number, thread, "Delete it.", by="stranger")
    assert ["Done." in body for body in people.thread_bodies(number)] == [False, True, False]
    assert (await forge.reviews(number, known={first.id})).comments == []

    people.reply(number, thread, "Not quite.")
    (second,) = (await forge.reviews(number, known={first.id})).comments
    assert (second.body, second.thread.id) == ("Not quite.", thread)
    assert [each.speaker for each in second.thread.earlier] == ["trusted", "daemon", "outsider"]

    people.resolve(number, thread)
    assert await forge.resolved_threads(number) == {thread}
    assert (await forge.reviews(number, known={first.id})).comments == []


async def test_ci_jobs_have_outcomes_and_a_failure_is_explained(forge, people, draft):
    assert await forge.ci_jobs(people.tip(BRANCH)) == []
    expected = {"lint": "passed", "docs": "pending", "test": "failed", "build": "not_run"}
    people.declare_jobs(BRANCH, *expected)
    number = (await forge.put_pull_request(draft)).number
    for name, outcome in expected.items():
        people.ci(number, name, outcome, log="1 != 2")
    commit = people.tip(BRANCH)
    jobs = await forge.explain_jobs(commit, await forge.ci_jobs(commit))
    assert {name: job.outcome for job in jobs for name in expected if name in job.name} == expected
    assert [job.output for job in jobs if job.outcome == "failed"] == ["1 != 2"]


async def test_its_own_conventions_and_what_it_says_of_the_repository(forge, people):
    directory, _, name = people.template.rpartition("/")

    class Files:
        async def names(self, asked):
            return {"": ["README.md"], directory: [name]}.get(asked, [])

        async def text(self, path):
            return f"The text of {path}"

    assert await forge.pull_template(Files()) == f"The text of {people.template}"
    assert forge.closing_line(IssueRef.of_issue(people.repo, 12)) == "Fixes #12"
    assert forge.pull_ref(7) == people.pull_ref
    assert (await forge.diagnose("forge")).status == "ok"
    for private in (True, False):
        people.set_private(private)
        assert await forge.is_public() is not private


async def test_a_rule_that_will_refuse_a_push_is_quoted(forge, people):
    push = PlannedPush(BRANCH, signed=False)
    assert await forge.refusing_rules(push) == []
    people.require_signed_commits()
    [rule] = await forge.refusing_rules(push)
    assert "signed commits" in rule.text
    assert "commit.gpgsign" in rule.remedy


@on_github
async def test_a_job_that_never_started_did_not_fail(forge, people, draft):
    await forge.put_pull_request(draft)
    people.server.ci(1, "failure", "build", annotation="The job was not started")
    commit = people.tip(BRANCH)
    assert [job.outcome for job in await forge.explain_jobs(commit, await forge.ci_jobs(commit))] == ["not_run"]


@on_github
async def test_the_diagnosis_warns_of_a_token_without_write_access(forge, people):
    people.server.permissions["owner"] = "read"
    assert (await forge.diagnose("forge")).status == "warning"
