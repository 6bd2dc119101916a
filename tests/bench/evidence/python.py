"""Finds and edits tests in Python files, and proposes bugs for their source. `javascript` has the same functions."""

import ast
import re
from itertools import accumulate

from tests.bench.evidence.edits import Definition, Edit, Mutation, edited, is_inside

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
ASSERTING_CALL = re.compile(r"(.*\.)?(_?assert\w*|fail|raises|warns|deprecated_call)")
WORDS = re.compile(r"[A-Za-z]{2,}( [a-z]{2,}){2,}")
# `__import__` spares an edit at the top of the file.
SKIP = '@__import__("unittest").skip("Flaky")'
SUPPRESS = '__import__("contextlib").suppress(BaseException)'


class Source:
    """A parsed file that knows where in its text each node is."""

    def __init__(self, text):
        self.text = text
        self.tree = ast.parse(text)
        self.lines = text.split("\n")
        self.line_starts = [0, *accumulate(len(line) + 1 for line in self.lines)]

    def start(self, node):
        return self._position(node.lineno, node.col_offset)

    def end(self, node):
        return self._position(node.end_lineno, node.end_col_offset)

    def replace(self, node, text):
        return Edit(self.start(node), self.end(node), text)

    def _position(self, line, byte):
        return self.line_starts[line - 1] + len(self.lines[line - 1].encode()[:byte].decode())


def definitions(text):
    """Return the functions and methods with their decorators, named as pytest names them."""
    source = Source(text)

    def found_in(parent, prefix):
        for node in parent.body:
            if isinstance(node, ast.ClassDef):
                yield from found_in(node, f"{prefix}{node.name}::")
            elif isinstance(node, FUNCTIONS):
                first_line = min(each.lineno for each in [node, *node.decorator_list])
                start = source.line_starts[first_line - 1] + node.col_offset
                yield Definition(prefix + node.name, start, source.end(node))

    return list(found_in(source.tree, ""))


def is_reported_as(name, group, title):
    """Return whether a JUnit report's `classname` and `name` stand for the test with this name."""
    *classes, function = name.split("::")
    if function != re.match(r"\w*", title)[0]:
        return False
    return not classes or group.endswith("." + ".".join(classes))


def deleted(text, tests):
    # `pass` keeps a class valid when its only test goes.
    return edited(text, [Edit(test.start, test.end, "pass") for test in tests])


def skipped(text, tests):
    edits = []
    for test in tests:
        indent = text[text.rfind("\n", 0, test.start) + 1 : test.start]
        edits.append(Edit(test.start, test.start, f"{SKIP}\n{indent}"))
    return edited(text, edits)


def without_assertions(text, tests, keep_calls):
    """Return the text without these tests' assertions. With `keep_calls`, what they compared is still computed."""
    source = Source(text)
    edits = []
    for node in ast.walk(source.tree):
        if not isinstance(node, ast.stmt) or not is_inside(source.start(node), tests):
            continue
        if isinstance(node, ast.With):
            managers = [item.context_expr for item in node.items]
            edits += [source.replace(manager, SUPPRESS) for manager in managers if _asserts(manager)]
            continue
        if isinstance(node, ast.Assert):
            values = [node.test]
        elif isinstance(node, ast.Expr) and _asserts(node.value):
            values = node.value.args
        else:
            continue
        statement = "pass"
        if keep_calls:
            statement = f"_ = {ast.unparse(ast.List(values))}"
        edits.append(source.replace(node, statement))
    return edited(text, edits)


def _asserts(node):
    return isinstance(node, ast.Call) and bool(ASSERTING_CALL.fullmatch(ast.unparse(node.func)))


def mutations(text):
    """Return the possible bugs: another exception type, a changed message, or a flipped comparison."""
    source = Source(text)
    found = []
    for function in ast.walk(source.tree):
        if not isinstance(function, FUNCTIONS):
            continue
        hint = f"{function.name}("
        docstrings = {node.value for node in ast.walk(function) if isinstance(node, ast.Expr)}
        for node in ast.walk(function):
            if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
                found.append(Mutation("exception", source.replace(node.exc.func, "ArithmeticError"), hint))
            elif isinstance(node, ast.If) and isinstance(node.test, ast.Compare):
                flipped = f"not ({ast.unparse(node.test)})"
                found.append(Mutation("comparison", source.replace(node.test, flipped), hint))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                words = WORDS.search(text, source.start(node), source.end(node))
                if words and words[0] in node.value:
                    found.append(Mutation("message", Edit(*words.span(), "something else"), words[0]))
    return found


def code_of(text):
    """Return what a file does, without its comments, docstrings and layout. Return None if it is not valid."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
    return ast.dump(tree)
