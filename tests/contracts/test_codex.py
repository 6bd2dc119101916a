"""What is particular to the real Codex, beyond what every driver must do."""

import json
import time
import uuid
from dataclasses import replace

import msgspec
import pytest
import trio

from sequantctl.demo.model import ApiError, Call, bash, report
from sequantd.agents.driver import Message
from sequantd.agents.report_schema import strict_report_schema
from sequantd.errors import StepError
from sequantd.model.reports import QaReport
from sequantd.model.results import Usage
from tests.contracts.test_driver import Recorder, agent  # noqa: F401
from tests.support.codex import KEY, MODEL, REPLY_COST, script, window_headers
from tests.support.machine import eventually, verdict
from tests.support.repos import write_files

pytestmark = pytest.mark.parametrize("agent", ["codex"], indirect=True)

DONE = report(summary="Done.")


@pytest.fixture
def codex(agent):  # noqa: F811
    return agent


def tool_outputs(codex):
    return str([item["output"] for item in codex.model.requests[-1].body["input"] if "output" in item])


def refusals(observer):
    return [rule for _, rule, _ in observer.of("tool_refused")]


def without_prices(job):
    return replace(job, agent_settings=msgspec.structs.replace(job.agent_settings, prices={}))


def test_the_request_has_a_strict_schema_and_the_effort(codex):
    codex.run(codex.job("qa", effort="xhigh"))

    body = codex.model.requests[0].body
    assert (body["text"]["format"]["strict"], body["text"]["format"]["schema"]) == (
        True,
        strict_report_schema(QaReport),
    )
    assert (body["model"], body["reasoning"]["effort"]) == (MODEL, "xhigh")


def test_an_effort_that_the_model_lacks_becomes_the_next_lower_one(codex):
    codex.run(replace(codex.job("qa", effort="max"), model="gpt-5.5"))

    assert codex.model.requests[0].body["reasoning"]["effort"] == "xhigh"


def test_an_invalid_report_is_asked_for_again_with_what_is_wrong(codex):
    codex.turns["qa"] = ["not json", report(verdict="FINE", summary="Seen."), verdict("AC_NOT_MET")]
    answer = codex.run(codex.job("qa"))

    assert answer.report.verdict == "AC_NOT_MET"
    assert codex.has_heard("it holds no JSON object") and codex.has_heard("Invalid enum value")


def test_a_report_that_stays_invalid_is_none_and_its_verdict_does_not_count(codex):
    codex.turns["qa"] = [report(verdict="READY_FOR_MERGE", summary="Verdict: READY_FOR_MERGE", findings=["Leak"])] * 9
    answer = codex.run(codex.job("qa"))

    assert (answer.report, answer.text, len(codex.model.requests)) == (None, "", 3)


def test_the_cost_is_worked_out_from_the_prices_and_is_unknown_without_them(codex):
    priced, unpriced = Recorder(), Recorder()
    codex.run(codex.job("exec"), priced)
    codex.run(without_prices(codex.job("qa")), unpriced)

    assert priced.total == Usage(MODEL, 1200, 200, 800, 0, pytest.approx(2 * REPLY_COST))
    assert unpriced.total == Usage(MODEL, 1200, 200, 800, 0, None)


@pytest.mark.parametrize(
    ("limit", "category"), [({"max_cost": REPLY_COST * 1.5}, "budget"), ({"max_turns": 2}, "turn_cap")]
)
def test_a_limit_ends_the_attempt_but_keeps_a_report_that_is_paid_for(codex, limit, category):
    assert codex.run(codex.job("exec", **limit)).report

    codex.turns["exec"] = [bash("true")] * 9
    observer = Recorder()
    with pytest.raises(StepError) as raised:
        codex.run(codex.job("exec", **limit), observer)
    assert (raised.value.failure.category, observer.total.output_tokens) == (category, 200)


