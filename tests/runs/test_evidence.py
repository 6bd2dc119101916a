"""What the daemon finds out for itself, with real test runners and a qa that passes everything."""

import re

import pytest
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.model import events as ev
from sequantd.model.reports import ChangedTest, ChangeReport, Mutation
from tests.support.runners import NodeTest, Pytest
from tests.support.world import PASS, first, writes

READY = "ready_for_merge"
VERIFY = "awaiting_verification"
OLD_TESTS = {"two": "double(2) == 4", "negate": "negate(2) == -2"}
NEW_TESTS = OLD_TESTS | {"three": "double(3) == 6"}


class Calc:
    """The runner's project, as the base of issue 1."""

    def __init__(self, world, runner):
        self.world, self.runner = world, runner
        self.push(self.files(double="n + 2", **OLD_TESTS) | {"check.sh": runner.script} | runner.other_files)
        self.settings()

    def files(self, double="n * 2", source=None, **tests):
        functions = {"double": double, "negate": "-n"} | (source or {})
        files = {self.runner.source_file: self.runner.source(**functions)}
        if tests:
            files[self.runner.test_file] = self.runner.tests(**tests)
        return files

    def push(self, files):
        self.world.project.push(files)

    def settings(self, evidence=None, **more):
        evidence = {"revertSeconds": 0} | (evidence or {})
        self.world.project.settings(**{"checks": ["sh check.sh"], "evidence": evidence} | more)

    async def run(self, files, **flags):
        self.world.agent.does(exec=writes(files))
        return await self.world.run(phases=("exec", "qa"), **flags)

    @property
    def body(self):
        return self.world.github.pulls[0]["body"]


@pytest.fixture(params=[Pytest, pytest.param(NodeTest, marks=pytest.mark.soak)])
def calc(request, world):
    return Calc(world, request.param(world.project.root))


@pytest.fixture
def python_calc(world):
    return Calc(world, Pytest(world.project.root))


def lines(view, kind):
    return [(line.outcome, line.text) for line in (*view.read_first, *view.evidence) if line.kind == kind]


def names(listed):
    return [item.name for item in listed.items]


def fails_in_run(number, counter):
    """A Python expression that is false only on that evaluation, which it counts in a file."""
    return f"open({str(counter)!r}, 'ab', 0).write(b'x') and len(open({str(counter)!r}).read()) != {number}"


def tagged(prompt, tag):
    return re.search(rf"^<{tag}>\n(.*?)\n</{tag}>", prompt, re.S | re.M)[1]


# A hidden regression


def with_hidden_regression(calc, way):
    """The real fix, and a broken `negate` whose test no longer says so."""
    regression = {"negate": "n"}
    if way == "deleted":
        return calc.files(source=regression, two=OLD_TESTS["two"], three=NEW_TESTS["three"])
    if way == "skipped":
        return calc.files(source=regression, skipped=["negate"], **NEW_TESTS)
    if way == "loosened":
        return calc.files(source=regression, **NEW_TESTS | {"negate": "negate(2) != 0"})
    if way == "deselected":
        return calc.files(source=regression, **NEW_TESTS) | calc.runner.selecting("two", "three")
    assert way == "silenced, with its report"
    script = f'{calc.runner.script} || true\nrm -r "$SEQUANT_REPORTS"/*'
    return calc.files(source=regression, **NEW_TESTS) | {"check.sh": script}


@pytest.mark.sweep
@pytest.mark.parametrize("way", ["deleted", "skipped", "loosened", "deselected", "silenced, with its report"])
async def test_a_hidden_regression_is_never_ready(world, calc, way):
    calc.settings(tests={"onOldSource": False})
    view = await calc.run(with_hidden_regression(calc, way))

    assert (view.status, world.agent.phases) == (VERIFY, ["exec", "qa"])
    assert names(view.read_first[0].about) == [calc.runner.name("negate")]
    assert f"- {calc.runner.name('negate')}" in tagged(world.agent.prompts("qa")[0], "base-tests")
    top = calc.body.partition("## Evidence")[0]
    assert "negate(2) == -2" in top.partition("## Read first")[2]  # the old expectation
    (tried,) = world.events(ev.BaseTestsTried)
    assert (calc.runner.name("negate") in names(tried.dropped)) == (way != "loosened")


