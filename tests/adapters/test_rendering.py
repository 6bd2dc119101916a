"""What a terminal is shown of thirty issues in mixed states."""

import io
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len
from typer.main import get_command
from typer.testing import CliRunner

from sequantctl.app import app
from sequantctl.examples import EXAMPLES
from sequantctl.render.events import event_line
from sequantctl.render.layout import truncate, wrap
from sequantctl.render.timeline import last_unfixed_failure
from sequantd.log.format import FORMAT_VERSION
from sequantd.model.events import EVENT_TYPES
from sequantd.paths import Paths
from sequantd.projections.timeline import timelines
from sequantd.protocol import StepView
from tests.adapters.test_formats import opened, stored
from tests.reference import leaves
from tests.support.showcase import showcase
from tests.support.streams import NOW


@pytest.fixture(scope="module")
def ctl(tmp_path_factory):
    def run(*args, columns=80, **env):
        env = {"SEQUANTD_HOME": str(home), "COLUMNS": str(columns), "FORCE_COLOR": None, "NO_COLOR": None} | env
        result = CliRunner().invoke(app, list(args), env=env | {"SSH_AUTH_SOCK": None}, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    home = tmp_path_factory.mktemp("showcase")
    with showcase(Paths(home, home)):
        yield run


@pytest.mark.parametrize("columns", [60, 80, 120, 160])
def test_everything_fits(ctl, columns):
    issues = [str(number) for number in range(101, 131)]
    commands = [("status", "--all"), ("status", *issues), ("stats",), ("tail", "--after", "0", "--no-follow")]
    for command in (*commands, *(("logs", number) for number in issues)):
        lines = ctl(*command, columns=max(columns, 70) if command == ("stats",) else columns).splitlines()
        assert lines
        assert [each for each in lines if cell_len(each) > max(columns, 70 * (command == ("stats",)))] == []


@pytest.mark.parametrize("columns", [80, 160])
def test_status_puts_what_needs_the_user_first_and_keeps_commands_whole(ctl, columns):
    shown = ctl("status", columns=columns)
    names = re.findall(r"^#(\d+)", shown, re.M)

    assert names[:6] == ["113", "114", "119", "120", "115", "110"]
    assert all(text in shown for text in ("sequantctl retry 119", "spec ✓ exec ● qa ·", "editing src/auth.py"))
    assert "4 stopped, 1 to verify, 6 to review, 3 working" in shown
    rows = [each for each in shown.splitlines() if "ready for merge" in each]
    assert len({cell_len(each.partition("ready for merge")[0]) for each in rows}) == 1, "wide characters moved a column"


def test_colour_is_for_terminals(ctl):
    assert "\x1b[31mblocked" in ctl("status", FORCE_COLOR="1")
    assert "\x1b" not in ctl("status") + ctl("status", FORCE_COLOR="1", NO_COLOR="1")


def test_every_type_of_event_is_a_sentence_and_every_stream_a_timeline(tmp_path):
    with opened(stored(tmp_path, FORMAT_VERSION)) as log:
        events = log.read(0, 10**6, (), ()) + log.read(0, 10**6, log.side_runs(), ())
        for view in log.views():
            runs = timelines(log.records(view.ref))
            assert sum(run.cost_usd for run in runs) == pytest.approx(view.cost_usd)
            assert all(step.ended for run in runs if run.ended for step in run.steps)
    texts = {
        event.type: re.split(r"  +", event_line(event, io.StringIO()), maxsplit=1)[1].split(maxsplit=1)
        for event in events
    }

    assert set(texts) == set(EVENT_TYPES)
    assert [kind for kind, (_, *text) in texts.items() if re.search(r"^\[|[{}]|None|Repo\(", text[0])] == []


@given(st.text(st.sampled_from("ab -\n\t日本é\u0301😀"), max_size=200), st.integers(10, 60))
def test_wrapping_loses_nothing_and_nothing_sticks_out(text, width):
    lines = wrap(text, width)
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert max(map(cell_len, lines)) <= width
    assert cell_len(truncate(" ".join(text.split()), width)) <= width


@pytest.mark.parametrize(("name", "command"), list(leaves(get_command(app))), ids=lambda each: str(each)[:20])
def test_each_command_has_an_example_that_it_accepts(name, command):
    shown = CliRunner().invoke(app, [*name.split(), "--help"]).output
    for example in EXAMPLES[name]:
        assert f"  sequantctl {name} {example}".rstrip() in shown
        with command.make_context(name, shlex.split(example.replace("~/src/widgets", "."))):
            pass


def test_a_merged_issue_keeps_its_checks_and_a_fixed_failure_explains_nothing(ctl):
    assert "test: passed" in ctl("status", "101")
    assert "it failed" in ctl("logs", "116", "--failed").partition("#116 ready")[0]
    red = StepView("command", "checks", NOW, NOW, "failed", output="it failed")
    assert (last_unfixed_failure([red]), last_unfixed_failure([red, replace(red, outcome="passed", output="")])) == (
        red,
        None,
    )


@pytest.mark.parametrize(
    ("number", "line"),
    [
        (110, r"checks +✓ test: passed"),
        (113, r"checks +· test: pending"),
        (113, r"cost +\$[\d.]+"),
        (121, r"cost +\$[\d.]+ of \$10\.00"),
        (121, r"next +sequantctl retry 121"),
        (122, r"now +editing src/auth.py"),
    ],
)
def test_the_lines_of_one_issues_status(ctl, number, line):
    assert re.search(rf"^  {line}$", ctl("status", str(number)), re.M)


def test_the_csv_header_stays_as_it_is(ctl):
    assert ctl("stats", "--csv").splitlines()[0] == (
        "ref,title,labels,run,cause,opened,ended,status,category,first_verdict,working_seconds,waiting_seconds,loops,"
        "input_tokens,output_tokens,cache_read_tokens,cache_write_tokens,cost_usd"
    )


def test_a_choice_may_have_capitals_and_spaces_around_it():
    root = get_command(app)
    with root.make_context("sequantctl", ["enqueue"]) as parent:
        context = root.commands["enqueue"].make_context("enqueue", ["--policy", " A-Plus "], parent)
    assert context.params["policy"] == "a-plus"


@pytest.mark.parametrize(("flag", "choices"), [("--policy", ["ac", "a-plus"]), ("--agent", ["aider", "acp"])])
def test_the_shell_completes_choices(flag, choices):
    env = {"_SEQUANTCTL_COMPLETE": "complete_bash", "COMP_WORDS": f"sequantctl run {flag} a", "COMP_CWORD": "3"}
    assert CliRunner().invoke(app, env=env).stdout.split() == choices
