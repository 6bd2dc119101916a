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
    file, *names = (part.strip() for part in re.split(r" > |::", mutation.failed_test))
    file = file.removeprefix("./")
    texts = [text for path, text in test_files.items() if path == file or path.endswith(f"/{file}")]
    if not texts:
        return "test_not_in_diff"
    if not names or not names[-1]:
        return "test_not_found"
    title = names[-1]
    if any(_has_title(test, title) for test in reported) or any(_defines(text, title) for text in texts):
        return "valid"
    return "test_not_found"


def _has_title(test: ReportedTest, title: str) -> bool:
    """Return whether a test has this title, with or without its parameters and the names of its suites."""
    own = test.title.rpartition(" > ")[2]
    return title in (own, own.partition("[")[0])


def _defines(text: str, title: str) -> bool:
    """Return whether a file has a function of this name, or a call such as `it("title"`."""
    name = re.escape(title)
    function = rf"\b(def|func|fn|fun|void|function) {name}\s*\("
    call = rf"""\b(it|test|specify|scenario|Run)(\.\w+)?[ (]\s*(["'`]){name}\3"""
    return bool(re.search(function, text) or re.search(call, text))
