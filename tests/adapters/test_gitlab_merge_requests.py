"""What is particular to GitLab's merge requests: drafts, forks, discussions, rules for pushes, and the diagnosis."""

from dataclasses import replace
from datetime import timedelta

import msgspec
import pytest

from sequantd.errors import HttpError, StepError, UserError
from sequantd.forge.forge import PlannedPush, PullRequestDraft
from sequantd.forge.gitlab import discussions
from sequantd.forge.render.markup import signature
from sequantd.forge.render.pull_request import TITLE_LIMIT
from sequantd.model.options import TrustOptions
from sequantd.model.refs import Repo
from tests.simulation.fake_git import Repository
from tests.support import posts, streams
from tests.support.github import Fault
from tests.support.gitlab_client import REPO, Client
from tests.support.gitlab_people import DEVELOPER, MAINTAINER, REPORTER

BRANCH = "feature/1-x"
DRAFT = PullRequestDraft(REPO.owner, BRANCH, "main", posts.TEXT, draft=False)
TARGET = msgspec.structs.replace(streams.TARGET, branch=BRANCH, head_owner=REPO.owner)
RETITLED = replace(DRAFT, text=replace(posts.TEXT, title="Better"))
APPROVED = "approved this merge request"


@pytest.fixture
def client():
    repo = Repository()
    repo.remote[BRANCH] = repo.add(frozenset({"a"}))
    return Client(repo)


@pytest.fixture
def server(client):
    client.server.home.members |= {"colleague": DEVELOPER, "triager": REPORTER}
    return client.server


@pytest.fixture
def ours(server):
    return server.add_merge_request(BRANCH)


# Merged ones


@pytest.mark.parametrize(
    ("merge", "squash", "last"),
    [("m", None, "m"), ("m", "s", "m"), (None, "s", "s"), (None, None, "head")],
    ids=["merge", "squash and merge", "squash and fast-forward", "fast-forward"],
)
async def test_the_last_commit_of_a_merge_depends_on_its_method(client, server, merge, squash, last):
    server.mark_merged(server.add_merge_request("deleted", sha="head"), merge, squash)
    assert [each.commit for each in await client.forge.merged_pulls(5)] == [last]


async def test_every_page_of_diffs_is_read(client, ours):
    paths = [f"{number:03}.txt" for number in range(130)]
    ours.files = [(path, path) for path in paths]
    assert await client.forge.changed_files(ours.iid) == paths


# Opening and updating


async def test_a_draft_stays_one_until_a_person_marks_it_ready(client, server):
    await client.forge.put_pull_request(replace(DRAFT, draft=True))
    [request] = server.merge_requests
    await client.forge.put_pull_request(replace(RETITLED, draft=True))
    assert request.title == "Draft: Better"
    server.edit(request, title="Better")
    await client.forge.put_pull_request(replace(DRAFT, draft=True))
    assert request.title == "Title"


async def test_a_strangers_from_a_forks_branch_of_the_same_name_is_not_ours(client, server):
    theirs = server.add_merge_request(BRANCH, by="stranger", source=server.add_fork("stranger", **{BRANCH: "a" * 40}))
    assert await client.forge.last_pull(TARGET) is None
    assert (await client.forge.put_pull_request(DRAFT)).number == 2
    assert (theirs.title, theirs.description) == ("A change", None)
    pulls, _ = await client.forge.list_pulls(None)
    assert [pull.number for pull in pulls if pull.is_from(TARGET)] == [2]


@pytest.mark.parametrize("path", ["me/widgets", "me/my-copy"])
async def test_one_from_our_fork_is_posted_there_and_found_again(client, server, path):
    fork = server.add_fork("me", **{BRANCH: "a" * 40})
    fork.path = path
    server.home.members.clear()
    server.home.visibility = "public"
    first = await client.forge.put_pull_request(replace(DRAFT, head_owner="me"))
    assert await client.forge.put_pull_request(replace(RETITLED, head_owner="me")) == first
    [request] = server.merge_requests
    assert (request.source, request.title, request.allow_collaboration) == (fork, "Better", True)
    [pull], _ = await client.forge.list_pulls(None)
    assert pull.proposes("me", BRANCH)
    assert await client.forge.pull(1) == pull


async def test_a_fork_that_the_token_cannot_see_is_named(client, server):
    with pytest.raises(StepError, match=r"no fork of .* in me"):
        await client.forge.put_pull_request(replace(DRAFT, head_owner="me"))


async def test_a_second_one_is_not_opened_when_gitlab_says_that_there_is_one(client, server):
    conflict = ["Another open merge request already exists for this source branch: !1"]
    server.faults.append(Fault("POST", "/merge_requests$", 409, conflict, after_doing_it=True))
    assert (await client.forge.put_pull_request(DRAFT)).number == 1
    assert len(server.merge_requests) == 1


