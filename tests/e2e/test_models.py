"""Models, effort and MCP servers, on the wire."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from sequantctl.demo.model import ApiError, Call, report
from tests.support.machine import change, finding, verdict
from tests.support.repos import write_files

SERVER = Path(__file__).parents[1] / "support/mcp_server.py"


@pytest.fixture(autouse=True)
def configured(machine):
    machine.confine(sandbox={"read": [str(SERVER.parent)]})


def sent(machine):
    """Each phase's model family and effort, by pass."""
    return {
        (each.phase, each.iteration): (each.body["model"].split("-")[1], each.body["output_config"]["effort"])
        for each in machine.model.requests
    }


def metrics(machine, columns):
    with closing(sqlite3.connect(machine.paths.log)) as db:
        return db.execute(f"SELECT {columns} FROM metrics ORDER BY started").fetchall()


@pytest.mark.soak
def test_flags_beat_settings_roles_resolve_and_escalation_is_one_step(machine):
    machine.env["CLAUDE_CODE_EFFORT_LEVEL"] = "max"
    phases = {"spec": {"model": "opus"}, "qa": {"model": "role:judge", "effort": "low"}, "loop": {"effort": "medium"}}
    roles = {"judge": {"claude-code": "opus", "aider": "another"}}
    machine.project.settings(run={"phases": phases, "modelRoles": roles})
    machine.scenes |= {("#1", "qa", n): [verdict("AC_NOT_MET", findings=[finding("It leaks")])] for n in (1, 2)}
    machine.scenes |= {("#1", "loop", n): change(f"fix{n}.txt") for n in (2, 3)}
    models = "spec=role:fast, exec=sonnet,loop=sonnet"
    machine.ctl("run", 1, "--models", models, "--efforts", "spec=low,exec=HIGH", "--escalate-effort")

    assert sent(machine) == {
        ("spec", 1): ("sonnet", "low"),
        ("exec", 1): ("sonnet", "high"),
        ("qa", 1): ("opus", "low"),
        **{("loop", n): ("sonnet", "medium") for n in (2, 3)},
        **{("qa", n): ("opus", "medium") for n in (2, 3)},
    }
    rows = metrics(machine, "phase, requested_model, model, effort, escalated_from")
    assert rows[-1] == ("qa", "role:judge", machine.requests("qa")[0].body["model"], "medium", "low")
    assert [row[4] for row in rows] == [None, None, None, None, "low", None, "low"]


def mcp_tools(request):
    return {tool["name"] for tool in request.body["tools"] if tool["name"].startswith("mcp__")}


def server(**env):
    return {"command": sys.executable, "args": [str(SERVER)], "env": env}


def test_the_checkouts_servers_and_only_the_allowed_ones_of_the_desktop_reach_the_agent(machine):
    machine.project.push({".mcp.json": json.dumps({"mcpServers": {"of-the-worktree": server()}})})
    write_files(
        machine.project.checkout, {".mcp.json": json.dumps({"mcpServers": {"mine": server(API_KEY="key-0123456789")}})}
    )
    desktop = {"mcpServers": {"allowed": server(), "private": server()}}
    write_files(machine.root, {"home/.config/Claude/claude_desktop_config.json": json.dumps(desktop)})
    machine.project.settings(run={"mcpAllowlist": ["allowed", "absent"]})
    machine.scenes["spec"] = [Call("mcp__mine__key", {}), report(plan="It said key-0123456789.")]
    assert "names absent" in machine.ctl("run", 1, "--phases", "spec").stderr

    first, second = machine.requests("spec")
    assert mcp_tools(first) == {"mcp__mine__key", "mcp__allowed__key"}
    assert "The key is key-0123456789" in json.dumps(second.body["messages"])
    assert not [word for word in ("key-0123", SERVER.name) if word in str(machine.events())]
    assert list(machine.paths.state.glob("agents/*")) == []

    machine.ctl("run", 1, "--phases", "exec", "--no-mcp")
    assert mcp_tools(machine.requests("exec")[0]) == set()


@pytest.mark.soak
def test_a_server_that_keeps_the_agent_from_starting_is_dropped_once_for_the_run(machine):
    write_files(machine.project.checkout, {".mcp.json": json.dumps({"mcpServers": {"broken": server()}})})
    refused = [ApiError(400, "invalid_request_error", "tools.5.input_schema is not valid")]
    machine.scenes["spec"] = lambda request: refused if mcp_tools(request) else [report(plan="The plan.")]
    machine.ctl("run", 1)

    started = [(e["data"]["phase"], e["data"]["mcp"]) for e in machine.events("--type", "phase_started")]
    assert started == [("spec", ["broken"]), ("spec", []), ("exec", []), ("qa", [])]
    assert len(machine.events("--type", "mcp_dropped")) == 1
