"""An issue on another forge is spoken of in that forge's words, and `!5` is never taken for `#5`."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from sequantctl.render.events import describe
from sequantctl.render.timeline import timeline
from sequantd.agents.prompt import PromptInputs, phase_prompt, standing_prompt
from sequantd.engine.workplace import Workplace
from sequantd.forge.render.commit_message import commit_message
from sequantd.forge.render.pull_request import adoption_report
from sequantd.log import lost_runs
from sequantd.log.remains import StoredView
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.comment_commands import CommandComment
from sequantd.model.failures import Failure
from sequantd.model.forge_words import ForgeWords
from sequantd.model.names import directory_name
from sequantd.model.options import Options
from sequantd.model.phases import PHASES
from sequantd.model.refs import IssueRef
from sequantd.projections.advice import advise
from sequantd.projections.timeline import timelines
from sequantd.projections.view import view
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow.conventions import title
from sequantd.workflow.fold import fold
from sequantd.workflow.steps import Finish, PostComment, RunPhase
from tests.support import posts
from tests.support.streams import NOW, REF, TARGET, closed, ended, enqueued, passed, published

GITLAB = ForgeWords("GitLab", "merge request", "MR", "!")
ISSUE = IssueRef("git.example.com:3000/group/sub/name#5")
MERGE_REQUEST = IssueRef("git.example.com:3000/group/sub/name!5")
GITHUBS_WORDS = re.compile(r"GitHub|pull request|\bPR\b|\{forge\}|\{pull\}")


def on_gitlab(*more):
    """The events of a run that has passed its review, and then these."""
    opening, *others = passed()
    return [replace(opening, target=replace(TARGET, repo=ISSUE.repo, forge=GITLAB)), *others, *more]


def state_of(ref, *more):
    return fold(ev.Record(1, NOW, ref, event) for event in on_gitlab(*more))


def opened(directory):
    return closing(Log(directory / "events.db", lambda: NOW, Secrets({})))


def test_status_and_logs_use_the_forges_words(tmp_path):
    with opened(tmp_path) as log:
        log.append(ISSUE, *on_gitlab(*published(), *ended()))
        assert log.views()[0].next == "review MR !7"

        log.append(ISSUE, *closed(merged=True))
        shown = "\n".join(timeline(log.views()[0], timelines(log.records(ISSUE)), only_failed=False))
    assert "opened !7" in shown and "Its merge request was merged." in shown
    assert not GITHUBS_WORDS.search(shown)


def test_tail_uses_the_words_of_each_events_forge_after_a_restart(tmp_path):
    command = ev.CommandReceived(ISSUE.repo, CommandComment("1", "ann", NOW, pull=7), "retry")
    with opened(tmp_path) as log:
        log.append(REF, enqueued(), ev.PrRequested())
        log.append(ISSUE, *on_gitlab(ev.PrRequested()))
        log.append(DAEMON, command)
    with opened(tmp_path) as log:
        events = log.read(0, 100, (), ["pr_requested", "command_received"])

    assert [describe(event).text for event in events] == [
        "writing the pull request",
        "writing the merge request",
        "ann commented a command (retry) on git.example.com:3000/group/sub/name!7",
    ]
    assert b"forge" not in codec.encode(events[0])


@pytest.mark.parametrize("phase", PHASES)
def test_a_prompt_uses_the_forges_words(phase):
    state = state_of(ISSUE)
    step = RunPhase(phase, 1)
    for prompt in (phase_prompt(state, step, PromptInputs("", [])), standing_prompt(state, step, [])):
        assert "GitLab" in prompt
        assert not GITHUBS_WORDS.search(prompt)


def test_the_report_on_an_adopted_merge_request_calls_it_one():
    assert adoption_report(state_of(MERGE_REQUEST)).startswith("sequantd looks after this merge request")


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        (ISSUE, "Fixes #5\n\ncloses #5\n\nRefs: #5\n"),
        (MERGE_REQUEST, "refs #5\n\nrefs #5\n\nRefs: !5\n"),
        (IssueRef("file:/task.md"), "refs #5\n\nrefs #5\n"),
    ],
)
def test_a_commit_names_and_closes_only_its_own_issue(ref, expected):
    assert commit_message("Fixes #5", "closes #5", ref) == expected


def test_an_agents_own_commit_on_a_merge_request_may_close_no_issue():
    assert Workplace(MERGE_REQUEST, MERGE_REQUEST, 1, Path("/w"), TARGET, Options()).issue_number is None


def test_a_template_names_the_merge_request_and_not_the_issue():
    assert title(state_of(MERGE_REQUEST)).startswith("feat(!5): ")


def test_a_printed_command_quotes_what_bash_would_expand():
    state = state_of(MERGE_REQUEST, *ended("failed", "environment"))
    stopped = PostComment("stopped", Finish("failed", Failure("environment", "It stopped.")))

    assert "sequantctl retry '!5'" in advise(state).text
    assert f"sequantctl retry '{MERGE_REQUEST}'" in advise(state, full_refs=True).text
    assert "sequantctl retry '!5'" in posts.comment(state, stopped)


def test_each_has_a_directory_of_its_own_with_a_plain_name():
    names = {directory_name(ISSUE), directory_name(MERGE_REQUEST), directory_name(str(ISSUE.repo))}
    assert len(names) == 3
    assert all(re.fullmatch(r"[a-z0-9-]+", name) for name in names)


def test_a_repaired_run_keeps_the_forges_words(tmp_path):
    stored = codec.decode(codec.encode(view(state_of(ISSUE))), StoredView)
    assert lost_runs.from_remains(ISSUE, stored, tmp_path).target.forge == GITLAB
