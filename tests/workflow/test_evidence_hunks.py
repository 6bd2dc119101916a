"""Splitting a change into hunks, reverting them, and telling whether a check noticed."""

import difflib
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sequantd.workflow.evidence.hunks import hunks_of, is_useful, notices
from tests.workflow.test_evidence_checks import GREEN, RED, cases, run


def hunks(old, new, path="a.txt"):
    lines = difflib.diff_bytes(difflib.unified_diff, io.BytesIO(old).readlines(), io.BytesIO(new).readlines(), n=0)
    return hunks_of(path, old, new, b"".join(line.removesuffix(b"\n") + b"\n" for line in lines))


REVERTED = {
    "a changed line": (b"a\nb\nc\n", b"a\nB\nc\n", {"a.txt:2": b"a\nb\nc\n"}),
    "added at both ends": (b"b\n", b"a\nb\nc\nd\n", {"a.txt:1": b"b\nc\nd\n", "a.txt:3-4": b"a\nb\n"}),
    "removed at both ends": (b"a\nb\nc\n", b"b\n", {"a.txt:1": b"a\nb\n", "a.txt:2": b"b\nc\n"}),
    "CRLF": (b"a\r\nb\r\nc\r\n", b"A\r\nb\r\nC\r\n", {"a.txt:1": b"a\r\nb\r\nC\r\n", "a.txt:3": b"A\r\nb\r\nc\r\n"}),
    "no final newline before": (b"a\nb", b"a\nb\nc\n", {"a.txt:2-3": b"a\nb"}),
    "no final newline after": (b"a\nb\n", b"a\nc", {"a.txt:2": b"a\nb\n"}),
    "other line breaks": (b"a\r\x0c\nb\n", b"a\r\x0c\n\xff\n", {"a.txt:2": b"a\r\x0c\nb\n"}),
    "a line like a header": (b"a\n", b"@@ -1 +1 @@\n", {"a.txt:1": b"a\n"}),
    "a new file": (b"", b"a\nb\n", {"a.txt:1-2": b""}),
    "an emptied file": (b"a\n", b"", {"a.txt:1": b"a\n"}),
}


@cases(("old", "new", "expected"), REVERTED)
def test_reverting_each_hunk(old, new, expected):
    assert {hunk.name: hunk.reverted() for hunk in hunks(old, new)} == expected


FILES = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"d"]), max_size=8).map(b"".join)


@settings(max_examples=40)
@given(FILES, FILES)
def test_reverting_every_hunk_gives_the_old_file(old, new):
    content = new
    for hunk in reversed(hunks(old, new)):
        before = b"".join(hunk.new_lines[: hunk.new.start])
        after = b"".join(hunk.new_lines[hunk.new.stop :])
        restored = hunk.reverted().removeprefix(before).removesuffix(after)
        content = before + restored + content[len(new) - len(after) :]
    assert content == old


# In each file, `OLD` becomes `NEW`.
ONLY_COMMENTS = [
    ("a.py", "# OLD\nx = 1\n"),
    ("a.py", "x = 1  # OLD\n"),
    ("a.py", '"""OLD"""\n'),
    ("a.py", '\ufeff"""OLD"""\r\n'),
    ("a.py", '#!/usr/bin/env python\n# Licence\n"""A.\n\nOLD\n"""\n'),
    ("a.py", "def f():  # noqa\n    r'''OLD'''\n"),
    ("a.py", 'class A:\n    x = 1\n    """OLD"""'),
    ("a.py", "x = (\n# OLD\n"),
    ("a.js", "/**\n * OLD\n */\nf();\n"),
    ("a.js", "/*\nOLD\n*/\n"),
    ("a.rs", "/// OLD\n"),
    ("a.sh", "  # OLD\n"),
]
CODE = [
    ("a.py", 'x = """\n# OLD\n"""\n'),
    ("a.py", 'x = {"key":\n    """OLD"""}\n'),
    ("a.py", 'x = """Usage:\n"""\nOLD = 1\ny = """a"""\n'),
    ("a.py", 'def f():\n    """OLD""".format()\n'),
    ("a.py", 'x = "#OLD"\n'),
    ("a.py", 'def f():\n    """A."""\n    OLD()\n'),
    ("a.js", "x = a\n  * OLD;\n"),
    ("a.js", "/* a */ OLD();\n"),
    ("a.js", 'glob("src/*");\nOLD();\nglob("*/a");\n'),
    ("a.c", "#define OLD 1\n"),
    ("a.go", "//go:build OLD\n"),
    ("a.sh", "#!/bin/OLD\n"),
    ("a.css", "#OLD {}\n"),
]


@pytest.mark.parametrize(("path", "text"), ONLY_COMMENTS + CODE)
def test_hunks_of_only_comments_are_left_out(path, text):
    found = hunks(text.encode(), text.replace("OLD", "NEW").encode(), path)
    assert bool(found) == ((path, text) in CODE)


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [(b"a\nb\n", b"a\n\nb\n", 0), (b"a\nb\n", b"a\n# b\n", 1), (b"if a:\n  b\nc\n", b"if a:\n  b\n  c\n", 1)],
)
def test_blank_lines_are_not_code_but_indentation_is(old, new, count):
    assert len(hunks(old, new, "a.py")) == count


def test_a_hunk_is_shown_without_its_long_lines():
    [hunk] = hunks(b"a\n", b"b\n" + b"c" * 400 + b"\n")
    assert hunk.as_item().detail == "-a\n+b\n[…]"


NOTICED = {
    "still green": (run("a"), run("a"), False),
    "a failure": (run("a"), run("a=error"), True),
    "it fails anyway": (run("a b=error"), run("a b=error"), False),
    "one more failure": (run("a b=error"), run("a=error b=error"), True),
    "a known flake": (run("flaky"), run("flaky=error"), False),
    "it no longer compiles": (run("a b=error"), RED, True),
    "no reports": (GREEN, RED, True),
}


@cases(("control", "without_hunk", "expected"), NOTICED)
def test_whether_a_check_noticed(control, without_hunk, expected):
    assert notices(without_hunk, control, {"g > flaky"}) == expected


def test_a_check_is_useful_only_if_something_passes():
    assert all(map(is_useful, [GREEN, run("a b=error")]))
    assert not any(map(is_useful, [RED, run(), run("a=skipped"), run("a=error")]))