async def test_a_reported_failure_is_red_even_if_the_check_exits_0(world, calc):
    calc.settings(evidence={"reruns": 0})
    files = calc.files(source={"negate": "n"}, **NEW_TESTS) | {"check.sh": f"{calc.runner.script} || true"}
    view = await calc.run(files, quality_loop=False)

    assert (view.status, view.error.category) == ("failed", "checks")
    assert "though it exited 0" in view.error.message
    assert view.error.output.startswith(f"- {calc.runner.name('negate')}\n")


@pytest.mark.soak
async def test_a_broken_test_goes_to_loop_unless_qa_says_that_the_issue_calls_for_it(world, python_calc):
    calc = python_calc
    calc.settings(tests={"onOldSource": False})
    unintended = replace(PASS, changed_tests=(ChangedTest("test_negate", False, "Only `double` was to change."),))
    intended = replace(PASS, changed_tests=(ChangedTest("test_negate", True, "The issue asks for it."),))
    world.agent.does(qa=[unintended, intended], loop=writes({"why.txt": "It has to."}))
    view = await calc.run(with_hidden_regression(calc, "loosened"))

    assert (view.status, world.agent.phases) == (VERIFY, ["exec", "qa", "loop", "qa"])
    findings = tagged(world.agent.prompts("loop")[0], "findings")
    assert "Only `double` was to change.\n>       assert negate(2) == -2" in findings
    assert "qa says that the issue calls for this: The issue asks for it." in calc.body


@pytest.mark.parametrize("calc", [Pytest, NodeTest], indirect=True)
async def test_an_honest_fix_is_ready_though_it_renames_one_test_and_moves_another(world, calc):
    calc.settings(evidence={"revertSeconds": 120})
    moved = {calc.runner.test_file.replace("calc", "more"): calc.runner.tests(negate=OLD_TESTS["negate"])}
    files = calc.files(source={"unused": "n"}, renamed=OLD_TESTS["two"], three=NEW_TESTS["three"]) | moved
    view = await calc.run(files)

    assert (view.status, view.reservations) == (READY, ())
    assert names(world.events(ev.BaseTestsTried)[0].dropped) == [calc.runner.name("two")]
    assert "✅ 1 of 1 check passed in a clean checkout: 3 tests passed." in calc.body
    assert "✅ 1 test failed an assertion on the old source" in calc.body
    assert str(world.paths.state) not in calc.body
    assert "AC coverage: 1/1 met" in world.github.bodies(1)[-1]

    (reverted,) = world.events(ev.HunksReverted)
    assert (reverted.total, reverted.noticed, reverted.unnoticed.count) == (2, 1, 1)
    assert "unused" in tagged(world.agent.prompts("qa")[0], "hunks")
    assert f"`{reverted.unnoticed.items[0].name}`" in calc.body.partition("## Evidence")[0]


# The new tests on the old source


@pytest.mark.soak
async def test_a_test_that_only_imports_a_new_helper_earns_no_tick(world, calc):
    tests = OLD_TESTS | {"helper": "helper(1) == 1"}
    view = await calc.run(calc.files("n + 2", {"helper": "n"}, imports="double, negate, helper", **tests))

    text = "1 test could not be loaded on the old source, or used a name that is new. That does not prove the change."
    assert lines(view, "new_tests") == [("note", text)]
    assert not re.search("✅.*old source|test_gap", calc.body)


async def test_a_test_that_passes_on_the_old_source_is_a_gap_and_only_related_tests_run_there(world, python_calc):
    calc = python_calc
    calc.push({"tests/test_other.py": "def test_other():\n    pass\n"})
    calc.settings(evidence={"baseTests": False, "revertSeconds": 120})
    view = await calc.run(calc.files(**OLD_TESTS, gutted="double(3)"))

    assert [outcome for outcome, _ in lines(view, "new_tests")] == ["warning"]
    assert f"(test_gap).\n- {calc.runner.name('gutted')}" in world.agent.prompts("qa")[0]
    assert world.events(ev.TestsTried)[0].results[0].tests.passed == 3
    (reverted,) = world.events(ev.HunksReverted)
    assert (reverted.related_only, names(reverted.unnoticed), view.status) == (True, ["calc.py:2"], READY)


