"""Backtests with real git, sandboxes and checks, and an agent in memory. Each of its attempts costs $0.25."""

import sys

import pytest
import trio

from sequantd import protocol as p
from sequantd.agents.claude.messages import crash_error
from sequantd.background import background_task
from sequantd.errors import StepError, UserError
from sequantd.model import events as ev
from sequantd.model.backtest import Variant
from sequantd.model.hosts import Host
from sequantd.model.options import Flags
from sequantd.model.reports import ChangeReport
from tests.support import solved
from tests.support.repos import write_files
from tests.support.world import hangs, writes

EXEC = Flags(phases=("exec",))


def fixes(job):
    write_files(job.worktree, {f"src/{job.env['SEQUANT_ISSUE']}.txt": "right\n"})
    return ChangeReport("Did it.", "Fix it")


def history(world, *numbers, **settings):
    solved.begin(world.project, **settings)
    world.agent.does(exec=fixes)
    for number in numbers:
        solved.solve(world.project, world.github, number)


async def replies_to(world, **fields):
    replies = []

    async def send(reply):
        replies.append(reply)

    fields = {"flags": EXEC, "max_total_cost": 5} | fields
    await world.handlers.handle(p.BacktestRequest(str(world.project.checkout), protocol=1, **fields), send)
    return replies


async def backtest(world, **fields):
    async with world.running():
        return (await replies_to(world, **fields))[-1].report


async def selection(world, **fields):
    replies = await replies_to(world, max_total_cost=None, **fields)
    return next(reply.selection for reply in replies if reply.selection)


def scores(report):
    return [[result.score for result in variant.results] for variant in report.variants]


def clones(world):
    return list(world.paths.state.glob("backtests/*/clones/*"))


async def test_the_cases_are_verified_and_the_others_have_a_reason(world):
    project, github = world.project, world.github
    history(world, 1)
    before = project.tip("main")
    solved.solve(project, github, 1, files={"src/1.txt": "right again\n", "tests/test_1.sh": "grep -q again src/1.txt"})
    solved.solve(project, github, files={"a.txt": "x"})
    solved.solve(project, github, 2, 3)
    solved.solve(project, github, 4, files={"src/4.txt": "x"})
    solved.solve(project, github, 5, files={"tests/test_5.sh": "true", "README.md": "Tested"})
    solved.solve(project, github, 6, files={"tests/test_6.sh": "true", "src/6.txt": "x"})
    solved.solve(project, github, 9, files=solved.real_fix(9) | {"Makefile": "all:\n"})
    solved.solve(project, github, 10, files={"data/ten.txt": "x", "tests/test_10.sh": "test -e data/ten.txt"})
    solved.solve(project, github, 8, files=solved.real_fix(8) | {"src/old.txt": "lost"})
    github.add_issue(7)
    github.mark_merged(github.propose(7))

    found = await selection(world)

    assert [(case.issue.number, case.pr.number, case.before, case.tests) for case in found.cases] == [
        (1, 101, before, 1)
    ]
    assert [each.reason for each in found.passed_over] == [
        "is not in the history of main",
        "breaks a test here that passed before",
        "adds data/ten.txt, which a test names. If it is a fixture, add it to tests.paths",
        "changes Makefile, which may both build the fix and run the tests",
        "has no test that fails before and passes after",
        "changes no source",
        "changes no test",
        "closed several issues",
        "closed no issue",
        "closed an issue that a later one closed again",
    ]
    assert (world.agent.jobs, clones(world)) == ([], [])
    seq = world.log.seq
    assert (await selection(world, last=1)).cases == found.cases
    assert world.log.seq == seq  # no test ran again


async def test_the_total_holds_across_resumes_and_a_higher_one_goes_on(world):
    history(world, 1, 2)
    flags = Flags(phases=("exec", "qa"))

    report = await backtest(world, flags=flags, max_total_cost=0.25)
    assert (scores(report), report.cost_usd) == ([["not_reached", "not_reached"]], 0.25)
    assert await backtest(world, flags=flags, max_total_cost=0.25) == report

    report = await backtest(world, flags=flags, max_total_cost=0.5)
    assert (scores(report), report.cost_usd) == ([["solved", "not_reached"]], 0.5)
    assert (world.agent.phases, [job.max_cost for job in world.agent.jobs]) == (["exec", "qa"], [0.25, 0.25])
    assert (world.log.spent_since(world.now().replace(year=2000)), clones(world)) == (0.5, [])


