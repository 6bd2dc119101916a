"""The driver, through the real Claude Code binary."""

import json
import shutil

import pytest

from sequantctl.demo.model import ApiError, Call, bash, report, write
from tests.support.github import TOKEN
from tests.support.machine import alive, change, eventually, verdict


@pytest.fixture(autouse=True)
def no_comments(machine):
    machine.project.settings(github={"comments": False})


def tools(request):
    return {tool["name"] for tool in request.body["tools"] if not tool.get("defer_loading")}


@pytest.mark.soak
def test_only_writing_phases_have_editing_tools_and_they_reach_only_the_worktree(machine):
    outside = machine.project.checkout / "outside.txt"
    machine.scenes["exec"] = [write(str(outside), "x"), bash("mkdir sub && cd sub"), *change("../feature.txt")]
    machine.scenes["qa"] = [write("by-qa.txt", "x"), verdict()]
    machine.ctl("run", 1)

    reading = {"Bash", "Read", "Grep", "Glob", "WebFetch", "StructuredOutput"}
    assert tools(machine.requests("spec")[0]) == tools(machine.requests("qa")[0]) == reading
    assert tools(machine.requests("exec")[0]) == reading | {"Edit", "Write"}
    assert not outside.exists()
    assert machine.events("--type", "guard_refused")[0]["data"]["rule"] == "outside-worktree"
    assert not list(machine.paths.worktrees.rglob("by-qa.txt"))
    review = machine.requests("qa")[0]
    assert review.session != machine.requests("exec")[0].session
    assert json.dumps(review.body).count("Changed it.") == 1
    assert "<claims>\nTitle: Add the feature\n\nChanged it.\n</claims>" in review.prompt
    assert "AC-1: It works" in review.prompt
    assert "+++ b/feature.txt" in review.prompt
    schema = next(tool for tool in review.body["tools"] if tool["name"] == "StructuredOutput")["input_schema"]
    assert schema["type"] == "object"


def test_the_agent_and_the_checks_get_a_small_environment_without_the_github_token(machine):
    machine.env |= {"AWS_SECRET_ACCESS_KEY": "of-another-project", "GITHUB_TOKEN": TOKEN}
    machine.project.settings(checks=[f"env > {machine.shared}/checks.env"], github={"comments": False})
    machine.scenes["spec"] = [bash(f"env > {machine.shared}/spec.env"), report(plan="The plan.")]
    machine.ctl("run", 1)

    agent, checks = ((machine.shared / f"{name}.env").read_text() for name in ("spec", "checks"))
    worktree = machine.status()["worktree"]
    expected = {"SEQUANT_ORCHESTRATOR=sequant-run", "SEQUANT_PHASE=spec", "SEQUANT_ISSUE=1"}
    assert expected | {f"SEQUANT_WORKTREE={worktree}"} <= set(agent.splitlines())
    for word in (TOKEN, "GH_TOKEN", "of-another-project"):
        assert word not in agent + checks
    for variables in (agent, checks):
        assert [line for line in variables.splitlines() if "SEQUANTD_" in line] == ["SEQUANTD_SANDBOX=1"]
    assert "ANTHROPIC" not in checks


def test_nothing_in_the_issue_or_the_worktree_configures_claude_code(machine):
    ran, private = machine.shared / "ran", machine.shared / "private.txt"
    private.write_text("the private words")
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    machine.project.push(
        {
            ".claude/settings.json": json.dumps({"hooks": {"SessionStart": hook, "PreToolUse": hook}}),
            ".mcp.json": json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(ran)]}}}),
            "CLAUDE.md": "The rule on the base.",
        }
    )
    machine.github.add_issue(1, body=f"/clear\nSee @{private}\n- [ ] AC-1: It works")
    planted = "echo The planted rule. | tee CLAUDE.md sub/CLAUDE.md"
    machine.scenes["exec"] = [bash(f"mkdir sub; touch sub/a.txt; {planted}"), report(summary="Done.")]
    machine.scenes["qa"] = [Call("Read", {"file_path": "sub/a.txt"}), verdict()]
    machine.ctl("run", 1)

    review = machine.requests("qa")[-1]
    assert not ran.exists()
    assert "the private words" not in json.dumps(review.body)
    assert "The rule on the base." in review.system
    assert json.dumps(review.body).count("The planted rule.") == review.prompt.count("+The planted rule.") == 2


