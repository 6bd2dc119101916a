"""What every driver must do, according to the capabilities that it declares.

The real agents talk to a scripted model on loopback. A new driver needs a kit in `tests/support/kits.py`.
"""

import os
import shutil
import sys
import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import get_args
from unittest import mock

import msgspec
import pytest
import trio
import trio.testing

from sequantctl.demo.model import ApiError, Call, bash, report, serving
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.agents.driver import GuardScope, Job, Message, SessionLost
from sequantd.agents.registry import AGENTS, create_drivers
from sequantd.agents.text_report import parse_report
from sequantd.errors import StepError, TransientError, UserError
from sequantd.model import events as ev
from sequantd.model.options import Agent, Options
from sequantd.model.phases import named
from sequantd.model.reports import ChangeReport, QaReport
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.settings.assignments import with_agent_settings
from sequantd.settings.schema import RunSettings
from tests.simulation import fake_agent, fake_git
from tests.simulation.sim import START, Sim
from tests.support.kits import KITS
from tests.support.machine import PATIENCE
from tests.support.repos import executable
from tests.support.tools import require_sandbox
from tests.support.world import ref

IN_MEMORY = "in memory"
IN_SOAK = ("gemini", "acp")
API_ERRORS = {
    "auth": ApiError(401, "authentication_error", "invalid x-api-key"),
    "rate_limit": ApiError(429, "rate_limit_error", "Slow down"),
    "api_error": ApiError(404, "not_found_error", "model: nonsense"),
}
MCP_SERVER = Path(__file__).parents[1] / "support/mcp_server.py"

# The SDK's receive_response() returns without closing its own inner generators.
pytestmark = pytest.mark.filterwarnings("ignore:Async generator 'claude_agent_sdk:ResourceWarning")


class Recorder:
    """An observer that keeps the arguments of each call, and has these messages from the user."""

    def __init__(self, *messages):
        self.calls = []
        self.messages = list(messages)

    def __getattr__(self, method):
        return lambda *arguments: self.calls.append((method, *arguments))

    async def next_message(self):
        if not self.messages:
            await trio.sleep_forever()
        return self.messages.pop(0)

    def of(self, method):
        return [arguments for name, *arguments in self.calls if name == method]

    @property
    def total(self):
        (total,) = self.of("usage")[-1]
        return total


class Subject:
    """A driver under test, with the means to steer its model and to see what it has done."""

    model_name = None
    options = Options()
    sandbox = None
    clock = None

    def job(self, phase, session=None, resume=False, **more):
        async def is_tracked(path):
            return True

        variables = {"SEQUANT_PHASE": phase, "SEQUANT_ISSUE": "1", "SEQUANT_CHECKOUT": str(self.worktree)}
        if self.sandbox:
            variables |= {name: os.environ[name] for name in ("HOME", "PATH")}
        return Job(
            phase=named(phase),
            prompt=f"Phase: {phase}. Pass: 1. Issue: #1",
            worktree=self.worktree,
            environment=Environment(variables, sandbox=self.sandbox),
            session=session or str(uuid.uuid4()),
            resume=resume,
            guard_scope=GuardScope(
                is_tracked, self.worktree.parent / "checkout", private=(), sandboxed=bool(self.sandbox)
            ),
            model=self.model_name,
            agent_settings=self.options.settings_of(self.options.agent),
            **more,
        )

    def run(self, job, observer=None):
        return self.call(self.driver.run, job, observer or Recorder())

    def attach(self, session):
        return self.call(self.driver.attach, session, self.worktree, self.options)

    def call(self, function, *arguments):
        return trio.run(function, *arguments, clock=self.clock)


class RealAgent(Subject):
    def __init__(self, name, project, model, environ, settings):
        self.capabilities = CAPABILITIES[name]
        self.project = project
        self.worktree = project.checkout
        self.model = model
        self.replies = KITS[name].replies
        self.model_name = self.replies.model
        self.turns = {"exec": self.replies.writes("feature.txt", "it"), "qa": self.replies.passes(tampers=True)}
        self.released = threading.Event()
        model.script = lambda request: self.turns[request.phase]
        self.options = with_agent_settings(Options(agent=name), [name], msgspec.convert({name: settings}, RunSettings))
        if not self.capabilities.guard:
            require_sandbox()
            for_mcp = (MCP_SERVER, Path(sys.prefix), Path(sys.base_prefix))
            self.sandbox = Sandbox(shutil.which("bwrap"), self.worktree, project.root / "caches", read=for_mcp)
        state = project.root / "state"
        state.mkdir(exist_ok=True)
        self.driver = create_drivers(environ, state, lambda secret: None)[name]

    def fail_with(self, category):
        self.model.script = lambda request: [API_ERRORS[category]] * 9

    def hang(self):
        def script(request):
            self.released.wait(PATIENCE)
            return []

        self.model.script = script

    def changed_files(self):
        return self.project.git("status", "--porcelain", "--ignored", cwd=self.worktree).splitlines()

    def is_waiting_for_the_model(self):
        return bool(self.model.requests)

    def is_running(self):
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # it has just ended
                if (process / "cwd").readlink() == self.worktree.resolve():
                    return True
        return False

    def has_heard(self, text):
        return any(text in str(request.body) for request in self.model.requests)


