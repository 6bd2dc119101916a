"""Plans across retries, and the new tests on the old source."""

import re

import pytest

from sequantd import protocol as p
from sequantd.agents import prompt
from sequantd.model import events as ev
from sequantd.model import phases as registry
from sequantd.model.reports import ChangeReport, Finding, InspectionReport, QaReport, SpecReport
from tests.reference import DOCS
from tests.support.repos import write_files
from tests.support.world import BRANCH, PASS, first, hangs, writes

READY = "ready_for_merge"
FINE = InspectionReport("Fine.")


def finds(description, action="fix_now"):
    return InspectionReport("Seen.", (Finding("risk_gap", description, "seen", action),))


@pytest.fixture
def world(world):
    phases = dict.fromkeys(("security-review", "test", "verify"), FINE)
    world.agent.does(**phases, testgen=writes({"tests/a": "x"}), loop=writes({"fix.txt": "x"}))
    return world


@pytest.mark.parametrize(
    ("labels", "settings", "flags", "phases"),
    [
        (["requires", "build", "author"], {}, {}, "spec exec verify qa"),
        (["WEB", "auth"], {}, {}, "spec security-review exec test verify qa"),
        (["web", "auth"], {"autoDetectPhases": False}, {"testgen": True}, "spec testgen exec qa"),
        (["web"], {}, {"phases": ("exec", "qa"), "security_review": True}, "security-review exec qa"),
        ([], {}, {"phases": ("exec", "testgen", "security-review")}, "exec testgen security-review"),
        (["cli"], {"phases": {"test": {"labels": ["cli"]}}}, {}, "spec exec test verify qa"),
    ],
)
@pytest.mark.sweep
async def test_the_plan(world, labels, settings, flags, phases):
    world.github.add_issue(1, labels=labels)
    world.project.settings(run=settings)
    world.agent.does(spec=SpecReport("Plan.", phases=("Verify",)))
    await world.run(**flags)

    assert world.agent.phases == phases.split() == list(world.events(ev.PhasesChosen)[0].phases)


async def test_a_plan_that_stops_before_exec_publishes_nothing_and_exec_gets_its_findings_later(world):
    world.project.settings(run={"qualityLoop": False})
    world.agent.does(**{"security-review": finds("Check the owner")}, spec=SpecReport("Plan.", phases=("verify",)))
    view = await world.run(phases=("spec",), security_review=True, testgen=True)
    assert (view.status, view.next, world.project.tip(BRANCH)) == (
        "planned",
        "sequantctl enqueue 1 --phases exec,verify,qa",
        None,
    )

    assert (await world.run(phases=("exec", "qa"))).status == READY
    assert "Check the owner" in world.agent.prompts("exec")[0]


async def test_a_hook_that_rejects_testgens_failing_tests_is_answered_by_exec(world):
    world.project.hook("pre-commit", "test -f feature.txt")
    assert ((await world.run(testgen=True)).status, world.agent.phases) == (READY, ["spec", "testgen", "exec", "qa"])


async def test_a_judges_question_blocks_and_a_review_added_after_exec_goes_to_loop(world):
    world.agent.does(verify=[finds("Which port?", "pause_for_human"), FINE], **{"security-review": finds("Unsafe")})
    view = await world.run(phases=("exec", "verify", "qa"))
    assert (view.status, view.error.message) == ("blocked", "verify needs a decision:\n- Which port?")

    assert (await world.retry(security_review=True)).status == READY
    assert world.agent.phases == ["exec", "verify", "security-review", "loop", "verify", "qa"]


async def test_a_judge_that_is_never_content_is_bounded(world):
    world.agent.does(test=finds("Broken"), loop=lambda job: writes({job.session: "x"})(job))
    view = await world.run(phases=("exec", "test", "qa"), max_iterations=2)
    assert (view.error.category, world.agent.phases) == ("max_iterations", ["exec", "test", "loop", "test"])


@pytest.mark.parametrize(("start", "again"), [("verify", "verify qa"), ("checks", "test verify qa"), ("qa", "qa")])
@pytest.mark.sweep
async def test_a_clean_rebase_repeats_no_phase_and_retry_from_repeats_what_it_says(world, start, again):
    world.agent.does(qa=[first(lambda job: world.project.push({"other.txt": "x"}), PASS), PASS])
    await world.run(phases=("testgen", "exec", "test", "verify", "qa"))
    await world.retry(start=start)
    assert world.agent.phases == ["testgen", "exec", "test", "verify", "qa", *again.split()]


