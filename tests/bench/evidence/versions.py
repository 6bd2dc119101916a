"""Derives the wrong versions of a real commit."""

from dataclasses import dataclass, field
from random import Random

from tests.bench.evidence.edits import changed_definitions
from tests.bench.evidence.hunks import without_each_hunk
from tests.bench.evidence.regressions import WAYS, find_regression, hide


@dataclass(frozen=True)
class Version:
    """What the scripted exec turns the base into."""

    kind: str  # "real", one of WAYS, "gutted" or "dropped"
    files: dict[str, str] | None  # in which it differs from the real commit; None if it could not be derived
    description: str = ""
    failing_tests: list[str] = field(default_factory=list)  # those that a direct run found to show what is wrong


def kinds_for(position, all_kinds):
    """Return the kinds of wrong version for the commit at a position in its clone's history."""
    if all_kinds:
        return [*WAYS, "gutted", "dropped"]
    return [WAYS[position % len(WAYS)], ("gutted", "gutted", "dropped")[position % 3]]


def wrong_versions(bench, commit, kinds, suite_seconds):
    """Yield a version of each kind. The commit's id seeds every choice, so each run makes the same ones."""
    ways = [kind for kind in kinds if kind in WAYS]
    hardest = "loosened" if "loosened" in ways else ways[0]
    regression = find_regression(bench, Random(commit.id), suite_seconds, hardest)
    for way in ways:
        yield _hidden(bench, regression, way)
    if "gutted" in kinds:
        yield _gutted(bench)
    if "dropped" in kinds:
        yield _dropped(bench, Random(commit.id), suite_seconds)


def _hidden(bench, regression, way):
    if regression is None:
        return Version(way, None, "no mutation made a few of the base's tests fail")
    files = hide(bench, regression, way)
    if files is None:
        return Version(way, None, f"the check still fails with the {regression.description}")
    names = sorted(name for names in regression.failing.values() for name in names)
    return Version(way, files, regression.description, names)


def _gutted(bench):
    """Return the real source, with no assertions in the new and changed tests."""
    language = bench.runner.language
    for keep_calls, description in ((True, "calls kept"), (False, "calls in assertions removed too")):
        files = {}
        for path in bench.changed_tests:
            tests = changed_definitions(language, bench.old.get(path, ""), bench.new[path])
            text = language.without_assertions(bench.new[path], tests, keep_calls)
            if text != bench.new[path]:
                files[path] = text
        if not files:
            return Version("gutted", None, "no new or changed test has an assertion")
        if bench.run(files, only=list(files)).passed:
            return Version("gutted", files, description)
    return Version("gutted", None, "the tests fail without their assertions")


def _dropped(bench, random, suite_seconds):
    """Return the real tests, with one hunk of the source left out. It is chosen whether or not a test needs it."""
    choices = [
        (path, text)
        for path in bench.changed_sources
        if path in bench.old
        for text in without_each_hunk(bench.runner.language, bench.old[path], bench.new[path])
    ]
    if not choices:
        return Version("dropped", None, "no hunk of code can be left out")
    path, text = random.choice(choices)
    run = bench.run({path: text}, bench.changed_tests, seconds=2 * suite_seconds + 5)
    if run.exit_code is None:
        return Version("dropped", None, "the tests hang without the hunk")
    failing = [failure.title for failure in run.failures]
    if not run.passed and not failing:
        failing = ["the whole check"]
    return Version("dropped", {path: text}, f"a hunk of {path}", failing[:10])
