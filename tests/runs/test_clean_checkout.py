"""The checkout in which the checks count, the base's kept results, and the criteria's commands."""

import pytest
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, ProposedCriterion, SpecReport
from tests.support.world import NO_EXPERIMENTS, PASS, writes

READY = "ready_for_merge"
FAILING_REPORT = "<testsuite><testcase name='it'><failure/></testcase></testsuite>"


def note(text):
    return f'echo "{text}" >> $HOME/shared/seen'


def seen(world):
    return (world.shared / "seen").read_text().splitlines()


async def run(world, *issues, **flags):
    return await world.run(*issues, phases=("exec", "qa"), **flags)


@pytest.mark.parametrize("helper", ["ignored.txt", ".venv/lib/patched.py", "$HOME/.cache/patched"])
@pytest.mark.sweep
async def test_what_an_agent_has_not_committed_cannot_make_a_check_pass(world, helper):
    world.project.push({".gitignore": "ignored.txt\n.venv/\n"})
    world.project.settings(setup=["mkdir -p .venv/lib"], checks=[f"test ! -f feature.txt || test -f {helper}"])
    world.agent.does(exec=world.runs(f"touch feature.txt {helper}"))

    assert (await run(world, quality_loop=False)).error.category == "checks"


async def test_the_checks_can_run_in_the_agents_worktree_and_the_pull_request_says_so(world):
    world.project.push({".gitignore": "ignored.txt\n"})
    world.project.settings(checks=["test -f ignored.txt"], evidence={"cleanCheckout": False})
    world.agent.does(exec=writes({"feature.txt": "x", "ignored.txt": "x"}))

    assert (await run(world)).status == READY
    body = world.github.pulls[0]["body"]
    assert ("The checks ran in the agent's own worktree" in body, "clean checkout:" in body) == (True, False)
    assert "No hunk was reverted, since setup or every check fails in the clean checkout." in body


async def test_what_a_check_leaves_behind_does_not_help_its_next_run_and_what_a_build_makes_does(world):
    checks = ["mkdir dist && touch dist/app", "test -f dist/app && { test -f left || ! touch left; }"]
    world.project.settings(checks=[checks[0], f"test ! -f feature.txt || {{ {note('$(ls dist)')}; {checks[1]}; }}"])

    assert (await run(world, quality_loop=False)).error.category == "checks"
    assert seen(world) == ["app", "app"]


async def test_setup_is_repeated_when_a_manifest_changes_and_a_build_for_each_version(world):
    world.project.push({"requirements.txt": "old", "build.sh": note("build $(cat app.txt)")})
    setup = [note("install $(cat requirements.txt)"), "sh build.sh"]
    world.project.settings(setup=setup, checks=["grep -q three app.txt || grep -q one app.txt"])
    world.agent.does(exec=writes({"requirements.txt": "new", "app.txt": "two"}), loop=writes({"app.txt": "three"}))

    assert (await run(world)).status == READY
    in_worktree = ["install old", "build one"]
    on_base = ["install old", "build one"]
    first_pass = ["install new", "build two", "build two"]  # the check runs again, in case it is flaky
    second_pass = ["build three", "build one"]  # the second has its only hunk reverted
    assert seen(world) == in_worktree + on_base + first_pass + second_pass


async def test_a_setup_that_the_change_breaks_goes_to_loop(world):
    world.project.push({"package.json": "{}"})
    world.project.settings(setup=["! grep missing package.json"], checks=["true"], evidence=NO_EXPERIMENTS)
    world.agent.does(exec=writes({"package.json": '{"missing": 1}'}), loop=writes({"package.json": '{"found": 1}'}))

    assert ((await run(world)).status, world.agent.phases) == (READY, ["exec", "loop", "qa"])
    assert "in a clean checkout of your commit, so no check could run" in world.agent.prompts("loop")[0]


async def test_a_setup_that_only_works_in_the_worktree_blocks_with_a_remedy_that_works(world):
    settings = {"setup": ["mkdir $HOME/shared/once"], "checks": ["true"]}
    world.project.settings(**settings)
    view = await run(world)
    assert (view.status, view.error.category, world.agent.phases) == ("blocked", "environment", ["exec"])
    assert "evidence.cleanCheckout" in view.error.remedy

    world.project.settings(**settings, evidence={"cleanCheckout": False})
    assert (await world.retry()).status == READY


async def test_issues_share_the_bases_results_until_the_settings_change(world):
    check = f"test -f feature.txt || {note('base')}"
    world.project.settings(checks=[check], evidence={"revertSeconds": 0})
    for number in (2, 3):
        world.github.add_issue(number)
    await run(world, 1, 2)
    reply = await world.ask(p.CheckRequest, cached=True)
    assert (seen(world), [result.passed for result in reply.results]) == (["base"], [True])

    world.project.settings(checks=[check], evidence={"revertSeconds": 0}, env={"MODE": "other"})
    await run(world, 3)
    assert seen(world) == ["base", "base"]
    assert not list(world.paths.worktrees.glob("*.clean"))


async def test_a_retry_checks_a_red_base_again_since_the_machine_may_have_been_fixed(world):
    world.project.settings(checks=["test -f $HOME/shared/fixed && test ! -f feature.txt"])
    assert (await run(world)).status == "awaiting_verification"

    (world.shared / "fixed").touch()
    assert (await world.retry(quality_loop=False)).error.category == "checks"


