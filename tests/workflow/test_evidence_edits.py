"""Whether a person has edited the branch, which `stats` counts."""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.results import Tip
from tests.support.streams import HEAD, after, closed, committed, ended, opening, passed, published, written
from tests.workflow.test_evidence_checks import cases

LATER = Tip("later", "base", 2)
[MERGED] = closed(merged=True)
PUSHED = [*ended(), ev.PushNoticed("theirs")]
HANDED_BACK = [ev.IssueTaken(1), ev.IssueReleased()]

EDITS = {
    "merged as it was pushed": ([*ended(), MERGED], False),
    "a fix by loop": (
        written("loop", 2) + committed(LATER) + published(LATER) + [replace(MERGED, head="later")],
        False,
    ),
    "a rebase": ([ev.BranchUpdated(LATER, "rebase")], False),
    "taken, and left as it was": (HANDED_BACK + committed(HEAD), False),
    "taken and edited": (HANDED_BACK + committed(LATER), True),
    "a commit in the worktree": ([ev.WorktreeReady("/w", "main", LATER, False, False, by_hand=True)], True),
    "a push": (PUSHED, True),
    "a push, then a retry": (PUSHED + opening("retry", HEAD), True),
    "a push, then a fresh start": ([*PUSHED, ev.WorktreeRemoved(with_branch=True)], False),
    "a push that only the merge shows": ([*ended(), replace(MERGED, head="theirs")], True),
    "a push, a merge and the clean-up": ([*PUSHED, MERGED, ev.WorktreeRemoved(with_branch=True)], True),
    "new work after the merge": ([*PUSHED, MERGED, *opening()], False),
}


@cases(("events", "expected"), EDITS)
def test_whether_a_person_has_edited_the_branch(events, expected):
    assert after(*passed(), *published(), *events).publication.edited_by_person == expected
