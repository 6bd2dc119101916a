"""Coming from `sequant`: its settings, its variables, its state file, and `init`."""

import json

import pytest

from sequantctl.demo.model import bash, report
from tests.support.machine import change
from tests.support.repos import write_files

AS_SEQUANT_WRITES_IT = """{
  // A comment
  "version": "1.0",
  "run": {
    "logJson": true, "logPath": ".sequant/logs", "autoDetectPhases": true, "timeout": 1800, "sequential": false,
    "concurrency": 3, "qualityLoop": false, "maxIterations": 3, "smartTests": true, "mcp": true, "retry": true,
    "relay": true, "staleBranchThreshold": 5, "resolvedIssueTTL": 7, "autoWaitMinutes": 30, "effortEscalation": false,
    "rotation": {"enabled": true, "maxSizeMB": 10, "maxFiles": 100}
  },
  "agents": {"parallel": false, "model": "haiku", "isolateParallel": false},
  "ready": {"policy": "ac"}
}"""


@pytest.fixture(autouse=True)
def configured(machine):
    machine.configure()


def test_its_settings_load_without_a_warning_and_its_variables_work(machine):
    write_files(machine.project.checkout, {".sequant/settings.json": AS_SEQUANT_WRITES_IT})
    theirs = {"TESTGEN": "true", "SECURITY_REVIEW": "true", "QUALITY_LOOP": "true", "SMART_TESTS": "false"}
    env = machine.env | {f"SEQUANT_{name}": value for name, value in theirs.items()} | {"SEQUANT_ORCHESTRATOR": "mcp"}
    machine.scenes["testgen"] = [bash(f"echo $CLAUDE_HOOKS_SMART_TESTS > {machine.shared}/smart"), *change("t.txt")]
    said = machine.ctl("run", 1, "--no-color", "-s", env=env).stderr.splitlines()

    assert [line[:25] for line in said if line.startswith("note")] == ["note: no checks will run:"]
    assert machine.phases() == ["spec", "security-review", "testgen", "exec", "qa"]
    assert (machine.shared / "smart").read_text() == "false\n"
    assert machine.events()[0]["data"]["options"]["quality_loop"] is True
    progress = [json.loads(line.partition(":")[2]) for line in said if line.startswith("SEQUANT_PROGRESS:")]
    assert (len(progress), progress[0]) == (10, {"issue": 1, "phase": "spec", "event": "start", "iteration": 1})


def tracked(machine, number, status, worktree=True, **phases):
    branch, path = f"feature/{number}-old-name", machine.root / f"worktrees/feature/{number}-old-name"
    machine.github.add_issue(number, f"Issue {number}")
    machine.project.git("worktree", "add", "-q", "-b", branch, path)
    if phases.get("exec") == "completed":
        machine.project.commit(path, {f"by-sequant-{number}.txt": "x"}, "By sequant")
    write_files(path, {".env.local": "secret", ".sequant/relay/inbox.jsonl": ""})
    if not worktree:
        machine.project.git("worktree", "remove", "--force", path)
    shown = {name: {"status": value, "error": "QA verdict: AC_NOT_MET"} for name, value in phases.items()}
    return {
        "number": number,
        "title": f"Issue {number}",
        "status": status,
        "branch": branch,
        "worktree": str(path),
        "phases": shown,
    }


@pytest.mark.soak
def test_import_is_repeatable_and_imported_branches_and_worktrees_are_continued(machine):
    project, done = machine.project, {"spec": "completed", "exec": "completed"}
    issues = [
        tracked(machine, 1, "in_progress", **done, qa="failed"),
        tracked(machine, 2, "in_progress", spec="completed", exec="in_progress"),
        tracked(machine, 3, "ready_for_merge", worktree=False, **done, qa="completed"),
        tracked(machine, 4, "ready_for_merge", **done, qa="completed") | {"pr": {"number": 9, "url": "https://x/9"}},
        {"number": 5, "title": "Old", "status": "merged", "phases": {}},
    ]
    write_files(machine.root, {"worktrees/feature/2-old-name/half.txt": "x"})
    machine.github.add_comment(2, "owner", 'The old plan.\n\n<!-- SEQUANT_SPEC: {"phases":["exec","qa"]} -->')
    state = {"version": 1, "issues": {str(issue["number"]): issue for issue in issues}}
    write_files(project.checkout, {".sequant/state.json": "\ufeff" + json.dumps(state, indent=1).replace("\n", "\r\n")})

    machine.ctl("import")
    statuses = [machine.status(number)["status"] for number in (1, 2, 3, 4, 5)]
    assert statuses == ["failed", "cancelled", "failed", "ready_for_merge", "merged"]
    events = machine.events()
    assert "0 imported, 5 in the log already" in machine.ctl("import").stderr
    assert (machine.events(), machine.github.requests) == (events, [])
    assert "nothing was done" in machine.ctl("enqueue", 4).stderr
    assert "by-sequant-1.txt" in machine.ctl("diff", 1, "--stat").stdout

    machine.scenes["exec"] = [report(summary="It was nearly done.")]
    machine.ctl("retry", 1, 2, 3, "--wait")
    assert [machine.phases(number) for number in (1, 2, 3)] == [["qa"], ["exec", "qa"], ["qa"]]
    assert [project.files(f"feature/{number}-old-name") - project.files("main") for number in (1, 2, 3)] == [
        {"by-sequant-1.txt"},
        {"half.txt"},
        {"by-sequant-3.txt"},
    ]
    assert "<plan>\nThe old plan." in machine.prompt("exec")
    assert machine.status(1)["worktree"] == issues[0]["worktree"]

    state["issues"]["4"]["status"] = "merged"
    write_files(project.checkout, {".sequant/state.json": json.dumps(state)})
    done = machine.ctl("import")
    assert (done.stdout, done.stderr.count("has been worked on here")) == ("#4 imported as merged: Issue 4\n", 3)
    write_files(project.checkout, {".sequant/state.json": '{"version": 2, "issues": {}}'})
    assert "$.version" in machine.ctl("import", code=2).stderr


def test_init_writes_settings_that_work_and_for_an_existing_file_prints_what_to_add(machine):
    project, path = machine.project, machine.project.checkout / ".sequant/settings.json"
    project.push({"Makefile": "test: lint\n\t@echo tested\nlint:\n\ttrue\n"})
    project.git("pull", "-q")
    machine.ctl("init")
    assert "make test: passed" in machine.ctl("check").stdout
    assert machine.ctl("init").stdout == ""

    path.write_text(AS_SEQUANT_WRITES_IT)
    to_add = machine.ctl("init").stdout
    assert (path.read_text(), to_add) == (AS_SEQUANT_WRITES_IT, '  "checks": ["make test"],\n')
    path.write_text(AS_SEQUANT_WRITES_IT.replace("{", "{" + to_add, 1))
    machine.ctl("run", 1)
    assert "<output>\ntrue\ntested" in machine.prompt("qa")
