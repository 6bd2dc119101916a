"""Code that is posted can be copied, and the text around it has no effect. GitHub's own parser is the judge."""

import os
import random
import re
import subprocess
import textwrap
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from sequantd.forge.render import markup
from sequantd.markdown import markers
from sequantd.markdown.escape import CLOSING_KEYWORD, strip_closing_keywords
from sequantd.markdown.sanitize import without_hidden_text

BREAK = "\u200b"
KEY = "ghp_" + "a1B2" * 9
PIECES = (
    *(
        "`",
        "`",
        "``",
        "```",
        "````",
        "~~~",
        "`" * 90,
        "`" * 300,
        "\\",
        "\\`",
        "|",
        "\\|",
        "-|-",
        "\n-|-\n",
        ":-",
        "---",
    ),
    *(
        "\n",
        "\n",
        "\n",
        "\n\n",
        " ",
        "  ",
        "    ",
        "\t",
        "\xa0",
        "- ",
        "1. ",
        "2) ",
        "> ",
        ">",
        "# ",
        "- [ ] ",
        "a",
        "*",
    ),
    *("@all", " @all ", "`@all`", "` @all <img>`", "`a| @all`", "\n```\n@all\n```\n", "&#64all", "&commat;all", "_"),
    *(
        "[",
        "]",
        "](",
        ")",
        '"',
        ' "',
        "[a](",
        "[a][",
        "[a]: ",
        "[^a]",
        "[^a]: ",
        "[^",
        "[\\^",
        "]: ",
        "![",
        "<1",
        "@b.c>",
    ),
    *(
        "http://a.b/",
        "www.a.b",
        "<",
        "<img>",
        "<!--",
        "-->",
        "<pre>",
        "<?",
        "!-- SEQUANT_SPEC: 1 -->",
        "fixes #7",
        f" {KEY} ",
    ),
    *(
        "<details>",
        "\n<details>",
        "</details>",
        "\n</details>",
        "<summary>",
        "</summary>",
        "<br>",
        "<b>",
        "</b>",
        BREAK,
    ),
    *(markup.BEGIN, markup.END, markup.signature("plan"), "<!-- SEQUANT_SPEC: 1 -->"),
)
MARKDOWN_TAGS = {"p", "a", "em", "strong", "del", "code", "pre", "ul", "ol", "li", "blockquote", "hr", "br", "input"}
MARKDOWN_TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "section", "sup", *(f"h{n}" for n in range(1, 7))}


class Page(HTMLParser):
    """What GitHub's parser makes of some Markdown."""

    def __init__(self, markdown):
        super().__init__()
        self.prose, self.code, self.tags, self.comments, self.folds = [], [], set(), [], []
        self._in_code = False
        self._depth = 0
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options))
        self.close()

    def handle_starttag(self, tag, attrs):
        if not (tag == "img" and attrs):  # one with a source is Markdown's
            self.tags.add(tag)
        self._in_code |= tag == "code"
        self._depth += tag == "details"

    def handle_endtag(self, tag):
        self._in_code &= tag != "code"
        self._depth -= tag == "details"
        assert self._depth >= 0

    def handle_data(self, data):
        if self._in_code:
            self.code.append(data)
        else:
            self.prose.append(data)
            self.folds.append(self._depth)

    def handle_comment(self, data):
        self.comments.append(data)


def random_text(rng):
    # A few kinds of piece at a time, so that they meet each other often.
    return "".join(rng.choices(rng.sample(PIECES, rng.randint(3, 14)), k=rng.randint(1, 24)))


