from pathlib import Path

import pytest

from sequantd.admission.projects import Projects
from sequantd.errors import UserError
from sequantd.forge.addresses import Numbered, parse_issues, parse_remote
from sequantd.forge.github.platform import api_address
from sequantd.forge.taskfile import read_task
from sequantd.git.command import Git
from sequantd.model.refs import Repo
from sequantd.paths import Paths
from tests.support.repos import executable

WIDGETS = Repo("github.com", "acme", "widgets.js")


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/acme/widgets.js",
        "https://user:password@GitHub.com/acme/widgets.js.git/",
        "git@github.com:acme/widgets.js.git",
        "ssh://git@ssh.github.com:443/acme/widgets.js.git",
    ],
)
def test_remote_urls(url):
    assert parse_remote(url) == WIDGETS


def test_enterprise_hosts_and_local_paths():
    assert str(parse_remote("git@ghe.example:Acme/Widgets.git")) == "ghe.example/acme/widgets"
    assert [api_address(host) for host in ("github.com", "ghe.example")] == [
        "https://api.github.com",
        "https://ghe.example/api/v3",
    ]
    assert [parse_remote(url) for url in ("/srv/acme/widgets.git", "../a/b", "file:///a/b")] == [None] * 3


async def test_the_repository_is_the_settings_else_upstreams_else_origins_through_any_alias(project, environ):
    async def repo():
        projects = Projects(Git(environ, Paths.find(environ).ssh_agent, None), None, Paths.find(environ), environ)
        return str((await projects.open(project.checkout)).repo)

    assert await repo() == "acme/widgets"
    executable(project.root / "bin/ssh", "echo user git; echo hostname github.com")
    project.git("remote", "add", "upstream", "git@work:big/widgets.git")
    assert await repo() == "big/widgets"
    project.settings(github={"repo": "chosen/one"})
    assert await repo() == "chosen/one"


@pytest.mark.parametrize(
    ("text", "issues"),
    [
        ("12", [Numbered(12)]),
        ("#12, 13,", [Numbered(12), Numbered(13)]),
        ("acme/widgets.js#12", [Numbered(12, WIDGETS)]),
        ("https://github.com/acme/widgets.js/issues/12#issuecomment-5", [Numbered(12, WIDGETS)]),
        ("ghe.example/a/b#1", [Numbered(1, Repo("ghe.example", "a", "b"))]),
        ("a.md,../b.md,3", [Path("/no/where/a.md"), Path("/no/b.md"), Numbered(3)]),
    ],
)
def test_issue_arguments(text, issues):
    assert parse_issues(text, Path("/no/where")) == issues


@pytest.mark.parametrize("text", ["", ",", "0", "-1", "1.5", "12abc", "\u0661", "9" * 5000, "a/..#1", "1,x"])
def test_what_is_no_issue(text):
    with pytest.raises(UserError, match="is not an issue"):
        parse_issues(text, Path("/no/where"))


def test_a_task_file_may_have_a_comma_in_its_name(tmp_path):
    (tmp_path / "a, b.md").touch()
    assert parse_issues("a, b.md", tmp_path) == [tmp_path / "a, b.md"]


@pytest.mark.parametrize(
    "text",
    [
        "# Sort rows\n\n- [ ] AC-1: Sorted\n",
        "\ufeff\r\n# Sort rows #\r\n- [ ] AC-1: Sorted",
        "Sort rows\r===\r\r- [ ] AC-1: Sorted\r",
        '---\ntitle: "Sort rows"\nlabels:\n  - bug\n---\n- [ ] AC-1: Sorted',
        "---\nlabels: bug\n---\n\n## Sort rows\n- [ ] AC-1: Sorted",
        "#\u00a0Sort\u00a0rows\n- [ ] AC-1: Sorted",
        "\x1b[32m# Sort rows\x1b[0m\n- [ ] AC-1: Sorted",
        "- [ ] AC-1: Sorted",
    ],
)
def test_a_task_file_as_people_save_it(tmp_path, text):
    path = tmp_path / ("x.md" if "rows" in text else "Sort-rows.md")
    path.write_bytes(text.encode())
    issue = read_task(path)
    assert (issue.title, issue.body, issue.criteria[0].description) == ("Sort rows", "- [ ] AC-1: Sorted", "Sorted")


def task(tmp_path, text):
    (tmp_path / "the-name.md").write_text(text)
    return read_task(tmp_path / "the-name.md")


@pytest.mark.parametrize(
    ("fields", "title"),
    [
        ("title: Fix: the thing", "Fix: the thing"),
        ("title: Fix #12", "Fix #12"),
        ("title: Fix #12\n  # a comment", "Fix #12"),
        ("title: [WIP] Sort", "[WIP] Sort"),
        ("title: [WIP]", "[WIP]"),
        ("title: 007", "007"),
        ("title: null", "null"),
        ("title: `sort` is slow", "`sort` is slow"),
        (r'title: "Open C:\new"', r"Open C:\new"),
        ("title: 'Fix: the thing'", "Fix: the thing"),
        ("title:Tight", "Tight"),
        ("title: First\ntitle: Second", "First"),
        ("about: a: b\ntitle: Sort\nlabels:\n\t- bug", "Sort"),
        ("about: |\n  One\n  ---\n  Two\ntitle: Sort", "Sort"),
        (f"title: Sort\nabout: {'[' * 2000}", "Sort"),
        ("title:", "the name"),
        ("about:\n  title: Nested", "the name"),
        ("title: >\n  Sort the\n  rows\nlabels: bug", "Sort the rows"),
        ("title: Sort the\n  rows", "Sort the rows"),
    ],
    ids=lambda value: value[:30],
)
def test_the_title_in_front_matter_that_may_not_be_yaml(tmp_path, fields, title):
    issue = task(tmp_path, f"---\n{fields}\n---\nDo it.\n")
    assert (issue.title, issue.body) == (title, "Do it.")


@pytest.mark.parametrize(
    "text",
    [
        "---\nRead this first.\n---\nDo it.",
        "---\nNote: one\n\nNote: two\n---\nDo it.",
        "---\n---\nDo it.",
        "---\ntitle: Never closed\nDo it.",
        "----\nNote: one\n----\nDo it.",
        "---\nNote: one\n...\nDo it.",
    ],
)
def test_text_between_horizontal_rules_is_not_front_matter(tmp_path, text):
    issue = task(tmp_path, text)
    assert (issue.title, issue.body) == ("the name", text)


def test_a_task_with_too_many_criteria_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("sequantd.forge.taskfile.MAX_CRITERIA", 2)
    assert len(task(tmp_path, "## Acceptance criteria\n- One\n- Two").criteria) == 2
    with pytest.raises(UserError, match="has 3 criteria, and the most is 2"):
        task(tmp_path, "## Acceptance criteria\n- One\n- Two\n- Three")
