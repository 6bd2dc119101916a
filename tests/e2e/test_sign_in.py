"""Whole runs under an employer's settings, through a cloud, and on an account that is refused."""

import json
import sys

import pytest

from sequantctl.demo.model import Call, bash, write
from tests.contracts.test_driver import MCP_SERVER
from tests.e2e.test_doctor import examined
from tests.support.accounts import LAPSED_PLAN, SPEND_LIMIT, Gate, claude_settings, employ
from tests.support.login import only_loopback
from tests.support.machine import change, eventually
from tests.support.repos import executable, write_files

KEY = "made-up-key-1"


@pytest.fixture(autouse=True)
def offline():
    """Being automatic, it comes before the fixtures that start servers."""
    with only_loopback():
        yield


def test_an_employers_servers_rules_and_login_method_are_obeyed(machine):
    gate = Gate(machine.model, KEY)
    del machine.env["ANTHROPIC_API_KEY"]
    write_files(machine.root / "home", {".claude.json": json.dumps({"primaryApiKey": KEY})})
    server = {"command": sys.executable, "args": [str(MCP_SERVER)], "env": {"API_KEY": "corporate"}}
    write_files(machine.project.checkout, {".mcp.json": json.dumps({"mcpServers": {"mine": server}})})
    machine.confine(sandbox={"read": [str(MCP_SERVER)]})
    policy = {
        "forceLoginMethod": "console",
        "allowManagedPermissionRulesOnly": True,
        "allowManagedHooksOnly": True,
        "permissions": {"deny": ["Edit(forbidden.txt)"]},
    }
    employ(machine, {"managed-settings.json": policy, "managed-mcp.json": {"mcpServers": {"corp": server}}})
    calls = [Call("mcp__corp__key", {}), write("forbidden.txt", "x"), bash("git push"), bash("echo x > shell.txt")]
    machine.scenes["exec"] = [*calls, *change()]
    machine.start()

    assert "it does not get mine" in examined(machine, 0)["agent"]
    machine.ctl("run", 1, "--phases", "exec")

    changed = machine.project.git("diff", "--name-only", "main", machine.status()["branch"])
    refused = [event["data"]["rule"] for event in machine.events("--type", "guard_refused")]
    assert (changed.split(), len(refused), refused[0]) == (["feature.txt", "shell.txt"], 2, "claude-code")
    seen = json.dumps(machine.requests("exec")[-1].body)
    assert ("The key is corporate" in seen, "mcp__mine" in seen, set(gate.keys)) == (True, False, {KEY})


@pytest.mark.soak
def test_an_employers_gateway_and_helper_work_and_the_guard_outlasts_their_ban_on_hooks(machine):
    gate = Gate(machine.model, KEY)
    del machine.env["ANTHROPIC_API_KEY"]
    executable(machine.root / "home/corp/key", f"echo {KEY}")
    gateway = {"env": {"ANTHROPIC_BASE_URL": machine.env.pop("ANTHROPIC_BASE_URL")}}
    policy = {"apiKeyHelper": "~/corp/key", "disableAllHooks": True}
    employ(machine, {"managed-settings.json": policy, "managed-settings.d/10-gateway.json": gateway})
    machine.scenes["exec"] = [bash("git push"), *change()]
    machine.start()

    assert "the managed settings' apiKeyHelper" in examined(machine, 0)["agent"]
    machine.ctl("run", 1, "--phases", "exec")

    (refused,) = machine.events("--type", "guard_refused")
    assert (set(gate.keys), refused["data"]["rule"] != "claude-code") == ({KEY}, True)


@pytest.mark.soak
def test_a_sign_in_that_the_employer_forbids_fails_doctor_and_holds_the_queue(machine):
    employ(machine, {"managed-settings.json": {"forceLoginMethod": "claudeai"}})
    machine.start()

    assert "do not allow this sign-in" in examined(machine, 1)["agent"]
    machine.ctl("run", 1, code=1)

    assert (machine.status()["error"]["category"], len(machine.events("--type", "queue_held"))) == ("auth", 1)


@pytest.mark.soak
def test_a_clouds_credentials_reach_the_agent_and_nothing_else(machine):
    # Claude Code is told to skip Google's sign-in, so it looks for no credentials.
    key = machine.root / "keys/vertex.json"
    write_files(key.parent, {key.name: '{"client_secret": "made-up-secret-1"}', "public.txt": "shown"})
    vertex = {
        "CLAUDE_CODE_USE_VERTEX": "1",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
        "ANTHROPIC_VERTEX_BASE_URL": machine.env.pop("ANTHROPIC_BASE_URL"),
        "ANTHROPIC_VERTEX_PROJECT_ID": "acme",
    }
    claude_settings(machine.root, env=vertex)
    del machine.env["ANTHROPIC_API_KEY"]
    machine.env |= {"CLOUD_ML_REGION": "global", "GOOGLE_APPLICATION_CREDENTIALS": str(key)}
    machine.project.push({"look.sh": f"env; cat {key.parent}/*; true"})
    look = f"sh look.sh >> {machine.shared}/$SEQUANT_PHASE"
    executable(machine.project.checkout / ".git/hooks/pre-commit", look)
    sandbox = {"read": [str(key.parent)], "services": True}
    machine.confine(sandbox=sandbox, setup=[look], checks=[look], services={"up": look})
    machine.scenes["exec"] = [bash("sh look.sh"), *change()]

    assert "Google Vertex AI" in machine.ctl("run", 1, "--phases", "exec").stderr

    words = ("made-up-secret-1", "CLOUD_ML_REGION", "VERTEX", "GOOGLE_", "shown")
    by_agent = json.dumps(machine.requests("exec")[-1].body)
    assert all(word in by_agent for word in words)
    for purpose in ("setup", "checks", "hooks", "service"):
        assert [word for word in words if word in (machine.shared / purpose).read_text()] == ["shown"], purpose
    transcripts = "".join(path.read_text() for path in machine.paths.state.glob("outputs/*/*transcript.log"))
    assert '"client_secret": "***"' in transcripts


@pytest.mark.soak
@pytest.mark.parametrize("refusal", [SPEND_LIMIT, LAPSED_PLAN], ids=["spend limit", "lapsed plan"])
def test_a_refused_account_holds_the_queue_until_it_is_resumed(machine, refusal):
    gate = Gate(machine.model)
    gate.refusal = refusal
    del machine.env["ANTHROPIC_API_KEY"]
    machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
    machine.configure(concurrency=1)
    machine.github.add_issue(2)

    machine.ctl("enqueue", 1, 2, "--phases", "spec")
    eventually(lambda: machine.events("--type", "queue_held"))
    assert (machine.status(1)["status"], machine.phases(2)) == ("blocked", [])

    gate.valid.add(KEY)
    machine.ctl("resume")
    machine.ctl("wait", 1, 2)


@pytest.mark.soak
@pytest.mark.usefixtures("with_and_without_sandbox")
def test_clean_leaves_nothing_of_a_merged_issues_sessions(machine):
    config = machine.root / "home/.claude"
    machine.configure(pollSeconds=1)
    machine.ctl("run", 1)
    sessions = {request.session for request in machine.model.requests}
    machine.github.merge(1)
    eventually(lambda: (issue := machine.status())["status"] == "merged" and not issue["worktree"])

    assert "freed       sessions      ~/.claude/projects/" in machine.ctl("clean").stdout
    assert list(config.glob("projects/*")) == []
    assert [path for path in config.rglob("*") if any(session in path.name for session in sessions)] == []