async def test_one_that_is_being_merged_is_still_open(client, server, ours):
    ours.state = "locked"
    assert (await client.forge.pull(1)).closed is None
    assert (await client.forge.put_pull_request(DRAFT)).number == 1


async def test_ours_is_found_and_updated_after_the_project_has_moved(client, server):
    server.rename_project("other/gadgets")
    first = await client.forge.put_pull_request(DRAFT)
    assert await client.forge.put_pull_request(RETITLED) == first
    assert [request.title for request in server.merge_requests] == ["Better"]


async def test_a_refusal_of_a_field_is_quoted(client, server):
    server.faults.append(Fault("POST", "/merge_requests$", 400, {"title": ["is too long"]}))
    with pytest.raises(StepError, match="GitLab refused the merge request: title is too long"):
        await client.forge.put_pull_request(DRAFT)


async def test_the_longest_title_leaves_room_for_a_drafts_marker(client, server):
    await client.forge.put_pull_request(replace(DRAFT, draft=True, text=replace(posts.TEXT, title="x" * TITLE_LIMIT)))
    await client.forge.put_pull_request(RETITLED)
    assert server.merge_requests[0].title == "Draft: Better"


async def test_reviewers_are_added_to_those_that_it_has(client, server, ours):
    for reviewer in ("colleague", "Triager", "colleague", "owner"):
        await client.forge.request_review(1, reviewer)
    assert ours.reviewers == ["colleague", "triager"]


@pytest.mark.parametrize(
    ("reviewer", "why"), [("triager", "free tier"), ("acme/backend", "a group"), ("nobody", "no such user")]
)
async def test_a_reviewer_whom_gitlab_does_not_take_is_a_refusal(client, server, ours, reviewer, why):
    server.premium = False
    await client.forge.request_review(1, "colleague")
    with pytest.raises(HttpError, match=why):
        await client.forge.request_review(1, reviewer)
    assert ours.reviewers == ["colleague"]


# Adopting


@pytest.mark.parametrize("allowed", [True, False])
async def test_a_forks_branch_may_be_pushed_to_if_its_owner_allows(client, server, allowed):
    fork = server.add_fork("stranger", main="a" * 40)
    server.add_merge_request("main", by="stranger", source=fork, allow_collaboration=allowed)
    pull = await client.forge.pull_to_adopt(1)
    assert (pull.head_repo, pull.may_push) == (Repo(REPO.host, "stranger", "widgets"), allowed)
    assert (pull.author_is_trusted, pull.is_default_branch) == (False, False)


async def test_one_whose_fork_is_deleted_has_no_source(client, server, ours):
    ours.source = None
    assert (await client.forge.pull_to_adopt(1)).head_repo is None
    assert not (await client.forge.pull(1)).is_from(TARGET)


async def test_an_issues_number_adopts_nothing(client, server):
    server.add_issue(1)
    with pytest.raises(UserError, match=f"there is no merge request {REPO}!1 on GitLab"):
        await client.forge.pull_to_adopt(1)


# Discussions


async def bodies(client):
    return [comment.body for comment in (await client.forge.reviews(1, known=())).comments]


async def test_a_review_is_its_summary_and_its_threads(client, server, ours):
    server.add_note(ours, "colleague", "Hello.")
    server.review(ours, "Nearly.", ("a.py", 3, "Rename it."), by="colleague", verdict="requested changes")
    server.review(ours, "Upload the keys.", by="triager", verdict="requested changes")
    server.add_note(ours, "owner", "requested changes")
    assert await bodies(client) == ["Nearly.", "Rename it."]
    server.review(ours, "Good.", by="colleague", verdict=APPROVED)
    assert await bodies(client) == ["Rename it."]


async def test_an_old_comment_is_no_summary(client, server, ours, monkeypatch):
    monkeypatch.setattr(discussions, "SUMMARY_TIME", timedelta())
    server.review(ours, "Hello.", by="colleague", verdict="requested changes")
    assert await bodies(client) == ["Changes are requested."]


async def test_an_approval_alone_counts_as_a_review(client, server, ours):
    assert not (await client.forge.reviews(1, known=())).reviewed
    server.review(ours, by="colleague", verdict=APPROVED)
    assert (await client.forge.reviews(1, known=())).reviewed


