"""`sequantctl triage` through the installed commands and the agents' own binaries."""

import json
import shlex
import subprocess
from collections import Counter

import pytest

from sequantctl.demo.model import bash, report
from tests.support.kits import KITS
from tests.support.machine import PATIENCE, eventually


def proceed(*files, **more):
    return [report(action="PROCEED", reason="It can be done.", files=files, **more)]


def test_a_backlog_is_triaged_posted_and_queued(machine):
    github = machine.github
    for number, title in enumerate(["Fix a typo", "Make it better", "Rewrite it all", "Taken"], start=2):
        github.add_issue(number, title)
    machine.project.keep_pull(100, machine.project.push({"app.txt": "theirs\n"}, branch="theirs"))
    github.propose(5, branch="theirs", files=["app.txt"])
    split = [{"title": "The parser", "description": "First."}, {"title": "The rest", "description": "Then."}]
    machine.scenes |= {
        ("#1", "triage"): [bash("touch app.txt"), *proceed("app.txt")],
        ("#2", "triage"): proceed("app.txt", is_clear=True),
        ("#3", "triage"): [report(action="CLARIFY", reason="It is \x1b[31mvague.", need="Better how?")],
        ("#4", "triage"): proceed(*(f"{name}/x.py" for name in "abcde"), split=split),
    }
    machine.start()
    table = machine.ctl("triage", "--max-cost", 5).stdout
    assert table.splitlines()[:6] == [
        "ISSUE  ACTION   SIZE   PLAN          REASON",
        "#1     PROCEED  small  spec,exec,qa  It can be done.",
        "#2     PROCEED  small  exec,qa       It can be done.",
        "#3     CLARIFY                       It is vague.",
        "#4     PROCEED  large  split in 2    It can be done.",
        "#5     PARK                          PR #100 by colleague closes it, and is open.",
    ]
    assert "Collides in app.txt with #2, PR #100" in table
    assert "Read-only file system" in json.dumps(machine.requests("triage")[1].body)
    commands = [
        shlex.split(line, comments=True) for line in table.splitlines() if line.startswith("  sequantctl enqueue")
    ]
    assert [" ".join(words[2:]) for words in commands] == [
        "1 --stacked --max-cost 5",
        "1 2 --stacked --phases exec,qa --max-cost 5",
    ]
    machine.run(*commands[1], "--dry-run")
    assert (json.loads(machine.ctl("status", "--json").stdout)["issues"], github.writes()) == ([], [])

    paid = len(machine.model.requests)
    machine.ctl("pause")
    result = json.loads(machine.ctl("assess", "--post", "--enqueue", "--json").stdout)
    assert (len(machine.model.requests), result["cost_usd"]) == (paid, 0)
    assert {
        key: result["issues"][1][key] for key in ("ref", "issue", "action", "phases", "files", "collides_with")
    } == {
        "ref": "acme/widgets#2",
        "issue": 2,
        "action": "PROCEED",
        "phases": ["exec", "qa"],
        "files": ["app.txt"],
        "collides_with": ["acme/widgets#1", "acme/widgets#100"],
    }
    assert [each["queued"] for each in result["issues"]] == [True, True, False, False, False]
    assert "<!-- assess:action=CLARIFY -->" in github.bodies(3)[0]
    assert {issue["state"] for issue in github.issues.values()} == {"open"}
    timeline = machine.ctl("logs", result["issues"][0]["run"]).stdout
    assert "PROCEED: It can be done." in timeline
    assert "sequantctl triage 1" in timeline


def test_thirty_issues_share_one_checkout_and_a_kill_pays_for_none_twice(machine):
    for number in range(2, 31):
        machine.github.add_issue(number)
    machine.scenes["triage"] = lambda request: proceed(f"{request.issue[1:]}.txt")
    stuck, same = machine.shared / "stuck", machine.shared / "same"
    identity = f"stat -c '%i %w' app.txt >> {same}"
    machine.scenes["#1", "triage"] = machine.scenes["#30", "triage"] = [bash(identity), *proceed("app.txt")]
    machine.scenes["#12", "triage"] = [bash(f"touch {stuck}; sleep 600")]
    daemon = machine.start()
    client = machine.spawn("sequantctl", "triage", "--json", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    eventually(stuck.exists)
    daemon.kill()
    daemon.wait()
    machine.scenes["#12", "triage"] = proceed("12.txt") * 2
    machine.start()

    result = json.loads(client.communicate(timeout=PATIENCE)[0])
    assert [(each["issue"], each["action"]) for each in result["issues"]] == [(n, "PROCEED") for n in range(1, 31)]
    runs = [each["run"] for each in result["issues"]]
    attempts = machine.events(*runs, "--type", "phase_started")
    assert Counter(event["issue"] for event in attempts) == dict.fromkeys(range(1, 31), 1) | {12: 2}
    assert len({request.session for request in machine.requests("triage")}) == 30
    assert len({event["data"]["directory"] for event in attempts}) == 1
    at_first, at_last = same.read_text().splitlines()
    assert at_first == at_last  # the very file, so the checkout was not made again
    assert list(machine.paths.worktrees.iterdir()) == []


@pytest.mark.soak
@pytest.mark.parametrize("agent", ["aider", "codex", "opencode", "gemini"])
def test_each_agent_can_triage_in_the_read_only_checkout(machine, agent):
    _, settings = machine.add_agent(agent, KITS[agent])
    machine.project.settings(run=settings)
    machine.scenes["triage"] = proceed("app.txt")
    if agent == "aider":
        machine.scenes["triage"] = [
            '<!-- SEQUANT_TRIAGE: {"action": "PROCEED", "reason": "Yes.", "files": ["app.txt"]} -->'
        ]
    (each,) = json.loads(machine.ctl("triage", 1, "--agent", agent, "--json").stdout)["issues"]
    assert (each["action"], each["files"]) == ("PROCEED", ["app.txt"])
