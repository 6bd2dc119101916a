"""From flags and settings to each phase's agent and model, and what is said or refused at enqueue."""

import json

import pytest
import trio

from sequantctl.run_flags import build_flags
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.agents.limitations import limitation_notes, require_usable
from sequantd.agents.start_check import StartCheck
from sequantd.errors import UserError
from sequantd.model.options import Flags
from sequantd.process.environment import Environment
from sequantd.settings.catalogue import build_catalogue, with_plan
from sequantd.settings.layers import read_layers, resolve
from tests.support.repos import executable, write_files

PRICED = {"model": "gpt", "prices": {"gpt": {"input": 2, "output": 8}}}
ROLES = {"strong": {"claude-code": "opus", "codex": "gpt-big"}}


@pytest.fixture
def options_for(tmp_path):
    def options_for(run, **flags):
        write_files(tmp_path, {".sequant/settings.json": json.dumps({"run": run})})
        layers = read_layers(tmp_path / "user.json", tmp_path, [])
        flags = Flags(**flags)
        catalogue = build_catalogue(resolve(layers, flags, has_forge=True), layers, flags, tmp_path, CAPABILITIES)
        return with_plan(catalogue, flags.phases, labels=())

    return options_for


def described(options, phase):
    return ", then ".join(f"{each.agent} {each.model or '-'}" for each in options.assignments_of(phase))


@pytest.mark.parametrize(
    ("given", "agent", "phase_agents"),
    [
        ([" Aider "], "aider", None),
        (["qa=codex"], None, {"qa": "codex"}),
        (["codex, QA = Gemini"], "codex", {"qa": "gemini"}),
        (["aider", "qa=codex", "codex"], "codex", {"qa": "codex"}),
    ],
)
def test_the_flag(given, agent, phase_agents):
    flags = build_flags(agent=given)
    assert (flags.agent, flags.phase_agents) == (agent, phase_agents)


@pytest.mark.parametrize("text", ["", "cursor", "qa=cursor", "qa=", "=codex", "codex,aider", "qa=codex,qa=aider"])
def test_a_bad_flag_is_refused(text):
    with pytest.raises(UserError, match=r"^--agent must be "):
        build_flags(agent=[text])


QA_BY_CODEX = {"phases": {"qa": {"agent": "codex"}}}


@pytest.mark.parametrize(
    ("run", "flags", "execs", "qas"),
    [
        (QA_BY_CODEX, {}, "claude-code -", "codex -"),
        (QA_BY_CODEX | {"codex": {"model": "gpt"}}, {}, "claude-code -", "codex gpt"),
        (QA_BY_CODEX, {"agent": "gemini"}, "gemini -", "gemini -"),
        ({"agent": "codex"}, {"phase_agents": {"qa": "claude-code"}}, "codex -", "claude-code -"),
        (QA_BY_CODEX | {"modelRoles": ROLES}, {"models": {"*": "role:strong"}}, "claude-code opus", "codex gpt-big"),
        (QA_BY_CODEX, {"models": {"*": "opus"}}, "claude-code opus", "codex -"),
        (QA_BY_CODEX, {"models": {"qa": "gpt"}}, "claude-code -", "codex gpt"),
        ({"phases": {"qa": {"model": "opus"}}}, {"phase_agents": {"qa": "codex"}}, "claude-code -", "codex -"),
        ({"phases": {"qa": {"model": "opus"}}, "codex": PRICED}, {"agent": "codex"}, "codex gpt", "codex gpt"),
        ({"phases": {"qa": {"model": "opus"}}}, {"agent": "aider"}, "aider -", "aider opus"),
        ({"phases": {"qa": {"agent": "codex", "model": "gpt"}}}, {"agent": "claude-code"}, *["claude-code -"] * 2),
        (QA_BY_CODEX | {"fallbackAgent": "codex"}, {}, "claude-code -, then codex -", "codex -"),
        (
            {"fallbackAgent": "codex", "codex": {"model": "gpt"}, "modelRoles": ROLES},
            {"models": {"exec": "role:fast", "qa": "role:strong"}},
            "claude-code sonnet, then codex gpt",
            "claude-code opus, then codex gpt-big",
        ),
        ({"fallbackAgent": "codex"}, {"models": {"*": "opus"}}, *["claude-code opus, then codex -"] * 2),
        ({"agent": "aider", "fallbackAgent": "codex"}, {}, "aider -", "aider -"),
    ],
)
def test_each_phases_agent_and_model(options_for, run, flags, execs, qas):
    options = options_for(run, **flags)
    assert (described(options, "exec"), described(options, "qa")) == (execs, qas)


