"""Updating a pull request's title and body without losing what people have edited."""

from dataclasses import replace

import pytest

from sequantd.forge.render.markup import BEGIN, BODY_LIMIT, END
from sequantd.forge.render.pull_text import EARLIER_VERSION, PullText, first_body, updated_text

FIRST = PullText("Add f", "Fixes #1", "- One test ran.", "Adds `f`.\n\n- [ ] Signed\n- [x] Tested", "First log.")
SECOND = PullText(
    "Add g", "Fixes #1", "- Two tests ran.", "Adds `g`.\n\n- [ ] Signed\n- [x] Tested", "Second log.", True
)
THIRD = replace(SECOND, title="Add h", description="Adds `h`.", evidence="- Three tests ran.")


def after_edit(old, new):
    edited = first_body(FIRST).replace(old, new)
    assert edited != first_body(FIRST)
    return updated_text(FIRST.title, edited, SECOND)


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["as written", "as the browser saves it"])
def test_the_new_title_and_body_replace_the_old_ones(newline):
    body = first_body(FIRST).replace("\n", newline)
    assert updated_text(FIRST.title, body, SECOND) == ("Add g", first_body(SECOND))


def test_a_persons_title_stays_through_every_update():
    title, body = updated_text("Mine", first_body(FIRST), SECOND)
    title, body = updated_text(title, body, THIRD)
    assert (title, "Adds `h`." in body) == ("Mine", True)


def test_a_persons_description_stays_and_the_agents_latest_is_folded_below_it():
    title, body = after_edit("Adds `f`.", "My words.")
    title, body = updated_text(title, body, THIRD)
    shown, _, folded = body.partition("<details>")

    assert title == "Add h"
    assert [text in shown for text in ("My words.", "Three tests ran", "Adds")] == [True, True, False]
    assert ("Adds `h`." in folded, "Adds `g`." in folded) == (True, False)


def test_text_around_our_part_and_another_closing_line_stay():
    body = "Mine before.\n\n" + first_body(FIRST).replace("Fixes #1", "Part of #1") + "\n\nA bot's summary."
    _, body = updated_text(FIRST.title, body, SECOND)
    assert body.startswith(f"Mine before.\n\n{BEGIN}\nPart of #1")
    assert body.endswith(f"{END}\n\nA bot's summary.")
    assert ("Fixes" in body, "Adds `g`." in body) == (False, True)


def test_edited_evidence_is_kept_but_not_passed_off_as_that_of_the_head():
    title, body = after_edit("One test ran.", "One test ran. I tried it too.")
    _, body = updated_text(title, body, THIRD)
    assert body.index("Three tests ran.") < body.index(EARLIER_VERSION) < body.index("I tried it too.")
    assert (body.count(EARLIER_VERSION), "Two tests" in body) == (1, False)


@pytest.mark.parametrize(("old", "new"), [("[ ] Signed", "[x] Signed"), ("[x] Tested", "[ ] Tested")])
def test_a_tick_is_carried_over_and_does_not_freeze_the_description(old, new):
    title, body = after_edit(old, new)
    _, body = updated_text(title, body, replace(SECOND, description=f"More. {SECOND.description}"))
    assert (new in body, "More. Adds `g`." in body.partition("<details>")[0]) == (True, True)


def test_a_body_that_a_person_wrote_anew_gets_only_the_evidence_and_the_folds():
    title, body = updated_text(FIRST.title, "All mine.", SECOND)
    shown = body.partition("<details>")[0]
    assert (title, body.startswith("All mine."), "Two tests ran." in shown) == ("Add f", True, True)
    assert ("Adds" in shown, "Fixes" in body) == (False, False)


def test_the_body_of_an_older_daemon_is_replaced_between_its_markers():
    title, body = updated_text("Old title", f"Mine.\n\n{BEGIN}\n## Summary\n\nOld.\n{END}\n\n- [x] Template", SECOND)
    assert (title, "Old." in body, "Adds `g`." in body) == ("Old title", False, True)
    assert (body.startswith("Mine."), body.endswith("- [x] Template")) == (True, True)


@pytest.mark.parametrize("edit", [("Adds `f`.", "Mine."), ("One test", "No test"), ("[ ]", "[x]"), (END, "")])
def test_an_update_that_is_repeated_changes_nothing(edit):
    once = after_edit(*edit)
    assert updated_text(*once, SECOND) == once


@pytest.mark.parametrize("length", [40_000, 65_000])
def test_peoples_text_is_never_cut_to_make_room(length):
    mine = "x" * length
    _, body = updated_text(FIRST.title, f"{mine}\n\n{first_body(FIRST)}", replace(SECOND, details="log\n" * 20_000))
    assert (body.startswith(mine), len(body) <= BODY_LIMIT) == (True, True)


@pytest.mark.parametrize(("now", "expected"), [("Add f", "Add g"), ("Mine", "Mine")])
def test_replacing_the_body_does_not_freeze_our_title(now, expected):
    title, body = updated_text(now, "All mine.", replace(SECOND, earlier_title="Add f"))
    assert (title, "Adds" in body.partition("<details>")[0]) == (expected, False)
