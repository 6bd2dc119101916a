"""The small pieces of sentences about evidence."""

from sequantd.model.evidence import Item, Listed
from sequantd.workflow.evidence.wording import counted, itemised


def test_counting():
    assert [counted(number, "test") for number in (0, 1, 2000)] == ["0 tests", "1 test", "2,000 tests"]


def test_a_list_says_how_much_it_leaves_out():
    listed = Listed(3, (Item("a", "one\ntwo", "Skipped."), Item("b")))
    assert itemised(listed) == "- a\n    Skipped.\n    one\n    two\n- b\n- and 1 more"
