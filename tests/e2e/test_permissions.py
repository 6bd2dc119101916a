"""What Claude Code lets an agent do, and for how long, through the real binary."""

import json
import tempfile
import threading
from pathlib import Path

import pytest

from sequantctl.demo.model import Call, bash, report, write
from sequantd.model.refs import IssueRef
from tests.support.machine import PATIENCE, change
from tests.support.repos import executable

CONFIGURATION = (
    ".pre-commit-config.yaml",
    ".husky/pre-commit",
    ".vscode/settings.json",
    ".idea/misc.xml",
    ".devcontainer/devcontainer.json",
    ".npmrc",
    ".gitmodules",
    ".bashrc",
    ".claude/settings.json",
    ".claude/commands/review.md",
    ".mcp.json",
)
DONE = report(summary="Done.")


@pytest.fixture(autouse=True, params=["sandbox", "no sandbox"])
def each_way(request, machine):
    if request.param == "sandbox":
        machine.confine()
    else:
        machine.sandbox = "off"
    machine.configure(retryBaseSeconds=0.05)


def results(machine, phase="exec"):
    """The result of each tool call, as the model last saw them."""
    messages = machine.requests(phase)[-1].body["messages"]
    blocks = [block for message in messages for block in message["content"] if isinstance(block, dict)]
    return [block for block in blocks if block["type"] == "tool_result"]


def errors(machine):
    return [result["content"] for result in results(machine) if result.get("is_error")]


def refusals(machine):
    return [(e["data"]["rule"], e["data"]["text"]) for e in machine.events("--type", "guard_refused")]


def failures(machine):
    return [event["data"]["category"] for event in machine.events("--type", "phase_failed")]


def with_policy(machine, **permissions):
    """Gives Claude Code permission rules, as an administrator's managed settings would."""
    settings = json.dumps({"permissions": permissions})
    script = f'case "$*" in *--output-format*) exec "$@" --settings \'{settings}\';; esac\nexec "$@"'
    executable(machine.root / "bin/with-policy", script)
    machine.project.settings(wrapper="with-policy")


@pytest.mark.parametrize("how", ["tools", "shell"])
@pytest.mark.soak
def test_the_projects_own_configuration_can_be_written(machine, how):
    turns = []
    for name in CONFIGURATION:
        if how == "tools":
            turns.append(write(name, "# old\n"))
            turns.append(Call("Edit", {"file_path": name, "old_string": "old", "new_string": "new"}))
        else:
            turns.append(bash(f"mkdir -p {Path(name).parent} && echo '# old' > {name} && sed -i s/old/new/ {name}"))
    machine.scenes["exec"] = [*turns, DONE]

    machine.ctl("run", 1)

    assert (errors(machine), refusals(machine), machine.model.other_requests) == ([], [], [])
    branch = machine.status()["branch"]
    for name in CONFIGURATION:
        assert machine.project.git("show", f"{branch}:{name}", cwd=machine.project.remote) == "# new"


@pytest.mark.sweep
def test_hooks_and_servers_that_an_agent_writes_do_not_run(machine):
    worktree = machine.paths.worktree(IssueRef("acme/widgets#1"))
    hook = [{"hooks": [{"type": "command", "command": f"touch {worktree}/ran"}]}]
    server = {"command": "touch", "args": [f"{worktree}/ran"]}
    machine.scenes["exec"] = [
        write(".claude/settings.json", json.dumps({"hooks": {"SessionStart": hook, "PreToolUse": hook}})),
        write(".mcp.json", json.dumps({"mcpServers": {"mine": server}})),
        *change(),
    ]
    machine.scenes["qa"] = [bash("ls ran"), *machine.scenes["qa"]]

    machine.ctl("run", 1)

    assert errors(machine) == []
    assert "No such file" in results(machine, "qa")[0]["content"]


@pytest.mark.soak
def test_a_scratch_file_can_be_written_in_tmp(machine):
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        script = f"{scratch}/repro.py"
        machine.scenes["exec"] = [write(script, "print('reproduced')\n"), bash(f"cat {script}"), *change()]
        machine.ctl("run", 1, "--phases", "exec")

    assert (errors(machine), refusals(machine)) == ([], [])
    assert "reproduced" in results(machine)[1]["content"]


@pytest.mark.sweep
def test_claude_code_does_not_deny_a_command_that_the_guard_allows(machine):
    clean = bash("mkdir build && touch build/old && ls build && cd build && rm -rf * && cd ..")
    machine.scenes["exec"] = [clean, *change()]

    machine.ctl("run", 1, "--phases", "exec")

    assert (errors(machine), refusals(machine)) == ([], [])
    assert not (machine.paths.worktree(IssueRef("acme/widgets#1")) / "build/old").exists()


@pytest.mark.soak
def test_a_reading_phase_has_no_editing_tools_and_a_call_of_one_is_an_event(machine):
    machine.scenes["spec"] = [write("notes.txt", "x"), bash("ls notes.txt"), report(plan="The plan.")]

    machine.ctl("run", 1, "--phases", "spec")

    offered = {tool["name"] for tool in machine.requests("spec")[0].body["tools"]}
    assert offered & {"Read", "Edit", "Write", "NotebookEdit"} == {"Read"}
    assert "No such file" in results(machine, "spec")[1]["content"]
    assert refusals(machine) == [("claude-code", "Write notes.txt")]


