import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.artifacts import Artifact
from sequantd.model.reports import ChangeReport, InspectionReport, Mutation, QaReport, SpecReport
from sequantd.model.review_comments import ReviewComment
from sequantd.workflow.phase_result import Resolution, StagedWork, changed_anything, conclude, must_differ_from
from tests.support.streams import (
    FIX,
    HEAD,
    after,
    committed,
    ended,
    enqueued,
    implemented,
    opening,
    passed,
    published,
    started,
    written,
)

DONE = ChangeReport("Done.")
COMMIT_REFUSED = [*opening(), *written(), ev.HookRejected("commit", "refused tree", "")]
PUSH_REFUSED = [*passed(), ev.HookRejected("push", "head", "")]
ARTIFACTS_FOUND = [*opening(), *written(), ev.ArtifactsFound((Artifact("large", "dump.bin"),))]
CONFLICT = [*passed(), ev.ConflictFound(HEAD, "newer", ("app.txt",))]
DIRECTIVE = ev.PromptSent("1", "directive", "Mind the tabs.")
CHANGE = ev.PromptSent("2", "change", "Rename it.")
COMMENTED = [
    *passed(),
    *published(),
    *ended(),
    ev.ReviewReceived((ReviewComment("1", "owner", "Why?"),)),
    replace(enqueued("reaction"), reactions=("reviews",)),
]


def staged(differs, head="head", has_artifacts=False):
    return StagedWork(differs=differs, head=head, has_artifacts=has_artifacts)


@pytest.mark.parametrize(
    ("events", "work", "changed"),
    [
        (opening(), staged(differs=True), True),
        (opening(), staged(differs=False), False),
        (opening(), staged(differs=False, head="an empty commit"), False),
        (CONFLICT, Resolution(complete=True), True),
        (CONFLICT, Resolution(complete=False), False),
        (opening(), staged(differs=False, has_artifacts=True), True),
        (ARTIFACTS_FOUND, staged(differs=False), True),
        (COMMIT_REFUSED, staged(differs=False), False),
        (COMMIT_REFUSED, staged(differs=True), True),
        (COMMIT_REFUSED, staged(differs=False, head="an empty commit"), False),
        (PUSH_REFUSED, staged(differs=False), False),
        (PUSH_REFUSED, staged(differs=False, head="reworded"), True),
        (PUSH_REFUSED, staged(differs=True), True),
    ],
)
def test_whether_a_phase_changed_anything(events, work, changed):
    assert changed_anything(after(*events), work) == changed


@pytest.mark.parametrize(
    ("events", "phase", "commit"),
    [
        (opening(tip=HEAD), "exec", "base"),
        (opening(phases=("testgen", "exec")) + written("testgen") + committed(), "exec", "head"),
        (implemented(), "loop", "head"),
        (COMMIT_REFUSED, "loop", "refused tree"),
        (PUSH_REFUSED, "loop", "head"),
        (opening() + started("loop") + [ev.WorktreeReady("/w", "main", HEAD, False, False)], "loop", "base"),
    ],
)
def test_which_commit_a_phase_must_differ_from(events, phase, commit):
    assert must_differ_from(after(*events), phase) == commit


def result(events, phase, report, *, text="", changed=False, findings=()):
    return conclude(after(*events), ev.PhaseEnded(phase, 1, 1, 0, None), report, text, changed, findings)


def outcome(events):
    return "completed" if isinstance(events[0], ev.PhaseCompleted) else events[0].category


@pytest.mark.parametrize(
    ("events", "phase", "facts", "expected"),
    [
        (opening(), "exec", {"changed": True}, "completed"),
        (opening(), "exec", {}, "no_changes"),
        (opening(), "testgen", {}, "completed"),
        (implemented(), "loop", {"changed": True, "findings": (FIX,)}, "completed"),
        (implemented(), "loop", {"findings": (FIX,)}, "no_progress"),
        (CONFLICT, "merger", {"changed": True}, "completed"),
        (CONFLICT, "merger", {}, "conflict"),
        ([*implemented(), DIRECTIVE], "loop", {"findings": (DIRECTIVE.as_finding(),)}, "completed"),
        ([*implemented(), DIRECTIVE], "loop", {"findings": (DIRECTIVE.as_finding(), FIX)}, "no_progress"),
        ([*implemented(), CHANGE], "loop", {"findings": (CHANGE.as_finding(),)}, "no_progress"),
        (COMMENTED, "loop", {}, "completed"),
        ([*COMMENTED, CHANGE], "loop", {"findings": (CHANGE.as_finding(),)}, "no_progress"),
        ([*COMMENTED, *written("exec"), ev.HookRejected("commit", "tree", "")], "loop", {}, "no_progress"),
    ],
)
def test_when_a_writing_phase_has_to_change_something(events, phase, facts, expected):
    assert outcome(result(events, phase, DONE, **facts)) == expected


@pytest.mark.parametrize(
    ("subject", "expected"), [("feat: add it", "completed"), ("Add it", "no_progress"), (" ", "no_progress")]
)
def test_a_new_subject_for_a_refused_commit_is_a_change(subject, expected):
    assert outcome(result(COMMIT_REFUSED, "loop", ChangeReport("Done.", subject))) == expected


def test_a_change_without_a_report_stands():
    (event,) = result(opening(), "exec", None, text="I did it.", changed=True)
    assert event.change == ChangeReport("I did it.")


def test_mutations_that_are_incomplete_or_repeated_are_dropped():
    whole = Mutation("AC-1", "negate it", "test_it")
    report = replace(DONE, mutations=(whole, Mutation("AC-2", " ", "test_it"), whole))
    (event,) = result(opening(), "exec", report, changed=True)
    assert event.change.mutations == (whole,)


def test_a_reading_phase_completes_with_its_report():
    (spec,) = result(opening(), "spec", SpecReport("Plan.", questions=(" ", "Which?"), phases=(" Verify ",)))
    (inspection,) = result(implemented(), "verify", InspectionReport("Seen."))
    qa = result(implemented(), "qa", QaReport("AC_NOT_MET", "No.", ()))

    assert (spec.spec.questions, spec.spec.phases) == (("Which?",), ("verify",))
    assert inspection.inspection == InspectionReport("Seen.")
    assert [type(event) for event in qa] == [ev.PhaseCompleted, ev.QaVerdict]


@pytest.mark.parametrize(
    ("phase", "text", "category", "error"),
    [
        ("spec", "A plan.", "unknown", "without its report"),
        ("qa", "", "no_verdict", "said nothing"),
        ("qa", "I am waiting for CI.", "no_verdict", "put its answer off"),
        ("qa", "Looks fine.", "no_verdict", "none that can be read"),
    ],
)
def test_a_reading_phase_without_a_report_fails(phase, text, category, error):
    (event,) = result(implemented(), phase, None, text=text)
    assert (event.category, event.output) == (category, text)
    assert error in event.error
