import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequantd.model.issue import Issue
from sequantd.model.refs import directory_name, issue_number
from sequantd.workflow import conventions


def branch_name(ref, title):
    return conventions.branch_name(ref, Issue(title, ""))


@pytest.mark.parametrize(
    ("title", "branch"),
    [
        ("Add login", "feature/7-add-login"),
        ("--force: Größe café.lock", "feature/7-force-grosse-cafe-lock"),
        ("ログインを追加", "feature/7-issue"),
        ("🎉", "feature/7-issue"),
        ("a" * 49 + " b", "feature/7-" + "a" * 49),
    ],
)
def test_branch_names(title, branch):
    assert branch_name("acme/widgets#7", title) == branch


@given(st.text())
def test_any_title_gives_a_valid_branch(title):
    assert re.fullmatch(r"task/[a-z0-9]+(-[a-z0-9]+)+", branch_name("file:/a/b#1.md", title))


def test_streams_with_like_names_share_no_directory_or_branch():
    refs = ["a/b#1", "c/b#1", "ghe.example/a/b#1", "file:/x/b-1.md", "file:/y/b-1.md"]
    assert len({directory_name(ref) for ref in refs}) == len(refs)
    assert branch_name(refs[3], "Same") != branch_name(refs[4], "Same")
    assert [issue_number(ref) for ref in ("a/b#12", "file:/x/#12")] == [12, None]