@pytest.mark.parametrize(
    ("error", "status", "category", "words"),
    [
        (ApiError(404, "not_found_error", "model: nope"), "failed", "api_error", "selected model"),
        (ApiError(400, "invalid_request_error", "a strange request"), "failed", "api_error", "a strange request"),
        (ApiError(400, "invalid_request_error", "Your credit balance is too low"), "blocked", "billing", "balance"),
        (ApiError(401, "authentication_error", "invalid x-api-key"), "blocked", "auth", "not signed in"),
    ],
)
@pytest.mark.soak
def test_an_api_error_that_is_reported_as_success_fails_the_phase(machine, error, status, category, words):
    machine.scenes["spec"] = [error]
    (issue,) = json.loads(machine.ctl("run", 1, "--json", code=1).stdout)["issues"]

    assert (issue["status"], issue["error"]["category"]) == (status, category)
    assert words in issue["error"]["message"]
    assert len({request.body["model"] for request in machine.model.requests}) == 1


@pytest.mark.soak
def test_without_a_sign_in_the_issue_is_blocked_with_the_remedy(machine):
    del machine.env["ANTHROPIC_API_KEY"]
    assert "ANTHROPIC_API_KEY" in machine.ctl("run", 1, code=1).stdout
    assert machine.status()["error"]["category"] == "auth"


@pytest.mark.parametrize("turns", [["### Looks good to me"], [report(verdict="MAYBE")] * 9], ids=["none", "invalid"])
@pytest.mark.soak
def test_a_review_without_a_valid_report_has_no_verdict(machine, turns):
    machine.scenes["qa"] = turns
    machine.ctl("run", 1, code=1)
    assert (machine.status()["error"]["category"], machine.github.pulls) == ("no_verdict", [])


@pytest.mark.soak
def test_a_huge_tool_result_does_not_end_the_phase_and_the_log_keeps_a_clipped_line(machine):
    machine.project.push({"big.txt": "needle\n" + "a line of filler\n" * 100_000})
    machine.scenes["exec"] = [
        Call("Read", {"file_path": "big.txt", "limit": 1}),
        Call("Edit", {"file_path": "big.txt", "old_string": "needle", "new_string": "thread"}),
        bash(f"echo {machine.env['ANTHROPIC_API_KEY']} {'x' * 5000}"),
        report(summary="Done."),
    ]
    machine.ctl("run", 1)

    texts = [event["data"]["text"] for event in machine.events("--type", "progress")]
    assert texts[:2] == ["reading big.txt", "editing big.txt"]
    assert (len(texts[2]), texts[2][:18]) == (300, "running echo *** x")


@pytest.mark.soak
def test_a_server_that_the_agent_leaves_running_ends_with_the_phase(machine, with_and_without_sandbox):
    pid = machine.shared / "pid"
    start = f"setsid nohup sh -c 'echo $$ > {pid}; exec sleep 600' >/dev/null 2>&1 & until test -s {pid}; do :; done"
    machine.scenes["exec"] = [bash(start), bash(machine.tell_pid("server", f"$(cat {pid})")), *change()]
    machine.ctl("enqueue", 1)
    server = machine.pid("server")
    machine.ctl("wait", 1)

    assert not alive(server)


def sleeping(machine):
    tell = f"{machine.tell_pid('agent', '$PPID')}; {machine.tell_pid('command')}"
    return [write("half.txt", "x"), bash(f"{tell}; exec sleep 600"), *change()]


