"""Triage with real git, a real log and the sandbox. The agent is in memory."""

from functools import partial
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.commands import side_runs
from sequantd.errors import StepError, UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.reports import SpecReport, TriageReport
from tests.support.repos import write_files
from tests.support.world import first, hangs, own_file, ref


def proceed(*files, **more):
    return TriageReport("PROCEED", "It can be done.", files=files, **more)


def by_issue(reports):
    return lambda job: reports[int(job.env["SEQUANT_ISSUE"])]


@pytest.fixture
def world(world):
    world.agent.does(triage=proceed("app.txt"), exec=own_file)
    return world


async def ask(world, *issues, flags=None, **fields):
    request = {"issues": tuple(map(str, issues)), "flags": Flags(**flags or {}), "started": world.now()} | fields
    return (await world.ask(p.TriageRequest, **request)).result


async def triage(world, *issues, **fields):
    async with world.running():
        return await ask(world, *issues, **fields)


def actions(result):
    return {each.issue: each.action for each in result.issues}


def asked_about(world):
    return [int(job.env["SEQUANT_ISSUE"]) for job in world.agent.jobs if job.env["SEQUANT_PHASE"] == "triage"]


async def test_the_checkout_is_the_base_read_only_and_without_setup_or_the_users_files(world):
    world.project.settings(setup=["exit 1"], services={"up": "exit 1"}, copy=[".env.local"])
    write_files(world.project.checkout, {".env.local": "SECRET=1\n"})
    world.project.push({"app.txt": "newer\n"})
    script = "grep newer app.txt; git log --oneline; test ! -e .env.local; if touch new || rm app.txt; then exit 1; fi"
    world.agent.does(triage=world.runs(script, proceed("app.txt")))
    before = world.project.git("status", "--porcelain", "--ignored"), world.project.git("worktree", "list")

    result = await triage(world, 1)
    assert (actions(result), result.commit, result.cost_usd) == ({1: "PROCEED"}, world.project.tip("main"), 0.25)
    assert (world.project.git("status", "--porcelain", "--ignored"), world.project.git("worktree", "list")) == before
    assert (list(world.paths.worktrees.iterdir()), world.log.views(), world.github.writes()) == ([], (), [])


async def test_without_a_sandbox_each_issue_still_finds_the_checkout_as_the_base_has_it(world):
    world.without_sandbox()
    world.github.add_issue(2)
    world.agent.does(triage=world.runs("grep one app.txt; test ! -e new; echo two > app.txt; touch new", proceed()))
    assert actions(await triage(world, 1, 2)) == {1: "PROCEED", 2: "PROCEED"}


async def test_what_the_forge_settles_costs_nothing_and_a_stale_pull_request_is_rewritten(world):
    github = world.github
    for number in (2, 3, 4, 5):
        github.add_issue(number)
    github.add_issue(6, body="Depends on #1")
    github.mark_merged(github.propose(2), close_issues=False)
    for number, files in ((3, {"other.txt": "x\n"}), (4, {"app.txt": "theirs\n"})):
        commit = world.project.push(files, branch=f"theirs-{number}")
        world.project.keep_pull(github.propose(number, branch=f"theirs-{number}", files=files)["number"], commit)
    world.project.push({"app.txt": "ours\n"})
    github.close_issue(5)

    result = await triage(world, "1,2,3,4,5,6")
    assert actions(result) == {1: "PROCEED", 2: "CLOSE", 3: "PARK", 4: "REWRITE", 6: "PARK"}
    assert asked_about(world) == [1, 4]
    assert [each.collides_with for each in result.issues if each.collides_with] == [(ref(4), ref(102)), (ref(1),)]


async def test_running_work_collides_by_its_plan_and_its_files_and_is_built_on(world):
    for number in (2, 3, 4):
        world.github.add_issue(number)
    world.agent.does(
        spec=SpecReport("The plan.", files=("planned.txt",)),
        exec=first(lambda job: write_files(job.worktree, {"written.txt": "x", "CHANGELOG.md": "x"}), hangs),
        triage=by_issue({2: proceed("planned.txt"), 3: proceed("written.txt"), 4: proceed("CHANGELOG.md", "own.txt")}),
    )
    await world.enqueue(1)
    async with world.running():
        await world.until_the_agent_works("exec")
        result = await ask(world, enqueue=True)
        parents = {number: world.log.known(ref(number)).run.relations.parent for number in (2, 3, 4)}
    assert actions(result) == {1: "PARK", 2: "PROCEED", 3: "PROCEED", 4: "PROCEED"}
    assert [each.collides_with for each in result.issues] == [(), (ref(1),), (ref(1),), ()]
    assert {number: parent and parent.ref for number, parent in parents.items()} == {2: ref(1), 3: ref(1), 4: None}
    assert len(world.events(ev.RunEnqueued)) == 1


