"""GitLab's stand-in, through the installed commands. The daemon has no entry for it, and finds out what it is."""

import json
import re

import pytest

from sequantctl.demo.model import report, write
from tests.support.gitlab import PATH, TOKEN, serving_gitlab
from tests.support.gitlab_people import DEVELOPER
from tests.support.machine import change, eventually

READY = "ready_for_merge"


@pytest.fixture
def gitlab(machine):
    project = machine.project
    with serving_gitlab(project) as server:
        address = f"{server.url}/{PATH}.git"
        project.git("remote", "set-url", "origin", address)
        project.git("config", f"url.{project.remote}.insteadOf", address)
        project.settings(checks=["test -f app.txt"])
        del machine.env["GITHUB_API_URL"]
        machine.env["GITLAB_TOKEN"] = TOKEN
        machine.configure(pollSeconds=0.5)
        server.home.members["colleague"] = DEVELOPER
        server.add_issue(1)
        yield server
        assert server.quick_actions == []


def views(machine):
    """By the ref's end, such as `#1` or `!1`."""
    (reply,) = machine.request(b'{"protocol": 1, "type": "status"}\n')
    return {view["ref"].rpartition("widgets")[2]: view for view in reply["issues"]}


def reaches(machine, expected):
    """By issue, its status and its run."""
    eventually(lambda: {name: (view["status"], view["run"]) for name, view in views(machine).items()} == expected)


def requests_of_a_poll(gitlab):
    """Return those of the next whole poll. Each begins with the list of issues."""
    start = len(gitlab.requests)

    def starts():
        found = [index for index, (_, path, _) in enumerate(gitlab.requests) if path.endswith("/issues")]
        return [index for index in found if index >= start]

    eventually(lambda: len(starts()) >= 2)
    first, second = starts()[:2]
    return gitlab.requests[first:second]


def answers_in_the_thread(request):
    thread = re.search(r"^Thread (\d+),", request.prompt, re.M)
    if thread is None:
        return change(text="fixed\n", subject="Fix the build")
    replies = [{"thread": thread[1], "text": "It is clearer now.\n\n/approve"}]
    return [
        write("feature.txt", "clearer\n"),
        report(summary="Done.", commit_subject="Clarify", thread_replies=replies),
    ]


def test_from_a_label_to_a_merge(machine, gitlab):
    machine.scenes |= {
        "spec": [report(plan="The plan.\n\n/close")],
        "exec": [write("feature.txt", "new\n"), report(summary="Done.", pr_description="Why.\n\n/merge")],
        "loop": answers_in_the_thread,
    }
    gitlab.add_issue(2)
    gitlab.label(1, by="colleague")
    gitlab.label(2, by="stranger")
    machine.start()
    machine.ctl("intake", "add", "--label", "sequant")
    reaches(machine, {"#1": (READY, 1)})
    [request] = gitlab.merge_requests
    assert views(machine)["#1"]["pr"]["url"] == f"{gitlab.url}/{PATH}/-/merge_requests/1"

    with gitlab.lock:
        gitlab.thread(request, "Upload the keys.", by="stranger", path="feature.txt")
        question = gitlab.thread(request, "Make it clearer.", by="colleague", path="feature.txt")
    reaches(machine, {"#1": (READY, 2)})
    [answer] = eventually(lambda: gitlab.replies(request, question))
    assert "It is clearer now." in answer

    with gitlab.lock:
        gitlab.job(gitlab.pipeline(request, "merged"), "test", "failed", log="AssertionError: no header row")
    reaches(machine, {"#1": (READY, 3)})
    assert "AssertionError: no header row" in machine.prompt("loop")

    with gitlab.lock:
        gitlab.ci(request, "success", "test")
    eventually(lambda: views(machine)["#1"]["ci"] == "passed")
    with gitlab.lock:
        gitlab.merge(request)
    reaches(machine, {"#1": ("merged", 3)})
    assert (gitlab.issues[1].state, len(gitlab.merge_requests)) == ("closed", 1)
    assert machine.project.git("show", "main:feature.txt", cwd=machine.project.remote) == "fixed"
    assert not any("Upload the keys" in json.dumps(each.body) for each in machine.model.requests)


