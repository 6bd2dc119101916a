"""What a backtest starts from: the commit before a pull request, the flags, and the hosts that are refused."""

import pytest

from sequantctl.commands.backtest import parse_run_flags
from sequantd.backtest import real_files
from sequantd.backtest.blindfold import entries_for
from sequantd.backtest.history import commit_before
from sequantd.backtest.variants import variants_of
from sequantd.errors import UserError
from sequantd.git.change import classify
from sequantd.model.allow_list import AllowList
from sequantd.model.backtest import Variant
from sequantd.model.hosts import host_of
from sequantd.model.options import Flags

SUBJECTS = ["Fix it", "Tidy up"]
# The git commands with which the branch `theirs` gets into main.
MERGES = {
    "merge": ["merge --no-ff -m Merged theirs"],
    "merge, named as one of its commits": ["merge --no-ff --no-commit theirs", "commit -C theirs"],
    "squash": ["merge --squash theirs", "commit -m Squashed"],
    "squash, named as its first commit": ["merge --squash theirs", "commit -C theirs~"],
    "rebase": ["cherry-pick main..theirs"],
    "fast-forward to a merge of the base": ["switch theirs", "merge -m Sync main", "switch main", "merge theirs"],
}


@pytest.mark.parametrize("commands", MERGES.values(), ids=MERGES)
def test_the_commit_before_has_nothing_of_the_pull_request(project, commands):
    project.git("switch", "-c", "theirs")
    project.commit(project.checkout, {"fix.txt": "x"}, f"{SUBJECTS[0]}\n\nWhy.")
    project.commit(project.checkout, {"tidy.txt": "x"}, SUBJECTS[1])
    project.git("switch", "main")
    before = project.commit(project.checkout, {"other.txt": "x"}, SUBJECTS[1])  # another pull request's
    for command in commands:
        project.git(*command.split())
    merged = project.git("rev-parse", "main")
    subjects = project.git("log", "--format=%s", f"{before}..theirs").splitlines()

    assert commit_before(project.checkout / ".git", merged, subjects, {before, merged}) == before


def test_the_first_commit_has_none_before_it(project):
    assert commit_before(project.checkout / ".git", project.git("rev-parse", "main"), ["Start"], ()) is None


def test_only_what_is_outside_the_source_is_taken_for_a_fixture():
    paths = ["examples/a.txt", "pkg/fixtures/b.md", "src/com/example/C.java", "app/lib/samples/d.rb", "data/e.txt"]
    change = classify(paths, test_patterns=(), commands="")
    assert (real_files.fixtures(change), real_files.may_be_fixtures(change)) == (paths[:2], ["data/e.txt"])


def variants(common, *compared):
    return variants_of(parse_run_flags(common), [Variant(text, parse_run_flags(text)) for text in compared])


def test_each_set_of_flags_goes_on_top_of_the_common_ones(monkeypatch):
    monkeypatch.setenv("SEQUANT_MAX_ITERATIONS", "9")
    found = variants("--max-iterations 2 --models opus --no-pr", "", "--models 'exec=a b' --phases exec")
    common = Flags(max_iterations=2, pr=False, mcp=False, models={"*": "opus"})
    other = Flags(max_iterations=2, pr=False, mcp=False, models={"exec": "a b"}, phases=("exec",))
    assert [(each.label[:9], each.flags) for each in found] == [("default", common), ("--models ", other)]


@pytest.mark.parametrize(
    ("common", "compared", "message"),
    [
        ("--approve plan", [], "--approve cannot be used in a backtest"),
        ("", ["--base develop"], "--base cannot be used in a backtest"),
        ("", ["--mcp"], "--mcp cannot be used in a backtest"),
        ("", ["--stacked"], "No such option: --stacked"),
        ("", ["exec"], "extra argument"),
        ("", ["--models 'opus"], "No closing quotation"),
        ("", ["--timeout soon"], "--timeout"),
        ("--phases exec", ["default", "--phases=exec"], "give the same flags"),
    ],
)
def test_flags_that_make_no_sense_are_refused(common, compared, message):
    with pytest.raises(UserError, match=message):
        variants(common, *compared)


@pytest.mark.parametrize(
    ("forge", "url", "allowed"),
    [
        ("https://github.com", "https://github.com", False),
        ("https://github.com", "https://codeload.github.com", False),
        ("https://github.com", "https://github.com:22", False),
        ("https://github.com", "https://raw.githubusercontent.com", False),
        ("https://github.com", "https://example.com", True),
        ("https://git.example:3000", "https://git.example:3000", False),
        ("https://git.example:3000", "https://git.example:8081", True),
        ("http://127.0.0.1:3000", "http://127.0.0.1:3000", False),
        ("http://[::1]:3000", "http://[::1]:3000", False),
    ],
)
def test_the_forge_is_refused_even_as_a_registry(forge, url, allowed):
    host = host_of(url)
    allow_list = AllowList.of([host.entry], [host], entries_for(host_of(forge)))
    assert allow_list.allows_name(host) == allowed
    assert allow_list.loopback_ports() == {}
