from pathlib import Path

import pytest

from sequantd.admission.projects import Projects
from sequantd.errors import UserError
from sequantd.forge.addresses import Numbered, parse_issues, parse_remote, parse_repo
from sequantd.forge.github.platform import api_address
from sequantd.forge.hosts import Hosts
from sequantd.forge.servers import Servers
from sequantd.forge.taskfile import read_task
from sequantd.git.command import Git
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Server
from sequantd.paths import Paths
from tests.support.repos import executable

WIDGETS = Repo("github.com", "acme", "widgets.js")
ENTRIES = (
    Server("git.example.com:3000", "gitea", "http://git.example.com:3000"),
    Server("example.com", "gitlab", "https://example.com/code"),
    Server("ssh.example.com", "gitlab", "https://example.com/code"),
    Server("ghe.example.com", "github", "https://ghe.example.com:8443"),
)
SERVERS = Servers(lambda: ENTRIES)
SERVERS.reload()


def repo_of(url):
    address = parse_remote(url)
    return address and SERVERS.repo_at(address)


def parse(text, cwd):
    """Return each issue as its number, its repository and whether it is spelled as a pull request."""
    return [
        (each.number, each.address and SERVERS.repo_at(each.address), each.is_pull)
        if isinstance(each, Numbered)
        else each
        for each in parse_issues(text, cwd)
    ]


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
    assert repo_of(url) == WIDGETS


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("git@ghe.example:Acme/Widgets.git", "ghe.example/acme/widgets"),
        ("https://ghe.example:8443/acme/widgets", "ghe.example/acme/widgets"),  # as in the refs of earlier releases
        ("https://ghe.example.com:8443/acme/widgets", "ghe.example.com/acme/widgets"),
        ("https://codeberg.org/some.one/.profile.git", "codeberg.org/some.one/.profile"),
        ("git@gitlab.com:acme/tools/cli/widgets.git", "gitlab.com/acme/tools/cli/widgets"),
        ("ssh://git@altssh.gitlab.com:443/acme/tools/widgets.git", "gitlab.com/acme/tools/widgets"),
        ("https://oauth2:secret@gitlab.com:443/acme/widgets.git", "gitlab.com/acme/widgets"),
        ("http://git.example.com:3000/acme/widgets.git", "git.example.com:3000/acme/widgets"),
        ("ssh://git@git.example.com:2222/acme/widgets.git", "git.example.com:3000/acme/widgets"),
        ("https://example.com/code/acme/tools/widgets.git", "example.com/acme/tools/widgets"),
        ("git@ssh.example.com:acme/tools/widgets.git", "example.com/acme/tools/widgets"),
        ("git@example.com:code/tools/widgets.git", "example.com/code/tools/widgets"),  # ssh has no sub-path
    ],
)
def test_a_remote_may_have_a_port_plain_http_a_sub_path_or_nested_groups(url, name):
    repo = repo_of(url)
    assert str(repo) == name
    assert str(IssueRef.of_issue(repo, 1).repo) == name
    assert SERVERS.repo_at(parse_repo(name)) == IssueRef(f"{name}#1").repo


@pytest.mark.parametrize(
    "url",
    [
        "/srv/acme/widgets.git",
        "../a/b",
        "file:///a/b",
        "https://github.com/acme/tools/widgets",
        "https://codeberg.org/acme/tools/widgets",
        "https://gitlab.com/acme/../widgets",
        "https://example.com/code/widgets",
        "https://example.com:8080/acme/widgets",  # another server on a known host
    ],
)
def test_what_is_no_repository(url):
    assert repo_of(url) is None


def test_where_githubs_api_is():
    assert [api_address(SERVERS.named(host)) for host in ("github.com", "ghe.example", "ghe.example.com")] == [
        "https://api.github.com",
        "https://ghe.example/api/v3",
        "https://ghe.example.com:8443/api/v3",
    ]


async def test_the_repository_is_the_settings_else_upstreams_else_origins_through_any_alias(project, environ):
    async def repo():
        paths = Paths.find(environ)
        projects = Projects(Git(environ, paths.ssh_agent, None), None, paths, environ, Hosts([]))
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
        ("12", [(12, None, False)]),
        ("#12, !13,", [(12, None, False), (13, None, True)]),
        ("acme/widgets.js#12", [(12, WIDGETS, False)]),
        ("https://github.com/acme/widgets.js/issues/12#issuecomment-5", [(12, WIDGETS, False)]),
        ("github.com/acme/widgets.js/pull/12/files", [(12, WIDGETS, True)]),
        ("ghe.example/a/b#1", [(1, Repo("ghe.example", "a", "b"), False)]),
        ("git.example.com:3000/a/b#1", [(1, Repo("git.example.com:3000", "a", "b"), False)]),
        ("http://git.example.com:3000/a/b/pulls/1/files", [(1, Repo("git.example.com:3000", "a", "b"), True)]),
        ("https://example.com/code/a/issues/b/-/issues/1", [(1, Repo("example.com", "a/issues", "b"), False)]),
        ("https://gitlab.com/a/b/c/-/work_items/1?show=x", [(1, Repo("gitlab.com", "a/b", "c"), False)]),
        ("https://gitlab.com/a/b/c/-/merge_requests/1/diffs#note_2", [(1, Repo("gitlab.com", "a/b", "c"), True)]),
        ("gitlab.com/a/b/c!1", [(1, Repo("gitlab.com", "a/b", "c"), True)]),
        ("a.md,../b.md,3", [Path("/no/where/a.md"), Path("/no/b.md"), (3, None, False)]),
    ],
)
def test_issue_arguments(text, issues):
    assert parse(text, Path("/no/where")) == issues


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