async def test_colliding_issues_become_a_stack_in_which_each_has_its_own_phases(world):
    world.github.add_issue(2)
    world.agent.does(triage=by_issue({1: proceed("app.txt"), 2: proceed("app.txt", is_clear=True)}))
    result = await triage(world, enqueue=True, flags={"draft": True})
    assert ([each.queued for each in result.issues], result.errors) == ([True, True], ())
    assert await world.settle() == {1: "ready_for_merge", 2: "ready_for_merge"}
    assert [event.phase for event in world.events(ev.PhaseCompleted, 2)] == ["exec", "qa"]
    second = world.github.pull_of(2)
    assert (second["base"]["ref"], second["draft"]) == (world.view(1).branch, True)


async def test_a_report_is_reused_until_the_issue_changes_and_its_comment_is_replaced(world):
    await triage(world, 1, post=True)
    assert (await triage(world, 1, post=True)).cost_usd == 0
    assert asked_about(world) == [1]

    world.github.add_comment(1, "owner", "Let us wait for the next release.")
    world.agent.does(triage=lambda job: TriageReport("PARK", f"See {job.worktree}/app.txt", resume_after="2.0"))
    result = await triage(world, 1, post=True)
    ours, _ = world.github.bodies(1)
    assert "<!-- assess:action=PARK -->" in ours
    assert "supersedes an earlier PROCEED" in ours
    assert "See ./app.txt" in ours
    assert (result.cost_usd, world.github.issues[1]["state"]) == (0.25, "open")
    await triage(world, 1, refresh=True)
    assert asked_about(world) == [1, 1, 1]


async def test_a_client_that_leaves_stops_the_work_and_the_next_resumes_its_session(world):
    world.github.add_issue(2)
    world.agent.does(triage=[hangs, proceed("app.txt")])
    async with world.running():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask, world)
            await world.until_the_agent_works("triage")
            nursery.cancel_scope.cancel()
        for number in (1, 2):
            await world.log.until(ref(number).for_triage(), lambda state: state.status == "cancelled")
        assert (asked_about(world), list(world.paths.worktrees.iterdir())) == ([1], [])
        assert actions(await ask(world)) == {1: "PROCEED", 2: "PROCEED"}
    cut_short, resumed, _ = world.agent.jobs
    assert (resumed.session, resumed.resume) == (cut_short.session, True)


async def test_a_run_that_asked_a_question_settles_the_action_until_someone_answers(world):
    world.agent.does(spec=SpecReport("", questions=("Which one?",)))
    await world.run(1)
    (each,) = (await triage(world, 1, enqueue=True)).issues
    assert (each.action, each.queued, asked_about(world)) == ("CLARIFY", False, [])
    assert "Which one?" in each.need
    world.github.add_comment(1, "owner", "The first.")
    assert actions(await triage(world, 1)) == {1: "PROCEED"}


async def test_one_failure_spares_the_other_issues(world):
    def fails(job):
        raise StepError("unknown", "It broke.")

    world.github.add_issue(2)
    world.agent.does(triage=[fails, proceed("app.txt")])
    result = await triage(world, post=True, enqueue=True)
    assert [(each.action, each.queued, bool(each.comment)) for each in result.issues] == [
        (None, False, False),
        ("PROCEED", True, True),
    ]
    assert result.issues[0].reason == "It broke."


async def test_the_budgets_bound_triage(world):
    world.settings = replace(world.settings, daily_budget_usd=0.5)
    world.boot()
    world.github.add_issue(2)
    await triage(world, 1, flags={"max_cost": 0.1})
    await triage(world, 1, flags={"max_cost": 0.1}, refresh=True)
    assert [job.max_cost for job in world.agent.jobs] == [0.1, 0.1]  # each triage has the whole limit

    async with world.running(), trio.open_nursery() as nursery:
        nursery.start_soon(ask, world, 2)
        await world.log.next_append(lambda record: isinstance(record.event, ev.WaitStarted))
        assert world.log.known(ref(2).for_triage()).wait.reason == "budget"
        nursery.cancel_scope.cancel()
    assert asked_about(world) == [1, 1]


async def test_a_strangers_text_reaches_no_other_issues_agent_and_is_queued_only_by_name(world):
    github = world.github
    github.add_issue(2, "Add a feature, please", "Theirs.", user={"login": "stranger"})
    github.add_issue(3, "Add the feature again", "Ours.")
    github.add_issue(4, "An old feature", "Closed.")
    github.close_issue(4)
    await triage(world, 1)
    (prompt,) = world.agent.prompts("triage")
    assert "<related from='#3, open'>\n# Add the feature again\n\nOurs." in prompt
    assert "<related from='#4, closed as done'>" in prompt
    assert "please" not in prompt

    await triage(world, refresh=True)
    assert ["please" in prompt for prompt in world.agent.prompts("triage")[1:]] == [False, True, False]

    github.label(2, "backlog")
    assert [each.queued for each in (await triage(world, label="backlog", enqueue=True)).issues] == [False]
    assert [each.queued for each in (await triage(world, 2, enqueue=True)).issues] == [True]


