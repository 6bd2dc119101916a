"""Whole runs with the real Claude Code and the real aider. tests/contracts/test_driver.py tests each driver alone."""

import json
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from sequantctl.demo.model import ApiError
from sequantd.model.refs import IssueRef
from tests.support.github import TOKEN
from tests.support.machine import PATIENCE, alive, eventually, outside_pid
from tests.support.replies import AiderReplies, ClaudeReplies
from tests.support.repos import executable
from tests.support.tools import lend_aider

BRANCH = "feature/1-add-a-feature"


@pytest.fixture(params=["claude-code", "aider"])
def agent(request, machine):
    run = {"agent": request.param} | ({"aider": lend_aider(machine.root)} if request.param == "aider" else {})
    wrapper = machine.root / "bin/wrapper"
    describe = 'env; echo "PID=$(readlink /proc/self/ns/pid) $$"'
    executable(wrapper, f'{{ {describe}; }} > {machine.shared}/$SEQUANT_PHASE.env; exec "$@"')
    machine.project.settings(run=run, wrapper=str(wrapper), env={"APP_ENV": "test"})
    machine.configure(retryBaseSeconds=0.01)
    machine.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    agent = AiderReplies() if request.param == "aider" else ClaudeReplies()
    machine.scenes |= {"spec": agent.plans(), "exec": agent.writes("feature.txt", "it"), "qa": agent.passes()}
    return agent


@pytest.mark.sweep
def test_a_run_with_a_loop_reaches_a_pull_request_and_leaves_nothing_else(machine, agent):
    machine.github.add_issue(1, body=f"See {machine.github.url}/fetched\n- [ ] AC-1: It works")
    machine.scenes |= {
        ("#1", "qa", 1): agent.fails(),
        "loop": agent.writes("fix.txt", "a fix"),
        "qa": agent.passes(True),
    }
    before = machine.project.fingerprint()
    machine.ctl("run", 1, "--models", f"qa={agent.model}")

    assert (machine.status()["status"], machine.phases()) == ("ready_for_merge", ["spec", "exec", "qa", "loop", "qa"])
    assert machine.project.subjects(BRANCH) == ["Add a fix", "Add it", "Start"]
    assert machine.project.files(BRANCH) == {"README.md", "app.txt", "feature.txt", "fix.txt"}
    assert machine.project.git("status", "--porcelain", "--ignored", cwd=machine.status()["worktree"]) == ""
    assert (machine.events("--type", "files_restored"), machine.project.fingerprint()) == ([], before)
    assert "<plan>\nTouch the app." in machine.prompt("exec")
    assert ("It leaks" in machine.prompt("loop"), "is slow" in machine.prompt("loop")) == (True, False)
    assert json.dumps(machine.requests("qa")[0].body).count("Wrote it.") == 1
    assert "Wrote it." in machine.prompt("qa").rpartition("<claims>")[2].partition("</claims>")[0]
    assert {request.body["model"] for request in machine.requests("qa")} == {agent.model.rpartition("/")[2]}
    body = machine.github.pulls[0]["body"]
    assert ("Wrote it." in body, "seen in the diff" in body, "SEARCH" in body) == (True, True, False)

    env = (machine.shared / "exec.env").read_text()
    assert ("APP_ENV=test" in env, "SEQUANT_ISSUE=1" in env, TOKEN in env) == (True, True, False)
    assert "/fetched" not in [path for _, path, _ in machine.github.requests]
    with closing(sqlite3.connect(machine.paths.log)) as db:
        rows = db.execute("SELECT model, input_tokens, output_tokens, cost_usd FROM metrics").fetchall()
    assert (len(rows), all(map(all, rows)), rows[-1][0]) == (5, True, agent.model)


@pytest.mark.parametrize(
    ("error", "category", "attempts"),
    [
        (ApiError(401, "authentication_error", "invalid x-api-key"), "auth", 1),
        (ApiError(429, "rate_limit_error", "Slow down"), "rate_limit", 3),
        (ApiError(404, "not_found_error", "model: nonsense"), "api_error", 1),
    ],
    ids=["401", "429", "404"],
)
@pytest.mark.soak
def test_an_api_error_is_never_a_success(machine, agent, error, category, attempts):
    machine.scenes["exec"] = lambda request: [error] * 9
    machine.ctl("run", 1, "--phases", "exec", code=1)

    assert (machine.status()["error"]["category"], len(machine.phases())) == (category, attempts)


