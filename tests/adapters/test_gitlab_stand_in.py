"""The stand-in for GitLab, checked from outside: python-gitlab, which others wrote, drives each of its routes.

That shows that the paths, the escaping, the pages and the names of the parameters are what another client expects.
"""

import gitlab
import pytest
import requests

from tests.support.gitlab import PATH, TOKEN, serving_gitlab
from tests.support.gitlab_people import DEVELOPER, MAINTAINER
from tests.support.gitlab_routes import ROUTES

BRANCH = "feature/1-x"


@pytest.fixture
def server(project):
    project.push({"src/a.py": "one\ntwo\n"}, branch=BRANCH)
    with serving_gitlab(project) as server:
        yield server


@pytest.fixture
def client(server):
    with requests.Session() as session:
        session.trust_env = False
        yield gitlab.Gitlab(server.url, private_token=TOKEN, session=session, timeout=30)


def test_python_gitlab_drives_every_route(server, client):
    project = client.projects.get(PATH)
    drive_users(server, client, project)
    drive_issues(server, project)
    drive_repository(server, project)
    drive_merge_requests(server, project)
    drive_ci(server, project)
    drive_history(server, project)
    assert server.routes_used == {(route.method, route.path) for route in ROUTES}


def drive_users(server, client, project):
    server.home.members["colleague"] = DEVELOPER
    server.add_fork("me", main="a" * 40)
    server.add_fork("stranger", main="a" * 40)
    client.auth()
    [colleague] = client.users.list(username="colleague")
    assert (client.user.username, client.users.get(colleague.id).bot) == ("owner", False)
    assert client.personal_access_tokens.get("self").scopes == ["api"]
    assert project.members_all.get(colleague.id).access_level == DEVELOPER
    assert [fork.path_with_namespace for fork in project.forks.list(min_access_level=30)] == ["me/widgets"]


def drive_issues(server, project):
    for number in range(1, 131):
        server.add_issue(number)
    server.link(server.issues[1], "is_blocked_by", server.issues[2])
    project.issues.update(1, {"add_labels": "Sequant,bug"})
    project.issues.update(1, {"remove_labels": "bug"})
    listed = project.issues.list(get_all=True, state="all", order_by="updated_at", sort="desc")
    assert [issue.iid for issue in listed] == [1, *range(130, 1, -1)]
    assert [label.name for label in project.labels.list(search="sequant")] == ["Sequant"]
    assert [issue.iid for issue in project.issues.list(labels=["Sequant"])] == [1]

    issue = project.issues.get(1)
    assert [(link.iid, link.link_type) for link in issue.links.list()] == [(2, "is_blocked_by")]
    assert [event.action for event in issue.resourcelabelevents.list()] == ["add", "add", "remove"]
    note = issue.notes.create({"body": "Old."})
    note.body = "New."
    note.save()
    assert issue.notes.get(note.id).awardemojis.create({"name": "thumbsup"}).name == "thumbsup"
    assert [each.body for each in issue.notes.list(sort="asc")] == ["New."]
    assert [event.note["body"] for event in project.events.list(action="commented")] == ["New."]

    # python-gitlab has no class for this route.
    address = server.upload("shot.png", b"an image")
    assert project.manager.gitlab.http_get(f"/projects/{project.id}{address}", raw=True).content == b"an image"


def drive_repository(server, project):
    server.protected["feature/*"] = MAINTAINER
    server.push_rule = {"id": 1, "reject_unsigned_commits": True}
    assert project.branches.get(BRANCH).protected
    assert [branch.name for branch in project.protectedbranches.list()] == ["feature/*"]
    assert project.pushrules.get().reject_unsigned_commits
    assert project.files.raw("src/a.py", ref=BRANCH) == b"one\ntwo"


def drive_merge_requests(server, project):
    fields = {"source_branch": BRANCH, "target_branch": "main", "title": "Draft: A change", "description": "Why."}
    request = project.mergerequests.create(fields | {"target_project_id": project.id, "allow_collaboration": True})
    assert (request.iid, request.draft) == (1, True)
    with pytest.raises(gitlab.GitlabCreateError, match=r"409.*already exists"):
        project.mergerequests.create(fields)

    request.title = "A change"
    request.reviewer_ids = [server.user_id("colleague")]
    request.save()
    [listed] = project.mergerequests.list(source_branch=BRANCH, state="opened")
    assert (listed.draft, listed.reviewers[0]["username"]) == (False, "colleague")

    first = server.thread(server.merge_requests[0], "Why?", path="src/a.py", line=2)
    [discussion] = [each for each in request.discussions.list() if not each.individual_note]
    discussion.notes.create({"body": "Because."})
    assert discussion.attributes["notes"][0]["position"]["new_line"] == 2
    assert server.replies(server.merge_requests[0], first) == ["Because."]


def drive_ci(server, project):
    request = server.merge_requests[0]
    started = server.pipeline(request)
    server.job(started, "test", "failed", log="1 != 2")
    child = server.trigger(started, "docs")
    commit = project.commits.get(request.sha)
    assert [each["iid"] for each in commit.merge_requests()] == [1]
    assert [status.name for status in commit.statuses.list()] == ["test", "docs"]
    assert project.mergerequests.get(1).head_pipeline["id"] == started.id

    [pipeline] = project.pipelines.list(sha=request.sha)
    [job] = pipeline.jobs.list()
    assert (pipeline.status, project.jobs.get(job.id, lazy=True).trace()) == ("failed", b"1 != 2")
    assert [bridge.downstream_pipeline["id"] for bridge in pipeline.bridges.list()] == [child.id]


def drive_history(server, project):
    server.add_merge_request(BRANCH, description="Closes #3", files=[("a", "b")], subjects=["One", "Two"])
    server.close_issue(3)
    server.reopen_issue(3)
    issue = project.issues.get(3)
    assert [each["iid"] for each in issue.closed_by()] == [2]
    assert [event.state for event in issue.resourcestateevents.list()] == ["closed", "reopened"]

    request = project.mergerequests.get(2)
    assert [each.iid for each in request.closes_issues()] == [3]
    assert [commit.title for commit in request.commits()] == ["Two", "One"]
    # python-gitlab has no class for this route.
    [diff] = project.manager.gitlab.http_list(f"/projects/{project.id}/merge_requests/2/diffs")
    assert (diff["old_path"], diff["new_path"]) == ("a", "b")


def test_it_runs_a_quick_action_and_keeps_the_rest_of_the_note(server, client):
    server.add_issue(1)
    note = client.projects.get(PATH).issues.get(1).notes.create({"body": "Done.\r\n/close\r\nThanks.\n"})
    assert (note.body, server.issues[1].state) == ("Done.\nThanks.", "closed")
    assert server.quick_actions == [("owner", "/close")]


@pytest.mark.parametrize("target", ["/projects/7/issues?since=1", "/projects/7/pulls", f"/projects/{PATH}"])
def test_what_gitlab_does_not_know_is_a_mistake(server, target):
    with pytest.raises(AssertionError, match="no such"):
        server.respond("GET", f"/code/api/v4{target}", {"PRIVATE-TOKEN": TOKEN}, b"")
    assert server.mistakes.pop()
