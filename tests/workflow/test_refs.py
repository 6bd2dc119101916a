import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequantd.model import codec
from sequantd.model.issue import Issue
from sequantd.model.names import directory_name
from sequantd.model.refs import IssueRef, Repo
from sequantd.workflow import conventions


def branch_name(ref, title):
    return conventions.branch_name(IssueRef(ref), Issue(title, ""))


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


@pytest.mark.parametrize(
    ("text", "repo", "number", "path", "short_name", "argument"),
    [
        ("a/b#12", Repo("github.com", "a", "b"), 12, None, "#12", "12"),
        ("ghe.example/a/b#12", Repo("ghe.example", "a", "b"), 12, None, "#12", "12"),
        ("file:/x/#12", None, None, "/x/#12", "#12", "/x/#12"),
        ("file:/x/task.md", None, None, "/x/task.md", "task.md", "/x/task.md"),
    ],
)
def test_a_ref_is_parsed_and_keeps_its_text(text, repo, number, path, short_name, argument):
    ref = codec.decode(codec.encode(IssueRef(text)), IssueRef)
    assert (ref.repo, ref.number, ref.path, ref.short_name, ref.argument) == (repo, number, path, short_name, argument)
    assert ref == text


def test_a_ref_names_its_repository_only_beside_another():
    ref = IssueRef("a/b#1")
    assert ref.name_beside(IssueRef("a/b#2")) == "#1"
    assert ref.name_beside(IssueRef("a/c#2")) == "a/b#1"
    assert ref.name_beside(IssueRef("file:/task.md")) == "a/b#1"


@pytest.mark.parametrize("text", ["acme/widgets#7", "triage:3000/acme/widgets#7", "file:/tasks/me@work.md"])
def test_a_side_run_has_a_ref_of_its_own_about_the_same_issue(text):
    issue = IssueRef(text)
    assert (issue.purpose, issue.subject) == (None, issue)
    for purpose, side_run in (("triage", issue.for_triage()), ("backtest", issue.for_backtest("1a2b-0"))):
        ref = IssueRef(str(side_run))
        assert ref != issue
        assert (ref.purpose, ref.subject, ref.full_name) == (purpose, issue, side_run)
        assert (ref.repo, ref.number, ref.short_name) == (issue.repo, issue.number, issue.short_name)
