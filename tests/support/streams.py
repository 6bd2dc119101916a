"""Streams of events, made up for the pure workflow."""

from datetime import UTC, datetime

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.issue import Criterion, Issue, Target
from sequantd.model.options import Flags, Options
from sequantd.model.phases import named
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.reports import ChangeReport, Finding, InspectionReport, SpecReport
from sequantd.model.results import CommandResult, Tip
from sequantd.model.statuses import SUCCESSFUL
from sequantd.workflow.fold import apply

NOW = datetime(2026, 1, 5, 9, 30, tzinfo=UTC)
REF = IssueRef("acme/widgets#1")
ISSUE = Issue("Add a feature", "Please.", (Criterion("AC-1", "It works"), Criterion("AC-2", "It is fast")))
TARGET = Target(
    "/widgets", "/widgets/.git", "feature/1", "origin", "origin", Repo("github.com", "acme", "widgets"), "acme"
)


def enqueued(cause="enqueue", issue=ISSUE, **options):
    return ev.RunEnqueued(cause, issue, TARGET, Flags(), Options(**options))


def after(*events, state=None):
    for event in events:
        state = apply(state, ev.Record(1, NOW, REF, event))
    return state


# Pieces of a run, for tables. Each is a list of events.

BASE = Tip("base", "base", 0)
HEAD = Tip("head", "base", 2)
FIX = Finding("risk_gap", "It is unsafe.", "", "fix_now")
QUESTION = Finding("risk_gap", "Which one?", "", "pause_for_human")


def opening(cause="enqueue", tip=BASE, **options):
    """A run up to its first phase. It has one check, and posts no comments, unless the options say otherwise."""
    event = enqueued(cause, **{"checks": ("test",), "comments": False, "phases_given": True} | options)
    plan = ev.PhasesChosen(event.options.phases, "flag", {})
    return [event, ev.RunStarted(), plan, ev.WorktreeReady("/w", "main", tip, False, False), ev.SetupCompleted(0)]


def started(phase, iteration=1, findings=(), prompts=()):
    writes = named(phase).writes
    return [
        ev.PhaseStarted(phase, iteration, 1, f"{phase}-session", findings=findings, writes=writes, message_ids=prompts)
    ]


def planned(questions=()):
    return [*started("spec"), ev.PhaseCompleted("spec", 1, 1, 1, None, spec=SpecReport("Plan.", questions=questions))]


def written(phase="exec", iteration=1):
    report = ChangeReport("Done.", "Add it")
    return [*started(phase, iteration), ev.PhaseCompleted(phase, iteration, 1, 1, None, change=report)]


def committed(tip=HEAD):
    return [ev.CommitRequested("Add it"), ev.ChangesCommitted(tip)]


def checked(exit_code=0, commit="head"):
    return [ev.ChecksCompleted(commit, commit == "base", (CommandResult("test", exit_code, 1),))]


def inspected(phase, *findings):
    return [*started(phase), ev.PhaseCompleted(phase, 1, 1, 1, None, inspection=InspectionReport("Seen.", findings))]


def reviewed(verdict="READY_FOR_MERGE", *findings, commit="head", iteration=1, red_checks=()):
    review = ev.QaVerdict(verdict, verdict, commit, iteration, "Seen.", findings=findings, red_checks=red_checks)
    return [*started("qa", iteration), ev.PhaseCompleted("qa", iteration, 1, 1, None), review]


def implemented(**options):
    return opening(**options) + planned() + written() + committed()


def passed(**options):
    """A run up to its publishing."""
    return implemented(**options) + checked() + reviewed()


def published(tip=HEAD):
    return [ev.BranchUpdated(tip, "none"), ev.BranchPushed(tip.head), ev.PrOpened(7, "url")]


def ended(status="ready_for_merge", category=None):
    error = Failure(category, "It stopped.") if category else None
    return [ev.RunCompleted(1, status in SUCCESSFUL, status, error)]


def closed(*, merged):
    return [ev.PrClosed(7, "url", merged, "head", "main", NOW)]