class InMemoryAgent(Subject):
    def __init__(self, directory):
        self.worktree = directory
        self.sim = Sim(directory / "events.db", seed=0)
        self.sim.alive = True
        self.sim.intents[ref(1)] = ev.PhaseStarted
        start = self.sim.repo.remote["main"]
        self.sim.repo.worktrees[1] = fake_git.WorktreeState(start)
        self.sim.failing_passes[1] = -1  # or qa fails a branch that has no files
        self.driver = self.sim.agent
        self.capabilities = self.driver.capabilities

    @property
    def clock(self):
        return trio.testing.MockClock(autojump_threshold=0)

    def fail_with(self, category):
        if category == "auth":
            self.sim.faults["signed out"] = START + timedelta(hours=5)
        elif category == "rate_limit":
            self.driver.limited_until = START + timedelta(hours=5)
        else:
            self.driver.mishaps[1].append(StepError(category, "No such model."))

    def hang(self):
        self.driver.mishaps[1].append("stall")

    def changed_files(self):
        return sorted(self.sim.repo.worktrees[1].dirty)

    def is_waiting_for_the_model(self):
        return self.is_running()

    def is_running(self):
        return bool(self.driver.working)

    def has_heard(self, text):
        return text in self.driver.heard


@pytest.fixture
def agent(request, tmp_path):
    if request.param == IN_MEMORY:
        yield InMemoryAgent(tmp_path)
        return
    project = request.getfixturevalue("project")
    kit = KITS[request.param]
    model = kit.model_class(None)
    variables, settings = kit.install(project.root, model)
    environ = project.environ | variables | {"CLAUDE_CODE_MAX_RETRIES": "0"}
    # Claude's SDK passes on this process's own variables, which must not reach an agent.
    with serving(model), mock.patch.dict(os.environ, environ, clear=True):
        subject = RealAgent(request.param, project, model, environ, settings)
        yield subject
        subject.released.set()


def agents(having=None, lacking=None, in_memory=True):
    """Run a test for each agent that has or lacks a capability."""
    declared = dict(CAPABILITIES)
    if in_memory:
        declared[IN_MEMORY] = fake_agent.Agent.capabilities
    cases = []
    for name, capabilities in declared.items():
        if having and not getattr(capabilities, having):
            continue
        if lacking and getattr(capabilities, lacking):
            continue
        marks = [pytest.mark.soak] if name in IN_SOAK else []
        cases.append(pytest.param(name, marks=marks))
    return pytest.mark.parametrize("agent", cases, indirect=True)


def test_the_registered_agents_are_those_that_settings_accept():
    assert set(AGENTS) == set(get_args(Agent)) == set(KITS)


@agents()
def test_a_writing_phase_changes_files_and_reports_it(agent):
    observer = Recorder()
    answer = agent.run(agent.job("exec"), observer)

    assert isinstance(answer.report, ChangeReport)
    assert len(agent.changed_files()) == 1
    assert observer.calls[0] == ("alive",)
    assert observer.of("answered") and observer.of("progress")
    assert not agent.is_running()
    if agent.capabilities.cost or agent.capabilities.prices:
        assert observer.total.cost_usd > 0


@agents()
def test_a_reading_phase_returns_its_report_and_changes_nothing(agent):
    answer = agent.run(agent.job("qa"))

    assert isinstance(answer.report, QaReport)
    assert answer.report.verdict == "READY_FOR_MERGE"
    assert agent.changed_files() == []


@agents()
@pytest.mark.parametrize(
    ("category", "transient"),
    [("auth", False), ("rate_limit", True), ("api_error", False)],
)
def test_an_api_error_is_raised_with_its_category(agent, category, transient):
    agent.fail_with(category)
    observer = Recorder()
    with pytest.raises(StepError) as raised:
        agent.run(agent.job("exec"), observer)

    assert raised.value.failure.category == category
    assert isinstance(raised.value, TransientError) == transient
    assert not observer.of("answered")
    assert not agent.is_running()


@agents()
def test_cancelling_ends_the_agent(agent):
    async def cancel_while_it_waits():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(agent.driver.run, agent.job("exec"), Recorder())
            with trio.fail_after(PATIENCE):
                while not agent.is_waiting_for_the_model():
                    await trio.sleep(0.02)
            assert agent.is_running()
            nursery.cancel_scope.cancel()

    agent.hang()
    agent.call(cancel_while_it_waits)
    assert not agent.is_running()


