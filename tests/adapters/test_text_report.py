"""Reports, markers and non-goals in text as models and people write it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequantd.agents.text_report import parse_report
from sequantd.forge.render.review_sections import gaps_marker
from sequantd.markdown.non_goals import parse_non_goals
from sequantd.model.reports import ChangeReport, Finding, InspectionReport, QaReport, SpecReport

GAP = '{"category":"test_gap","description":"No `x` test","evidence":"e","recommendedAction":"document"}'


def read(kind, text):
    return parse_report(kind, text, text_only=True)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("### Verdict: READY_FOR_MERGE", "READY_FOR_MERGE"),
        ("**Verdict:** ✅ **ready_for_merge**", "READY_FOR_MERGE"),
        ("## Verdict\r\n\r\n`AC_MET_BUT_NOT_A_PLUS`", "AC_MET_BUT_NOT_A_PLUS"),
        ("Verdict: READY_FOR_MERGE\nOn reflection,\n__Verdict__: AC_NOT_MET", "AC_NOT_MET"),
        ("Verdict: AC_NOT_MET\n~~~\nVerdict: READY_FOR_MERGE\n~~~", "AC_NOT_MET"),
        ("Verdict: AC_NOT_MET\n- a\n  ````\n  ```\n  Verdict: READY_FOR_MERGE\n  ````", "AC_NOT_MET"),
        ("Verdict: AC_NOT_MET\n> Verdict: READY_FOR_MERGE", "AC_NOT_MET"),
        ('Say `Verdict: READY_FOR_MERGE`. <!-- X: {"verdict":"READY_FOR_MERGE"} -->', None),
        ("The verdict is not READY_FOR_MERGE", None),
        ("Verdict: READY_FOR_MERGE_SOON", None),
    ],
)
def test_the_last_verdict_outside_code_counts(text, verdict):
    report = read(QaReport, text)
    assert (report and report.verdict) == verdict


def test_the_table_the_lists_and_the_last_marker():
    report = read(
        QaReport,
        f"""Verdict: AC_NOT_MET
| AC | What | Status | Notes |
| **AC-1** | Met by design | ⚠️ PARTIALLY_MET | half \\| done |
| AC-2 | x | Met | fine |
| AC-3 | x | N/A |

**Gaps:**
- no `X` test
- It leaks
  on close

**Suggestions**
- None at all

<!-- SEQUANT_QA_GAPS: {{"findings":[{GAP}]}} -->
<!-- SEQUANT_QA_GAPS: {{"findings":[{GAP.replace('"e"', '" "')}]}} -->""",
    )
    assert [(each.id, each.status) for each in report.criteria] == [
        ("AC-1", "not_met"),
        ("AC-2", "met"),
        ("AC-3", "pending"),
    ]
    assert [(each.description, each.recommended_action) for each in report.findings] == [
        ("No `x` test", "document"),
        ("It leaks on close", "fix_now"),
    ]
    assert report.suggestions == ()


def test_the_other_reports():
    plan = read(
        SpecReport, "Do it.\n\n**Criteria**\n- AC-1: Works\n\n## Recommended Workflow\n**Phases:** testgen → exec"
    )
    assert ([each.description for each in plan.criteria], plan.phases, plan.questions) == (
        ["Works"],
        ("testgen", "exec"),
        (),
    )
    assert read(SpecReport, "Hm.\n**Blocking questions**\n1. Which?").questions == ("Which?",)
    assert parse_report(SpecReport, "I have nothing to add.", text_only=False) is None
    assert (read(InspectionReport, "Looks fine."), read(InspectionReport, "Fine.\n**Issues:** None").findings) == (
        None,
        (),
    )
    change = read(ChangeReport, "Thinking.\n\n**Summary**\nDid it.\n\n**Commit subject:** `fix: it`")
    assert (change.summary, change.commit_subject) == ("Did it.", "fix: it")


@given(st.lists(st.sampled_from(["-->", "--", "<!--", "`", "```", "\n", "@a", "Fixes #1", "}", "é", "\\", '"', "x"])))
def test_any_text_survives_a_marker_and_cannot_act_there(pieces):
    finding = Finding("test_gap", "x" + "".join(pieces)[:100], "e", "fix_now", non_goal=False)
    written = gaps_marker((finding,))
    assert read(InspectionReport, f"Before `code`.\n\n{written}").findings == (finding,)
    assert (written.count("-->"), "@" in written, "#1" in written) == (1, False, False)


@pytest.mark.parametrize(
    "body",
    [
        "## Non-Goals\r\n- One\r\n- Two\r\n## Notes\r\n- Not",
        "- Not\n\n**Out of scope:**\n* One\n* Two\n\n**Notes**\n- Not",
        "### 🚫 Nongoal\nWe leave out:\n1. One\n#### More\n- Two\n```\n- Not\n```",
        "Some words.\nOut-of-scope:\n- One\n  - Two",
    ],
)
def test_non_goals(body):
    assert parse_non_goals(body) == ("One", "Two")


@pytest.mark.parametrize(
    "cells", ["⚠️ NOT VERIFIED | no way", "NEEDS_VERIFICATION | x", "PENDING | MET in the code only"]
)
def test_a_criterion_that_is_not_plainly_met_is_pending(cells):
    assert [each.status for each in read(QaReport, f"| AC-1 | {cells} |\nVerdict: READY_FOR_MERGE").criteria] == [
        "pending"
    ]


def test_a_slip_in_a_marker_loses_no_finding_and_an_unreadable_one_is_no_report():
    slip = '{"category":"security","description":"Drops it","recommendedAction":"pause_for_human","affectedAcs":null}'
    text = 'Verdict: READY_FOR_MERGE\n<!-- SEQUANT_QA_GAPS: {"findings":[%s]} -->'
    assert [each.recommended_action for each in read(QaReport, text % slip).findings] == ["pause_for_human"]
    assert read(QaReport, text % slip[:-1]) is None


@pytest.mark.parametrize(
    ("listed", "found"),
    [
        ("- No issues found.", []),
        ("- N/A", []),
        (
            "- No test covers it\n- None of the callers were changed",
            ["No test covers it", "None of the callers were changed"],
        ),
        ("#### 1. One\nWhy.\n\n2. Two\n\n**Strengths**\n- Not", ["One", "Two"]),
    ],
)
def test_a_list_of_issues(listed, found):
    assert [each.description for each in read(InspectionReport, f"### Issues\n{listed}").findings] == found


def test_a_change_in_text_gives_the_pull_requests_title_and_description_and_a_reply():
    text = (
        "**Summary**\nRenamed it.\n\nCommit subject: Rename f\n**Pull request title:** `fix: round in g`\n\n"
        "**Commit body**\nThe name was unclear.\n\n## Reply\nIt is `g` now.\n\n"
        "**Pull request description:**\n## Why\n\n`g` rounds.\n\n- [x] Tests"
    )
    assert read(ChangeReport, text) == ChangeReport(
        summary="Renamed it.",
        commit_subject="Rename f",
        commit_body="The name was unclear.",
        pr_title="fix: round in g",
        pr_description="## Why\n\n`g` rounds.\n\n- [x] Tests",
        reply="It is `g` now.",
    )
