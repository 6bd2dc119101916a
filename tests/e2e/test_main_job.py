import json
import re
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

from sequantctl.demo.model import report
from tests.support.github import TOKEN
from tests.support.machine import PATIENCE, change, verdict
from tests.support.repos import write_files


def test_three_issues_at_once_reach_pull_requests_and_the_checkout_is_untouched(machine):
    project, github = machine.project, machine.github
    github.add_issue(1, "Straight through")
    github.add_issue(2, "Red checks", labels=[{"name": "Bug: minor"}])
    github.add_issue(3, "Failed review")
    project.settings(checks=["! grep -n BUG *.txt"])
    write_files(project.checkout, {"app.txt": "staged\n", "notes.txt": "untracked\n"})
    project.git("add", "app.txt")
    write_files(project.checkout, {"README.md": "unstaged\n"})
    before = project.fingerprint()

    all_three = threading.Barrier(3, timeout=PATIENCE)  # no spec is answered until all are asked
    finding = {"category": "test_gap", "description": "No test", "evidence": "none", "recommended_action": "fix_now"}
    machine.scenes |= {
        "spec": lambda _: (all_three.wait(), [report(plan="The plan.")])[1],
        ("#2", "exec"): change("two.txt", "a BUG\n"),
        ("#2", "loop"): change("two.txt", "fixed\n", "Fix the check"),
        ("#3", "qa", 1): [verdict("AC_NOT_MET", "not_met", findings=[finding])],
        ("#3", "loop"): change("test.txt", "a test\n", "Add the test"),
    }
    machine.configure()

    queued = machine.ctl("enqueue", "1,#2", "https://github.com/acme/widgets/issues/3")
    assert "Started the daemon" in queued.stderr
    assert queued.stdout.splitlines() == [
        "#1 queued: Straight through",
        "#2 queued: Red checks",
        "#3 queued: Failed review",
    ]
    machine.ctl("wait", 1, 2, 3)

    assert {pull["head"]: pull["title"] for pull in github.pulls} == {
        "acme:feature/1-straight-through": "feat(#1): Add the feature",
        "acme:feature/2-red-checks": "fix(#2): Add the feature",
        "acme:feature/3-failed-review": "feat(#3): Add the feature",
    }
    assert project.subjects("feature/2-red-checks") == ["Fix the check", "Add the feature", "Start"]
    assert project.files("feature/3-failed-review") == {"README.md", "app.txt", "feature.txt", "test.txt"}
    started = machine.events("--type", "phase_started")
    assert [[e["data"]["phase"] for e in started if e["issue"] == number] for number in (1, 2, 3)] == [
        ["spec", "exec", "qa"],
        ["spec", "exec", "loop", "qa"],
        ["spec", "exec", "qa", "loop", "qa"],
    ]
    loops = {request.issue: request.prompt for request in machine.requests("loop")}
    assert "two.txt:1:a BUG" in loops["#2"]
    assert "test_gap: No test" in loops["#3"]
    assert [len(github.bodies(number)) for number in (1, 2, 3)] == [2, 2, 2]
    assert project.fingerprint() == before

    shown = machine.ctl("status", "--json").stdout
    status = json.loads(shown)
    assert status["paused"] is False
    assert [(issue["status"], issue["verdict"], issue["error"], issue["wait"]) for issue in status["issues"]] == [
        ("ready_for_merge", "READY_FOR_MERGE", None, None)
    ] * 3
    assert set(status["issues"][0]["pr"]) == {"number", "url"}
    assert "already ready for merge" in machine.ctl("enqueue", 1).stderr
    machine.ctl("rebuild")
    assert machine.ctl("--json").stdout == shown

    events = machine.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert list(events[0]) == ["seq", "time", "ref", "issue", "run", "type", "data"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", events[0]["time"])
    assert [tuple(e["data"].values()) for e in machine.events(1, "--type", "issue_status_changed")] == [
        (None, "not_started"),
        ("not_started", "in_progress"),
        ("in_progress", "ready_for_merge"),
    ]
    assert len(machine.ctl("tail", "--no-follow", "--after", 0).stdout.splitlines()) == len(events)
    assert TOKEN not in json.dumps(events)
    with closing(sqlite3.connect(machine.paths.log)) as db:
        rows = db.execute("SELECT duration, input_tokens, output_tokens, cost_usd, model FROM metrics").fetchall()
    assert len(rows) == 12
    assert all(all(row) for row in rows)


def test_the_demo_runs_without_an_account_and_leaves_nothing(machine):
    home = Path(machine.env["HOME"])
    before = set(machine.root.rglob("*"))
    done = machine.ctl("demo")

    assert "scripted" in done.stderr.partition("\n")[0]
    assert re.findall(r"qa says (\w+)", done.stdout) == ["AC_NOT_MET", "READY_FOR_MERGE"]
    assert "+        return (ordered[middle - 1] + ordered[middle]) / 2" in done.stdout
    assert (set(machine.root.rglob("*")), machine.model.requests) == (before, [])
    scratch = re.search(r"/\S*sequantd-demo-\w+", done.stdout)[0]
    left = subprocess.run(f"grep -las {scratch} /proc/[0-9]*/environ", shell=True, capture_output=True, cwd=home)
    assert left.stdout == b""
