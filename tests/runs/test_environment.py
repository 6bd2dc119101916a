"""`env`, `passEnv`, `wrapper`, `repos`, and trying them with `check`."""

import json

import pytest

from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model import events as ev
from tests.support.repos import executable, write_files
from tests.support.tools import lend
from tests.support.world import NO_EXPERIMENTS, ref

SHOW = 'echo "$SEQUANT_PHASE $APP $PASSED $WRAPPED ${WITHHELD-none}" >> $HOME/shared/seen'


def seen(world):
    return (world.shared / "seen").read_text().splitlines()


def stored(world):
    return b"".join(file.read_bytes() for file in world.paths.state.glob("events.db*"))


@pytest.mark.sweep
async def test_setup_services_checks_and_hooks_get_the_same(world, either_way):
    world.boot(PASSED="passed", WITHHELD="withheld")
    world.project.settings(
        env={"APP": "app"}, passEnv=["PASS*"], wrapper="env WRAPPED=wrapped",
        setup=[SHOW], checks=[SHOW], services={"up": SHOW}, evidence=NO_EXPERIMENTS,
    )  # fmt: skip
    for hook in ("pre-commit", "pre-push"):
        world.project.hook(hook, SHOW)

    assert (await world.run()).status == "ready_for_merge"
    in_clean_checkout = ("service", "setup", "checks")
    order = ("service", "setup", "hooks", *in_clean_checkout, "service", "setup", "hooks")
    assert seen(world) == [f"{who} app passed wrapped none" for who in order]
    job = world.agent.jobs[0]
    assert (job.env["APP"], job.env["PASSED"], job.environment.wrapper) == ("app", "passed", "env WRAPPED=wrapped")


async def test_one_projects_variables_never_reach_anothers(world):
    project, other = world.project, world.project.root / "other"
    world.boot(PASSED="passed")
    project.git("clone", "-q", project.remote, other)
    project.settings(env={"APP": "app"}, passEnv=["PASSED"], wrapper="env WRAPPED=wrapped")
    write_files(other, {".sequant/settings.json": json.dumps({"checks": [SHOW]}), "task.md": "# Task"})
    executable(other / ".git/hooks/pre-commit", SHOW)
    first = await world.enqueue()
    second = await world.admission.enqueue(p.EnqueueRequest(("task.md",), str(other), protocol=1))
    await world.finish(*first.refs, *second.refs)

    assert set(seen(world)) == {"hooks    none", "checks    none"}
    assert {("APP" in job.env, job.env["SEQUANT_ISSUE"] == "1") for job in world.agent.jobs} == {
        (True, True),
        (False, False),
    }


async def test_the_users_entry_sets_any_key_and_adds_to_the_repositorys_variables(world):
    world.project.settings(env={"APP": "theirs", "PASSED": "theirs"})
    entry = {"env": {"PASSED": 5432, "WRAPPED": True}, "checks": [SHOW], "conventions": {"branch": "me/{issue}"}}
    world.user_settings(repos={"acme/widgets": entry})
    before = world.project.fingerprint()

    assert (await world.run()).branch == "me/1"
    assert (set(seen(world)), world.project.fingerprint()) == ({"checks theirs 5432 true none"}, before)


async def test_only_a_known_name_in_braces_is_replaced_and_nothing_is_run(world):
    values = {
        "PORT": "543${SEQUANT_SLOT}",
        "URL": "db:${PORT}",
        "BARE": "$HOME",
        "ODD": "a$$b ${NO} $(touch x) `y` 'é\n",
    }
    world.project.settings(env=values)
    batch = await world.enqueue()
    await world.finish()

    assert {name: world.agent.jobs[0].env[name] for name in values} == values | {"PORT": "5431", "URL": "db:5431"}
    assert [note for note in batch.notes if note.startswith("env.")] == [
        "env.BARE holds $HOME, which stays as it is; for its value write ${HOME}",
        "env.ODD holds ${NO}, which is not set here, and stays as it is",
    ]


async def test_no_value_is_logged_and_secrets_in_output_are_masked(world):
    world.boot(NPM_AUTH="npm_0123456789")
    env = {"QUIET": "never-printed", "API_KEY": "key-of-the-app", "DB": "postgres://me:long-password@db/app"}
    world.project.settings(env=env, passEnv=["NPM_AUTH"], setup=["echo $NPM_AUTH $API_KEY $DB; false"])

    assert (await world.run()).error.output == "*** *** postgres://me:***@db/app"
    assert not [word for word in (b"never-printed", b"npm_0123", b"key-of", b"long-password") if word in stored(world)]


async def test_the_github_token_cannot_be_passed_on_and_a_missing_variable_is_noted(world):
    world.project.settings(passEnv=["GH_TOKEN", "G*", "ABSENT"], setup=["echo ${GH_TOKEN-none} > $HOME/shared/seen"])
    notes = (await world.enqueue()).notes
    await world.finish()

    assert seen(world) == ["none"]
    assert "passEnv names GH_TOKEN, which is never passed on" in notes
    assert "passEnv names ABSENT, which the daemon's environment does not have" in notes