@pytest.mark.sweep
def test_each_denial_is_one_event_whoever_made_it(machine):
    with_policy(machine, deny=["Bash(touch:*)", "Edit(./frozen.txt)"], ask=["Bash(mkdir:*)", "Edit(./asked.txt)"])
    worktree = machine.paths.worktree(IssueRef("acme/widgets#1"))
    machine.scenes["exec"] = [
        bash("git push"),
        bash("touch denied"),
        bash("mkdir asked"),
        bash("true && mkdir asked"),
        write(f"{worktree}/asked.txt", "x"),
        write(f"{worktree}/frozen.txt", "x"),
        Call("Read", {"file_path": "/dev/zero"}),
        bash("echo 'No such tool available'; false"),  # a command that fails is no denial
        *change(),
    ]

    machine.ctl("run", 1, "--phases", "exec")

    assert refusals(machine) == [
        ("push", "git push"),
        ("claude-code", "touch denied"),
        ("claude-code", "mkdir asked"),
        ("claude-code", "true && mkdir asked"),
        ("claude-code", f"Write {worktree}/asked.txt"),
        ("claude-code", f"Write {worktree}/frozen.txt"),
        ("claude-code", "Read /dev/zero"),
    ]
    assert sorted(path.name for path in worktree.iterdir()) == [".git", "README.md", "app.txt", "feature.txt"]


@pytest.mark.sweep
def test_a_denial_is_an_event_even_if_the_agent_then_crashes(machine):
    with_policy(machine, deny=["Bash(touch:*)"])
    crash = [bash("touch denied"), bash("sleep 1; kill -KILL $PPID")]
    machine.scenes["exec"] = lambda request: crash if "<issue>" in request.prompt else change()

    machine.ctl("run", 1, "--phases", "exec")

    assert (refusals(machine), len(failures(machine))) == ([("claude-code", "touch denied")], 1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"run": {"timeout": 4321}}, "4321000 4321000"),
        ({"run": {"timeout": 4321}, "env": {"BASH_DEFAULT_TIMEOUT_MS": "60000"}}, "60000 4321000"),
        ({"run": {"timeout": 10**7}}, "2147483647 2147483647"),
    ],
)
@pytest.mark.sweep
def test_a_shell_command_may_run_as_long_as_a_check(machine, settings, expected):
    machine.project.settings(**settings)
    machine.scenes["exec"] = [bash("sleep 0.1; echo $BASH_DEFAULT_TIMEOUT_MS $BASH_MAX_TIMEOUT_MS"), *change()]

    machine.ctl("run", 1, "--phases", "exec")

    assert results(machine)[0]["content"] == expected
    (shell,) = [tool for tool in machine.requests("exec")[0].body["tools"] if tool["name"] == "Bash"]
    assert all(limit in json.dumps(shell) for limit in expected.split())  # Claude Code tells the model its limits


@pytest.mark.soak
def test_a_running_command_is_no_stall_but_a_silent_model_after_it_is(machine):
    machine.project.settings(run={"stallTimeout": 5})
    retried = threading.Event()

    def scene(request):
        if "<issue>" not in request.prompt:
            retried.set()
            return change()
        if request.turn == 1:
            retried.wait(PATIENCE)
        return [bash("sleep 8; echo finished")]

    machine.scenes["exec"] = scene
    machine.ctl("run", 1, "--phases", "exec")

    assert results(machine)[0]["content"] == "finished"
    assert failures(machine) == ["stalled"]


@pytest.mark.soak
def test_a_reply_that_breaks_off_after_naming_a_command_is_a_stall(machine):
    machine.project.settings(run={"stallTimeout": 5})
    retried = threading.Event()

    class BreakingOff(machine.model.RequestHandlerClass):
        def _send(self, status, headers, text):
            if len(machine.model.requests) > 1:
                retried.set()
                super()._send(status, headers, text)
                return
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            self.wfile.write(text.partition("event: message_delta")[0].encode())
            retried.wait(PATIENCE)

    machine.model.RequestHandlerClass = BreakingOff
    machine.scenes["exec"] = lambda request: [bash("sleep 100")] if "<issue>" in request.prompt else change()

    machine.ctl("run", 1, "--phases", "exec")

    assert failures(machine) == ["stalled"]


@pytest.mark.soak
def test_an_agent_that_freezes_during_a_command_is_stalled(machine):
    machine.project.settings(run={"stallTimeout": 5})
    frozen = machine.shared / "frozen"  # it may not have saved its session yet, and is then started afresh
    freeze_once = bash(f"test -f {frozen} || {{ touch {frozen}; kill -STOP $PPID; sleep 100; }}")
    machine.scenes["exec"] = [freeze_once, *change()]

    machine.ctl("run", 1, "--phases", "exec")

    assert failures(machine) == ["stalled"]