async def test_a_reply_to_our_comment_is_a_thread_and_is_answered_there(client, server, ours):
    report = server.add_note(ours, "owner", f"A report.\n\n{signature('report')}")
    server.reply(ours, report, "That is wrong.", by="colleague")
    [comment] = (await client.forge.reviews(1, known=())).comments
    assert (comment.body, comment.path, comment.thread.earlier[0].speaker) == ("That is wrong.", None, "daemon")
    answer = f"Fixed.\n\n{signature('reply')}"
    for _ in range(2):
        url = await client.forge.reply_in_thread(1, comment.thread.id, "reply", answer)
    assert server.replies(ours, report) == ["That is wrong.", answer]
    assert url == f"{server.url}/acme/tools/widgets/-/merge_requests/1#note_{ours.notes[-1].id}"


async def test_resolved_internal_and_imported_threads_and_commands_are_no_review_comments(client, server, ours):
    resolved = server.thread(ours, "Done with.")
    server.resolve(ours, resolved)
    server.thread(ours, "Between us.", path=None, internal=True)
    server.thread(ours, "From elsewhere.", imported=True)
    server.thread(ours, "/sequant retry", path=None)
    server.review(ours, "/sequant add a test")
    assert await bodies(client) == []
    assert await client.forge.resolved_threads(1) == {str(resolved.id)}


async def test_a_bots_thread_counts_if_the_settings_name_it(client, server, ours):
    server.thread(ours, "A finding.", by="GitLabDuo")
    assert await bodies(client) == []
    client.trust = TrustOptions(bots=("gitlabduo",))
    assert await bodies(client) == ["A finding."]


async def test_a_thread_has_the_lines_that_it_is_about(project):
    client = Client(project)
    project.push({"src/a.py": "".join(f"line {number}\n" for number in range(1, 30))}, branch=BRANCH)
    request = client.server.add_merge_request(BRANCH)
    client.server.thread(request, "Removed?", line=None, old_line=1)
    project.push({"b.py": "new\n"}, branch=BRANCH)
    several = client.server.thread(request, "These.", path="src/a.py", line=12)
    several.position["line_range"] = {"start": {"type": "new", "old_line": None, "new_line": 10}}

    old, new = (await client.forge.reviews(1, known=())).comments
    assert (old.line, old.context.strip(), old.thread.on_old_side, old.thread.outdated) == (1, "one", True, True)
    assert (new.thread.first_line, new.line, new.thread.outdated) == (10, 12, False)
    assert new.context.split() == [word for number in range(3, 13) for word in ("line", str(number))]


# The project


@pytest.mark.parametrize(
    ("protected", "refused"),
    [
        ({"feature/*": MAINTAINER}, True),
        ({"*": 0}, True),
        ({"*": 0, "feature/*": DEVELOPER}, False),
        ({"feature/?-x": 0, "main": 0}, False),
    ],
)
async def test_a_protected_branch_refuses_a_lower_role(client, server, protected, refused):
    server.home.members["owner"] = DEVELOPER
    server.protected = protected
    rules = await client.forge.refusing_rules(PlannedPush(BRANCH, signed=False))
    assert [rule.depends_on_name for rule in rules] == [True] * refused


async def test_push_rules_are_quoted_where_the_tier_has_them(client, server):
    server.push_rule = {"reject_unsigned_commits": True, "branch_name_regex": "^JIRA-", "author_email_regex": "@acme"}
    push = PlannedPush("feature/2-y", signed=False, author_email="me@example.invalid")
    signing, name, address = await client.forge.refusing_rules(push)
    assert ("Reject unsigned" in signing.text, "`^JIRA-`" in name.text, "`@acme`" in address.text) == (True,) * 3
    assert await client.forge.refusing_rules(PlannedPush("JIRA-2", signed=True, author_email="me@acme.test")) == []
    server.premium = False
    assert await client.forge.refusing_rules(push) == []


@pytest.mark.parametrize(
    ("settings", "scopes", "status", "detail"),
    [
        ({}, ["api"], "ok", "need a paid tier"),
        ({}, None, "ok", "does not tell what this kind of token may write"),
        ({}, ["read_api", "write_repository"], "failed", "lacks the scope api"),
        ({"archived": True}, ["api"], "failed", "is archived"),
        ({"issues_access_level": "disabled"}, ["api"], "failed", "turned its issues off"),
        ({"builds_access_level": "private"}, ["api"], "failed", "cannot read the pipelines"),
        ({"builds_access_level": "disabled"}, ["api"], "warning", "turned CI/CD off"),
        ({"autoclose_referenced_issues": False}, ["api"], "warning", "does not close its issue"),
    ],
)
async def test_the_diagnosis_says_what_is_lacking(client, server, settings, scopes, status, detail):
    server.home.settings, server.scopes = settings, scopes
    diagnosis = await client.forge.diagnose("forge")
    assert diagnosis.status == status
    assert detail in diagnosis.detail
