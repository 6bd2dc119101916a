"""Work that is done or taken already, through the installed commands and the real binary."""

import json

from sequantctl.demo.model import report
from tests.support.machine import change, eventually


def test_an_issue_that_is_fixed_already_is_blocked_with_the_evidence_and_can_be_retried(machine):
    told = machine.root / "told"
    machine.configure(notify=[f'echo "$SEQUANT_SUMMARY" >> {told}'])
    machine.github.add_issue(1, body="## Acceptance criteria\n- There is an app. Evidence: `test -f app.txt`")
    evidence = "app.txt is there. @all closes #2 <script>"
    machine.scenes["exec"] = [report(summary="", outcome="not_needed", outcome_evidence=evidence)]
    machine.start()
    machine.ctl("run", 1, "--phases", "exec,qa", code=1)

    assert "all of them pass there already" in machine.requests("exec")[0].prompt
    view = machine.status()
    assert (view["status"], view["error"]["category"]) == ("blocked", "not_needed")
    assert view["error"]["message"] == f"exec reports that nothing needs to change: {evidence}"
    assert [phase["status"] for phase in view["phases"]] == ["failed", "pending"]
    assert (machine.project.tip(view["branch"]), machine.github.pulls) == (None, [])
    (comment,) = machine.github.bodies(1)
    assert "app.txt is there." in comment
    assert not any(text in comment for text in ("@all", "closes #2", "<script"))
    eventually(lambda: told.exists() and "app.txt is there." in told.read_text())

    machine.scenes["exec"] = change()
    assert view["next"].endswith("sequantctl retry 1")
    machine.ctl("retry", 1)
    eventually(lambda: machine.status()["status"] == "ready_for_merge")
    assert machine.phases() == ["exec", "exec", "qa"]


def test_someone_elses_pull_request_blocks_an_intakes_issue_and_is_noted_on_one_queued_by_hand(machine):
    github = machine.github
    github.add_issue(2)
    github.propose(1, 2, by="ada")
    github.label(1)
    machine.configure(pollSeconds=0.5)
    machine.start()
    machine.ctl("intake", "add", "--label", "sequant", "--phases", "exec")

    eventually(lambda: any("PR #100 by ada" in body for body in github.bodies(1)))
    eventually(lambda: machine.status()["status"] == "blocked")
    view = machine.status()
    assert (view["error"]["category"], view["worktree"], machine.model.requests) == ("duplicate", None, [])

    note = "may be a duplicate of PR #100 by ada (open)"
    assert note in machine.ctl("enqueue", 2, "--dry-run").stderr
    machine.ctl("retry", 1)
    queued = json.loads(machine.ctl("enqueue", 2, "--phases", "exec", "--json").stdout)
    assert [each["author"] for each in queued["issues"][0]["duplicates"]] == ["ada"]
    eventually(lambda: {machine.status(number)["status"] for number in (1, 2)} == {"awaiting_verification"})
    assert note in machine.ctl("status", 2).stdout