@pytest.mark.parametrize(
    ("files", "tests", "tried"),
    [
        ({"app.txt": "two", "pkg/a_test.go": "two"}, {}, ("pkg/a_test.go",)),
        ({"app.txt": "two", "qa/ü [1].t": "two"}, {"paths": ["qa/"]}, ("qa/ü [1].t",)),
        ({"app.txt": "two", "tests/a": "two"}, {"onOldSource": False}, None),
        ({"README.md": "two", "tests/a": "two"}, {}, None),
        ({"app.txt": "two", "latest/contest.py": "two"}, {}, None),
    ],
)
@pytest.mark.sweep
async def test_tests_are_tried_when_both_they_and_the_source_change(world, files, tests, tried):
    world.project.settings(
        checks=["true", "! grep -rq two --exclude=.git . || grep -q two app.txt README.md"], tests=tests
    )
    world.agent.does(exec=writes(files))
    assert (await world.run()).status == READY

    found = [
        (event.tests, [result.passed for result in event.results], event.red_anyway)
        for event in world.events(ev.TestsTried)
    ]
    assert found == ([(tried, [True, False], ())] if tried else [])


@pytest.mark.soak
async def test_red_that_the_base_has_anyway_is_not_passed_off_as_evidence(world):
    world.project.settings(checks=["test -f feature.txt"])
    world.agent.does(exec=writes({"feature.txt": "x", "tests/a": "x"}))
    await world.run()

    assert "It fails without the new tests too." in world.github.pulls[0]["body"]
    assert "It fails without the new tests too." in world.agent.prompts("qa")[0]


async def test_a_new_built_in_phase_takes_only_an_entry_and_a_prompt(world, monkeypatch, request):
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / "development/architecture.md").read_text(), re.S)
    entries = list(registry.PHASES.items())
    entries[-3:-3] = eval(f"{{{example}}}", vars(registry)).items()
    request.addfinalizer(lambda: registry.PHASES.pop("perf"))
    registry.PHASES.clear()
    registry.PHASES.update(entries)
    shipped = prompt.text_of
    monkeypatch.setattr(prompt, "text_of", lambda name: "Measure it." if name == "perf" else shipped(name))
    world.github.add_issue(1, labels=["performance"])
    world.agent.does(perf=[finds("Quadratic"), InspectionReport("Fast now.")])
    await world.run(models={"perf": "opus"})

    assert world.agent.phases == ["spec", "exec", "perf", "loop", "perf", "qa"]
    assert (world.agent.jobs[2].model, world.agent.prompts("perf")[0][:11]) == ("opus", "Measure it.")
    assert "## Perf\n\nFast now." in world.github.pulls[0]["body"]


async def test_testgens_work_does_not_pass_for_execs(world):
    world.agent.does(exec=ChangeReport("I could not."))
    assert (await world.run(testgen=True)).error.category == "no_changes"


@pytest.mark.sweep
@pytest.mark.parametrize("edited", [False, True])
async def test_an_edit_to_the_plans_comment_is_what_exec_gets(world, edited):
    await world.run(phases=("spec",))
    comment = world.github.comments[0]
    comment["body"] = comment["body"].replace("The plan.", "A better plan." if edited else "The plan.")
    notes = (await world.enqueue(phases=("exec", "qa"))).notes
    await world.finish()

    assert ("A better plan." in world.agent.prompts("exec")[0], "using the plan posted on #1" in notes) == (
        edited,
        edited,
    )


async def test_what_any_pass_noted_for_the_reader_is_in_the_pull_request(world):
    found = (Finding("risk_gap", "Mind the cache", "x", "document"), Finding("test_gap", "No test", "x", "fix_now"))
    world.agent.does(qa=[QaReport("AC_NOT_MET", "No.", PASS.criteria, found), PASS])
    await world.run()

    assert [word in world.github.pulls[0]["body"] for word in ("Mind the cache", "No test")] == [True, False]


async def test_red_is_no_evidence_if_the_base_cannot_be_tried_and_its_output_holds_no_copied_secret(world):
    write_files(world.project.checkout, {".env.local": 'export STRIPE_KEY="sk_live_0123456789"\r\nMODE=development\n'})
    setup = 'test -f tests/a || test "${PWD%.clean}" = "$PWD"'
    world.project.settings(setup=[setup], checks=["cat .env.local; test -f feature.txt"])
    world.agent.does(exec=writes({"feature.txt": "x", "tests/a": "x"}))
    await world.run()

    body = world.github.pulls[0]["body"]
    assert [word in body for word in ("could not be tried without the new tests", "MODE=development", "sk_live")] == [
        True,
        True,
        False,
    ]


async def test_a_phase_that_was_taken_over_can_come_again_after_another(world):
    world.agent.does(qa=[hangs, PASS])
    await world.enqueue(phases=("exec", "verify", "qa"))
    async with world.running():
        await world.until_the_agent_works("qa")
        await world.ask(p.TakeRequest, "1")
    write_files(world.worktree, {"mine.txt": "x"})
    await world.ask(p.ReleaseRequest, ("1",))

    assert ((await world.finish()).status, world.agent.phases[2:]) == (READY, ["qa", "verify", "qa"])
