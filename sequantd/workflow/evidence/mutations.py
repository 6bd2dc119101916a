"""Checks the mutations that agents report: code that they broke on purpose, to see a test fail.

The daemon does not repeat a mutation. All that it verifies is that the test exists, in a file that the branch changed.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from sequantd.model.reported_tests import ReportedTest
from sequantd.model.reports import Mutation
from sequantd.workflow.review.findings import criterion_key

MutationKind = Literal["valid", "test_not_in_diff", "test_not_found"]
ClassifiedMutation = tuple[Mutation, MutationKind]


def classify_mutations(
    recorded: Iterable[Mutation], test_files: Mapping[str, str], reported: Sequence[ReportedTest]
) -> list[ClassifiedMutation]:
    """Return the latest mutation for each criterion, with its kind.

    `test_files` has the text of each test file that the branch changed. `reported` are the tests that ran on the head.
    """
    latest = {criterion_key(mutation.ac): mutation for mutation in recorded}
    return [(mutation, _classify(mutation, test_files, reported)) for mutation in latest.values()]


def _classify(mutation: Mutation, test_files: Mapping[str, str], reported: Sequence[ReportedTest]) -> MutationKind:
    # A test is named as `file > suite > test` or `file::test`, perhaps relative to a package's directory.
    file, *names = re.split(r"( > |::)", mutation.failed_test)
    file = file.strip().removeprefix("./")
    texts = [text for path, text in test_files.items() if path == file or path.endswith(f"/{file}")]
    if not texts:
        return "test_not_in_diff"
    # A title may itself hold a separator, as in "is true if a > b".
    titles = ["".join(names[start:]).strip() for start in range(1, len(names), 2)]
    for title in filter(None, titles):
        if any(_defines(text, title) for text in texts):
            return "valid"
        if any(_has_title(test, title) and _is_in_file(test, file, texts) for test in reported):
            return "valid"
    return "test_not_found"


def _has_title(test: ReportedTest, title: str) -> bool:
    """Return whether a test has this title, with or without its parameters and the names of its suites."""
    own = test.title.rpartition(" > ")[2]
    return title in (test.title, own, own.partition("[")[0])


def _is_in_file(test: ReportedTest, file: str, texts: Sequence[str]) -> bool:
    """Return whether a reported test is of this file. Not every runner's report names the file."""
    function = re.split(r"[\[/(]", test.title)[0]
    stem = file.rpartition("/")[2].rsplit(".", 1)[0]
    return _has_word(test.group, stem) or any(_has_word(text, function) for text in texts)


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _defines(text: str, title: str) -> bool:
    """Return whether a file has a function of this name, or a call such as `it("title"`, outside of a comment."""
    code = re.sub(r"(?m)^[ \t]*(#|//).*", "", text)
    function = rf"\b(def|func|fn|fun|void|function) {re.escape(title.partition('[')[0])}\s*\("
    call = rf"""\b(it|test|specify|scenario|Run)(\.\w+)?[ (]\s*(["'`]){re.escape(title)}\3"""
    return bool(re.search(function, code) or re.search(call, code))