def placements(rng):
    """Yields untrusted text in each kind of place where it is put, with the tags that it may have there."""
    a, b, c = (random_text(rng) for _ in range(3))
    limit = rng.choice([20, 60, 5000, 5000])
    block = markup.block(a, limit)
    yield f"{block}\n\n{markup.block(b, limit)}", set()
    yield f"Note: {block} and so on", set()
    yield f"- item\n{textwrap.indent(block, '  ', lambda _: True)}", set()
    yield textwrap.indent(block, "> ", lambda _: True), set()
    yield f"- **{markup.line(a, limit)}** {markup.line(b)} ({markup.code(c)}, {markup.code(a)})", set()
    yield f"> {markup.line(a)}\n> {markup.line(b)}\n> {markup.line(c)}", set()
    yield f"- {markup.line(b)}\n{textwrap.indent(markup.output(a, limit), '  ', lambda _: True)}", set()
    yield markup.filled_template(a, "", limit), {"details", "summary", "b"}
    yield markup.folded("More", markup.filled_template(f"<details>\n{b}", "", limit)), {"details", "summary", "b"}


def check_seed(seed):
    rng = random.Random(seed)
    for text, tags in placements(rng):
        limit = rng.choice([400, markup.BODY_LIMIT])
        body = markup.document([markup.BEGIN, text, "Last `@kept`"], markup.END, limit=limit)
        page = Page(body)
        assert not any(re.search(r"(?<![A-Za-z0-9])@\w", each) for each in page.prose), body
        assert page.tags <= MARKDOWN_TAGS | tags, body
        assert page.comments == [" sequantd:begin ", " sequantd:pr "], body
        assert not CLOSING_KEYWORD.search(body) and KEY not in body, body
        assert (body.count(markup.BEGIN), body.count(markup.END)) == (1, 1)
        assert (markup.kind_of(text), markers.payloads(body, markers.SPEC_MARKER)) == (None, []), body
        last = "Clipped to fit." if "*Clipped to fit.*" in body else "Last "
        assert page.folds[page.prose.index(last)] == 0, body


def test_no_text_has_an_effect_wherever_it_is_put():
    for seed in range(150):
        check_seed(seed)


@pytest.mark.soak
def test_no_text_has_an_effect_with_many_more_seeds():
    for seed in range(150, 10_000):
        check_seed(seed)


SOURCE = "@decorator\n\n\tif a <b and c: return '<div>&#64;</div>' <!-- x --> `a` ~~~ [skip ci] [a](\n"


@pytest.mark.parametrize("render", [markup.block, lambda text, limit: markup.filled_template(text, "", limit)])
@pytest.mark.parametrize(
    "text",
    [
        f"```python\n{SOURCE}```",
        f"Never closed:\n~~~\n{SOURCE}",
        f"<details><summary>Log</summary>\n```\n{SOURCE}```\n</details>",
        "Indented:\n\n" + textwrap.indent(SOURCE, "    "),
        "1. Run:\n" + textwrap.indent(f"```\n{SOURCE}```", "   "),
        "- a\n  - b\n" + textwrap.indent(f"```\n{SOURCE}```", "    "),
        "- ```\n" + textwrap.indent(f"{SOURCE}```", "  "),
        textwrap.indent(f"```\n{SOURCE}```", "> ", lambda _: True),
    ],
)
def test_a_code_block_can_be_copied(render, text):
    assert Page(render(text, 1000)).code == [SOURCE]


@pytest.mark.parametrize("span", ["@decorator", "<div>", "<!-- x -->", "a | @b", "&#64;", "a\\", "http://a.b/"])
def test_a_code_span_and_output_can_be_copied(span):
    text = f"See [this](http://a.b/c_(d)) and `{span}`, or http://a.b/`{span}`"
    assert Page(markup.block(f"# {text}\n\n- {text}\n\nA stray ` here", 1000)).code == [span] * 4
    assert Page(markup.line(text)).code == [span] * 2
    assert Page(markup.code(span)).code == [span]
    assert Page(markup.output(span, 100)).code == [f"{span}\n"]


def test_a_span_can_be_copied_from_a_table_and_across_lines():
    assert Page(markup.block("| `@a` | b |\n|-|-|\n| `<c>` | `d \\| @e` |", 100)).code == ["@a", "<c>", "d | @e"]
    assert Page(markup.block("> `a\n> @b` and `@c`", 100)).code == ["a @b", "@c"]


