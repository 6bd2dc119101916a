"""`--help`, and the errors for a command line that cannot be parsed."""

import re

import pytest
from typer.testing import CliRunner

from sequantctl.app import app
from sequantctl.commands import intake
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model import codec
from sequantd.model.options import Flags
from tests.reference import COMMANDS
from tests.test_docs import ROOT


def help_of(*command):
    result = CliRunner().invoke(app, [*command, "--help"], prog_name="sequantctl")
    assert result.exit_code == 0
    return result.output


def test_commands_are_grouped_with_the_everyday_ones_first():
    text = help_of()
    assert re.search(r"^Start and follow work:\n  run .*\n  enqueue .*\n  triage .*\n  status ", text, re.M)
    assert set(re.findall(r"^  ([a-z][a-z-]+)  ", text, re.M)) == {name.split()[0] for name in COMMANDS}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example_and_none_of_the_parsers_notation(name):
    text = help_of(*name.split())
    assert f"    sequantctl {name}" in text
    assert not re.search(r"<=x<=|\{ISSUE\}|\[required\]|env var", text)


@pytest.mark.parametrize(
    ("name", "usage"), [("enqueue", "[ISSUE]..."), ("retry", "ISSUE..."), ("logs", "ISSUE"), ("prompt", "ISSUE [TEXT]")]
)
def test_the_usage_line_says_how_many_issues_it_takes(name, usage):
    assert help_of(name).startswith(f"Usage: sequantctl {name} [OPTIONS] {usage}\n")


@pytest.mark.parametrize(
    ("name", "flags"),
    [("ready", ["--phases", "qa", "--testgen"]), ("adopt", ["--base", "next", "--draft"]), ("stats", ["-C", "."])],
)
def test_an_option_that_does_not_apply_is_not_shown_and_is_still_parsed(name, flags):
    listed = re.findall(r"^  (?:-\w, )?(-\S+)", help_of(name).replace("[no-]", ""), re.M)
    assert ("--json" in listed, set(listed) & set(flags)) == (True, set())
    arguments = flags if name == "stats" else ["1", *flags]
    assert COMMANDS[name].make_context(name, arguments, parent=ROOT.make_context("sequantctl", [])).params


@pytest.mark.parametrize(
    ("line", "variables", "message", "command"),
    [
        ("enqueue 1 --priority x", {}, "--priority must be an integer, not 'x'", "enqueue"),
        ("wait 1 --timeout=1h", {}, "--timeout must be an integer number of seconds, not '1h'", "wait"),
        ("dashboard --port 70000", {}, "--port must be at most 65535, not 70000", "dashboard"),
        ("tail -n -1", {}, "-n must be at least 0, not -1", "tail"),
        ("intake add --policy b", {}, "--policy must be one of ac, a-plus, not 'b'", "intake add"),
        ("run 1", {"SEQUANT_MAX_ITERATIONS": "3.5"}, "SEQUANT_MAX_ITERATIONS must be an integer, not '3.5'", "run"),
        ("run 1", {"SEQUANT_TESTGEN": "maybe"}, "SEQUANT_TESTGEN must be true or false, not 'maybe'", "run"),
        ("retry", {}, "no ISSUE was given", "retry"),
        ("service restart --now", {}, "no such option: --now", "service restart"),
        ("retri 1", {}, "no such command 'retri'. Did you mean 'retry'?", ""),
    ],
)
def test_a_usage_error_gives_its_cause_and_a_remedy(line, variables, message, command):
    error = CliRunner().invoke(app, line.split(), env=variables, prog_name="sequantctl").exception
    assert isinstance(error, UserError)
    remedy = f"See `{f'sequantctl {command}'.strip()} --help`."
    assert (error.message, error.remedy, error.code) == (message, remedy, "invalid")


@pytest.mark.parametrize(
    "request_",
    [
        p.ApproveRequest(("1",), "/w", protocol=1),
        p.RetryRequest(("1",), "/w", protocol=1),
        p.DiffRequest("1", "/w", protocol=1),
    ],
)
def test_a_request_without_a_newer_option_has_only_fields_that_an_older_daemon_knows(request_):
    assert codec.to_builtins(request_).keys() <= {"type", "protocol", "issues", "issue", "cwd"}


def test_an_intakes_flags_are_shown_as_they_are_typed(capsys):
    flags = Flags(max_cost=10.0, draft=True, pr=False, approve=("plan", "publish"), models={"*": "opus"})
    intake._print(p.IntakesReply((p.IntakeView("acme/widgets", "sequant", "/w", flags, 2, {}),)), as_json=False)
    typed = "--no-pr --draft --max-cost 10 --approve plan,publish --models opus --concurrency 2"
    assert capsys.readouterr().out == f"acme/widgets: watching the label sequant, from /w, with {typed}\n"