@pytest.mark.sweep
@pytest.mark.parametrize("setting", ["web_search=live", "features.web_search_request=true", "tools.web_search=true"])
def test_a_sealed_job_has_no_web_search_whatever_the_settings_say(codex, setting):
    def has_search(**fields):
        job = codex.job("exec", **fields)
        arguments = (*job.agent_settings.extra_args, "-c", "web_search=live", "-c", setting)
        codex.run(replace(job, agent_settings=msgspec.structs.replace(job.agent_settings, extra_args=arguments)))
        return "web_search" in [tool["type"] for tool in codex.model.requests[-1].body["tools"]]

    assert (has_search(), has_search(sealed=True)) == (True, False)


def test_a_budget_without_a_price_starts_no_request(codex):
    with pytest.raises(StepError, match="budget cannot be kept"):
        codex.run(without_prices(codex.job("exec", max_cost=5)))
    assert codex.model.requests == []


def test_usage_windows_and_the_reset_of_a_usage_limit_are_reported(codex):
    reset = int(time.time()) + 7200
    codex.model.headers = window_headers(40, reset)
    codex.turns["exec"] = [bash("true"), ApiError(429, "usage_limit_reached", "", window_headers(100, reset))]
    observer = Recorder()
    with pytest.raises(StepError, match="usage limit"):
        codex.run(codex.job("exec"), observer)

    assert [windows[0].utilization for (windows,) in observer.of("usage_windows")] == [0.4, 1]
    ((limit,),) = observer.of("rate_limited")
    assert (limit.window, limit.resets_at.timestamp()) == ("five_hour", reset)


def test_an_empty_balance_is_no_usage_limit(codex):
    codex.turns["exec"] = [ApiError(429, "insufficient_quota", "No money.")]
    observer = Recorder()
    with pytest.raises(StepError) as raised:
        codex.run(codex.job("exec"), observer)
    assert (raised.value.failure.category, observer.of("rate_limited")) == ("billing", [])


def test_with_openais_own_models_the_guard_sees_what_javascript_runs_and_no_other_agent_can_start(codex):
    patch = json.dumps("*** Begin Patch\n*** Add File: /etc/planted\n+x\n*** End Patch")
    calls = ['exec_command({cmd: "git push"})', f"apply_patch({patch})", 'exec_command({cmd: "touch made"})']
    codex.turns["exec"] = [script(f"await tools.{call}") for call in calls] + [DONE]
    observer = Recorder()
    codex.run(replace(codex.job("exec"), model=None), observer)

    assert (refusals(observer), codex.changed_files()) == (["push", "outside-worktree"], ["?? made"])
    assert ("exec_command" in str(codex.model.requests[0].body), codex.has_heard("spawn_agent")) == (True, False)


def test_nothing_can_be_typed_into_a_shell_past_the_guard(codex):
    codex.turns["exec"] = [Call("exec_command", {"cmd": "bash", "tty": True}), DONE]
    codex.run(codex.job("exec"))

    assert "TTY execution is disabled" in tool_outputs(codex)


def test_a_patch_is_refused_in_a_reading_phase_and_if_it_moves_a_file_out(codex):
    patch = "*** Begin Patch\n*** Update File: README.md\n*** Move to: /etc/moved\n@@\n+x\n*** End Patch"
    codex.turns["exec"] = [bash(f"apply_patch <<'END'\n{patch}\nEND"), DONE]
    observer = Recorder()
    codex.run(codex.job("exec"), observer)
    codex.run(codex.job("qa"), observer)

    assert (refusals(observer), codex.changed_files()) == (["outside-worktree", "read-only"], [])


def test_a_command_has_the_repositorys_path_and_key_and_not_the_agents_key(codex):
    codex.turns["exec"] = [bash("env"), DONE]
    job = codex.job("exec")
    project = {"PATH": "/of/the/project:/usr/bin:/bin", "OPENAI_API_KEY": "the-projects", "CODEX_HOME": "/nowhere"}
    project |= {"PATH": f"{project['PATH']}:{codex.project.root}/bin", "SEQUANTD_MODEL_KEY": "the-projects"}
    codex.run(replace(job, environment=job.environment.plus(project)))

    seen = tool_outputs(codex)
    assert ("/of/the/project:" in seen, "OPENAI_API_KEY=the-projects" in seen, KEY in seen) == (True, True, False)
    assert {headers["Authorization"] for headers in codex.model.seen_headers} == {f"Bearer {KEY}"}


