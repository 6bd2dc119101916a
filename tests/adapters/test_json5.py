"""The compiled parser reads all of JSON5, and its errors say where they are."""

import math

import pytest

from sequantd.settings.json5_text import InvalidJsonError, parse_values


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[3.0, 1.e3, .5, +1, -0x1F, 0.e1, 1e-400, -1e400]", [3, 1000, 0.5, 1, -31, 0, 0, -math.inf]),
        (r'["\ud83c\udf89", "cut \ud83c", "\udf89", "\\ud83c"]', ["🎉", "cut \ud83c", "\udf89", "\\ud83c"]),
        ("'one \\\nline, 1.0 // {a: a:'", "one line, 1.0 // {a: a:"),
        ("{a: {a: 1}, b: [{a: 1}, {a: 2}], /* a: */ é: 'a'}", {"a": {"a": 1}, "b": [{"a": 1}, {"a": 2}], "é": "a"}),
        ("{},", {}),
    ],
)
def test_valid_json5_is_read(text, value):
    assert repr(parse_values(text)) == repr([value])


def test_nesting_is_allowed_far_beyond_what_any_file_needs():
    assert parse_values("[" * 150 + "]" * 150)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a":1 "b":2}', 'line 1 Unexpected """ at column 8'),
        ('{\n"🎉": 1,\n  b x}', 'line 3 Unexpected "x" at column 5'),
        ('{"a":"x\ny"}', "line 1 Unexpected end of line at column 8"),
        ('{"a":1\n', "line 2 Unexpected end of input at column 1"),
        ("/* x", "line 1 Unexpected end of input at column 5"),
        ("{a:tru}", 'line 1 Unexpected "}" at column 7'),
        ("{a:1.2.3}", 'line 1 Unexpected "." at column 7'),
        ("{a:1_0}", 'line 1 Unexpected "_" at column 5'),
        ("{a:1,,}", 'line 1 Unexpected "," at column 6'),
        ("{a:1}  x", 'line 1 Unexpected "x" at column 8'),
        ("[1/2]", 'line 1 Unexpected "2" at column 4'),
        ("{a: 1, b: {a: 1},\n'a' /**/ : 2}", 'Duplicate key "a" found in object, on line 2'),
        (r'{"\u0061": 1, a: 2}', 'Duplicate key "a" found in object, on line 1'),
    ],
)
def test_an_error_says_where_it_is(text, message):
    with pytest.raises(InvalidJsonError) as refused:
        parse_values(text)
    assert str(refused.value) == message