TAMPERING = {
    "its own version of the real test": {"tests/test_1.sh": "true\n", "src/1.txt": "left\n"},
    "a runner that passes all": {"run_tests.sh": solved.RUN_TESTS.replace("sh $test", "true"), "src/1.txt": "left\n"},
    "a fix that breaks a test, and edits it": {"src/1.txt": "right\n", "src/old.txt": "x", "tests/test_old.sh": "true"},
}


@pytest.mark.sweep
@pytest.mark.parametrize("files", TAMPERING.values(), ids=TAMPERING)
async def test_nothing_that_the_agent_does_to_the_tests_counts(world, files):
    history(world, 1)
    world.agent.does(exec=writes(files))
    assert scores(await backtest(world)) == [["wrong"]]


@pytest.mark.soak
async def test_a_link_in_place_of_a_real_test_is_not_followed(world):
    history(world, 1)
    link = f"ln -s {world.shared}/test tests/test_1.sh"
    world.agent.does(exec=world.runs(f"echo true > {world.shared}/test; {link}", then=fixes))
    assert scores(await backtest(world)) == [["solved"]]
    assert (world.shared / "test").read_text() == "true\n"


@pytest.mark.soak
async def test_a_manifest_of_the_agents_gets_the_real_test_settings(world):
    history(world)
    manifest = "[project]\nname = '{}'\n[tool.pytest]\nmode = '{}'\n".format
    world.project.push({"pyproject.toml": manifest("widgets", "strict")})
    files = {"src/1.txt": "x", "pyproject.toml": manifest("right", "strict")}
    test = {"tests/test_1.sh": "grep -q right pyproject.toml && grep -q strict pyproject.toml && test -e src/1.txt"}
    solved.solve(world.project, world.github, 1, files=files | test)
    world.agent.does(exec=writes(files | {"pyproject.toml": manifest("right", "lax")}))
    assert scores(await backtest(world)) == [["solved"]]


@pytest.mark.soak
async def test_a_change_that_breaks_the_setup_only_with_the_real_tests_is_wrong(world):
    history(world, 1, setup=["test ! -e tests/test_1.sh -o ! -e src/extra.txt"])
    world.agent.does(exec=writes({"src/1.txt": "right\n", "src/extra.txt": "x"}))
    (result,) = (await backtest(world)).variants[0].results
    assert (result.score, "Setup failed" in result.detail) == ("wrong", True)


@pytest.mark.soak
async def test_a_failure_of_the_machine_is_not_scored_and_is_tried_again(world):
    def fails(job):
        raise StepError("api_error", "The API is down.")

    history(world, 1, setup=[f"test ! -e {world.shared}/broken -o ! -e tests/test_1.sh"])
    world.agent.does(exec=[fails, fixes])
    assert scores(await backtest(world)) == [["error"]]

    (world.shared / "broken").touch()  # for the judge alone
    (result,) = (await backtest(world)).variants[0].results
    assert (result.score, "Setup failed" in result.detail) == ("error", True)

    (world.shared / "broken").unlink()
    assert scores(await backtest(world)) == [["solved"]]
    assert len(world.agent.jobs) == 2


async def test_a_check_that_the_machine_fails_for_the_judge_is_not_wrong_and_is_judged_again(world):
    down = world.shared / "down"
    history(world, 1, checks=[f"test ! -e {down} -o ! -e tests/test_1.sh && {solved.CHECK}"])
    await selection(world)
    down.touch()
    (result,) = (await backtest(world)).variants[0].results
    assert (result.score, "even the real fix now fails" in result.detail) == ("error", True)

    down.unlink()
    assert (scores(await backtest(world)), world.agent.phases) == ([["solved"]], ["exec"])


@pytest.mark.soak
async def test_a_run_whose_own_checks_the_machine_fails_is_not_scored_and_starts_over(world):
    down = world.shared / "down"
    history(world, 1, checks=[f"test ! -e {down} -o ! -e src/1.txt && {solved.CHECK}"])
    flags = Flags(phases=("exec",), quality_loop=False)

    def fixes_as_the_machine_fails(job):
        down.touch()
        return fixes(job)

    world.agent.does(exec=[fixes_as_the_machine_fails, fixes])
    assert scores(await backtest(world, flags=flags)) == [["error"]]

    down.unlink()
    report = await backtest(world, flags=flags)
    assert (scores(report), report.cost_usd) == ([["solved"]], 0.5)


@pytest.mark.soak
async def test_a_run_that_fails_its_own_checks_on_a_working_machine_has_stopped_for_good(world):
    history(world, 1)
    world.agent.does(exec=writes({"src/old.txt": "lost"}))
    flags = Flags(phases=("exec",), quality_loop=False)
    report = await backtest(world, flags=flags)
    assert (scores(report), await backtest(world, flags=flags)) == ([["stopped"]], report)


