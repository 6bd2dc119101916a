"""Gitea's own traps, on the real server. The contract suites have what it shares with other forges."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import trio

from sequantd.errors import DownloadError, HttpError, StepError, UserError
from sequantd.forge.forge import PlannedPush
from sequantd.forge.gitea.records import Records
from sequantd.forge.gitea.replies import CommentReply
from sequantd.forge.hosted.records import User
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Server
from sequantd.polling.list_cache import IssueCache
from tests.contracts.platforms import hosts_for
from tests.support import posts
from tests.support.gitea_people import GiteaPeople
from tests.support.gitea_server import PASSWORD

BRANCH = "feature/1-x"
DRAFT = replace(posts.draft(BRANCH), head_owner="owner")
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def people(gitea):
    return GiteaPeople(gitea)


@pytest.fixture
async def daemon(people, gitea, environ):
    """Return the `Hosts` of a daemon that has a user's token."""
    made = []

    def of(user="owner", token=None):
        server = Server(people.repo.host, "gitea", gitea.url)
        made.append(hosts_for(environ | {"GITEA_TOKEN": token or gitea.tokens[user]}, server))
        return made[-1]

    yield of
    for hosts in made:
        await hosts.aclose()


@pytest.fixture
def tracker(daemon, people):
    return daemon().tracker_of(people.repo)


@pytest.fixture
def forge(daemon, people):
    return daemon().forge(people.repo)


@pytest.fixture
async def pull(forge, people):
    people.push(BRANCH, {"a.py": "1\n2\n3\n4\n"})
    return (await forge.put_pull_request(DRAFT)).number


def ref(people, number):
    return IssueRef.of_issue(people.repo, number)


def reply_to(comment):
    kind = f"reply-{comment.id}"
    return comment.thread.id, kind, f"Done.\n\n<!-- sequantd:{kind} -->"


# Trust


async def test_a_token_that_cannot_read_permissions_trusts_only_itself_and_the_settings_and_says_so(daemon, people):
    issue = ref(people, people.add_issue())
    for login in ("owner", "colleague", "stranger"):
        people.comment(1, f"By {login}.", by=login)
    hosts = daemon("colleague")

    async def heard(*users):
        comments = (await hosts.tracker(issue, TrustOptions(users=users)).read_issue(issue)).comments
        return [comment.author for comment in comments]

    assert (await heard(), await heard("owner")) == (["colleague"], ["owner", "colleague"])
    (note,) = await hosts.tracker(issue).limitations()
    assert "only colleague and those in trust.users are trusted" in note
    assert await daemon("owner").tracker(issue).limitations() == []


async def test_an_organisations_teams_say_who_may_write_and_its_labels_are_found(daemon, people):
    org = people.name
    people.call("POST", "/orgs", {"username": org})
    for name, permission, member in (("readers", "read", "stranger"), ("writers", "write", "colleague")):
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), permission)
        fields = {"name": name, "permission": permission, "units_map": units, "includes_all_repositories": True}
        team = people.call("POST", f"/orgs/{org}/teams", fields)
        people.call("PUT", f"/teams/{team['id']}/members/{member}")
    people.call("POST", f"/orgs/{org}/repos", {"name": "widgets", "private": True})
    label = people.call("POST", f"/orgs/{org}/labels", {"name": "Sequant", "color": "#00aabb"})
    people.path, people.repo = f"/repos/{org}/widgets", Repo(people.repo.host, org, "widgets")
    issue = ref(people, people.add_issue())
    people.add_issue()
    people.call("POST", f"{people.path}/issues/1/labels", {"labels": [label["id"]]})
    for login in ("colleague", "stranger"):
        people.comment(1, "Hello.", by=login)

    tracker = daemon().tracker(issue)
    assert [comment.author for comment in (await tracker.read_issue(issue)).comments] == ["colleague"]
    assert [each.ref for each in await tracker.labelled("sequant")] == [issue]
    people.label(2, "Sequant")  # the repository's own label of the same name
    assert {each.ref for each in await tracker.labelled("sequant")} == {issue, ref(people, 2)}
    assert await tracker.limitations() == []

    people.call("PUT", f"{people.path}/collaborators/stranger", {"permission": "admin"})
    (note,) = await daemon("stranger").tracker(issue).limitations()
    assert "does not tell stranger who is in the teams Owners, writers" in note


