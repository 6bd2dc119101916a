"""Which `Evidence:` texts are commands, and whose are run."""

import pytest

from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue
from sequantd.model.options import EvidenceOptions
from sequantd.model.reports import ProposedCriterion, SpecReport
from sequantd.model.results import CommandResult
from sequantd.workflow.evidence.commands import command_findings, command_in, evidence_commands
from tests.support.streams import after, opening, started


def planned_with(own="", proposed="", trusted=True, commands=True):
    issue = Issue("Add it", "", (Criterion("AC-1", "It works", own),), evidence_is_trusted=trusted)
    spec = SpecReport("Plan.", (ProposedCriterion("AC-1", "It works", proposed),))
    events = opening(issue=issue, evidence=EvidenceOptions(commands=commands))
    return [*events, *started("spec"), ev.PhaseCompleted("spec", 1, 1, 1, None, spec=spec)]


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("`pytest -q`", "pytest -q"),
        (" Run `make test`. ", "make test"),
        ("`$ npm test` passes", "npm test"),
        ("`app check` exits with code 0.", "app check"),
        ("`` echo `date` ``", "echo `date`"),
        ("`go test ./...`", "go test ./..."),
        ("`app <in.txt >out.txt`", "app <in.txt >out.txt"),
        ("`grep -q '<title>' index.html`", "grep -q '<title>' index.html"),
        ("`grep x a.py` finds nothing", None),
        ("`app --bad` exits 2", None),
        ("`make` and `make test`", None),
        ("a screenshot of `/login`", None),
        ("`app export <file> --csv`", None),
        ("`pytest ... -k export`", None),
        ("`parse(text)`", None),
        ("pytest -q", None),
        ("``", None),
        ("", None),
    ],
)
def test_which_texts_are_commands(text, command):
    assert command_in(text) == command


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"own": "`a`"}, [("a", False)]),
        ({"own": "`a`", "proposed": "b"}, [("a", False)]),
        ({"own": "`a`", "trusted": False}, []),
        ({"own": "`a`", "trusted": False, "proposed": "b"}, [("b", True)]),
        ({"own": "a screenshot", "proposed": "`b`"}, [("b", True)]),
        ({"own": "`a`", "proposed": "b", "commands": False}, []),
        ({"proposed": "pytest -k 'is a list' ."}, [("pytest -k 'is a list' .", True)]),
        ({"proposed": "`b` prints nothing"}, []),
        ({"proposed": "make sure that it works"}, []),
        ({"proposed": "test it by hand."}, []),
        ({"proposed": "N/A"}, []),
        ({"proposed": " "}, []),
    ],
)
def test_whose_commands_run(given, expected):
    commands = evidence_commands(after(*planned_with(**given)))
    assert [(each.command, each.proposed) for each in commands] == expected


def test_loop_gets_the_output_of_a_command_that_ran_and_failed():
    runs = (
        ev.CriterionRun("AC-1", "a", CommandResult("a", 0, 1)),
        ev.CriterionRun("AC-2", "b", CommandResult("b", 1, 1, "Wrong.")),
        ev.CriterionRun("AC-3", "c", CommandResult("c", 127, 1), not_run="not_found"),
        ev.CriterionRun("AC-4", "d", not_run="guard"),
    )
    [finding] = command_findings(ev.EvidenceCommandsRun("head", False, runs))
    assert (finding.evidence, finding.affected_criteria) == ("Wrong.", ("AC-2",))