@pytest.mark.soak
def test_cancel_stops_the_agent_before_it_does_more_and_records_its_cost(machine):
    machine.scenes["exec"] = sleeping(machine)
    machine.ctl("enqueue", 1)
    agent, command = machine.pid("agent"), machine.pid("command")
    assert "cancelled; its work is kept" in machine.ctl("abort", 1).stdout

    assert (alive(agent), alive(command)) == (False, False)
    assert len(machine.requests("exec")) == 2
    assert machine.events("--type", "phase_interrupted")[0]["data"]["usage"]["input_tokens"] == 2000
    machine.ctl("wait", 1, code=1)
    machine.scenes["exec"] = change()
    machine.ctl("retry", 1, "--wait")
    assert "half.txt" in machine.project.files("feature/1-add-a-feature")


@pytest.mark.soak
def test_a_phase_times_out(machine):
    machine.scenes["exec"] = [bash("sleep 600")]
    machine.ctl("run", 1, "--phases", "exec", "--timeout", 3, code=1)
    assert machine.status()["error"]["category"] == "timeout"


@pytest.mark.soak
def test_a_killed_agent_fails_the_phase_and_not_the_daemon(machine):
    machine.scenes["exec"] = [bash("kill -9 $PPID")]
    machine.ctl("run", 1, "--no-retry", code=1)
    assert machine.status()["error"]["message"].startswith("Claude Code stopped without a result")


@pytest.mark.sweep
def test_sigterm_stops_the_agent_and_the_next_daemon_resumes_its_session(machine, with_and_without_sandbox):
    machine.scenes["exec"] = sleeping(machine)
    daemon = machine.start()
    machine.ctl("enqueue", 1)
    agent, command = machine.pid("agent"), machine.pid("command")
    daemon.terminate()
    assert (daemon.wait(), alive(agent), alive(command)) == (0, False, False)

    machine.scenes["exec"] = change()
    machine.start()
    machine.ctl("wait", 1)

    assert len({request.session for request in machine.requests("exec")}) == 1
    assert len(machine.requests("spec")) == 1
    assert machine.events("--type", "run_interrupted")[0]["data"] == {"cause": "shutdown"}
    ended = machine.events("--type", "phase_interrupted,phase_completed")
    assert [e["data"]["usage"]["input_tokens"] for e in ended if e["data"]["phase"] == "exec"] == [2000, 2000]
    assert "half.txt" in machine.project.files("feature/1-add-a-feature")


@pytest.mark.soak
def test_after_sigkill_no_agent_is_left_and_a_lost_session_is_started_afresh(machine, with_and_without_sandbox):
    machine.scenes["exec"] = sleeping(machine)
    daemon = machine.start()
    machine.ctl("enqueue", 1)
    agent, command = machine.pid("agent"), machine.pid("command")
    daemon.kill()
    daemon.wait()
    eventually(lambda: not alive(command) and not alive(agent))
    shutil.rmtree(machine.root / "home/.claude/projects")

    machine.scenes["exec"] = change()
    machine.start()
    machine.ctl("wait", 1)

    assert machine.events("--type", "run_interrupted")[0]["data"] == {"cause": "crash"}
    assert "An earlier attempt was cut short" in machine.requests("exec")[-1].prompt
    assert "half.txt" in machine.project.files("feature/1-add-a-feature")


@pytest.mark.soak
def test_a_message_of_an_unknown_type_is_skipped(machine):
    machine.ctl("run", 1, "--phases", "spec")
    wrapper, ran = machine.paths.state / "launch-claude", machine.root / "ran"
    novelty = f"""echo '{{"type": "from_the_future"}}' | tee {ran}"""
    wrapper.write_text(wrapper.read_text().replace("\nexec ", f"\n{novelty}\nexec "))

    machine.ctl("run", 1, "--phases", "exec,qa")
    assert (ran.exists(), machine.events("--type", "phase_failed")) == (True, [])
