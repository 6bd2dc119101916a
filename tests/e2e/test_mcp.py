"""`serve`, with the `mcp` package's own client."""

import json
from contextlib import asynccontextmanager

import pytest
import trio
from mcp import Client, StdioServerParameters

from sequantctl.demo.model import bash, report
from tests.support.machine import BIN, PATIENCE, change


@asynccontextmanager
async def connected(machine):
    """Through `env -i`, since the client would add variables of the test's own."""

    async def call(name, progress=None, fails=False, **arguments):
        result = await client.call_tool(name, arguments, progress_callback=progress)
        assert result.is_error == fails, result.content
        return json.loads(result.content[0].text)

    words = ["-i", *(f"{name}={value}" for name, value in machine.env.items()), str(BIN / "sequantctl"), "serve"]
    with trio.fail_after(PATIENCE):
        async with Client(StdioServerParameters(command="env", args=words, cwd=machine.project.checkout)) as client:
            call.client = client
            yield call


async def test_sequants_tools(machine):
    machine.github.add_issue(2, "Unclear")
    machine.scenes[("#2", "spec")] = [report(plan="", questions=["Which?" * 20_000])]
    told = []

    async def progress(count, total, message):
        told.append((count, message))

    async with connected(machine) as call:
        tools = {tool.name: tool.input_schema for tool in (await call.client.list_tools()).tools}
        assert list(tools["sequant_run"]["properties"]) == ["issues", "phases", "qualityLoop", "agent"]
        assert (await call("sequant_status", fails=True, issue=1))["error"] == "STATE_ERROR"
        assert (await call("sequant_logs", fails=True))["error"] == "LOGS_ERROR"

        result = await call("sequant_run", progress, issues=[1, 2])
        status, logs = await call("sequant_status", issue=1), await call("sequant_logs")

        assert (result["status"], result["exitCode"], result["phases"]) == ("failure", 1, "spec,exec,qa")
        assert [result["summary"][key] for key in ("total", "passed", "failed", "partial")] == [2, 1, 1, 0]
        passed, blocked = result["issues"]
        assert (passed["issueNumber"], passed["status"], passed["verdict"]) == (1, "success", "READY_FOR_MERGE")
        assert [(each["phase"], each["status"]) for each in passed["phases"]] == [
            (name, "success") for name in ("spec", "exec", "qa")
        ]
        assert "Which?" in blocked["error"]
        assert [count for count, _ in told] == list(range(1, len(told) + 1))
        assert "#1 exec started" in [message for _, message in told]
        assert "#1 exec started" in result["rawOutput"]

        assert (status["status"], status["isRunning"], status["nextAction"]) == (
            "ready_for_merge",
            False,
            "review PR #100",
        )
        assert (await call("sequant_status", issue=99))["status"] == "not_tracked"
        assert [each["runId"] for each in logs["logs"]] == ["acme/widgets#2@1", "acme/widgets#1@1"]
        assert (await call("sequant_logs", runId="acme/widgets#1@"))["logs"] == logs["logs"][1:]
        assert len(json.dumps([logs, await call("sequant_status", issue=2)])) < 20_000
        assert (await call("sequant_logs", limit=1))["count"] == 1
        assert "ready_for_merge" in (await call.client.read_resource("sequant://state")).contents[0].text

        for bad in ({"issues": []}, {"issues": [99]}, {"issues": [-1]}, {"issues": [2], "phases": "nope"}):
            assert (await call("sequant_run", fails=True, **bad))["error"] == "INVALID_INPUT"
        for name, bad in (("sequant_run", {"issues": "x"}), ("sequant_status", {}), ("sequant_logs", {"limit": 0})):
            assert (await call(name, fails=True, **bad))["error"] == "INVALID_INPUT"


@pytest.mark.soak
async def test_enqueue_prompt_and_cancel_and_a_run_that_outlasts_a_restart(machine):
    machine.scenes["exec"] = [bash("sleep 1000")]
    results = []

    async def until_it_sleeps():
        while (await call("sequant_status", issue=1))["nextAction"] != "running sleep 1000":
            await trio.sleep(0.05)

    async def run():
        results.append(await call("sequant_run", issues=[1]))

    async with connected(machine) as call:
        assert (await call("sequant_enqueue", issues=[1]))["issues"][0]["ref"] == "acme/widgets#1"
        await until_it_sleeps()
        assert (await call("sequant_cancel", issues=[1]))["issues"][0]["status"] == "cancelled"
        assert "kept for its next run" in (await call("sequant_prompt", issue=1, message="Be brief."))["message"]

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            await until_it_sleeps()
            machine.scenes["exec"] = change()
            await trio.to_thread.run_sync(machine.ctl, "service", "restart")

    assert (results[0]["status"], "Be brief." in machine.prompt("spec")) == ("success", True)
