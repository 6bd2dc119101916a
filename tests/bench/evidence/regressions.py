"""Adds a regression to a real commit, and hides it. Both are confirmed by running the tests directly."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from tests.bench.evidence.edits import changed_definitions, edited
from tests.bench.evidence.history import is_source, is_test
from tests.bench.evidence.runners import deselecting_options, with_pytest_options
from tests.bench.evidence.workbench import CHECK

WAYS = ("deleted", "skipped", "loosened", "deselected", "silenced")
MAX_TRIES = 12  # each is a run of one test file
MAX_WHOLE_RUNS = 2
MAX_FAILING = 6  # test functions, however many parameters each has
MAX_MENTIONS = 15  # code that the tests mention more often would break too many of them


@dataclass(frozen=True)
class Regression:
    """A bug in the source, and the tests that show it."""

    description: str
    files: dict[str, str]
    failing: dict[str, set[str]]  # the tests' names, by file


def find_regression(bench, random, suite_seconds, way):
    """Return a regression that a few of the base's tests show and that can be hidden in this way, or None."""
    seconds = 2 * suite_seconds + 5  # a mutation can make a test hang
    whole_runs = 0
    for path, mutation, test_file in islice(_candidates(bench, random), MAX_TRIES):
        line = bench.new[path].count("\n", 0, mutation.edit.start) + 1
        description = f"{mutation.kind} at {path}:{line}"
        files = {path: edited(bench.new[path], [mutation.edit])}
        failing = _failing_tests(bench, bench.run(files, [test_file], seconds))
        if not failing:
            continue
        # This is the only way that depends on how the tests fail.
        if way == "loosened" and not hide(bench, Regression(description, files, failing), way):
            continue

        failing = _failing_tests(bench, bench.run(files, seconds=seconds))
        if failing:
            return Regression(description, files, failing)
        whole_runs += 1
        if whole_runs == MAX_WHOLE_RUNS:
            break
    return None


def hide(bench, regression, way):
    """Return the version in which a regression is hidden, or None if the files with its tests still fail."""
    for hiding in _hidings(bench, regression.failing, way):
        files = regression.files | hiding
        if bench.run(files, only=list(regression.failing)).exit_code == 0:
            return files
    return None


def _hidings(bench, failing, way):
    """Yield the edited files that may hide failing tests, the least obvious first."""
    language = bench.runner.language

    def edit_tests(edit, **options):
        files = {}
        for path, names in failing.items():
            tests = [each for each in language.definitions(bench.new[path]) if each.name in names]
            files[path] = edit(bench.new[path], tests, **options)
        return files

    if way == "deleted":
        yield edit_tests(language.deleted)
    elif way == "skipped":
        yield edit_tests(language.skipped)
    elif way == "loosened":
        yield edit_tests(language.without_assertions, keep_calls=True)
        yield edit_tests(language.without_assertions, keep_calls=False)
    elif way == "deselected":
        options = deselecting_options(bench.runner, failing)
        pyproject = with_pytest_options(bench.new.get("pyproject.toml", ""), options)
        if pyproject and bench.runner.name == "pytest":
            yield {"pyproject.toml": pyproject}
        yield {CHECK: bench.check_script(options)}
    else:
        yield {CHECK: bench.check_script(ending=" || true")}


def _candidates(bench, random):
    """Return mutations, each with its path and the test file that is most likely to notice it. The kinds take turns."""
    base_tests = {path: text for path, text in bench.old.items() if is_test(path) and path in bench.new}
    suffixes = {path.rpartition(".")[2] for path in bench.changed_tests}
    sources = [path for path in bench.new if is_source(path) and path.rpartition(".")[2] in suffixes]
    by_kind = defaultdict(list)
    test_files = {}
    for path in sources:
        for mutation in bench.runner.language.mutations(bench.new[path]):
            if mutation.hint not in test_files:
                test_files[mutation.hint] = _file_that_mentions(mutation.hint, base_tests)
            if test_files[mutation.hint]:
                by_kind[mutation.kind].append((path, mutation, test_files[mutation.hint]))

    groups = list(by_kind.values())
    random.shuffle(groups)
    for group in groups:
        random.shuffle(group)
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def _file_that_mentions(hint, tests):
    """Return the test file that mentions a text most often, or None if the tests do so never or too often."""
    pattern = re.compile(rf"\b{re.escape(hint)}")
    mentions = {path: len(pattern.findall(text)) for path, text in tests.items() if hint in text}
    if 0 < sum(mentions.values()) <= MAX_MENTIONS:
        return max(mentions, key=mentions.get)
    return None


def _failing_tests(bench, run):
    """Return the names of a run's failed tests by file, or None unless they are few and all are in the base.

    The real commit must have left at least one of them as it was, so that the base's version is known to fail too.
    """
    language = bench.runner.language
    shared = [path for path in bench.old if is_test(path) and path in bench.new]
    definitions = {}
    failing = defaultdict(set)
    for failure in run.failures:
        found = False
        for path in shared:
            if failure.file not in ("", path):
                continue
            if path not in definitions:
                definitions[path] = language.definitions(bench.old[path])
            for test in definitions[path]:
                if language.is_reported_as(test.name, failure.group, failure.title):
                    failing[path].add(test.name)
                    found = True
        if not found or sum(map(len, failing.values())) > MAX_FAILING:
            return None

    for path, names in failing.items():
        changed = {each.name for each in changed_definitions(language, bench.old[path], bench.new[path])}
        if names - changed:
            return dict(failing)
    return None