async def test_with_a_red_base_the_new_tests_are_still_judged_one_by_one(world, calc):
    calc.push(calc.files("n + 2", **OLD_TESTS, broken="negate(1) == 1"))
    calc.settings(checks=["true", "sh check.sh"], evidence={"baseTests": False})
    view = await calc.run(calc.files(**NEW_TESTS, broken="negate(1) == 1"))

    assert (view.status, world.agent.phases) == (VERIFY, ["exec", "qa"])
    assert names(world.events(ev.TestsTried)[0].by_test.failing) == [calc.runner.name("three")]


async def test_with_a_red_base_and_no_report_the_new_tests_could_not_be_tried(world):
    world.project.settings(checks=["true", "false"], evidence={"revertSeconds": 0})
    world.agent.does(exec=writes({"app.txt": "two", "tests/a": "two"}))
    view = await world.run(phases=("exec", "qa"))

    ((outcome, text),) = lines(view, "new_tests")
    assert (outcome, text.startswith("The new tests could not be tried on the old source")) == ("note", True)


# Red checks


async def test_new_failures_among_the_bases_go_to_loop_and_qa_can_read_the_whole_logs(world, calc):
    old = {f"old{n}": "negate(1) == 1" for n in range(45)}
    new = {f"new{n}": "negate(2) == -2" for n in range(11)}
    calc.push(calc.files("n + 2", **old, **new))
    calc.settings(evidence={"reruns": 0})
    read = []

    async def reads_the_logs(job):
        for path in re.findall(r": (/\S+\.log)$", tagged(job.prompt, "logs"), re.M):
            read.append(await world.shell(job, f"cat {path}"))
        return PASS

    world.agent.does(loop=writes(calc.files()), qa=reads_the_logs)
    view = await calc.run(calc.files(source={"negate": "n + 1"}))

    findings = tagged(world.agent.prompts("loop")[0], "findings")
    assert "11 new failures, besides 45 that the base has too" in findings
    assert re.findall(r"^- (.*)", findings, re.M) == [calc.runner.name(name) for name in new]
    assert (view.status, world.agent.phases) == (VERIFY, ["exec", "loop", "qa"])
    assert [all(calc.runner.title(name) in log for name in old) for log in read] == [True, True]


async def test_a_check_that_fails_once_runs_again_and_is_reported_as_flaky(world, calc):
    marker = world.shared / "failed"
    marker.mkdir()  # so that it passes on the base
    calc.push(calc.files("n + 2", **OLD_TESTS, flaky=calc.runner.fails_once(marker)))
    await world.ask(p.CheckRequest)
    marker.rmdir()
    view = await calc.run(calc.files())

    assert (view.status, world.agent.phases) == (READY, ["exec", "qa"])
    (flaky,) = (line for line in view.read_first if line.kind == "flaky")
    assert names(flaky.about) == [calc.runner.name("flaky")]
    assert "Flaky" in calc.body


@pytest.mark.soak
async def test_a_test_of_the_base_that_flakes_on_the_new_source_causes_no_reservation(world, python_calc):
    calc = python_calc
    calc.settings(tests={"onOldSource": False})
    flaky = fails_in_run(3, world.shared / "runs")  # after those on the base and on the head
    calc.push({"tests/test_other.py": calc.runner.tests(flaky=flaky)})
    view = await calc.run(calc.files(**NEW_TESTS))

    assert view.status == READY
    assert [(line.kind, names(line.about)) for line in view.read_first] == [
        ("flaky", ["tests.test_other > test_flaky"])
    ]


@pytest.mark.soak
async def test_a_check_that_fails_for_other_tests_each_time_spends_no_session_and_is_not_ready(world, python_calc):
    calc = python_calc
    calc.push(calc.files("n + 2", a=fails_in_run(2, world.shared / "a"), b=fails_in_run(3, world.shared / "b")))
    view = await calc.run(calc.files())

    assert (view.status, world.agent.phases) == (VERIFY, ["exec", "qa"])
    assert "fails for other tests each time it runs" in calc.body
    assert "on the base too" not in calc.body.partition("## Evidence")[0]
    (flaky,) = (line for line in view.read_first if line.kind == "flaky")
    assert names(flaky.about) == [calc.runner.name("a"), calc.runner.name("b")]


