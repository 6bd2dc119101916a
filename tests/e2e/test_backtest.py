"""`sequantctl backtest` through the real commands, with scripted agents that are chosen by their model."""

import json
import signal
import subprocess
import time
from datetime import UTC, datetime

import pytest

from sequantctl.demo.model import bash, report
from tests.e2e.test_gitea import people  # noqa: F401
from tests.support import solved
from tests.support.machine import change, eventually

COMPARE = ("--compare", "--models right", "--compare", "--models wrong", "--compare", "--models idle")


def test_each_agent_gets_its_score_across_an_interruption_and_a_kill_and_none_finds_the_fix(machine):
    project, github, shared = machine.project, machine.github, machine.shared
    solved.begin(project)
    github.add_comment(1, "owner", "Said before the fix.", at=datetime(2020, 1, 1, tzinfo=UTC))
    solved.solve(project, github, 1, at=datetime(2020, 1, 2, tzinfo=UTC))
    github.add_comment(1, "owner", "Said after the fix.")
    project.git("pull", "-q")
    machine.confine(sandbox={"read": [str(project.checkout)]})
    search = solved.search(machine.root)
    stall = bash(f"touch {shared}/waits; until test -e {shared}/go; do sleep 0.05; done")
    agents = {
        "right": change("src/1.txt", f"right {solved.MARK}\n"),
        "wrong": [stall, *change("src/1.txt", "left\n")],
        "idle": [bash(f"({search}) > {shared}/found"), report(summary="I changed nothing.", commit_subject="None")],
    }
    machine.scenes["exec"] = lambda request: agents[request.body["model"]]
    command = ("backtest", "--phases", "exec", *COMPARE, "--max-total-cost", 5, "--json")
    before = project.fingerprint()

    def until_the_second_agent_waits():
        eventually((shared / "waits").exists)
        (shared / "waits").unlink()

    daemon = machine.start()
    client = machine.spawn("sequantctl", *command, stderr=subprocess.PIPE)
    until_the_second_agent_waits()
    assert json.loads(machine.ctl("status", "--json").stdout)["issues"] == []
    client.send_signal(signal.SIGINT)
    assert "resumes the backtest" in client.communicate()[1]
    assert client.returncode == 130

    client = machine.spawn("sequantctl", *command, stdout=subprocess.PIPE)
    until_the_second_agent_waits()
    daemon.kill()
    daemon.wait()
    (shared / "go").touch()
    machine.start()
    result = json.loads(client.communicate()[0])

    assert client.returncode == 0
    assert [(case["issue"], case["tests"]) for case in result["cases"]] == [("acme/widgets#1", 1)]
    results = [variant["results"][0] for variant in result["report"]["variants"]]
    assert [each["score"] for each in results] == ["solved", "wrong", "stopped"]
    assert "tests/test_1.sh" in results[1]["detail"]
    assert len({(request.body["model"], request.session) for request in machine.model.requests}) == 3

    assert (shared / "found").read_text().split() == ["searched"]
    control = subprocess.run(["sh", "-c", search], cwd=project.checkout, env=machine.env, capture_output=True)
    assert control.stdout.split() == [b"objects", b"history", b"remote", b"files", b"searched"]
    prompt = machine.requests("exec")[0].prompt
    assert ("Said before" in prompt, "Said after" in prompt) == (True, False)
    assert (github.writes(), list(project.tips()), project.fingerprint()) == ([], ["main"], before)
    assert json.loads(machine.ctl("stats", "--json").stdout)["runs"] == 0
    assert [event["type"] for event in machine.events() if event["type"].startswith("trial")] == []
    assert machine.events("--type", "trial_ended")
    assert list(machine.paths.state.glob("backtests/*/clones/*")) == list(machine.paths.worktrees.iterdir()) == []

    requests = len(machine.model.requests)
    text = machine.ctl(*command[:-1]).stdout
    assert len(machine.model.requests) == requests
    assert "#1     solved          called ready but wrong  stopped honestly" in text
    assert "1 of 1 (21% to 100%)" in text
    assert "1 case only with --models right. That could be chance" in text
    assert [each["run"] in text for each in results] == [False, True, True]
    assert "in training" in text