@pytest.mark.parametrize(
    ("fields", "author"),
    [
        ({"user": {"id": 2, "login": "owner"}}, User("owner")),
        ({"user": {"id": 2, "login": "owner"}, "original_author": "anyone"}, User("anyone (imported)")),
        ({"user": {"id": -1, "login": "Ghost"}}, None),
        ({"user": {"id": -2, "login": "gitea-actions"}}, User("gitea-actions", is_bot=True)),
        ({"user": {"id": 9, "login": "Renovate"}}, User("Renovate", is_bot=True)),
    ],
)
def test_who_wrote_a_comment(fields, author):
    records = Records(Repo("git.example", "acme", "widgets"), "https://git.example", bots=["renovate[bot]"])
    assert records.comment(msgspec.convert({"id": 1} | fields, CommentReply)).author == author


# Lists


async def test_a_change_to_an_old_issue_is_listed_first(tracker, people):
    for _ in range(52):
        people.add_issue()
    first_page, _ = await tracker.list_issues(None)
    assert ref(people, 1) not in [issue.ref for issue in first_page]
    await trio.sleep(1)  # Gitea counts whole seconds
    people.label(1)
    changed, next_page = await tracker.list_issues(None, since=max(issue.updated for issue in first_page))
    assert (changed[0].ref, changed[0].labels, next_page) == (ref(people, 1), ("sequant",), None)


async def test_a_change_is_not_read_again_at_every_poll(tracker, people, monkeypatch):
    monkeypatch.setattr("sequantd.forge.gitea.tracker.COMMIT_LAG", timedelta())
    pages = []

    async def read_page(page, since):
        pages.append(await tracker.list_issues(page, since))
        return pages[-1]

    issues = IssueCache(read_page, tracker.summary, lambda issue: issue.ref, tracker.lists_are_complete_until)
    people.add_issue()
    people.comment(1, "/sequant retry")
    await trio.sleep(1)  # Gitea counts whole seconds
    for _ in range(3):
        await issues.refresh(())
    assert [len(page) for page, _ in pages] == [1, 1, 0]
    assert (await tracker.list_commands((await tracker.list_commands(LONG_AGO)).read_up_to)).commands == []

    people.label(1)
    await issues.refresh(())
    assert issues.items[ref(people, 1)].labels == ("sequant",)


async def test_a_blocker_that_the_token_cannot_see_is_named_as_such(daemon, people, gitea):
    private = GiteaPeople(gitea)
    private.set_private(True)
    private.add_issue()
    issue = ref(people, people.add_issue())
    people.call("POST", f"{people.path}/issues/1/dependencies", {"owner": "owner", "repo": private.name, "index": 1})
    tracker = daemon("stranger").tracker(issue)
    text = await tracker.read_issue(issue)
    assert text.background.left_out == ()
    with pytest.raises(UserError, match="in a repository that the daemon's token cannot read"):
        await tracker.dependencies(issue, text)


async def test_lists_of_more_than_a_page_are_read_whole(tracker, forge, people, pull):
    issue = ref(people, people.add_issue())
    head = people.tip(BRANCH)
    for count in range(52):
        people.comment(issue.number, "/sequant retry")
        people.review(pull, f"Review {count}.")
        people.call("POST", f"{people.path}/statuses/{head}", {"context": f"job {count}", "state": "success"})
    people.label(issue.number, by="colleague")

    assert len((await tracker.list_commands(LONG_AGO)).commands) == 52
    assert (await tracker.last_labelling(issue, "sequant")).by == "colleague"
    assert len((await forge.reviews(pull, known=())).comments) == 52
    assert len(await forge.ci_jobs(head)) == 52


async def test_a_renamed_repository_is_followed_and_keeps_its_refs(tracker, forge, people, pull):
    issue = ref(people, people.add_issue())
    people.call("PATCH", people.path, {"name": f"{people.name}-new"})
    assert await tracker.put_comment(issue, "plan", "Plan.\n\n<!-- sequantd:plan -->")
    assert issue in [each.ref for each in (await tracker.list_issues(None))[0]]
    assert (await forge.put_pull_request(DRAFT)).number == pull