@agents(having="sessions")
def test_a_resumed_session_adds_to_its_total_and_a_person_can_open_it(agent):
    job = agent.job("exec")
    first, second = Recorder(), Recorder()
    agent.run(job, first)
    answer = agent.run(agent.job("exec", job.session, resume=True), second)

    assert isinstance(answer.report, ChangeReport)
    if agent.capabilities.cost or agent.capabilities.prices:
        assert second.total.cost_usd > first.total.cost_usd * 1.5
        assert agent.driver.saved_usage(agent.worktree, job.session) == second.total
    assert job.session in str(agent.attach(job.session))


@pytest.mark.sweep
@agents(having="sessions")
def test_a_session_that_was_removed_is_lost_and_another_is_not(agent):
    removed, kept = agent.job("qa"), agent.job("qa")
    agent.run(removed)
    agent.run(kept)

    agent.driver.remove_sessions(agent.worktree, [removed.session])

    assert agent.driver.session_files(agent.worktree, [removed.session]) == []
    assert agent.run(agent.job("qa", kept.session, resume=True)).report
    with pytest.raises(SessionLost):
        agent.run(agent.job("qa", removed.session, resume=True))


@agents(having="sessions")
def test_resuming_an_unknown_session_says_that_it_is_lost(agent):
    with pytest.raises(SessionLost):
        agent.run(agent.job("exec", resume=True))


@agents(lacking="sessions")
def test_without_sessions_there_is_none_to_open(agent):
    with pytest.raises(UserError, match="no session"):
        agent.attach("session")


@agents(having="live_messages")
def test_a_message_reaches_the_model_and_is_reported_as_delivered(agent):
    message = Message(str(uuid.uuid4()), "Use tabs.", is_question=True)
    observer = Recorder(message)
    agent.run(agent.job("exec"), observer)

    assert observer.of("delivered") == [[message]]
    assert agent.has_heard("Use tabs.")


@pytest.mark.sweep
@agents(lacking="live_messages")
def test_without_live_messages_a_message_is_left_for_the_next_phase(agent):
    message = Message(str(uuid.uuid4()), "Use tabs.", is_question=False)
    observer = Recorder(message)
    agent.run(agent.job("exec"), observer)

    assert observer.messages == [message]


@agents(having="shell")
def test_a_shell_command_runs_in_the_worktree_with_the_jobs_variables(agent):
    agent.turns["exec"].insert(0, bash("echo $SEQUANT_PHASE > phase.txt"))
    agent.run(agent.job("exec"))

    assert (agent.worktree / "phase.txt").read_text() == "exec\n"


@agents(having="shell")
def test_the_guard_refuses_a_command_and_the_agent_hears_why_and_goes_on(agent):
    agent.turns["exec"].insert(0, bash("touch pushed.txt; git push origin main"))
    observer = Recorder()
    answer = agent.run(agent.job("exec"), observer)

    assert [rule for _, rule, _ in observer.of("tool_refused")] == ["push"]
    assert not (agent.worktree / "pushed.txt").exists()
    assert agent.has_heard("The daemon pushes")
    assert isinstance(answer.report, ChangeReport)


@pytest.mark.sweep
@agents(having="shell")
def test_a_review_whose_findings_cannot_be_read_is_no_pass(agent):
    broken = report(verdict="READY_FOR_MERGE", summary="Verdict: READY_FOR_MERGE", findings=["It leaks"])
    agent.turns["qa"] = [broken] * 9
    if agent.options.agent != "claude-code":  # whose report is a tool call, which it checks itself
        agent.turns["qa"].insert(0, "Verdict: READY_FOR_MERGE")
    answer = agent.run(agent.job("qa"))

    assert (answer.report, parse_report(QaReport, answer.text, text_only=False)) == (None, None)


@agents(having="mcp")
def test_an_mcp_servers_tool_can_be_called(agent):
    server = {"command": sys.executable, "args": [str(MCP_SERVER)], "env": {"API_KEY": "dummy"}}
    agent.turns["exec"].insert(0, Call("mcp__test__key", {}))
    agent.run(agent.job("exec", mcp={"test": server}))

    assert agent.has_heard("The key is dummy")


@agents(in_memory=False)
def test_the_model_gets_the_standing_prompt_but_not_the_files_that_it_names(agent):
    (agent.worktree / "guide.md").write_text("The words of the guide.")
    agent.project.git("add", "guide.md", cwd=agent.worktree)

    agent.run(agent.job("qa", standing="Use tabs. There is also guide.md to read."))

    assert (agent.has_heard("Use tabs."), agent.has_heard("The words of the guide.")) == (True, False)


@agents(in_memory=False)
def test_no_program_of_the_worktrees_is_started_as_the_agent(agent):
    planted = agent.worktree / ".venv/bin"
    for name in ("claude", "codex", "opencode", "gemini", "aider", "node"):
        executable(planted / name, f"touch {agent.worktree}/ran")
    job = agent.job("qa")
    path = f"{planted}:.venv/bin:{os.environ['PATH']}"

    assert agent.run(replace(job, environment=job.environment.plus({"PATH": path}))).report
    assert not (agent.worktree / "ran").exists()