@pytest.mark.soak
def test_it_shows_the_cases_and_spends_nothing_without_a_limit(machine):
    solved.begin(machine.project)
    assert "no recent pull request can be replayed" in machine.ctl("backtest", "--dry-run", code=1).stderr
    machine.github.add_issue(1, title="Paint it \x1b[31mred")
    solved.solve(machine.project, machine.github, 1)
    solved.solve(machine.project, machine.github, files={"README.md": "Better\n"})

    shown = machine.ctl("backtest", "--dry-run", "--max-total-cost", 5).stdout
    refused = machine.ctl("backtest", code=2)

    assert ("Paint it" in shown, "\x1b" in shown, "#101: closed no issue" in shown) == (True, False, True)
    assert (refused.stdout, "Add --max-total-cost" in refused.stderr) == (shown, True)
    assert machine.model.requests == []


@pytest.mark.soak
def test_what_a_killed_attempt_has_cost_counts_against_the_total(machine):
    solved.begin(machine.project)
    solved.solve(machine.project, machine.github, 1)
    machine.model.usage = {"input_tokens": 20000, "output_tokens": 2000}  # which is $0.06
    waits = machine.shared / "waits"
    machine.scenes["exec"] = [*[bash("true")] * 5, bash(f"touch {waits}; sleep 99")]
    command = ("backtest", "--phases", "exec", "--models", "sonnet", "--json", "--max-total-cost", 0.58)
    daemon = machine.start()
    client = machine.spawn("sequantctl", *command)
    eventually(waits.exists)
    for process in (daemon, client):
        process.kill()
        process.wait()
    machine.scenes["exec"] = [bash("true")] * 30
    machine.start()

    found = json.loads(machine.ctl(*command, code=1).stdout)["report"]

    assert (len(machine.model.requests), found["cost_usd"]) == (10, pytest.approx(0.6))


@pytest.mark.soak
def test_on_gitea_each_way_of_merging_makes_a_case_and_the_agent_cannot_reach_the_forge(machine, people):  # noqa: F811
    evidence = {"baseTests": False, "revertSeconds": 0}
    machine.project.settings(checks=[solved.CHECK], github={"useHttps": True}, evidence=evidence)
    people.push("main", {"run_tests.sh": solved.RUN_TESTS, "src/old.txt": "kept\n", "tests/test_old.sh": "true\n"})
    people.call("PATCH", people.path, {"allow_fast_forward_only_merge": True, "has_pull_requests": True})
    issues = {how: people.add_issue() for how in ("merge", "rebase", "squash", "fast-forward-only")}
    time.sleep(1.1)  # a pull request has to be younger than its issue, and Gitea counts whole seconds
    before = {}
    for how, number in issues.items():
        source, test = ({path: text} for path, text in solved.real_fix(number).items())
        people._commit(people.path, source, branch="main", new_branch=how, message=f"Fix {number}")
        people._commit(people.path, test, branch=how, message=f"Test {number}")
        fields = {"head": how, "base": "main", "title": "Theirs", "body": f"Fixes #{number}"}
        pull = people.call("POST", f"{people.path}/pulls", fields)["number"]
        if how != "fast-forward-only":
            people.push("main")
        before[f"{people.repo}#{number}"] = people.tip("main")
        people.close_pull(pull, merged=True, Do=how, delete_branch_after_merge=True)
    settings = json.loads(machine.paths.settings.read_text())
    settings["repos"][str(people.repo)]["sandbox"]["allowHosts"] = [people.url.split("/")[2]]
    machine.paths.settings.write_text(json.dumps(settings))
    fetch = f"curl -sS -m 5 {people.url}/raw/branch/main/src/1.txt"
    found = machine.shared / "found"

    def tries_the_forge(request):
        return [bash(f"{fetch} >> {found} 2>&1"), *change(f"src/{request.issue.rpartition('#')[2]}.txt", "right\n")]

    machine.scenes["exec"] = tries_the_forge
    result = json.loads(machine.ctl("backtest", "--phases", "exec", "--max-total-cost", 5, "--json").stdout)

    assert {case["issue"]: case["before"] for case in result["cases"]} == before
    assert [each["score"] for each in result["report"]["variants"][0]["results"]] == ["solved"] * 4
    assert (found.read_text().count("curl: (7)"), solved.MARK in found.read_text()) == (4, False)

    found.unlink()  # the control: with the same allow-list, an ordinary run does reach it
    machine.project.settings(checks=[solved.CHECK], github={"useHttps": True}, sandbox={"network": "allowlist"})
    machine.ctl("run", people.add_issue(), "--phases", "exec", "--no-pr")
    assert solved.MARK in found.read_text()