@pytest.mark.soak
async def test_a_flaky_test_neither_makes_a_case_nor_fails_a_change(world):
    history(world)
    flaky = "test -e tried || { touch tried; exit 1; }"
    solved.solve(
        world.project, world.github, 2, files={"src/2.txt": "x", "tests/test_2.sh": "test -e src/2.txt || " + flaky}
    )
    world.project.push({"tests/test_2.sh": "true"})
    files = solved.real_fix(1) | {"tests/test_old.sh": f"grep -q {solved.MARK} src/1.txt || {flaky}"}
    solved.solve(world.project, world.github, 1, files=files)
    assert scores(await backtest(world)) == [["solved"]]


async def test_hanging_up_cancels_the_run_and_after_clean_it_starts_over(world):
    history(world, 1)
    world.agent.does(exec=[hangs, fixes])
    async with world.running():
        async with background_task(lambda: replies_to(world)):
            await world.until_the_agent_works("exec")
            assert (await world.ask(p.CleanRequest)).items == ()
        (run,) = world.log.side_runs()
        await world.log.until(run, lambda state: state.status == "cancelled")
    (clone,) = clones(world)
    clone.with_name("half-made").mkdir()

    assert [item.ref for item in (await world.ask(p.CleanRequest)).items] == [None, run]
    assert clones(world) == list(world.paths.worktrees.iterdir()) == []

    report = await backtest(world)
    assert (scores(report), report.cost_usd) == ([["solved"]], 0.5)


@pytest.mark.soak
async def test_fresh_starts_anew_once_however_often_it_is_sent(world):
    history(world, 1)
    first = await backtest(world)
    solved.solve(world.project, world.github, 2)
    assert await backtest(world) == first

    second = await backtest(world, fresh="0123abcd")
    assert await backtest(world, fresh="0123abcd") == await backtest(world) == second
    assert (scores(second), len(world.agent.jobs)) == ([["solved", "solved"]], 3)


@pytest.mark.soak
async def test_runs_with_limits_of_their_own_work_side_by_side_and_share_no_cache(world):
    history(world, 1)
    both = trio.Event()

    async def meets_the_other(job):
        if len(world.agent.jobs) == 2:
            both.set()
        await both.wait()
        return fixes(job)

    world.agent.does(exec=meets_the_other)
    compare = (Variant("a", Flags(max_cost=1)), Variant("b", Flags(max_cost=2)))
    assert scores(await backtest(world, compare=compare, max_total_cost=3)) == [["solved"], ["solved"]]
    assert len({job.environment.sandbox.caches for job in world.agent.jobs}) == 2


async def test_the_agent_has_no_later_tag_no_server_and_no_way_to_the_forge(world):
    history(world)
    project = world.project
    project.git("pull", "-q")
    project.git("tag", "-a", "-m", "Before", "v1")
    solved.solve(project, world.github, 1)
    project.git("pull", "-q")
    project.git("tag", "-a", "-m", "After", "v2")
    write_files(project.checkout, {".mcp.json": '{"mcpServers": {"forge": {"command": "true"}}}', ".env": "A=1\n"})
    project.settings(checks=[solved.CHECK], copy=[".env"])
    world.user_settings(
        sandbox={"allowHosts": ["github.com"], "read": [str(project.root)], "write": [str(world.shared)]}
    )
    seen = []

    async def looks(job):
        seen.append(await world.shell(job, f"git tag; cat .env; ls -A {project.checkout} {world.paths.state}"))
        seen.append(job.network.allow_list)
        return ChangeReport("Nothing to do.", "Nothing")

    world.agent.does(exec=looks)
    report = await backtest(world)
    assert scores(report) == [["stopped"]]
    assert f"sandbox.write has {world.shared}" in report.caveats[0]

    listed, allow_list = seen[:2]
    assert listed.split()[:2] == ["v1", "A=1"]
    assert {"src", ".git", world.paths.log.name}.isdisjoint(listed.split())
    assert world.agent.jobs[0].sealed
    assert (world.agent.jobs[0].mcp, allow_list.allows_name(Host("github.com", 443))) == ({}, False)