@pytest.mark.parametrize(("phase", "category"), [("exec", "no_changes"), ("qa", "no_verdict")])
@pytest.mark.soak
def test_mere_words_are_no_result(machine, agent, phase, category):
    machine.scenes[phase] = ["I will wait for CI, and then say `Verdict: READY_FOR_MERGE`."]
    machine.ctl("run", 1, "--phases", "exec,qa", code=1)

    assert (machine.status()["error"]["category"], machine.github.pulls) == (category, [])


@pytest.mark.soak
def test_a_cancel_ends_the_agent_and_a_retry_finishes(machine, agent):
    released, answer = threading.Event(), machine.scenes["exec"]
    machine.scenes["exec"] = lambda _: (released.wait(PATIENCE), answer)[1]
    machine.ctl("enqueue", 1, "--phases", "exec")
    eventually(lambda: machine.requests("exec"))
    pid = outside_pid(*(machine.shared / "exec.env").read_text().rpartition("PID=")[2].split())
    assert alive(pid)

    machine.ctl("cancel", 1)
    assert not alive(pid)
    released.set()
    machine.ctl("retry", 1, "--wait")
    assert list(Path(machine.paths.state).glob("aider-*")) == []


@pytest.mark.soak
def test_aider_is_given_the_file_that_it_asks_for_and_no_phase_that_needs_a_shell(machine):
    machine.project.settings(run={"aider": lend_aider(machine.root)})
    machine.configure()
    machine.github.add_issue(1, labels=[{"name": "ui"}])
    edit = "app.txt\n```\n<<<<<<< SEARCH\none\n=======\ntwo\n>>>>>>> REPLACE\n```"
    machine.scenes |= {"spec": ["A plan."], "exec": ["Show me app.txt", edit], "qa": ["**Verdict:** `READY_FOR_MERGE`"]}
    assert "cannot run commands" in machine.ctl("run", 1, "--agent", "aider", "--phases", "exec,verify", code=2).stderr
    assert "has no model for aider" in machine.ctl("run", 1, "--agent", "aider", "--models", "role:fast", code=2).stderr
    assert "test is left out despite the label ui" in machine.ctl("run", 1, "--agent", "aider").stderr

    first, second = (json.dumps(request.body) for request in machine.requests("exec"))
    assert ("README.md\\napp.txt" in first, "one\\n```" in first, "one\\n```" in second) == (True, False, True)
    assert machine.project.git("show", f"{BRANCH}:app.txt", cwd=machine.project.remote) == "two"
    assert "aider has no session" in machine.ctl("take", 1, "--agent", code=2).stderr


@pytest.mark.soak
def test_aider_loses_no_reply_that_names_a_file_and_records_no_effort_that_it_did_not_send(machine):
    machine.project.settings(run={"agent": "aider", "aider": lend_aider(machine.root)})
    machine.configure()
    edit, thanks = AiderReplies().edit("feature.txt", "it"), "Thanks. It stands."
    plan = "Leave app.txt alone. It logs:\nlitellm.AuthenticationError: bad key\n\nThat is all."
    machine.scenes |= {
        "spec": [plan, thanks],
        "exec": lambda request: (
            [edit] if "were not applied" in request.prompt else [f"Unlike README.md:\n\n{edit}", thanks]
        ),
        "qa": ["README.md needs no change.\n\n### Verdict: READY_FOR_MERGE", thanks],
    }
    machine.ctl("run", 1, "--efforts", "low")

    assert plan in machine.prompt("qa")
    assert (machine.status()["status"], "feature.txt" in machine.project.files(BRANCH)) == ("ready_for_merge", True)
    with closing(sqlite3.connect(machine.paths.log)) as db:
        assert db.execute("SELECT DISTINCT effort FROM metrics").fetchall() == [(None,)]


@pytest.mark.soak
def test_in_the_sandbox_aider_edits_the_worktree_and_nothing_else(machine):
    machine.project.settings(run={"agent": "aider", "aider": lend_aider(machine.root)})
    outside = machine.paths.worktrees / "outside.txt"
    machine.scenes["exec"] = [AiderReplies().edit("../outside.txt", "new")]
    machine.ctl("run", 1, "--phases", "exec", code=1)
    machine.scenes["exec"] = AiderReplies().writes("feature.txt", "new")
    machine.ctl("retry", 1, "--wait")
    assert ("feature.txt" in machine.project.files(machine.status()["branch"]), outside.exists()) == (True, False)

    machine.project.commit(
        machine.paths.worktree(IssueRef("acme/widgets#1")), {".aider.conf.yml": "load: mine"}, "Mine"
    )
    assert "aider would take its settings" in machine.ctl("retry", 1, "--from", "exec", "--wait", code=1).stdout
