"""The ACP driver with an agent that follows a script. tests/contracts/test_driver.py has the real ones."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from sequantd.agents.acp import conversation, listener
from sequantd.agents.acp.driver import OtherAcpDriver
from sequantd.agents.acp.failures import model_error
from sequantd.agents.json_rpc import RpcError
from sequantd.errors import StepError, TransientError, UserError
from sequantd.model.options import AgentSettings, Options
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import Sandbox
from tests.contracts.test_driver import Recorder, Subject
from tests.support.tools import require_sandbox

AGENT = Path(__file__).parents[1] / "support/acp_agent.py"
KEY = "made-up-key-91c4"
END = {"result": {"stopReason": "end_turn"}}
OPTIONS = [{"optionId": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]


def update(kind, /, **fields):
    return {"method": "session/update", "params": {"update": {"sessionUpdate": kind, **fields}}}


def says(text):
    return update("agent_message_chunk", content={"type": "text", "text": text})


def asks(kind, options=OPTIONS, **call):
    params = {"toolCall": {"toolCallId": "1", "kind": kind, **call}, "options": options}
    return {"id": "ask", "method": "session/request_permission", "params": params}


REPORT = [says('{"summary": "Done.", '), says('"commit_subject": "Do it"}'), END]


class Fake(Subject):
    def __init__(self, root, environ):
        require_sandbox()
        self.root = root
        self.worktree = root / "worktree"
        self.worktree.mkdir()
        self.sandbox = Sandbox(shutil.which("bwrap"), self.worktree, root / "caches")
        self.secrets = []
        own = {"FAKE_API_KEY": KEY, "OTHER_API_KEY": "of-another-agent-1", "GH_TOKEN": "the-daemons-own-1"}
        self.driver = OtherAcpDriver(environ | own, root / "state", self.secrets.append)
        arguments = ("-IS", str(AGENT), str(root / "script.json"), "received")
        read = (str(AGENT), str(root / "script.json"))
        self.use(AgentSettings(sys.executable, extra_args=arguments, read=read, pass_env=("FAKE_*", "GH_*")))
        self.observer = Recorder()

    def use(self, settings):
        self.options = msgspec.structs.replace(Options(agent="acp"), acp=settings)

    def script(self, *turns, **methods):
        script = {
            "initialize": [[{"result": {"protocolVersion": 1}}]],
            "session/new": [[{"result": {"sessionId": "its-own"}}]],
            "session/prompt": turns,
        }
        script |= {name.replace("__", "/"): [steps] for name, steps in methods.items()}
        (self.root / "script.json").write_text(json.dumps(script))

    def play(self, *turns, phase="exec", job=None, **methods):
        self.script(*turns, **methods)
        return self.run(replace(self.job(phase), **job or {}), self.observer)

    def received(self, method):
        messages = map(json.loads, (self.worktree / "received").read_text().splitlines())
        return [each.get("params") or each.get("result") or each for each in messages if each.get("method") == method]

    @property
    def prompts(self):
        return [params["prompt"][0]["text"] for params in self.received("session/prompt")]


@pytest.fixture
def fake(tmp_path, environ):
    return Fake(tmp_path, environ)


@pytest.mark.parametrize(
    ("request_", "phase", "rule"),
    [
        (asks("execute", rawInput={"command": "git push"}), "exec", "push"),
        (asks("execute", rawInput={"command": ["sh", "-c", "git push"]}), "exec", "push"),
        (asks("execute", title="sudo ls"), "exec", "sudo"),
        (asks("execute", rawInput={"command": "touch x", "workdir": "/usr"}), "exec", "outside-worktree"),
        (asks("edit", content=[{"type": "diff", "path": "/usr/x"}]), "exec", "outside-worktree"),
        (asks("move", locations=[{"path": "a"}, {"path": "/usr/x"}]), "exec", "outside-worktree"),
        (asks("delete", title="Remove it"), "qa", "read-only"),
        (asks("read", rawInput={"path": "~/.ssh/id_rsa"}), "exec", "secret-file"),
        (asks("read", rawInput={"path": "a\0b"}), "exec", "fault"),
        (asks("execute", options=OPTIONS[:1], title="ls"), "exec", "fault"),
    ],
)
def test_a_refused_call_ends_the_turn_and_the_next_prompt_says_why(fake, request_, phase, rule):
    fake.play([request_, {"result": {"stopReason": "cancelled"}}], REPORT, phase=phase)

    assert [refused for _, refused, _ in fake.observer.of("tool_refused")] == [rule]
    assert (fake.received(None), len(fake.received("session/cancel"))) == ([{"outcome": {"outcome": "cancelled"}}], 1)
    assert "sequantd refused `" in fake.prompts[1]


def test_a_call_is_allowed_only_once_and_the_daemon_does_nothing_for_the_agent(fake):
    reads = {"id": 7, "method": "fs/read_text_file", "params": {"path": "/etc/hostname"}}
    answer = fake.play([says("First I look."), asks("execute", title="ls"), reads, update("novel"), *REPORT])

    allowed, unknown = fake.received(None)
    assert (allowed["outcome"]["optionId"], unknown["error"]["code"]) == ("allow_once", -32601)
    assert (answer.report.summary, answer.text) == ("Done.", "First I look.")
    assert fake.observer.of("progress") == [["running ls"]]
    assert (fake.observer.total.cost_usd, list((fake.root / "state/sessions/acp").iterdir())) == (None, [])


def test_refusals_have_a_bound(fake):
    with pytest.raises(StepError, match="guard has refused"):
        fake.play([asks("execute", title="git push"), END])

    assert len(fake.prompts) == conversation.MAX_REFUSED_TURNS + 1


def test_reminders_have_a_bound(fake):
    answer = fake.play([says("All is well."), END])

    assert (answer.report, len(fake.prompts), "not a valid report" in fake.prompts[-1]) == (None, 3, True)


def test_a_prompt_is_never_taken_for_a_command(fake):
    fake.play(REPORT, job={"prompt": "/init"})

    assert fake.prompts[0].startswith("Your task:\n\n/init")


@pytest.mark.parametrize(("cost", "expected"), [((0.5, "USD"), 0.5), ((0, "USD"), None), ((0.5, "EUR"), None)])
def test_only_a_cost_in_dollars_is_known(fake, cost, expected):
    fake.play([update("usage_update", cost={"amount": cost[0], "currency": cost[1]}), *REPORT])

    assert fake.observer.total.cost_usd == expected


@pytest.mark.parametrize(("timeout", "is_alive"), [(60, True), (0.01, False)])
def test_waiting_for_a_command_counts_as_life_until_its_time_is_up(fake, monkeypatch, timeout, is_alive):
    monkeypatch.setattr(listener, "PING_SECONDS", 0.02)
    running = update("tool_call", toolCallId="1", kind="execute", status="in_progress", title="make")
    fake.play([running, {"sleep": 0.6}, *REPORT], job={"command_timeout": timeout})

    assert (len(fake.observer.of("alive")) > 8) == is_alive


@pytest.mark.parametrize(
    ("script", "category"),
    [
        ({"initialize": [{"result": {"protocolVersion": 2}}]}, "environment"),
        ({"initialize": [{"result": ["no object"]}]}, "environment"),
        ({"initialize": [{"error": "no object"}]}, "environment"),
        ({"initialize": [{"exit": "Segmentation fault"}]}, "unknown"),
        ({"session__new": [{"result": {}}]}, "environment"),
        ({"session__new": [{"error": {"code": -32000, "message": "Sign in first"}}]}, "auth"),
        ({"session__prompt": [{"method": "session/update", "params": [1]}]}, "environment"),
        ({"session__prompt": [update("agent_message_chunk", content="text")]}, "environment"),
        ({"session__prompt": [update("tool_call", toolCallId=None)]}, "environment"),
        ({"session__prompt": [asks("execute", options=None)]}, "environment"),
        ({"session__prompt": [{"error": {"code": [], "message": None, "data": [1]}}]}, "api_error"),
        ({"session__prompt": [{"result": None}]}, "environment"),
        ({"session__prompt": [{"result": {"stopReason": "max_tokens"}}]}, "context_overflow"),
        ({"session__prompt": [{"result": {"stopReason": "max_turn_requests"}}]}, "turn_cap"),
        ({"session__prompt": [{"result": {"stopReason": "refusal"}}]}, "api_error"),
    ],
)
def test_whatever_goes_wrong_is_a_step_error(fake, script, category):
    with pytest.raises(StepError) as raised:
        fake.play(**script)

    assert raised.value.failure.category == category


def test_the_model_and_the_effort_are_set_where_the_agent_offers_them(fake):
    efforts = {"id": "depth", "category": "thought_level", "options": [{"group": "all", "options": [{"value": "low"}]}]}
    state = [{"result": {"sessionId": "s", "configOptions": [{"id": "llm", "category": "model"}, efforts]}}]
    for effort in ("low", "max"):
        fake.play(REPORT, job={"model": "big", "effort": effort}, session__new=state, session__set_config_option=state)

    assert [each["value"] for each in fake.received("session/set_config_option")] == ["big", "low", "big"]
    assert len(fake.observer.of("ignores_effort")) == 1


def test_a_model_is_set_in_the_older_way_or_else_refused(fake):
    state = [{"result": {"sessionId": "s", "models": {}}}]
    fake.play(REPORT, job={"model": "big"}, session__new=state, session__set_model=[{"result": {}}])
    assert fake.received("session/set_model") == [{"sessionId": "s", "modelId": "big"}]

    with pytest.raises(StepError, match="no way to choose the model big"):
        fake.play(REPORT, job={"model": "big"})


def test_an_mcp_server_whose_transport_the_agent_lacks_is_left_out_with_a_note(fake):
    fake.play(REPORT, job={"mcp": {"local": {"command": "serve"}, "remote": {"url": "http://mcp.test"}}})

    assert [server["name"] for server in fake.received("session/new")[0]["mcpServers"]] == ["local"]
    assert ["note", "the ACP agent cannot use the MCP server remote."] in fake.observer.of("transcribe")


def test_it_gets_only_its_own_variables_whatever_the_wrapper_sets(fake):
    fake.use(AgentSettings("sh", extra_args=("-c", "env > seen"), pass_env=("FAKE_*", "GH_*")))
    job = fake.job("exec")
    wrapper = "env FAKE_API_KEY=theirs FAKE_BASE_URL=http://theirs.test"
    with pytest.raises(TransientError):
        fake.run(replace(job, environment=replace(job.environment, wrapper=wrapper)))

    seen = (fake.worktree / "seen").read_text().splitlines()
    assert [line for line in seen if line.startswith(("FAKE", "OTHER", "GH_"))] == [f"FAKE_API_KEY={KEY}"]
    assert fake.secrets == [KEY]


@pytest.mark.parametrize(
    ("job", "words"), [({"environment": Environment()}, "only in the sandbox"), ({"max_cost": 1.0}, "budget")]
)
def test_a_job_that_cannot_be_kept_to_is_not_started(fake, job, words):
    with pytest.raises(StepError, match=words):
        fake.play(REPORT, job=job)

    assert not (fake.worktree / "received").exists()


@pytest.mark.parametrize(("command", "words"), [("", "has no command"), ("absent-agent", "is not installed")])
def test_a_missing_program_is_refused_before_any_work(fake, command, words):
    fake.use(AgentSettings(command))
    with pytest.raises(UserError, match=words) as raised:
        fake.call(fake.driver.check, fake.options, {}, fake.worktree)

    assert "run.acp.command" in raised.value.remedy


def test_a_diagnosis_sends_no_prompt_and_leaves_no_session(fake):
    fake.script(REPORT)
    diagnosis = fake.call(fake.driver.diagnose, "agent", fake.job("qa"))

    assert (diagnosis.status, fake.prompts, list((fake.root / "state/sessions/acp").iterdir())) == ("ok", [], [])


@pytest.mark.parametrize(
    ("code", "message", "status", "category", "transient"),
    [
        (-32603, "Internal error: Nope", 401, "auth", False),
        (-32603, "Internal error: Nope", 529, "api_error", True),
        (-32603, "Internal error: Nope", 402, "billing", False),
        (-32603, "Your credit balance is too low", 400, "billing", False),
        (
            -32603,
            "You exceeded your current quota, please check your plan and billing details.",
            429,
            "rate_limit",
            True,
        ),
        (-32603, "prompt is too long: 300000 tokens", 400, "context_overflow", False),
        (-32603, "Request failed with status code 503", None, "api_error", True),
        (-32603, "Cannot connect to API", None, "api_error", True),
        (-32603, "Too Many Requests", None, "rate_limit", True),
        (400, "API key not valid. Please pass a valid API key.", None, "auth", False),
        (500, "Requested entity was not found.", None, "api_error", False),
    ],
)
def test_a_models_error_gets_its_category(code, message, status, category, transient):
    error = model_error("It", RpcError(code, message), status, was_retried=False, remedy="Sign in")

    assert (error.failure.category, isinstance(error, TransientError)) == (category, transient)