async def test_the_agent_of_a_strangers_issue_gets_none_of_the_projects_secrets_and_needs_the_sandbox(world):
    world.project.settings(env={"NPM_TOKEN": "a-secret-value"}, wrapper="env")
    world.github.add_issue(2, user={"login": "stranger"})
    await triage(world)
    given = [
        ("NPM_TOKEN" in job.env, job.environment.wrapper, world.shared in job.environment.sandbox.write)
        for job in world.agent.jobs
    ]
    assert given == [(True, "env", True), (False, None, False)]
    assert world.agent.jobs[1].environment.sandbox.caches != world.paths.caches("acme/widgets")
    world.without_sandbox()
    assert actions(await triage(world)) == {1: "PROCEED"}


async def test_what_happens_while_the_agents_work_counts(world):
    github = world.github
    for number in (2, 3, 4):
        github.add_issue(number)

    def meanwhile(job):
        github.close_issue(1)
        github.mark_merged(github.propose(2), close_issues=False)
        github.edit_issue(3, body="Something else.")

    world.agent.does(triage=[first(meanwhile, proceed("a")), proceed("a")])
    result = await triage(world, enqueue=True)
    assert [(each.issue, each.action, each.queued) for each in result.issues] == [
        (2, "CLOSE", False),
        (3, None, False),
        (4, "PROCEED", True),
    ]
    assert result.cost_usd == 1


async def test_an_issue_that_cannot_be_queued_holds_no_other_back(world):
    world.github.add_issue(2, body="Depends on #77")
    world.agent.does(triage=by_issue({1: proceed("a"), 2: proceed("b")}))
    result = await triage(world, enqueue=True)
    assert [each.queued for each in result.issues] == [True, False]
    assert [error.partition(":")[0] for error in result.errors] == ["#2 could not be queued"]


async def test_an_interrupted_refresh_keeps_the_reports_that_it_did_not_reach(world):
    world.github.add_issue(2)
    await triage(world)
    world.agent.does(triage=[hangs, proceed("app.txt")])
    async with world.running():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(ask, world, refresh=True))
            await world.until_the_agent_works("triage")
            nursery.cancel_scope.cancel()
        assert actions(await ask(world)) == {1: "PROCEED", 2: "PROCEED"}
    assert asked_about(world) == [1, 2, 1, 1]


async def test_after_a_restart_only_the_runs_that_no_client_follows_are_cancelled(world, monkeypatch):
    monkeypatch.setattr(side_runs, "CLAIM_SECONDS", 0)
    world.github.add_issue(2)
    await triage(world)
    orphan, followed = (ref(number).for_triage() for number in (1, 2))
    for stream in (orphan, followed):
        world.log.append(stream, next(world.log.records(stream)).event)
    with side_runs.cancelled_on_leaving(world.runtime, [followed]):
        await side_runs.cancel_unclaimed(world.runtime)
        assert [world.log.known(stream).scheduling.cancelled for stream in (orphan, followed)] == [True, False]


async def test_the_settings_give_the_thresholds_and_a_repository_may_have_a_phase_named_triage(world):
    write_files(world.project.checkout, {"own.md": "Our own phase."})
    scope = {"trivialThresholds": {"maxDirectories": 2}, "thresholds": {"fileEstimate": {"red": 20}}}
    world.project.settings(scopeAssessment=scope, run={"phases": {"triage": {"prompt": "own.md"}}})
    world.agent.does(triage=proceed("a/x.py", "b/y.py", "tests/test_x.py", "docs/x.md", is_clear=True))
    (each,) = (await triage(world, 1)).issues
    assert (each.size, each.phases) == ("small", ("exec", "triage", "qa"))
    (job,) = world.agent.jobs
    assert "20 files" in job.prompt
    assert "Our own phase." not in job.prompt
    assert not job.phase.writes


async def test_a_task_file_is_triaged_and_queued_with_nothing_to_post(world):
    write_files(world.project.checkout, {"fix.md": "# Fix it\n\nPlease.\n"})
    (each,) = (await triage(world, "fix.md", post=True, enqueue=True)).issues
    assert (Path(each.ref.path).name, each.action, each.queued, each.comment) == ("fix.md", "PROCEED", True, None)


async def test_an_issue_that_does_not_exist_is_refused_before_anything_is_spent(world):
    with pytest.raises(UserError, match="#9"):
        await ask(world, 1, 9)
    assert world.log.side_runs() == []