async def test_reports_are_read_by_pattern_unless_the_check_did_not_write_them(world):
    world.project.push({"out/committed.xml": FAILING_REPORT})
    check = f'test ! -f feature.txt || echo "{FAILING_REPORT}" > out/new.xml'
    world.project.settings(checks=[check], tests={"reports": ["**/out/*.xml"]})
    await run(world, quality_loop=False)

    on_base, on_head = (event.results[0] for event in world.events(ev.ChecksCompleted))
    assert (on_base.tests, on_head.tests.failed, on_head.passed) == (None, 1, False)


async def test_a_report_that_cannot_be_read_is_named_and_a_link_to_one_is_not_followed(world):
    (world.shared / "elsewhere.xml").write_text(FAILING_REPORT)
    checks = ["echo '<testsuite' > $SEQUANT_REPORTS/cut.xml", f"ln -s {world.shared}/elsewhere.xml $SEQUANT_REPORTS"]
    world.project.settings(checks=checks, evidence=NO_EXPERIMENTS)

    assert (await run(world)).status == READY
    assert "cut.xml is not JUnit XML" in world.github.pulls[0]["body"]


async def test_reverting_stops_when_its_time_is_up_and_never_blocks(world):
    world.project.settings(
        checks=["test -f feature.txt || sleep 600"], evidence=NO_EXPERIMENTS | {"revertSeconds": 0.5}
    )

    assert (await run(world)).status == READY
    assert "There was no time to revert 1 hunk." in world.github.pulls[0]["body"]
    assert "The change edits source, and adds no test." in world.github.pulls[0]["body"]


async def test_the_diff_puts_source_first_whatever_the_size_of_the_rest(world):
    bulk = {"README.md": "words\n" * 20_000, "a/tests/data.json": "0,\n" * 30_000, "a/table.csv": "1\n" * 30_000}
    world.agent.does(exec=writes(bulk | {f"docs/{n}.md": "x" for n in range(300)} | {"z.py": "the_change = 1\n"}))
    await run(world)

    diff = world.agent.prompts("qa")[0].partition("\n<diff>\n")[2]
    assert diff.split("diff --git ")[1].startswith("a/z.py b/z.py")
    assert ("+the_change = 1" in diff, "and 204 more" in diff, "[Cut here." in diff) == (True, True, True)


# Evidence commands


async def test_only_commands_that_need_no_person_and_pass_the_guard_run(world):
    evidence = [
        f"`{note('ran')}` passes",
        f"`{note('live')} https://example.invalid/health`",
        f"`{note('pushed')} && git push`",
        f"`{note('prose')}` prints a greeting",
        "`test_the_feature`",
    ]
    world.github.add_issue(
        1, body="## Acceptance criteria\n" + "\n".join(f"- It works. Evidence: {e}" for e in evidence)
    )
    await run(world)

    on_head, _ = world.events(ev.EvidenceCommandsRun)
    reasons = {each.criterion: each.not_run for each in on_head.runs}
    assert reasons == {"AC-1": None, "AC-2": "live_url", "AC-3": "guard", "AC-5": "not_found"}
    assert (seen(world), world.agent.phases) == (["ran", "ran"], ["exec", "qa"])
    assert "It needs a person" in world.agent.prompts("qa")[0]


async def test_an_outsiders_command_does_not_run_and_specs_does(world):
    body = f"## Acceptance criteria\n- It works. Evidence: `{note('outsider')}`"
    world.github.add_issue(1, body=body, user={"login": "stranger"})
    world.agent.does(spec=SpecReport("Plan.", (ProposedCriterion("AC-1", "It works.", note("spec")),)))
    await world.run()

    assert seen(world) == ["spec", "spec"]
    body = world.github.pulls[0]["body"]
    assert "For AC-1, proposed by spec. It passes on the base too." in body
    assert "The issue's author is not trusted." in body


async def test_criteria_that_spec_proposed_are_marked_and_their_commands_outlast_a_posted_plan(world):
    world.github.add_issue(1, body="Add it.")
    world.agent.does(spec=SpecReport("Plan.", (ProposedCriterion("AC-1", "It is there.", "test -f feature.txt"),)))
    world.agent.does(exec=[writes({"other.txt": "x"})], loop=[writes({"feature.txt": "x"}), ChangeReport("")])
    view = await world.run()

    assert (view.status, view.criteria[0].proposed, "loop" in world.agent.phases) == (READY, True, True)
    assert "## Proposed acceptance criteria" in world.github.pulls[0]["body"]
    posted = await world.hosts.tracker(view.ref).posted_plan(view.ref)
    assert posted.criteria == (ProposedCriterion("AC-1", "It is there.", "`test -f feature.txt`"),)


async def test_a_setup_that_fails_once_on_the_commit_is_tried_again_and_spends_no_session(world):
    marker = world.shared / "failed"
    fails_once = f"test ! -e feature.txt || test -e {marker} || ! touch {marker}"
    world.project.settings(setup=[fails_once], checks=["true"], evidence={"revertSeconds": 0})
    world.agent.does(exec=writes({"feature.txt": "x"}))

    assert (await world.run(phases=("exec", "qa"))).status == READY
    assert (marker.exists(), world.agent.phases) == (True, ["exec", "qa"])


async def test_no_path_of_this_machine_is_published_whoever_wrote_it(world):
    checkout = world.project.checkout
    world.agent.does(qa=replace(PASS, summary=f"See {checkout}/app.py."))
    await world.run(phases=("exec", "qa"))

    for text in (world.github.pulls[0]["body"], "\n".join(world.github.bodies(1))):
        assert ("See ./app.py." in text, str(checkout) in text) == (True, False)