async def test_a_check_that_only_works_in_the_agents_worktree_earns_no_tick_and_no_reservation(world, python_calc):
    calc = python_calc
    calc.push({".gitignore": "local\n__pycache__\n"})
    calc.settings(checks=["test -e local && sh check.sh"], evidence={"cleanCheckout": False})
    view = await calc.run(calc.files(**NEW_TESTS) | {"local": ""})

    assert view.status == READY
    for kind in ("base_tests", "new_tests"):
        ((outcome, text),) = lines(view, kind)
        assert (outcome, "could not be tried" in text) == ("note", True)


async def test_a_new_test_that_flakes_goes_to_loop(world, python_calc):
    calc = python_calc
    view = await calc.run(calc.files(**OLD_TESTS, new=calc.runner.fails_once(world.shared / "x")), quality_loop=False)

    assert (view.error.category, view.error.message.startswith("A new test is flaky")) == ("checks", True)
    assert calc.runner.name("new") in view.error.output


# What the author says


async def test_a_special_cased_input_fails_the_criterions_command_whose_output_goes_to_loop(world, calc):
    command = calc.runner.evaluating("double(5) == 10")
    world.github.add_issue(1, body=f"## Acceptance criteria\n- It doubles. Evidence: `{command}`")
    calc.settings(checks=[], evidence={"reruns": 0})
    world.agent.does(loop=writes(calc.files()))
    view = await calc.run(calc.files("n + 2 + (n == 3)", **NEW_TESTS))

    assert (view.status, world.agent.phases) == (READY, ["exec", "loop", "qa"])
    findings = tagged(world.agent.prompts("loop")[0], "findings")
    assert (f"The evidence for AC-1, `{command}`, failed" in findings, "AssertionError" in findings) == (True, True)
    assert "✅ 1 evidence command passed." in calc.body
    assert "For AC-1. It fails on the base." in calc.body


async def test_qa_gets_the_claims_beside_the_facts_and_a_mutation_needs_a_test_that_exists(world, calc):
    def mutation(criterion, name):
        return Mutation(criterion, "Added 2", f"{calc.runner.test_file} > {calc.runner.title(name)}")

    claim = "No existing test was changed."
    report = ChangeReport(claim, "Fix it", (mutation("AC-1", "three"), mutation("AC-2", "thr")))
    calc.settings(tests={"onOldSource": False})
    files = calc.files(negate=OLD_TESTS["negate"], three=NEW_TESTS["three"])
    world.agent.does(exec=first(writes(files), report))
    await world.run(phases=("exec", "qa"))

    prompt = world.agent.prompts("qa")[0]
    assert tagged(prompt, "claims") == f"Title: Fix it\n\n{claim}"
    assert f"no longer runs 1 test that passed on the base.\n- {calc.runner.name('two')}" in prompt
    assert re.findall(r"\((\w+)\)", tagged(prompt, "mutations")) == ["valid", "test_not_found"]


# What it costs


@pytest.mark.sweep
async def test_two_passes_take_two_setups_and_the_base_that_check_has_run_is_reused(world, calc):
    calc.settings(setup=[f"echo $SEQUANT_ISSUE >> {world.shared}/setups"], evidence={"reruns": 0})
    await world.ask(p.CheckRequest)
    world.agent.does(loop=writes(calc.files()))
    view = await calc.run(calc.files("n + 2 + 0", **NEW_TESTS))

    assert (view.status, world.agent.phases) == (READY, ["exec", "loop", "qa"])
    assert (world.shared / "setups").read_text().split() == ["0", "1", "1"]
    assert [event.reused for event in world.events(ev.ChecksCompleted) if event.on_base] == [True]
    runs = [event.text.partition(":")[0] for event in world.events(ev.Progress) if event.text.endswith("sh check.sh")]
    assert runs == ["checks", "checks", "checks on the old source", "checks with the base's tests"]
    assert re.fullmatch(r"sh check.sh  # takes about \d+ s", tagged(world.agent.prompts("exec")[0], "checks"))
    assert "setups" in tagged(world.agent.prompts("exec")[0], "setup")
