"""The floor: the same sessions through the SDK alone, and the git commands that no design could avoid.

It runs in the user's checkout, and prints its seconds, and its own milliseconds of CPU for each issue.
"""

import os
import sys
import time
from pathlib import Path

import claude_agent_sdk as sdk
import trio

from sequantd.agents.claude.launch import FIXED_VARIABLES
from sequantd.agents.report_schema import report_schema
from sequantd.model.phases import named

os.environ["CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"] = "1"
slots, repository = trio.Semaphore(3), trio.Lock()


async def git(*args, cwd="."):
    await trio.run_process(["git", *args], cwd=cwd, capture_stdout=True, capture_stderr=True)


async def session(phase, number, worktree):
    options = sdk.ClaudeAgentOptions(
        cwd=worktree,
        env=FIXED_VARIABLES,
        system_prompt={"type": "preset", "preset": "claude_code"},
        tools=list(named(phase).tools),
        allowed_tools=list(named(phase).tools),
        permission_mode="dontAsk",
        setting_sources=[],
        output_format={"type": "json_schema", "schema": report_schema(named(phase).report)},
    )
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query(f"Phase: {phase}. Pass: 1. Issue: #{number}")
        messages = [message async for message in client.receive_response()]
    assert messages[-1].structured_output


async def issue(number):
    worktree, branch = Path(f"../bare-{number}").resolve(), f"bare/{number}"
    async with slots:
        async with repository:
            await git("fetch", "origin", "main")
            await git("worktree", "add", "--no-track", "-b", branch, worktree, "origin/main")
        await session("spec", number, worktree)
        await session("exec", number, worktree)
        await git("add", "-A", cwd=worktree)
        await git("commit", "-m", "Add the feature", cwd=worktree)
        await session("qa", number, worktree)
        async with repository:
            await git("fetch", "origin", "main")
        await git("push", "origin", branch, cwd=worktree)


async def main():
    await issue(0)  # to warm up
    started, cpu = time.perf_counter(), time.process_time()
    async with trio.open_nursery() as nursery:
        for number in range(1, int(sys.argv[1]) + 1):
            nursery.start_soon(issue, number)
    print(time.perf_counter() - started, 1000 * (time.process_time() - cpu) / int(sys.argv[1]))


if __name__ == "__main__":
    trio.run(main)