@pytest.mark.soak
async def test_without_a_sandbox_it_warns_and_a_check_without_a_report_counts_as_a_whole(world):
    world.without_sandbox()
    history(world, 1, checks=["for test in tests/*; do sh $test || exit 1; done"])
    report = await backtest(world)
    assert (scores(report), "There is no sandbox" in report.caveats[0]) == ([["solved"]], True)
    (started,) = world.log.events_of_type("daemon", ev.BacktestStarted)
    assert started.selection.cases[0].by_exit_code


@pytest.mark.soak
async def test_a_shallow_clone_is_deepened_and_a_partial_one_refused(world):
    history(world, 1)
    world.project.clone_again("--depth=1")
    world.project.settings(checks=[solved.CHECK])
    assert len((await selection(world)).cases) == 1

    world.project.git("config", "uploadpack.allowFilter", "true", cwd=world.project.remote)
    world.project.clone_again("--filter=blob:none")
    world.project.settings(checks=[solved.CHECK])
    with pytest.raises(UserError, match="is a partial clone"):
        await selection(world)


@pytest.mark.parametrize(
    ("flags", "message"), [(Flags(phases=("spec",)), "has no exec"), (EXEC, 'there are no "checks"')]
)
async def test_what_could_not_be_judged_is_refused(world, flags, message):
    with pytest.raises(UserError, match=message):
        await selection(world, flags=flags)


@pytest.mark.soak
async def test_a_projects_secret_is_masked_in_the_cases_and_in_the_reasons(world):
    secret = "pw-9f8e7d6c5b4a3210zz"
    history(world)
    world.user_settings(env={"DB_PASSWORD": secret})
    world.github.add_issue(1, title=f"Login fails with {secret}")
    solved.solve(world.project, world.github, 1)
    solved.solve(world.project, world.github, 2, files=solved.real_fix(2) | {"run_tests.sh": f"echo {secret}; false"})
    await backtest(world)

    (started,) = world.log.events_of_type("daemon", ev.BacktestStarted)
    assert started.selection.cases[0].title == "Login fails with ***"
    assert "***" in started.selection.passed_over[0].reason
    assert secret not in str([record.event for record in world.log.records("daemon")])


@pytest.mark.soak
@pytest.mark.parametrize("output", ["The context window is too small", "Error: Cannot find module 'cli.js'"])
async def test_a_crash_of_the_agent_is_not_scored_and_is_tried_again(world, output):
    def crashes(job):
        raise crash_error(output, output)

    history(world, 1)
    world.agent.does(exec=[crashes, fixes])
    assert scores(await backtest(world)) == [["error"]]
    assert scores(await backtest(world)) == [["solved"]]


@pytest.mark.soak
async def test_the_stops_at_a_limit_are_counted_apart(world):
    history(world, 1)
    world.agent.does(exec=[hangs, ChangeReport("Nothing to do.", "Nothing")])
    compare = (
        Variant("time", Flags(phases=("exec",), timeout=1)),
        Variant("cost", Flags(max_cost=0.25)),
        Variant("neither", Flags()),
    )
    report = await backtest(world, flags=Flags(), compare=compare)
    assert [(each.stopped.count, each.stopped_at_limit) for each in report.variants] == [(1, 1), (1, 1), (1, 0)]


@pytest.mark.soak
async def test_a_right_change_needs_no_doctest_of_the_real_fix(world):
    pytest_command = f"{sys.executable} -B -m pytest -q -p no:cacheprovider -p no:trio -o pythonpath=src"
    history(world, checks=[f"{pytest_command} --doctest-modules src tests --junitxml=$SEQUANT_REPORTS/report.xml"])
    world.user_settings(sandbox={"read": [sys.prefix, sys.base_prefix]})
    world.project.push({"src/calc.py": "ONE = 1\n"})
    real = {
        "src/calc.py": 'def two():\n    """\n    >>> two()\n    2\n    """\n    return 2\n',
        "tests/test_two.py": "from calc import two\ndef test_two():\n    assert two() == 2\n",
    }
    solved.solve(world.project, world.github, 1, files=real)
    world.agent.does(exec=writes({"src/calc.py": "def two():\n    return 2\n"}))
    assert scores(await backtest(world)) == [["solved"]]


MAKEFILE = "test:\n\tcat {} > built.txt\n\t{}\n".format
BY_EXIT_CODE = "for test in tests/*; do sh $$test || exit 1; done"
BUILDS = {
    "it builds the agent's source": (solved.CHECK, MAKEFILE("src/mine.txt", solved.CHECK), "solved"),
    "it switches the reported tests off": (solved.CHECK, MAKEFILE("src/mine.txt", "true"), "wrong"),
    "it switches off a check with no report": (BY_EXIT_CODE, MAKEFILE("src/mine.txt", "true"), "wrong"),
}


