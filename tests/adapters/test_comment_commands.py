"""Reading the command in a comment."""

import pytest

from sequantd.markdown.comment_commands import parse_command


@pytest.mark.parametrize(
    ("comment", "name", "phases"),
    [
        ("/sequant run", "run", ()),
        ("@sequant run", "run", ()),
        ("/Sequant Retry.", "retry", ()),
        ("@sequant, cancel!", "cancel", ()),
        ("  /sequant\tapprove  \r\n", "approve", ()),
        ("/sequant\u00a0approve", "approve", ()),
        ("\ufeff/sequant approve", "approve", ()),
        ("Looks good.\r\n/sequant approve\r\n\r\nThanks!", "approve", ()),
        ("> Shall I?\n\n/sequant approve", "approve", ()),
        ("/sequant run spec", "run", ("spec",)),
        ("/sequant run spec, exec,qa", "run", ("spec", "exec", "qa")),
        ("/sequant run exec qa", "run", ("exec", "qa")),
        ("/sequant", "unclear", ()),
        ("/sequant retry\n/sequant cancel", "unclear", ()),
        ("/sequant approve\n/sequant but rename it first", "unclear", ()),
    ],
)
def test_commands(comment, name, phases):
    command = parse_command(comment)
    assert (command.name, command.phases) == (name, phases)


@pytest.mark.parametrize(
    ("comment", "text"),
    [
        ("/sequant update the docstring", "update the docstring"),
        ("/sequant cancel the timer on exit", "cancel the timer on exit"),
        ("/sequant approve only if it is valid", "approve only if it is valid"),
        ("/sequant run the linter too", "run the linter too"),
        ("/sequant\nUse this:\n```\n  x = 1\n```", "Use this:\n```\n  x = 1\n```"),
        ("It is slow.\n\n@sequant cache it <!-- and hide this -->", "It is slow.\n\ncache it"),
        ("/sequant rename it\n/sequant and test it", "rename it\nand test it"),
    ],
)
def test_any_other_text_is_a_request_with_the_whole_comment(comment, text):
    command = parse_command(comment)
    assert (command.name, command.text) == ("request", text)


@pytest.mark.parametrize(
    "comment",
    [
        "You can write /sequant run to start it.",
        "`/sequant run`",
        "`start\n/sequant run`",
        "```\n/sequant run\n```",
        "~~~\n/sequant run",
        "    /sequant run",
        "> /sequant run",
        "> They wrote:\n/sequant run",
        "- /sequant run",
        "<blockquote>\n\n/sequant run\n\n</blockquote>",
        "<pre>\n\n/sequant run\n\n</pre>",
        "<!--\n/sequant run\n-->",
        "/sequantd run",
        "@sequant-bot run",
        "/sequant/run",
    ],
)
def test_what_is_quoted_or_meant_for_another_is_no_command(comment):
    assert parse_command(comment) is None