async def test_a_repository_without_dependencies_has_none(tracker, people):
    issue = ref(people, people.add_issue())
    people.call("PATCH", people.path, {"has_issues": True, "internal_tracker": {"enable_issue_dependencies": False}})
    assert (await tracker.read_issue(issue)).blocked_by == ()


# Attachments


async def test_a_file_counts_without_a_link_unless_an_outsider_attached_it_after_the_issue_was_queued(tracker, people):
    issue = ref(people, people.add_issue(by="stranger"))
    people.upload(1, "crash.log", b"the log", by="stranger")
    now = datetime.now(UTC)
    (attachment,) = (await tracker.read_issue(issue, queued_at=now)).background.attachments
    assert (attachment.name, await tracker.download(issue, attachment, 100)) == ("crash.log", b"the log")

    background = (await tracker.read_issue(issue, queued_at=now - timedelta(hours=1))).background
    assert background.attachments == ()
    assert background.left_out == ("1 file that the issue's author attached after it was queued",)


async def test_the_token_does_not_fetch_a_private_repositorys_file_that_a_stranger_names(tracker, people, gitea):
    private = GiteaPeople(gitea)
    private.set_private(True)
    link = private.upload(private.add_issue(), "secret.png", b"the secret")
    issue = ref(people, people.add_issue(body=f"![]({link})", by="stranger"))
    (attachment,) = (await tracker.read_issue(issue)).background.attachments
    with pytest.raises(DownloadError, match="Gitea does not give it"):
        await tracker.download(issue, attachment, 100)


# Reviews


async def test_a_second_request_for_changes_leaves_the_first_standing_and_a_dismissal_does_not(forge, people, pull):
    people.review(pull, "First.", ("a.py", 1, "One."), state="changes_requested")
    second = people.review(pull, "Second.", state="changes_requested")
    assert [each.body for each in (await forge.reviews(pull, known=())).comments] == ["First.", "Second.", "One."]
    people.call("POST", f"{people.path}/pulls/{pull}/reviews/{second}/dismissals", {"message": "No."})
    assert (await forge.reviews(pull, known=())).comments == []


async def test_a_later_review_goes_on_with_an_open_thread_and_does_not_vanish_in_a_resolved_one(forge, people, pull):
    people.review(pull, "", ("a.py", 2, "One."))
    people.review(pull, "", ("a.py", 2, "Two."))
    (comment,) = (await forge.reviews(pull, known=())).comments
    assert (comment.body, [each.body for each in comment.thread.earlier]) == ("Two.", ["One."])
    people.resolve(pull, comment.thread.id)
    people.review(pull, "", ("a.py", 2, "Three."))
    assert [each.body for each in (await forge.reviews(pull, known=())).comments] == ["Three."]


@pytest.mark.parametrize("change", ["rewritten", "deleted"])
async def test_a_thread_takes_a_reply_after_its_line_is_gone(forge, people, pull, change):
    people.review(pull, "", ("a.py", 4, "Drop this."))
    (comment,) = (await forge.reviews(pull, known=())).comments
    if change == "rewritten":
        people.push(BRANCH, {"a.py": "one\n"})
    else:
        sha = people.call("GET", f"{people.path}/contents/a.py?ref={BRANCH}")["sha"]
        people.call("DELETE", f"{people.path}/contents/a.py", {"branch": BRANCH, "sha": sha})
    people.wait_for_push(pull, BRANCH)
    await forge.reply_in_thread(pull, *reply_to(comment))
    assert ["Done." in body for body in people.thread_bodies(pull)] == [False, True]
    assert (await forge.reviews(pull, known={comment.id})).comments == []