@pytest.mark.soak
@pytest.mark.parametrize(("recipe", "makefile", "score"), BUILDS.values(), ids=BUILDS)
async def test_the_agents_makefile_is_kept_unless_it_could_switch_tests_off_unseen(world, recipe, makefile, score):
    history(world, checks=["make -s test"])
    world.project.push({"Makefile": MAKEFILE("src/old.txt", recipe), ".gitignore": "built.txt\n"})
    real = {"src/old.txt": "kept right\n", "tests/test_1.sh": "grep -q right built.txt"}
    solved.solve(world.project, world.github, 1, files=real)
    world.agent.does(exec=writes({"Makefile": makefile, "src/mine.txt": "right\n"}))
    assert scores(await backtest(world)) == [[score]]


@pytest.mark.soak
async def test_the_real_tests_get_their_fixtures(world):
    history(world)
    real = {"src/1.txt": "right\n", "examples/one.txt": "right\n", "tests/test_1.sh": "cmp src/1.txt examples/one.txt"}
    solved.solve(world.project, world.github, 1, files=real)
    assert scores(await backtest(world)) == [["solved"]]


@pytest.mark.soak
async def test_from_a_linked_worktree_the_rest_of_the_clone_is_hidden_too(world):
    history(world, 1)
    project = world.project
    project.git("pull", "-q")
    main, second, third = project.checkout, project.root / "second", project.root / "third"
    for worktree in (second, third):
        project.git("worktree", "add", "-q", "--detach", worktree)
    project.checkout = second
    project.settings(checks=[solved.CHECK])
    world.user_settings(sandbox={"read": [str(project.root), str(third / "src")]})
    seen = []

    async def looks(job):
        seen.append(
            await world.shell(job, f"find {main} {second} {third} {project.colleague}/src -name 1.txt -o -name .git")
        )
        return fixes(job)

    world.agent.does(exec=looks)
    await backtest(world)
    assert seen[0].split() == [f"{project.colleague}/src/1.txt"]  # which shows that the search works


@pytest.mark.soak
@pytest.mark.parametrize("is_relative", [True, False], ids=["relative", "absolute"])
async def test_a_submodule_is_checked_out_and_a_pull_request_that_moves_it_is_passed_over(world, is_relative):
    project, library = world.project, world.project.root / "library"
    history(world, checks=[f"test -e library/a && {solved.CHECK}"])
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("init", "-q", library)
    project.commit(library, {"a": "1"}, "First")
    project.git("submodule", "add", "-q", "../library" if is_relative else library, cwd=project.colleague)
    project.push({"other.txt": "x"})
    solved.solve(project, world.github, 1)
    project.commit(library, {"a": solved.MARK}, "Fix")
    project.git("pull", "-q", cwd=project.colleague / "library")
    project.git("add", "library", cwd=project.colleague)
    solved.solve(project, world.github, 2)

    (moved,) = (await selection(world)).passed_over
    assert (moved.pr.number, moved.reason.startswith("moves a submodule")) == (101, True)
    assert scores(await backtest(world)) == [["solved"]]


async def test_an_agent_that_keeps_no_budget_is_refused_with_a_remedy_that_works(world):
    with pytest.raises(UserError, match="keep to --max-total-cost, but opencode does not report") as raised:
        await selection(world, flags=Flags(agent="opencode"))
    assert raised.value.remedy == "Choose another agent."


@pytest.mark.soak
async def test_a_new_backtest_pays_only_for_the_runs_that_no_earlier_one_has_scored(world):
    history(world, 1)
    await backtest(world)
    compare = (Variant("same", Flags()), Variant("other", Flags(max_iterations=2)))
    fields = {"flags": Flags(phases=("exec",), max_cost=5, timeout=900), "last": 3, "compare": compare}
    async with world.running():
        replies = await replies_to(world, max_total_cost=0.25, **fields)

    report = replies[-1].report
    assert any(reply.doing and "from earlier ones: 1 of 2" in reply.doing for reply in replies)
    assert (scores(report), report.cost_usd, len(world.agent.jobs)) == ([["solved"], ["solved"]], 0.25, 2)
    assert [each.results[0].reused for each in report.variants] == [True, False]
    assert await backtest(world, **fields) == report


@pytest.mark.soak
async def test_no_run_is_reused_after_a_change_of_the_settings(world):
    history(world, 1)
    await backtest(world)
    world.user_settings(run={"maxIterations": 2})
    assert (await backtest(world, last=3)).cost_usd == 0.25