def test_a_phase_that_needs_a_shell_goes_only_to_an_agent_that_has_one(options_for):
    options = options_for({"agent": "aider", "phases": {"verify": {"agent": "codex"}}, "fallbackAgent": "aider"})
    assert ("test" in options.order, described(options, "verify")) == (False, "codex -")


def test_an_agent_whose_phase_is_not_run_is_not_needed(options_for):
    assert options_for(QA_BY_CODEX, phases=("exec",)).agents == ("claude-code",)


def test_a_role_that_does_not_serve_a_phases_agent_is_refused_with_a_remedy_that_keeps_the_others(options_for):
    with pytest.raises(UserError, match="qa cannot run: the role strong has no model for codex") as raised:
        options_for(QA_BY_CODEX, models={"*": "role:strong"})
    assert raised.value.remedy == 'Set run.modelRoles.strong to {"claude-code": "opus", "codex": "MODEL"}.'


def test_an_agent_for_no_phase_is_refused(options_for):
    with pytest.raises(UserError, match="--agent names 'review', which is no phase"):
        options_for({}, phase_agents={"review": "codex"})


def refusal(options, sandboxed=True, has_daily_budget=False):
    try:
        for each in options.assignments:
            require_usable(each, options, sandboxed=sandboxed, has_daily_budget=has_daily_budget)
    except UserError as error:
        return f"{error.message}. {error.remedy}"
    return ""


@pytest.mark.parametrize(
    ("run", "flags", "machine", "words"),
    [
        (QA_BY_CODEX, {"max_cost": 5}, {}, "Set run.codex.model, and give its price"),
        (QA_BY_CODEX | {"codex": PRICED}, {"max_cost": 5, "models": {"qa": "big"}}, {}, "run.codex.prices lacks big"),
        ({"fallbackAgent": "codex", "maxCostUsd": 5}, {}, {}, "run.maxCostUsd cannot be kept"),
        ({"agent": "codex"}, {}, {"has_daily_budget": True}, "daemon.dailyBudgetUsd cannot be kept"),
        ({"agent": "opencode"}, {"max_cost": 5}, {}, "opencode does not report its cost"),
        ({"agent": "gemini"}, {"ready_gate": True, "budget": 5}, {}, "--budget cannot be kept"),
        ({"fallbackAgent": "gemini"}, {}, {"sandboxed": False}, "gemini needs the sandbox"),
    ],
)
def test_what_cannot_work_is_refused(options_for, run, flags, machine, words):
    assert words in refusal(options_for(run, **flags), **machine)


@pytest.mark.parametrize("run", [{}, {"agent": "aider"}, {"agent": "codex", "codex": PRICED}])
def test_these_keep_a_budget_and_need_no_sandbox(options_for, run):
    assert refusal(options_for(run, max_cost=5), sandboxed=False, has_daily_budget=True) == ""


@pytest.mark.parametrize(
    ("run", "beginnings"),
    [
        ({}, []),
        ({"fallbackAgent": "codex", "codex": PRICED}, []),
        (QA_BY_CODEX, ["codex's cost may be shown as unknown"]),
        ({"fallbackAgent": "claude-code"}, ["run.fallbackAgent has no effect"]),
        ({"phases": {"qa": {"agent": "opencode"}}}, ["opencode cannot: run without the sandbox, take messages"]),
    ],
)
def test_the_notes_at_enqueue(options_for, run, beginnings):
    notes = limitation_notes(options_for(run))
    assert len(notes) == len(beginnings)
    assert all(map(str.startswith, notes, beginnings))


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo codex-cli 0.99.7", "Codex 0.99.7 is too old: 0.173.0 or later is needed"),
        ("echo Hello", "Codex does not say its version: 'Hello'"),
        ("echo broken >&2; exit 1", "Codex does not start: broken"),
    ],
)
def test_a_program_that_is_too_old_or_broken_is_refused_with_the_install_command(tmp_path, script, words):
    executable(tmp_path / "codex", script)
    with pytest.raises(UserError) as raised:
        trio.run(StartCheck("Codex", "Install it.", "0.173.0").require, "./codex", tmp_path, Environment())
    assert (raised.value.message, raised.value.remedy) == (words, "Install it.")