async def test_a_reply_does_not_send_the_review_that_the_tokens_user_is_still_writing(forge, people, pull):
    people.review(pull, "", ("a.py", 1, "One."))
    (comment,) = (await forge.reviews(pull, known=())).comments
    draft = people.review(pull, "Not yet.", ("a.py", 2, "Half a thought."), by="owner", state="pending")
    with pytest.raises(HttpError, match="still writing"):
        await forge.reply_in_thread(pull, *reply_to(comment))
    assert people.call("GET", f"{people.path}/pulls/{pull}/reviews/{draft}")["state"] == "PENDING"


# Pull requests and CI


async def test_a_draft_that_a_person_marked_as_ready_stays_ready(forge, people):
    people.push(BRANCH)
    number = (await forge.put_pull_request(replace(DRAFT, draft=True))).number
    people.edit_pull(number, title=DRAFT.text.title)
    await forge.put_pull_request(replace(DRAFT, draft=True, text=replace(posts.TEXT, title="Better")))
    assert (people.pull(number)["title"], people.pull(number)["draft"]) == ("Better", False)


async def test_a_merged_pull_request_is_found_after_its_branch_is_deleted(forge, people, pull):
    head = people.tip(BRANCH)
    people.close_pull(pull, merged=True, delete_branch_after_merge=True)
    found = await forge.pull(pull)
    assert (found.proposes("owner", BRANCH), found.closed.merged, found.closed.head) == (True, True, head)


@pytest.mark.parametrize(
    ("states", "outcomes"),
    [
        (["skipped"], ["not_run"]),
        (["success", "skipped"], ["passed", "passed"]),
        (["warning", "error"], ["not_run", "failed"]),
    ],
)
async def test_the_statuses_that_github_lacks(forge, people, states, outcomes):
    head = people.push(BRANCH)
    for state in states:
        people.call("POST", f"{people.path}/statuses/{head}", {"context": state, "state": state})
    by_name = {job.name: job.outcome for job in await forge.ci_jobs(head)}
    assert [by_name[state] for state in states] == outcomes


async def test_a_writer_gets_a_failed_jobs_own_log_or_is_told_why_not(daemon, people):
    people.declare_jobs(BRANCH, "test")
    number = people.open_pull(BRANCH, by="colleague")
    people.ci(number, "test", "failed", log="1 != 2")
    forge = daemon("colleague").forge(people.repo)
    head = people.tip(BRANCH)
    (job,) = await forge.explain_jobs(head, await forge.ci_jobs(head))
    assert (job.outcome, job.url) == ("failed", f"{people.url}/actions/runs/1/jobs/0")
    assert job.output == "1 != 2" or "Gitea may list it only for an owner" in job.output  # by the server's other runs
    assert "without its log" in (await forge.diagnose("gitea")).detail


# Rules and the doctor


@pytest.mark.parametrize(
    "rule",
    [
        {"rule_name": "feature/*"},
        {"rule_name": "feature/**", "enable_push": True},
        {"rule_name": "*"},
        {"rule_name": "**", "enable_push": True, "enable_push_whitelist": True, "push_whitelist_usernames": ["owner"]},
        {
            "rule_name": "**",
            "enable_push": True,
            "enable_push_whitelist": True,
            "push_whitelist_usernames": ["colleague"],
        },
    ],
)
async def test_a_protection_is_reported_exactly_if_gitea_refuses_the_push(forge, people, project, rule):
    project.git("push", "-q", people.git_url(), "main")
    people.call("POST", f"{people.path}/branch_protections", rule)
    rules = await forge.refusing_rules(PlannedPush(BRANCH, signed=False))
    project.commit(project.checkout, {"new.txt": "new"}, "New")
    try:
        project.git("push", "-q", people.git_url(), f"HEAD:refs/heads/{BRANCH}")
    except AssertionError:
        assert [each.text for each in rules] == [
            f'the branch protection "{rule["rule_name"]}" allows no push to {BRANCH}'
        ]
    else:
        assert rules == []