async def test_a_run_keeps_the_values_that_it_opened_with(world):
    world.project.settings(env={"APP": "first"})
    await world.enqueue()
    world.project.settings(env={"APP": "second"})
    world.boot()
    await world.finish()
    await world.enqueue(force=True)
    world.paths.run_files(ref(1)).unlink()

    assert (await world.finish()).error.category == "environment"
    assert (await world.retry()).status == "ready_for_merge"
    assert [job.env["APP"] for job in world.agent.jobs] == ["first"] * 3 + ["second"] * 3


async def test_a_broken_wrapper_blocks_before_any_token(world):
    world.project.settings(wrapper="no-such-mise exec --")
    view = await world.run()

    assert (view.status, view.error.category, world.agent.jobs) == ("blocked", "environment", [])
    assert "no-such-mise: not found" in view.error.output


async def test_direnv_gives_the_checkouts_allowed_variables(world):
    lend(world.project.root, "direnv")
    write_files(world.project.checkout, {".envrc": "export WRAPPED=direnv\n"})
    world.project.git("-c", "alias.allow=!direnv allow", "allow")
    world.project.settings(wrapper='direnv exec "$SEQUANT_CHECKOUT"', checks=[SHOW])
    await world.run()

    assert set(seen(world)) == {"checks   direnv none"}


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"env": {"A B": "x"}}, "env is not valid"),
        ({"env": {"SECRET": ["hunter2"]}}, "env is not valid"),
        ({"passEnv": "NPM_TOKEN"}, "passEnv cannot be"),
        ({"services": [{"start": "x"}]}, "unknown field `start` - at `services[0]`"),
        ({"slots": 0}, "slots cannot be 0"),
        ({"env": {"API_KEY": "key-of-the-app"}, "checks": ["try key-of-the-app"]}, "holds a secret"),
    ],
)
async def test_bad_settings_are_refused_without_showing_a_value(world, settings, says):
    world.project.settings(**settings)
    with pytest.raises(UserError) as refusal:
        await world.enqueue()
    assert says in refusal.value.message
    assert "hunter2" not in refusal.value.message


async def test_check_runs_it_all_on_the_fresh_base_and_leaves_nothing(world):
    commit = world.project.push({"new.txt": "x"})
    checks = ["echo spoiled > app.txt; echo no; false", "grep -q one app.txt && test -f new.txt -a -f .env.local"]
    services = [
        {"up": "echo late >> $HOME/shared/seen", "afterSetup": True},
        {"up": SHOW, "down": "echo down >> $HOME/shared/seen"},
    ]
    world.project.settings(env={"APP": "app"}, setup=[SHOW], checks=checks, services=services)
    write_files(world.project.checkout, {".env.local": "x"})
    before = world.project.fingerprint()
    reply = await world.ask(p.CheckRequest)

    assert (reply.base, reply.commit) == ("main", commit)
    assert [(result.kind, result.passed) for result in reply.results] == [
        *(("service", True), ("setup", True), ("service", True), ("checks", False), ("checks", True), ("service", True))
    ]
    assert (reply.results[3].output, seen(world)) == ("no", ["service app   none", "setup app   none", "late", "down"])
    assert (world.agent.jobs, world.log.views(), world.runtime.leases) == ([], (), [])
    assert (list(world.paths.worktrees.iterdir()), world.project.fingerprint()) == ([], before)
    assert [record.event for record in world.log.records("daemon")][-1] == ev.TrialEnded(
        str(world.project.checkout), False
    )


async def test_check_stops_at_a_failed_setup(world):
    world.project.settings(setup=["false", "true"], checks=["true"])
    assert [result.command for result in (await world.ask(p.CheckRequest)).results] == ["false"]


async def test_a_plain_password_masks_nothing_and_a_real_one_only_its_own_issues_text(world):
    world.boot(AWS_REGION="ap-northeast-1")
    world.github.add_issue(1, "Upgrade postgres in ap-northeast-1 to build-77")
    world.github.add_issue(2, "Not build-77")
    world.project.settings(env={"DB_PASSWORD": "postgres", "API_KEY": "build-77"}, passEnv=["AWS_*"])
    await world.enqueue(1)
    world.project.settings(checks=["echo build-77"])
    await world.enqueue(2)
    assert [world.view(n).title for n in (1, 2)] == ["Upgrade postgres in ap-northeast-1 to ***", "Not build-77"]

    world.project.settings(env={"API_KEY": "build-77"}, checks=["echo build-77"])
    with pytest.raises(UserError, match="that of API_KEY"):
        await world.enqueue(1, force=True)


@pytest.mark.parametrize(
    "key", ["me/widgets", "https://github.com/Acme/widgets.git", "git@github.com:acme/widgets", "{}/"]
)
async def test_the_users_entry_is_found_however_the_repository_is_spelled(world, key):
    world.project.fork()
    world.paths.settings.write_text(json.dumps({"repos": {key.format(world.project.checkout): {"checks": ["mine"]}}}))

    assert (await world.enqueue()).runs[ref(1)].options.checks == ("mine",)