def test_ordinary_text_is_unchanged():
    text = '## A\n\n- [x] [b](http://a.b/c "d"), [e][f] and g[^1] < 2 ~~h~~ a@b.c\n\n```sh\nls\n```\n\n[^1]: `i`'
    assert markup.block(text, 1000) == text


@pytest.mark.parametrize("text", ["fixes #7", markup.END, markup.signature("plan"), "<!--\nSEQUANT_SPEC: {} -->"])
def test_closing_keywords_and_our_markers_are_broken_even_in_code(text):
    for rendered in (markup.block(f"```\n{text}\n```", 100), markup.output(text, 100), markup.code(text)):
        assert rendered.count(BREAK) == 1


def test_clipping_shows_no_part_of_a_key():
    text = f"{'a' * 280} {KEY} b"
    clipped = (markup.block(text, 300), markup.line(text, 300), markup.code(text), markup.subject(text, 300))
    assert [each for each in (*clipped, markup.output(text, 30)) if "a1B2" in each] == []


def test_a_plan_is_read_back_whole():
    plan = "Open with `<!--`.\n\n| a |\n|-|\n| `<!--` |\n\n```\n<!--\n```\n\nThe end."
    assert without_hidden_text(markup.document([markup.block(plan, 1000)], markup.signature("plan"))).strip() == plan


def test_a_code_span_joins_no_marker_together():
    assert markers.payloads("<`a`!-- SEQUANT_SPEC: {} -->", markers.SPEC_MARKER) == []


TEMPLATE = "## What\n<!-- Say what\n     changed:\n```\nan example\n```\n-->\n\n- [ ] Tests <!-- if any -->\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TEMPLATE.replace("[ ]", "[x]"), "## What\n\n\n- [x] Tests"),
        ("a <!-- if\nany --> b <!-- mine -->", "a  b <^!-- mine -->"),
        ("`<!-- if any -->`\n```\n<!-- if any -->\n```\na", None),
        ("<details>\n<summary><b>A</b></summary>\n\n`@a`\n\n</details>\n\nb", None),
        ("<kbd>Ctrl</kbd><br><sub><i>`@a`</i></sub>", None),
        ("a<br>\nb", "a\nb"),
        ("<details>\n`@a`</details>\nb", "<details>\n\n`@a`\n</details>\n\nb"),
        ("<details>\n\na", "<details>\n\na\n\n</details>\n"),
        ("</details>\n\nthe <details> tag, <sub>a", "<^/details>\n\nthe <^details> tag, <^sub>a"),
        ('<b title="a">b</b> <img src=c>', '<^b title="a">b<^/b> <^img src=c>'),
    ],
)
def test_a_filled_template(text, expected):
    assert markup.filled_template(text, TEMPLATE, 1000) == (expected or text).replace("^", BREAK)


WORDS = "word " * 14


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Ask @a{BREAK}ll, fi{BREAK}xes #7, fixes #1, {KEY}", "Ask all, refs #7, fixes #1, ***"),
        (
            "[skip ci] [CI SKIP] [no ci] [actions skip] ***NO_CI***",
            "(skip ci) (CI SKIP) (no ci) (actions skip) (NO_CI)",
        ),
        ("Co-authored-by: A <a@b.c>\n\nWhy: b\n\nCc: c", "Co-authored-by A <a@b.c>\n\nWhy: b\n\nCc, c"),
        ("a\n\n\nskip-checks:true", "a\n\nskip-checks true"),
        ("## Why\nIt broke.\n#7 says so\n\n---\nb", "Why\n\nIt broke.\n #7 says so\n\nb"),
        (f"{WORDS}and more", f"{WORDS.strip()}\nand more"),
        (f"{WORDS[5:]}fixes #1 too", f"{WORDS[5:].strip()}\nfixes #1 too"),
        (f"1. {WORDS}end\n   - short", f"1. {WORDS.strip()}\n   end\n   - short"),
        (f"Run:\n```sh\n# {WORDS}\n  b\n```", f"Run:\n\n    # {WORDS.strip()}\n      b"),
        (f"See http://a.b/{'c' * 100}", f"See\nhttp://a.b/{'c' * 100}"),
        ("字" * 110, f"{'字' * 72}\n{'字' * 38}"),
        (" \n", ""),
    ],
)
def test_a_commit_body(text, expected):
    assert markup.commit_body(text, 1) == expected