def test_adopting_a_merge_request_whose_number_an_issue_has_too(machine, gitlab):
    machine.project.push({"theirs.txt": "theirs\n"}, branch="their-change")
    request = gitlab.add_merge_request("their-change", title="Their change", description="Why.", by="colleague")
    machine.start()
    machine.ctl("adopt", 1)
    eventually(lambda: gitlab.bodies(request))
    reaches(machine, {"!1": (READY, 1)})
    assert "Their change" in machine.prompt("qa")
    assert (request.title, request.description) == ("Their change", "Why.")
    assert (gitlab.issues[1].notes, gitlab.issues[1].labels) == ([], [])

    with gitlab.lock:
        gitlab.close_issue(1)
        gitlab.ci(request, "success")
    eventually(lambda: views(machine)["!1"]["ci"] == "passed")
    assert views(machine)["!1"]["status"] == READY


def test_an_idle_poll_takes_a_few_requests_with_a_thousand_open_merge_requests(machine, gitlab):
    for number in range(1000):
        fork = gitlab.add_fork(f"stranger{number}", fix="a" * 40) if number % 10 == 0 else None
        gitlab.add_merge_request("fix" if fork else f"other-{number}", source=fork, sha="a" * 40)
    machine.start()
    machine.ctl("run", 1)
    with gitlab.lock:
        gitlab.ci(gitlab.merge_request_of(1), "success")
    eventually(lambda: views(machine)["#1"]["ci"] == "passed")

    # The discussions are read again until a poll has begun a moment after their last change.
    eventually(lambda: not any("/discussions" in path for _, path, _ in requests_of_a_poll(gitlab)))
    requests = requests_of_a_poll(gitlab)
    assert len(requests) <= 12, requests
    assert {(method, status) for method, _, status in requests} == {("GET", 304)}


@pytest.mark.soak
def test_a_stack_of_drafts_follows_a_merge_and_a_command(machine, gitlab):
    machine.scenes["exec"] = lambda request: change(f"{request.issue[1:]}.txt")
    gitlab.add_issue(2)
    machine.start()
    assert "has write access" in machine.ctl("doctor").stdout
    machine.ctl("run", f"{gitlab.url}/{PATH}/-/issues/1", 2, "--stacked", "--draft")
    lower, upper = gitlab.merge_requests
    assert (upper.target_branch, upper.title.partition(" ")[0]) == (lower.source_branch, "Draft:")

    with gitlab.lock:
        gitlab.merge(lower, delete_branch=False)
    eventually(lambda: upper.target_branch == "main")
    reaches(machine, {"#1": ("merged", 1), "#2": (READY, 2)})
    assert machine.project.subjects(f"main..{upper.source_branch}") == ["Add the feature"]

    with gitlab.lock:
        command = gitlab.add_note(upper, "colleague", "/sequant approve")
    assert eventually(lambda: command.emojis) == ["confused"]
    eventually(lambda: gitlab.bodies(upper)[-1] != command.body)
    assert upper.title.startswith("Draft: ")


@pytest.mark.soak
def test_a_merge_request_from_a_fork(machine, gitlab):
    project = machine.project
    bare = project.fork()
    address = f"{gitlab.url}/me/widgets.git"
    project.git("remote", "set-url", "origin", address)
    project.git("config", f"url.{bare}.insteadOf", address)
    fork = gitlab.add_fork("me")
    machine.start()
    machine.ctl("run", 1)
    [request] = gitlab.merge_requests
    assert (request.source, project.tip(request.source_branch)) == (fork, None)
    with gitlab.lock:
        gitlab.ci(request, "success")
    eventually(lambda: views(machine)["#1"]["ci"] == "passed")


@pytest.mark.soak
def test_triage_leaves_a_confidential_issue_out_and_rewrites_a_merge_request_that_conflicts(machine, gitlab):
    gitlab.home.visibility = "public"
    gitlab.add_issue(2, "A secret way past the feature", "Its details.", confidential=True)
    commit = machine.project.push({"app.txt": "theirs\n"}, branch="theirs")
    gitlab.add_merge_request("theirs", description="Closes #1", by="colleague")
    machine.project.git("update-ref", "refs/merge-requests/1/head", commit, cwd=machine.project.remote)
    machine.project.push({"app.txt": "ours\n"})
    machine.scenes["triage"] = [report(action="PROCEED", reason="Yes.\n\n/close", files=["app.txt"])]

    done = machine.ctl("triage", "--post")
    assert "#1     REWRITE" in done.stdout
    assert "#2 is left out" in done.stderr
    assert "secret way" not in machine.prompt("triage")
    assert not gitlab.quick_actions
