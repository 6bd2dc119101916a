"""Reading `not_needed` and `impossible` from JSON, from plain text, and from each real agent."""

import json

import pytest

from sequantctl.demo.model import report
from sequantd.agents.json_report import InvalidReportError, read_report
from sequantd.agents.report_schema import report_schema, strict_report_schema
from sequantd.agents.text_report import parse_report
from sequantd.model.reports import Assessment, ChangeReport, InspectionReport, QaReport, SpecReport
from tests.contracts.test_driver import agent  # noqa: F401

KINDS = (SpecReport, ChangeReport, InspectionReport, QaReport)

# The SDK's receive_response() returns without closing its own inner generators.
pytestmark = pytest.mark.filterwarnings("ignore:Async generator 'claude_agent_sdk:ResourceWarning")


def is_read(kind, written):
    try:
        read_report(kind, json.dumps(written))
    except InvalidReportError:
        return False
    return True


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("written", "valid"),
    [
        ({"outcome": "not_needed", "outcome_evidence": "It works."}, True),
        ({"outcome": "impossible", "outcome_evidence": "AC-1 contradicts AC-2."}, True),
        ({"outcome": "impossible"}, False),
        ({"outcome": "not_needed", "outcome_evidence": " \n"}, False),
        ({"outcome": "not_needed", "outcome_evidence": ["It works."]}, False),
        ({"outcome": "too_hard", "outcome_evidence": "It is."}, False),
        ({"outcome": "done", "outcome_evidence": "It lacks what a finished phase needs."}, False),
        ({}, False),
    ],
)
def test_what_an_outcome_needs(kind, written, valid):
    assert is_read(kind, written) == valid


@pytest.mark.parametrize(("kind", "field"), list(zip(KINDS, ("plan", "summary", "summary", "summary"), strict=True)))
def test_the_summary_or_the_plan_stands_in_for_the_evidence(kind, field):
    read = read_report(kind, json.dumps({"outcome": "not_needed", field: "It works."}))
    assert (read.outcome, read.outcome_evidence) == ("not_needed", "It works.")


def test_a_review_with_an_outcome_may_leave_its_verdict_empty_and_does_not_pass():
    written = {"outcome": "impossible", "outcome_evidence": "\x1b[31mNo.", "verdict": "", "summary": None}
    read = read_report(QaReport, json.dumps(written))
    assert (read.verdict, read.outcome_evidence) == ("AC_NOT_MET", "No.")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("schema", [report_schema, strict_report_schema])
def test_a_schema_has_no_condition_at_its_root_since_the_apis_do_not_support_one(kind, schema):
    assert not schema(kind).keys() & {"if", "then", "else", "anyOf", "oneOf", "allOf"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I looked.\n\nOutcome: not_needed\nOutcome evidence: It works.", ("not_needed", "It works.")),
        ("**Outcome:** `impossible`\r\n\r\n**Outcome evidence**\r\nNo.", ("impossible", "No.")),
        ("Outcome evidence:\n```\nok\n```\n### Outcome: Not needed.", ("not_needed", "```\nok\n```")),
        ('They clash.\n<!-- SEQUANT_PHASE: {"outcome":"SPEC_DIVERGENCE"} -->', ("impossible", "They clash.")),
    ],
)
def test_an_outcome_is_read_from_plain_text(kind, text, expected):
    read = parse_report(kind, text, text_only=False)
    assert (read.outcome, read.outcome_evidence) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Outcome: done",
        "Outcome: impossible to say without a test.",
        "```\nOutcome: impossible\nOutcome evidence: a quotation\n```",
        "> Outcome: impossible\n> Outcome evidence: a quotation",
        "Outcome: impossible\nOutcome evidence: I thought so.\n\nOutcome: done",
        'Done.\n<!-- SEQUANT_PHASE: {"phase":"exec","status":"completed"} -->',
        "Done.\n<!-- SEQUANT_PHASE: { -->",
    ],
)
def test_other_text_declares_no_outcome(text):
    assert parse_report(ChangeReport, text, text_only=True).outcome == "done"


@pytest.mark.parametrize("kind", KINDS)
def test_text_with_an_outcome_and_no_evidence_is_no_report(kind):
    assert parse_report(kind, "Verdict: READY_FOR_MERGE\nOutcome: impossible", text_only=True) is None


def test_an_inspection_in_plain_text_keeps_its_findings_beside_its_outcome():
    text = "**Issues**\n- It leaks\n\nOutcome: not_needed\nOutcome evidence: There is no page."
    assert [each.description for each in parse_report(InspectionReport, text, text_only=True).findings] == ["It leaks"]


def test_a_review_in_plain_text_can_say_that_the_reason_is_the_same():
    text = "| AC-1 | NOT_MET | SAME_REASON: it crashes |\n| AC-2 | NOT_MET | not the SAME_REASON |\nVerdict: AC_NOT_MET"
    assert parse_report(QaReport, text, text_only=True).criteria == (
        Assessment("AC-1", "not_met", "it crashes", same_reason=True),
        Assessment("AC-2", "not_met", "not the SAME_REASON"),
    )


IN_SOAK = [pytest.param(name, marks=pytest.mark.soak) for name in ("codex", "opencode", "acp")]


@pytest.mark.parametrize("agent", IN_SOAK, indirect=True)
def test_an_agent_is_asked_again_for_the_evidence(agent):  # noqa: F811
    agent.turns["qa"] = [report(outcome="impossible"), report(outcome="impossible", outcome_evidence="They clash.")]
    read = agent.run(agent.job("qa")).report

    assert (read.outcome, read.outcome_evidence) == ("impossible", "They clash.")
    assert agent.has_heard("needs its `outcome_evidence`")


@pytest.mark.soak
@pytest.mark.parametrize("agent", ["aider"], indirect=True)
@pytest.mark.parametrize("phase", ["exec", "qa"])
def test_aider_is_asked_again_for_the_evidence(agent, phase):  # noqa: F811
    def script(request):
        if "an outcome and no evidence" in str(request.body):
            return ["Outcome: not_needed\nOutcome evidence: It works."]
        return ["Outcome: not_needed"]

    agent.model.script = script
    read = agent.run(agent.job(phase)).report

    assert (read.outcome, read.outcome_evidence) == ("not_needed", "It works.")
