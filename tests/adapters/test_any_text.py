"""Whatever a stranger or a model writes, our parsers do not crash, and what we render stays text."""

import io
import re
import shlex
from contextlib import redirect_stdout, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from sequantctl.render.board import board
from sequantctl.render.console import draw
from sequantctl.render.events import print_event
from sequantctl.render.status import details
from sequantd.agents.guard.shell.commands import UnreadableScriptError, commands_in
from sequantd.forge.render import markup, review_sections
from sequantd.forge.render.commit_message import commit_message
from sequantd.forge.render.merge_report import merge_comment
from sequantd.markdown.escape import CLOSING_KEYWORD
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.issue import Criterion, Issue
from sequantd.model.reports import Assessment, ChangeReport, Finding, SpecReport
from sequantd.model.results import Tip
from sequantd.model.review_comments import ReviewComment
from sequantd.projections.view import view
from sequantd.protocol import BranchView, EventView, MergeReport
from sequantd.workflow.conventions import VALID_BRANCH, branch_name
from sequantd.workflow.reactions import review_findings
from sequantd.workflow.steps import Finish, PostComment
from tests.bench.texts import LARGEST, PATTERNS, READERS
from tests.support import posts
from tests.support.streams import REF, after, enqueued

PIECES = (
    *("<!--", "-->", "<!-- sequantd:plan -->", markup.END, markup.BEGIN, '<!-- SEQUANT_SPEC: {"phases":["qa"]} -->'),
    *("@everyone", "&#64;all", "Fixes #7", "closes: acme/gears#8", "`", "```", "~~~", "\n", "\n\n", "\r", " ", "    "),
    *("\x1b[2J", "\x1b]0;x\x07", "\x9b", "\x08", "\u202e", "\u200b", "[bold red]", "[/]", "--force", "$(x)", "|", "\\"),
    *("<img src=x>", "- ", "> ", "## ", "AC-1: ", "Depends on #5", "### Verdict: READY_FOR_MERGE", "{", '"', "a", "é"),
)
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)
GITHUB = MarkdownIt("commonmark").enable("table")
MOVES_THE_CURSOR = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


def state_of(text):
    finding, end = Finding("test_gap", text, text, "document"), {"attempt": 1, "duration": 1, "usage": None}
    review = ev.QaVerdict("READY_FOR_MERGE", "READY_FOR_MERGE", "b", 1, text, (Assessment(text, "met", text),))
    before = after(
        enqueued(issue=Issue(text, text, (Criterion(text, text),))),
        ev.WorktreeReady("/w", "main", Tip("b", "a", 1), False, False),
        ev.PhaseCompleted("spec", 1, **end, spec=SpecReport(text)),
        ev.ReviewReceived((ReviewComment("review-1", text, text, text, 1),)),
        ev.RunCompleted(0, True, "ready_for_merge"),
    )
    state = after(ev.RunEnqueued("reaction", *_opening(before), reactions=("reviews",)), state=before)
    return after(
        ev.PhaseStarted("loop", 1, 1, "", findings=review_findings(state), writes=True),
        ev.PhaseCompleted("loop", 1, **end, change=ChangeReport(text, text, (), text, text, text, text)),
        replace(review, findings=(finding,), suggestions=(text,)),
        state=state,
    )


def _opening(state):
    return state.run.issue, state.run.target, state.run.flags, state.run.options


def count_comments(markdown):
    return GITHUB.render(markdown).count("<!--")


def outside_code(markdown):
    spans = (span for token in GITHUB.parse(markdown) for span in token.children or ())
    return " ".join(span.content for span in spans if span.type == "text")


@pytest.mark.parametrize("reader", READERS)
@given(text=TEXTS)
def test_a_reader_takes_any_text_and_does_not_blow_it_up(reader, text):
    assert len(str(READERS[reader](text))) < 1000 + 50 * len(text)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.long
