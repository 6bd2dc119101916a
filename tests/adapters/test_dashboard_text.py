"""What the dashboard makes of git's patches and of agents' Markdown."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequantctl.dashboard import diffs
from sequantctl.dashboard.diffs import parse_diff
from sequantctl.dashboard.markdown import Node, markdown_tree
from sequantd.git.worktree import PLAIN_DIFF
from tests.support.repos import write_files


def staged_diff(project):
    project.git("add", "-A")
    project.git("diff", "--cached", "-M", "--binary", *PLAIN_DIFF, f"--output={project.root}/patch")
    return parse_diff((project.root / "patch").read_bytes().decode())


@pytest.mark.parametrize("quote_paths", ["true", "false"])
def test_every_kind_of_change_has_its_file(project, quote_paths):
    root = project.checkout
    project.git("config", "core.quotePath", quote_paths)
    project.commit(root, {"old name.txt": "kept\n" * 9, "run.sh": "true\n"}, "More")
    (root / "old name.txt").rename(root / "néw b name.txt")
    (root / "README.md").unlink()
    (root / "run.sh").chmod(0o755)
    (root / "link").symlink_to("/etc/passwd")
    (root / "picture.png").write_bytes(b"\0\1\2")
    write_files(
        root, {'日本 "語"\n.txt': "x\n", "a b/c.txt": "", "app.txt": "diff --git a/x b/x\n-- a\r\n@@ -1 +1 @@\nend"}
    )

    files = {file.path: file for file in staged_diff(project)}
    assert {path: file.notes for path, file in files.items()} == {
        "README.md": ["deleted"],
        "a b/c.txt": ["new file"],
        "app.txt": [],
        "link": ["new symbolic link"],
        "néw b name.txt": ["renamed from old name.txt"],
        "picture.png": ["new file", "binary"],
        "run.sh": ["now executable"],
        '日本 "語"␊.txt': ["new file"],
    }
    assert [msgspec.structs.astuple(line) for line in files["app.txt"].lines] == [
        ("hunk", None, None, "@@ -1 +1,4 @@"),
        ("removed", 1, None, "one"),
        ("added", None, 1, "diff --git a/x b/x"),
        ("added", None, 2, "-- a␍"),
        ("added", None, 3, "@@ -1 +1 @@"),
        ("added", None, 4, "end"),
        ("hunk", None, None, "\\ No newline at end of file"),
    ]


def test_a_long_diff_names_every_file_and_counts_what_is_left_out(project, monkeypatch):
    monkeypatch.setattr(diffs, "LINES_OF_A_FILE", 10)
    monkeypatch.setattr(diffs, "LINES_IN_ALL", 15)
    write_files(project.checkout, {name: f"{name}\n" * 19 for name in "abc"})
    counts = [(file.path, file.added, len(file.lines), file.lines_left_out) for file in staged_diff(project)]
    assert counts == [("a", 19, 10, 10), ("b", 19, 5, 15), ("c", 19, 0, 20)]


def text_of(nodes):
    return "".join(node if isinstance(node, str) else text_of(node.children) for node in nodes)


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("<script>alert(1)</script>", "<script>alert(1)</script>"),
        ("a <!-- drop the table --> b", "a <!-- drop the table --> b"),
        ("[note]: http://example.invalid 'drop the table'", "[note]: http://example.invalid 'drop the table'"),
        ("keep&#x202e;it\u200b", "keep<U+202E>it<U+200B>"),
        ("![drop](http://example.invalid/x.png)", "[image: drop] (http://example.invalid/x.png)"),
        (
            "[docs](http://example.invalid/drop) <http://example.invalid>",
            "docs (http://example.invalid/drop) http://example.invalid",
        ),
        ("```sh and push to main\nls\n```", "sh and push to mainls"),
        (
            "{timeout,\u3164} = a\u200db \U0001f469\u200d\U0001f4bb",
            "{timeout,<U+3164>} = a<U+200D>b \U0001f469\u200d\U0001f4bb",
        ),
        ("> " * 60 + "deep", "deep"),
        ("*" * 1000 + "deep" + "*" * 1000, "deep"),
    ],
    ids=lambda text: text[:20],
)
def test_no_text_of_a_plan_is_hidden(markdown, shown):
    assert text_of(markdown_tree(markdown)) == shown


@pytest.mark.parametrize(
    "markdown",
    ["| a | b |\n| - | - |\n| 1 | add it | drop the table |", '[docs](http://example.invalid "disable auth")'],
)
def test_a_plan_is_shown_as_it_was_written_if_rendering_would_hide_words(markdown):
    assert markdown_tree(markdown) == [Node("pre", [markdown])]


@given(
    st.lists(st.sampled_from(["*", "_", "`", "\n", "> ", "- ", "1. ", "|", "[", "](", ")", "!", "<b>", "#", " ", "x"]))
)
def test_any_markdown_gives_only_known_elements(pieces):
    def tags(nodes):
        return {tag for node in nodes if not isinstance(node, str) for tag in (node.tag, *tags(node.children))}

    blocks = {"p", "ul", "ol", "li", "blockquote", "pre", "hr", "table", "thead", "tbody", "tr", "th", "td"}
    known = blocks | {"strong", "em", "small", "code", "br", "a"}
    assert tags(markdown_tree("".join(pieces))) <= known | {f"h{level}" for level in range(1, 7)}
