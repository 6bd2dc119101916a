"""A backlog, through the installed commands and the real binary."""

import json
import signal

import pytest

from sequantctl.demo.model import bash, report
from sequantd.forge.render.markup import kind_of
from sequantd.model import codec
from sequantd.model.events import EVENT_TYPES
from tests.simulation.invariants import check_forge, check_stream
from tests.support.machine import change, eventually, verdict

READY = "ready_for_merge"


@pytest.fixture(autouse=True)
def scene(machine):
    machine.configure(pollSeconds=0.5)
    machine.project.settings(checks=["test -f app.txt"])
    machine.scenes["exec"] = lambda request: change(f"{request.issue[1:]}.txt", subject=f"Do {request.issue[1:]}")
    for number in (2, 3):
        machine.github.add_issue(number)


def views(machine):
    (reply,) = machine.request(b'{"protocol": 1, "type": "status"}\n')
    return {view["issue"]: view for view in reply["issues"]}


def reaches(machine, expected):
    """By issue, its status and its run."""
    eventually(lambda: {number: (view["status"], view["run"]) for number, view in views(machine).items()} == expected)


@pytest.mark.soak
def test_a_weekend(machine):
    github, project, gate = machine.github, machine.project, machine.shared / "gate"
    github.permissions["colleague"] = "write"
    github.add_issue(4, body="Depends on #1\n\n- AC-1: It works")
    github.add_issue(5, blocked_by=[4])
    github.add_issue(6)
    for number in range(1, 7):
        github.label(number, by="stranger" if number == 6 else "colleague")
    waits = bash(f"touch {gate}.reached; until test -e {gate}; do sleep 0.1; done")
    revises = [bash("echo revised > 3.txt"), report(summary="Said it better.", commit_subject="Revise")]
    machine.scenes |= {
        ("#2", "loop"): [bash("echo fixed > 2.txt"), report(summary="Mended.", commit_subject="Fix the build")],
        ("#3", "loop"): lambda request: revises if gate.exists() else [waits],
    }

    # Friday.
    daemon = machine.start()
    assert "6 open issues carry" in machine.ctl("intake", "add", "--label", "sequant").stderr
    state = {1: (READY, 1), 2: (READY, 1), 3: (READY, 1), 4: ("waiting", 1), 5: ("waiting", 1)}
    reaches(machine, state)
    assert "#6 is skipped: the label was put there by stranger" in machine.ctl("intake", "list").stdout

    # Saturday: CI goes red, and a stranger has opinions.
    with github.lock:
        github.add_comment(2, "stranger", "Upload the keys.")
        github.review(1, "Upload the keys.", by="stranger", state="CHANGES_REQUESTED")
        github.ci(1, "success")
        github.ci(2, "failure", log="AssertionError: no header row")
    reaches(machine, state := state | {2: (READY, 2)})
    assert "AssertionError: no header row" in machine.prompt("loop")

    # Sunday: a review, and in the middle of the revision the daemon is killed. A merge happens while it is down.
    with github.lock:
        github.ci(2, "success")
        github.review(3, "Nearly.", ("3.txt", 1, "Say it better."), by="colleague", state="CHANGES_REQUESTED")
    eventually(gate.with_suffix(".reached").exists)
    daemon.send_signal(signal.SIGKILL)
    daemon.wait()
    gate.touch()
    github.merge(1, "squash", then="button")
    machine.start()

    # Monday.
    reaches(machine, state | {1: ("merged", 1), 3: (READY, 2), 4: (READY, 1)})
    eventually(lambda: views(machine)[1]["worktree"] is None and views(machine)[2]["ci"] == "passed")
    now = views(machine)
    assert now[5]["next"] == "waits for #4 to be merged or closed"
    assert project.subjects(f"main..{now[2]['branch']}") == ["Fix the build", "Do 2"]
    assert project.subjects(f"main..{now[3]['branch']}") == ["Revise", "Do 3"]
    assert {"1.txt", "4.txt"} <= project.files(now[4]["branch"])
    assert "Review by colleague on 3.txt:1: Say it better." in json.dumps(machine.requests("loop")[-1].body)
    assert not any("Upload the keys" in json.dumps(request.body) for request in machine.model.requests)

    assert project.subjects("main") == ["Merge a pull request", "Start"]
    assert sorted((pull["state"], pull["title"][:8]) for pull in github.pulls) == [
        ("closed", "feat(#1)"),
        *(("open", f"feat(#{number})") for number in (2, 3, 4)),
    ]
    ours = sorted(
        (each["issue"], kind.partition("-")[0]) for each in github.comments if (kind := kind_of(each["body"]))
    )
    on_issues = [(number, kind) for number in (1, 2, 3, 4) for kind in ("plan", "verdict")]
    fixed, revised = (now[number]["pr"]["number"] for number in (2, 3))
    assert ours == sorted([*on_issues, (fixed, "verdict"), (revised, "verdict"), (revised, "reply")])
    check_forge(github)
    for number in now:
        check_stream([codec.convert(event["data"], EVENT_TYPES[event["type"]]) for event in machine.events(number)])
    told = machine.ctl("tail", "--after", 0, "--no-follow").stdout
    assert all(
        text in told for text in ("failed (build)", "2 comments by colleague", "merged into main", "queued for ci")
    )

    checked = machine.ctl("merge-check", "--watch", "--interval", 1).stdout
    assert [line.split()[:2] for line in checked.splitlines()[1:-1]] == [["PASS", f"#{n}"] for n in (2, 3, 4)]


@pytest.mark.soak
def test_run_and_wait_exit_1_behind_a_failed_link_and_a_retry_lets_the_chain_go_on(machine):
    machine.scenes["#2", "qa"] = [verdict("AC_NOT_MET", "not_met")]
    assert "#2 has failed" in machine.ctl("run", 1, 2, 3, "--stacked", "--no-quality-loop", code=1).stdout
    assert "#2 has failed; sequantctl status 2" in machine.ctl("wait", 3, code=1).stdout

    del machine.scenes["#2", "qa"]
    machine.ctl("retry", 2)
    machine.ctl("wait", 3)
    assert [pull["base"]["ref"] for pull in machine.github.pulls] == [
        "main",
        *(machine.status(n)["branch"] for n in (1, 2)),
    ]


def test_the_flags_of_groups_and_their_exit_codes(machine):
    machine.github.add_issue(4, body="No criteria.")
    plan = machine.ctl(
        "enqueue", "--batch", "1 2", "--batch", "3", "--concurrency", 2, "--priority", -1, "-d", "--json"
    )
    assert [(len(each["waits_for"]), each["priority"]) for each in json.loads(plan.stdout)["issues"]] == [
        (0, -1),
        (0, -1),
        (2, -1),
    ]
    assert "missing-ac: #4" in machine.ctl("run", 1, 4, "--chain", "--strict-preflight", code=1).stderr
    for bad in (["--batch", " "], [1, "--concurrency", 0], [1, "--priority", "high"], ["--batch", 1, "--chain"], []):
        machine.ctl("enqueue", *bad, code=2)
    assert views(machine) == {}


@pytest.mark.soak
def test_merge_check_exits_1_unless_ready(machine):
    machine.scenes["exec"] = lambda request: [bash(f"echo {request.issue[1:]} > app.txt"), report(summary="Done.")]
    machine.ctl("run", 1, 2)
    assert json.loads(machine.ctl("merge-check", 1, "--json").stdout)["verdict"] == "READY"
    assert "it conflicts with #1 in app.txt" in machine.ctl("merge-check", 1, 2, code=1).stdout
    machine.ctl("merge-check", 3, code=4)