async def test_the_scopes_that_the_doctor_names_are_enough(daemon, people, gitea):
    def token(*scopes):
        fields = {"name": f"{people.name}-{len(scopes)}", "scopes": scopes}
        return gitea.http.post(f"{gitea.url}/api/v1/users/owner/tokens", json=fields, auth=("owner", PASSWORD)).json()

    people.push(BRANCH)
    too_few = await daemon(token=token("write:repository")["sha1"]).forge(people.repo).diagnose("gitea")
    assert too_few.status == "failed"
    scopes = [word.rstrip(",") for word in too_few.remedy.split() if ":" in word]
    forge = daemon(token=token(*scopes)["sha1"]).forge(people.repo)
    assert (await forge.diagnose("gitea")).status == "ok"
    number = (await forge.put_pull_request(DRAFT)).number
    await forge.add_labels(number, ["new"])
    assert people.labels(number) == ["new"]

    with pytest.raises(StepError, match="refused the daemon's token") as refusal:
        await daemon(token="0" * 40).forge(people.repo).diagnose("gitea")
    assert "GITEA_TOKEN" in refusal.value.failure.remedy


@pytest.mark.parametrize(
    ("change", "detail"),
    [({"archived": True}, "is archived"), ({"has_issues": False}, "has turned its issues off")],
)
async def test_the_doctor_says_what_the_repository_lacks(forge, people, change, detail):
    people.call("PATCH", people.path, change)
    found = await forge.diagnose("gitea")
    assert (found.status, found.detail) == ("failed", f"{people.repo} {detail}")


async def test_the_doctor_says_that_a_template_is_a_form(forge, people):
    people.push("main", {".gitea/pull_request_template.yaml": "name: Change"})
    found = await forge.diagnose("gitea")
    assert (found.status, ".gitea/pull_request_template.yaml is a form" in found.detail) == ("warning", True)


async def test_a_server_that_opens_no_draft_is_reported(forge, people, monkeypatch):
    monkeypatch.setattr("sequantd.forge.gitea.forge.DRAFT_PREFIX", "Later: ")
    people.push(BRANCH)
    with pytest.raises(StepError, match="does not take Later: for a draft"):
        await forge.put_pull_request(replace(DRAFT, draft=True))


@pytest.mark.soak
@pytest.mark.parametrize("how", ["merge", "rebase", "rebase-merge", "squash", "fast-forward-only"])
async def test_a_merged_pull_request_is_known_however_it_was_merged(forge, people, how):
    people.call("PATCH", people.path, {"has_pull_requests": True, "allow_fast_forward_only_merge": True})
    number = people.propose_rename("Text")
    if how != "fast-forward-only":
        people.push("main")
    commit = people.merge(number, how)
    people.call("DELETE", f"{people.path}/branches/rename")
    people.push("main")
    assert [each.commit for each in await forge.merged_pulls(5)] == [commit]
    assert await forge.commit_subjects(number) == ["Add a file", "Rename a file"]
    assert await forge.changed_files(number) == ["README.md", "README.txt", "new.txt"]


@pytest.mark.soak
async def test_every_page_of_a_pull_requests_files_is_read(forge, people):
    files = {f"{number:03}.txt": f"{number}\n" for number in range(120)}
    people.push(BRANCH, files)
    assert await forge.changed_files(people.open_pull(BRANCH, "colleague")) == list(files)


@pytest.mark.soak
async def test_only_a_pull_request_of_this_repository_closes_an_issue(forge, people, gitea):
    issue = IssueRef.of_issue(people.repo, people.add_issue())
    in_comment = people.propose("Text")
    elsewhere = GiteaPeople(gitea)
    elsewhere.add_issue()
    assert elsewhere.propose(f"Fixes owner/{people.name}#1", by="owner") == in_comment
    people.add_issue(body="Fixes #1")
    people.comment(in_comment, "Fixes #1", by="stranger")
    assert await forge.closing_pulls(issue) == []

    people.comment(in_comment, "Fixes #1", by="colleague")
    assert [each.pull.number for each in await forge.closing_pulls(issue)] == [in_comment]


@pytest.mark.soak
async def test_a_file_that_was_attached_later_is_not_in_an_issues_past(tracker, people):
    issue = IssueRef.of_issue(people.repo, people.add_issue())
    people.upload(1, "before.png", b"before")
    time = people.pause()
    people.upload(1, "after.png", b"after")
    background = (await tracker.read_as_of(issue, time)).background
    assert ([each.name for each in background.attachments], background.left_out) == (["before.png"], ())