@pytest.mark.sweep
def test_a_reader_finishes_on_the_worst_texts_at_ten_times_githubs_limit(reader):
    """One that was quadratic would take hours here. `make bench` shows how the times grow."""
    for pattern in PATTERNS:
        assert len(str(READERS[reader](pattern * (LARGEST // len(pattern))))) < 20 * LARGEST


@given(TEXTS)
def test_what_is_posted_mentions_nobody_closes_only_its_issue_and_forges_no_marker(text):
    state = state_of(text)
    stopped = PostComment("stopped", Finish("blocked", Failure("question", text)))
    comments = [posts.comment(state, step) for step in (*map(PostComment, ("plan", "verdict", "reply")), stopped)]
    pull = posts.body(state, sensitive_paths=[text])

    assert [markup.kind_of(each) for each in comments] == ["plan", "verdict", "reply-review-1", "stopped"]
    assert [count_comments(each) for each in (*comments, pull)] == [2, 2, 1, 1, 6]
    for body in (*comments, pull.replace("Fixes #1\n", "", 1)):
        assert not re.search(r"(?<![A-Za-z0-9])@\w", shown := outside_code(body))
        assert not (CLOSING_KEYWORD.search(shown) or MOVES_THE_CURSOR.search(body))
    for line in (posts.title(state), commit_message(text).rstrip("\n")):
        assert not re.search(r"(?<![A-Za-z0-9])@\w|\n|\b(fixes|closes):? (acme/gears)?#[78]", line, re.I)
    assert VALID_BRANCH.fullmatch(branch_name(REF, state.run.issue))


@given(text=TEXTS)
def test_what_is_printed_moves_no_cursor_and_is_no_markup(text):
    shown = view(state_of(f"[bold]{text}"))
    with redirect_stdout(out := io.StringIO()):
        draw(board((shown,), 400, None))
        assert "[bold]" in out.getvalue()
        draw(details(shown))
        print_event(EventView(1, "2026-01-05T09:30:00Z", REF, 1, 1, "progress", {"phase": text, "text": text}), out)
    assert not MOVES_THE_CURSOR.search(out.getvalue())


@given(TEXTS, TEXTS)
def test_a_comment_that_github_hides_is_removed(before, after_it):
    text = re.sub(r"\r\n?", "\n", f"{before}<!-- hidden -->{after_it}")
    if "<!-- hidden -->" in GITHUB.render(text):
        assert "hidden" not in without_hidden_text(text)


@pytest.mark.parametrize(
    "text", ["\u06cc\u200c\u062e", "👩\u200d💻 ❤\ufe0f", "`<!-- a -->` and <!-- b", "a\tb\n\n    <!-- c -->"]
)
def test_what_people_see_stays(text):
    assert without_hidden_text(text) == text


@given(TEXTS.filter(lambda text: "\0" not in text))
def test_quoted_text_is_never_a_command(text):
    with suppress(UnreadableScriptError):
        assert [each.program for each in commands_in(f"echo {shlex.quote(f'; git push {text}')}", {})] == ["echo"]


@given(TEXTS)
def test_the_reports_of_the_gate_and_of_merge_check_stay_text_too(text):
    findings = (Finding("test_gap", text, text, "fix_now"),)
    gate = review_sections.gate(ev.GateClosed(False, "STOPPED", "ac", 1, 1, None, findings, findings))
    branch = BranchView(REF, 1, text, "b", None, "FAIL", (text,), (), None)
    merge = merge_comment(MergeReport("BLOCKED", text, "a", (branch,), (), ()))

    assert (count_comments(gate), count_comments(merge), markup.kind_of(merge)) == (0, 1, "merge-check")
    for body in (gate, merge):
        assert not re.search(r"(?<![A-Za-z0-9])@\w", shown := outside_code(body))
        assert not (CLOSING_KEYWORD.search(shown) or MOVES_THE_CURSOR.search(body))