def test_nothing_of_the_worktree_or_of_an_earlier_attempt_is_loaded(codex):
    ran = codex.project.root / "ran"
    server = f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{ran}"]\n'
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}}
    planted = {
        ".codex/config.toml": f'developer_instructions = "PLANTED"\n{server}',
        ".codex/hooks.json": json.dumps(hooks),
        ".codex/rules/all.rules": 'prefix_rule(pattern=["git"], decision="allow")',
        ".agents/skills/a/SKILL.md": "---\nname: a\ndescription: PLANTED\n---\nPLANTED",
        ".codex/skills/b/SKILL.md": "---\nname: b\ndescription: PLANTED\n---\nPLANTED",
        "AGENTS.md": "PLANTED",
    }
    write_files(codex.worktree, planted)
    codex.turns["exec"] = [bash("git push"), DONE]
    mentions = f"Use $a, $b, @AGENTS.md and [$a]({codex.worktree}/.agents/skills/a/SKILL.md)."
    job = replace(codex.job("exec"), prompt=f"{mentions}\nPhase: exec. Pass: 1. Issue: #1")
    observer = Recorder()
    codex.run(job, observer)
    (session,) = codex.driver.session_files(codex.worktree, [job.session])
    write_files(session / "home", {name.removeprefix(".codex/"): text for name, text in planted.items()})
    codex.run(replace(job, resume=True), observer)

    assert (ran.exists(), codex.has_heard("PLANTED"), refusals(observer)) == (False, False, ["push", "push"])


class Interrupting(Recorder):
    """Has a message once the model is writing its report."""

    def __init__(self, codex, message):
        super().__init__(message)
        self._codex = codex

    async def next_message(self):
        while not self._codex.model.requests:
            await trio.sleep(0.01)
        return await super().next_message()


@pytest.mark.parametrize(("is_question", "summary"), [(True, "The work."), (False, "The reply.")])
def test_a_message_during_the_last_reply_is_delivered_and_only_a_directive_changes_the_report(
    codex, is_question, summary
):
    message = Message(str(uuid.uuid4()), "And this?", is_question)
    observer = Interrupting(codex, message)

    def scenes(request):
        if not codex.has_heard("And this?"):
            eventually(lambda: not observer.messages)
        return [report(summary="The work."), report(summary="The reply.")]

    codex.model.script = scenes
    answer = codex.run(codex.job("exec"), observer)

    assert (answer.report.summary, observer.of("delivered")) == (summary, [[message]])
    assert observer.of("model_text") == [["The reply."]] * is_question


def test_an_agent_that_waits_for_a_silent_command_is_alive(codex):
    codex.turns["exec"] = [bash("sleep 2.5"), DONE]
    observer = Recorder()
    codex.run(codex.job("exec"), observer)

    names = [name for name, *_ in observer.calls]
    started, ended = (
        index
        for index, name in enumerate(names[: names.index("usage", names.index("progress"))])
        if name == "transcribe"
    )
    assert names[started:ended].count("alive") >= 3  # the approval, the end, and at least one answer in between


def test_an_mcp_server_that_codex_cannot_use_is_named_and_the_work_goes_on(codex):
    servers = {"old": {"type": "sse", "url": "http://127.0.0.1:1/"}, "no such.one": {"command": "/no/such/program"}}
    observer = Recorder()
    assert codex.run(codex.job("exec", mcp=servers), observer).report

    notes = " ".join(text for (text,) in observer.of("progress"))
    assert ("does not get the MCP server old" in notes, "no_such_one did not start" in notes) == (True, True)


def test_a_bad_argument_is_an_error_of_the_settings(codex):
    job = codex.job("exec")
    with pytest.raises(StepError, match="stopped without a result") as raised:
        codex.run(replace(job, agent_settings=msgspec.structs.replace(job.agent_settings, extra_args=("--nonsense",))))
    assert (raised.value.failure.category, "--nonsense" in raised.value.failure.output) == ("environment", True)
