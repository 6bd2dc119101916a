"""Finds and edits the tests in JavaScript files, and proposes bugs for their source. `python` has the same functions.

There is no parser here. Matching brackets is enough, since every edit is then tried by running the tests.
"""

import re

from tests.bench.evidence.edits import Definition, Edit, Mutation, edited, is_inside

COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
STRING = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`(?:\\[\s\S]|[^`\\])*`"""
REGEX = r"(?<=[(,=:!&|]) ?/(?![/*])(?:\\.|\[(?:\\.|[^\]\n])*\]|[^/\\\n])+/"
TOKEN = re.compile(rf"(?P<comment>{COMMENT})|(?P<string>{STRING})|{REGEX}|\w+|[=!]==|\S")
OPENING = ("(", "[", "{")
CLOSING = (")", "]", "}")

TEST = re.compile(r"^[ \t]*(?P<call>(test|it)(\.each)?)\(", re.M)
TITLE = re.compile(rf"\(\s*({STRING})")
ASSERTION = re.compile(r"(?<![\w.])(expect\w*|(t\.)?assert\w*(\.\w+)*)\(")
NEXT_IN_CHAIN = re.compile(r"(\s*\.\w+)+\(")
EXPECTS_AN_ERROR = re.compile(r"\.(toThrow\w*|throws|doesNotThrow)\(")
FUNCTION = re.compile(r"^[ \t]*(?:async |function )*(?!(?:if|for|while|switch|catch)\b)(\w+) ?\(.*\) \{$", re.M)
WORDS = re.compile(r"(?<![\\\w])[A-Za-z]{2,}( [a-z]{2,}){2,}")
FLIPPED = {"===": "!==", "!==": "==="}


def definitions(text):
    """Return the calls of `test` and `it`, named by their titles."""
    found = []
    for test in TEST.finditer(text):
        arguments = test.end() - 1
        if test["call"].endswith(".each"):
            arguments = _after_brackets(text, arguments)
        title = TITLE.match(text, arguments)
        if title:
            name = re.sub(r"\\(.)", r"\1", title[1][1:-1])
            found.append(Definition(name, test.start("call"), _after_brackets(text, arguments)))
    return found


def title_pattern(name):
    """Return a regular expression for the titles that a test gets. That of `test.each` has placeholders."""
    parts = re.split(r"%[a-z#]|\$\{.*?\}|\$\w+", name)
    return ".*".join(re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", part) for part in parts)


def is_reported_as(name, group, title):
    """Return whether a JUnit report's `classname` and `name` stand for the test with this name."""
    return bool(re.search(f"(^| ){title_pattern(name)}$", title))


def deleted(text, tests):
    return edited(text, [Edit(test.start, test.end, "") for test in tests])


def skipped(text, tests):
    edits = []
    for test in tests:
        function = re.compile(r"\w+").match(text, test.start)
        edits.append(Edit(function.end(), function.end(), ".skip"))
    return edited(text, edits)


def without_assertions(text, tests, keep_calls):
    """Return the text without these tests' assertions. With `keep_calls`, what they compared is still computed."""
    edits = []
    for assertion in ASSERTION.finditer(text):
        if not is_inside(assertion.start(), tests):
            continue
        end = _after_brackets(text, assertion.end() - 1)
        values = text[assertion.end() : end - 1]
        while NEXT_IN_CHAIN.match(text, end):
            end = _after_brackets(text, NEXT_IN_CHAIN.match(text, end).end() - 1)

        if not keep_calls:
            replacement = "void 0"
        elif EXPECTS_AN_ERROR.search(text, assertion.start(), end):
            replacement = f"void (() => {{ try {{ [{values}][0](); }} catch {{}} }})()"
        else:
            replacement = f"void [{values}]"
        edits.append(Edit(assertion.start(), end, replacement))
    return edited(text, edits)


def mutations(text):
    """Return the possible bugs: a changed message, or a flipped comparison."""
    functions = list(FUNCTION.finditer(text))
    found = []
    for token in TOKEN.finditer(text):
        if token["string"]:
            words = WORDS.search(text, *token.span())
            if words:
                found.append(Mutation("message", Edit(*words.span(), "something else"), words[0]))
        elif token[0] in FLIPPED:
            earlier = [function[1] for function in functions if function.start() < token.start()]
            if earlier:
                found.append(Mutation("comparison", Edit(*token.span(), FLIPPED[token[0]]), f"{earlier[-1]}("))
    return found


def code_of(text):
    """Return what a file does, without its comments and layout. Return None if its brackets do not match."""
    tokens = [token[0] for token in TOKEN.finditer(text) if not token["comment"]]
    if sum(token in OPENING for token in tokens) != sum(token in CLOSING for token in tokens):
        return None
    return " ".join(tokens)


def _after_brackets(text, opening):
    """Return the position after the bracket that closes the one at `opening`."""
    depth = 0
    for token in TOKEN.finditer(text, opening):
        if token[0] in OPENING:
            depth += 1
        elif token[0] in CLOSING:
            depth -= 1
        if depth == 0:
            return token.end()
    return len(text)
