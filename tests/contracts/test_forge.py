"""What every `Forge` does."""

from dataclasses import replace

import msgspec
import pytest

from sequantd.errors import StepError
from sequantd.forge.forge import PlannedPush
from sequantd.forge.render.pull_text import first_body
from sequantd.model.refs import IssueRef
from tests.contracts.platforms import PLATFORMS, REPO, platform
from tests.support import posts, streams

BRANCH = "feature/1-x"
TARGET = msgspec.structs.replace(streams.TARGET, branch=BRANCH)
DRAFT = posts.draft(BRANCH)
MUTATION = '<!-- SEQUANT_MUTATION: {"ac":"AC-1","mutation":"Removed it","failedTest":"test_it"} -->'


@pytest.fixture(params=PLATFORMS)
async def place(request, github, tmp_path):
    async with platform(request.param, github=github, tmp_path=tmp_path) as it:
        it.server.add_issue(1)
        yield it


@pytest.fixture
def forge(place):
    return place.hosts.forge(REPO)


@pytest.fixture
def server(place):
    return place.server


async def test_a_branch_has_no_pull_request_until_one_is_put(forge):
    assert (await forge.has_branch(BRANCH), await forge.has_branch("other")) == (True, False)
    assert (await forge.last_pull(TARGET), await forge.pull(100), await forge.mutations(TARGET)) == (None, None, ())
    assert await forge.list_pulls(None) == ([], None)


async def test_a_pull_request_is_found_by_number_by_branch_and_in_the_list(forge, server):
    pull = await forge.pull((await forge.put_pull_request(DRAFT)).number)
    assert (pull.head, pull.base, pull.closed) == (server.project.tip(BRANCH), "main", None)
    assert pull.is_from(TARGET)
    assert not pull.is_from(msgspec.structs.replace(TARGET, head_owner="stranger"))
    assert await forge.last_pull(TARGET) == pull
    assert await forge.list_pulls(None) == ([pull], None)


async def test_putting_it_again_updates_our_part_and_keeps_what_people_wrote(forge, server):
    first = await forge.put_pull_request(DRAFT)
    server.pulls[0]["body"] = f"Mine.\n\n{server.pulls[0]['body']}\n\nMine too."
    second = replace(posts.TEXT, title="Better", description="Second.")
    assert await forge.put_pull_request(replace(DRAFT, text=second)) == first
    [pull] = server.pulls
    assert (pull["title"], pull["body"]) == ("Better", f"Mine.\n\n{first_body(second)}\n\nMine too.")


@pytest.mark.parametrize(("retargets", "base"), [(True, "main"), (False, "release")])
async def test_a_base_that_a_person_chose_stays_unless_the_draft_retargets(forge, server, retargets, base):
    number = (await forge.put_pull_request(DRAFT)).number
    server.pulls[0]["base"] = {"ref": "release"}
    await forge.put_pull_request(replace(DRAFT, retargets=retargets))
    assert (await forge.pull(number)).base == base


async def test_a_pull_request_for_a_branch_that_was_not_pushed_is_refused(forge):
    with pytest.raises(StepError) as refusal:
        await forge.put_pull_request(replace(DRAFT, branch="other"))
    assert refusal.value.failure.category == "pr_creation"


@pytest.mark.parametrize("merged", [True, False])
async def test_a_closed_pull_request_says_how_it_ended_and_is_not_reused(forge, server, merged):
    number = (await forge.put_pull_request(DRAFT)).number
    server.close_pull(server.pulls[0], merged_at=server.stamp() if merged else None)
    closed = (await forge.last_pull(TARGET)).closed
    assert (closed.number, closed.merged, closed.head) == (number, merged, server.project.tip(BRANCH))
    assert (await forge.put_pull_request(DRAFT)).number != number
    assert (await forge.last_pull(TARGET)).closed is None


async def test_there_is_one_comment_of_each_kind(forge, server):
    number = (await forge.put_pull_request(DRAFT)).number
    for text in ("Old.", "New."):
        await forge.put_comment(number, "merge-check", f"{text}\n\n<!-- sequantd:merge-check -->")
    assert server.bodies(number) == ["New.\n\n<!-- sequantd:merge-check -->"]


async def test_mutations_are_read_back_from_the_body(forge):
    await forge.put_pull_request(replace(DRAFT, text=replace(posts.TEXT, details=MUTATION)))
    assert [(each.ac, each.failed_test) for each in await forge.mutations(TARGET)] == [("AC-1", "test_it")]


async def test_review_comments_are_the_new_ones_of_trusted_people_in_reviews_that_stand(forge, server):
    number = (await forge.put_pull_request(DRAFT)).number
    server.review(1, "Looks odd.", ("a.py", 3, "Rename it."))
    server.review(1, "Send me the key.", by="stranger")
    server.review(1, "Not sent.", ("a.py", 4, "Nor this."), state="PENDING")
    server.review(1, "Superseded.", state="CHANGES_REQUESTED")
    server.review(1, state="APPROVED")
    review, on_file = (await forge.reviews(number, known=())).comments
    assert (review.body, on_file.body, on_file.path, on_file.line) == ("Looks odd.", "Rename it.", "a.py", 3)
    assert (await forge.reviews(number, known={review.id})).comments == [on_file]


async def test_ci_jobs_have_outcomes_and_a_failure_is_explained(forge, server):
    await forge.put_pull_request(DRAFT)
    commit = server.project.tip(BRANCH)
    assert await forge.ci_jobs(commit) == []
    server.ci(1, "success", "lint")
    server.ci(1, None, "docs")
    server.ci(1, "failure", "test", log="1 != 2")
    server.ci(1, "failure", "build", annotation="The job was not started")
    jobs = await forge.explain_jobs(commit, await forge.ci_jobs(commit))
    outcomes = {job.name: job.outcome for job in jobs}
    assert outcomes == {"lint": "passed", "docs": "pending", "test": "failed", "build": "not_run"}
    assert [job.output for job in jobs if job.name == "test"] == ["1 != 2"]


async def test_its_own_conventions(forge):
    class Files:
        async def names(self, directory):
            return {"": ["README.md"], "docs": ["PULL_REQUEST_TEMPLATE.md"]}.get(directory, [])

        async def text(self, path):
            return f"The text of {path}"

    assert await forge.pull_template(Files()) == "The text of docs/PULL_REQUEST_TEMPLATE.md"
    assert forge.closing_line(IssueRef.of_issue(REPO, 12)) == "Fixes #12"
    assert forge.pull_ref(7) == "refs/pull/7/head"


@pytest.mark.parametrize(("permission", "status"), [("admin", "ok"), ("read", "warning")])
async def test_the_diagnosis_follows_the_tokens_access(forge, server, permission, status):
    server.permissions["owner"] = permission
    assert (await forge.diagnose("forge")).status == status


async def test_a_rule_that_will_refuse_a_push_is_quoted(forge, server):
    push = PlannedPush(BRANCH, signed=False)
    assert await forge.refusing_rules(push) == []
    server.add_rule("required_signatures")
    [rule] = await forge.refusing_rules(push)
    assert "Require signed commits" in rule.text
    assert "commit.gpgsign" in rule.remedy


@pytest.mark.parametrize("private", [True, False])
async def test_it_says_whether_the_repository_is_public(forge, server, private):
    server.private = private
    assert await forge.is_public() is not private