CLOSING_PHRASES = [
    ("Closing", " #7"),
    ("fixing", ": #7"),
    ("Resolving", " group/sub/name#7"),
    ("Implement", " #7"),
    ("implements", " issue #7"),
    ("Implemented", " GL-7"),
    ("implementing", " [issue:7]"),
    ("closes", " issues #7, #8 and #9"),
    ("closes", " " * 30 + "#7"),
    ("Closes", " https://git.example.com:3000/group/sub/name/-/issues/7"),
    ("Closes", " https://gitlab.com/group/name/-/work_items/7"),
    ("closes", " http://git.example.com/acme/widgets/pulls/7"),
    ("closes", " !7"),
    ("closes", " !1"),
    ("fixes", " acme/gears!7"),
    ("Reopen", " #7"),
    ("reopens", " #1"),
    ("reopened", ": !7"),
    # The commit's own issue, 1, is only the first of a list.
    ("Fixes", " #1, #7"),
    ("Fixes", " #1 #7"),
    ("Fixes", " #1, and issue #7"),
    ("Fixes", " issues #1 and acme/gears#7"),
]


@pytest.mark.parametrize(("keyword", "rest"), CLOSING_PHRASES)
def test_the_keywords_of_every_forge_are_disarmed(keyword, rest):
    assert strip_closing_keywords(keyword + rest, 1) == f"refs{rest}"
    assert markup.subject(keyword + rest, own=1).startswith("refs")
    assert markup.block(keyword + rest, 1000).startswith(f"{keyword[0]}{BREAK}{keyword[1:]}")


@pytest.mark.parametrize(
    "text",
    [
        "Implement #1",
        "Fix issue #1",
        "Fixes #1, and adds a test",
        "Fix UTF-8 decoding",
        "Implement AC-2",
        "Fix issues in the parser, see #7",
        "Reopen the file after closing it",
        "Implement n!2 as the double factorial",
        "Stop prefixing #7 with a space",
    ],
)
def test_a_subject_that_closes_no_other_issue_is_kept(text):
    assert markup.subject(text, own=1) == text


def test_a_subject_skips_no_ci_and_holds_no_key():
    assert markup.subject(f"Fix [skip\n{BREAK}ci] {KEY}") == "Fix (skip ci) ***"
    assert markup.subject("Fixes #12 and more", limit=9, own=12) == "refs #1…"


def test_git_finds_no_comment_and_no_trailer_in_a_commit_body(tmp_path):
    def git(*arguments, message):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *arguments], input=message.encode(), capture_output=True, cwd=tmp_path, env=env)
        assert done.returncode == 0
        return done.stdout.decode()

    pieces = (
        WORDS,
        "\n",
        "\n",
        "\n\n",
        " ",
        "#",
        "```",
        "- ",
        "> ",
        "Signed-off-by: A",
        "Cc : b",
        "[skip",
        "ci]",
        "@a",
    )
    pieces += ("# ------------------------ >8 ------------------------", "fixes", "#7", "x" * 120, "---", "Why:")
    rng = random.Random(0)
    for _ in range(100):
        body = markup.commit_body("a " + "".join(rng.choices(pieces, k=rng.randint(1, 15))), 1)
        message = f"Subject\n\n{body}\n"
        assert git("stripspace", "--strip-comments", message=message) == message
        assert git("interpret-trailers", "--parse", message=message) == "", body
        assert max(map(len, body.split("\n"))) <= 100
        assert not re.search(r"\[skip ci\]|(?<!\w)@a|\bfixes\s+#7", body)
    assert len(markup.commit_body(WORDS * 10_000, 1)) < 2 * markup.COMMIT_BODY_LIMIT
