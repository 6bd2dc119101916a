"""The repository's git hooks, and signing."""

import subprocess

import pytest

from sequantd import protocol as p
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport
from tests.runs.test_passing_faults import first_wait
from tests.support.repos import executable, write_files
from tests.support.signing import PASSPHRASE, sign_with_ssh, signatures, ssh_agent
from tests.support.tools import lend
from tests.support.world import BRANCH, PASS, first, writes

NEEDS_A_FIX = "test -f fix.txt || { echo fix.txt is missing; touch left-by-the-hook; exit 1; }"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("hook", "phases", "subjects"),
    [
        ("pre-commit", ["spec", "exec", "loop", "qa"], ["Fix it"]),
        ("pre-push", ["spec", "exec", "qa", "loop", "qa"], ["Fix it", "Add the feature"]),
    ],
)
async def test_a_rejection_goes_to_loop_with_its_output(world, either_way, hook, phases, subjects):
    world.project.hook(hook, NEEDS_A_FIX)
    world.agent.does(loop=writes({"fix.txt": "x"}, "Fix it"))

    assert ((await world.run()).status, world.agent.phases) == ("ready_for_merge", phases)
    assert "fix.txt is missing" in world.agent.prompts("loop")[0]
    assert world.project.subjects(BRANCH)[:-1] == subjects
    assert world.project.files(BRANCH) - world.project.files("main") == {"feature.txt", "fix.txt"}


@pytest.mark.sweep
async def test_a_new_subject_is_all_that_a_commit_msg_hook_needs(world, either_way):
    world.project.hook("commit-msg", 'grep -q "^feat: " "$1" || { echo type may not be empty; exit 1; }')
    world.agent.does(loop=ChangeReport("Reworded.", "feat: add the feature"))

    assert (await world.run()).status == "ready_for_merge"
    assert world.project.subjects(BRANCH)[0] == "feat: add the feature"
    assert "Its subject was `Add the feature`" in world.agent.prompts("loop")[0]


@pytest.mark.parametrize("hook", ["pre-commit", "pre-push"])
@pytest.mark.parametrize(
    ("loop", "category"),
    [(ChangeReport("I cannot."), "no_progress"), ([writes({"a": "x"}, ""), writes({"b": "x"}, "")], "max_iterations")],
)
@pytest.mark.sweep
async def test_a_hook_that_is_never_content_blocks_and_a_retry_asks_it_again(world, hook, loop, category):
    world.project.hook(hook, "echo no; exit 1")
    world.agent.does(loop=loop)
    view = await world.run()
    assert (view.status, view.error.category, world.project.tip(BRANCH)) == ("blocked", category, None)

    world.project.hook(hook, "true")
    loops = world.agent.phases.count("loop")
    assert ((await world.retry()).status, world.agent.phases.count("loop")) == ("ready_for_merge", loops)
    assert world.project.subjects(BRANCH)[-2] == "Add the feature"


@pytest.mark.parametrize("then", ["exit 1", "exit 0", "git add feature.txt"])
@pytest.mark.sweep
async def test_what_a_hook_reformats_is_committed_with_no_agent(world, either_way, then):
    world.project.hook("pre-commit", f"grep -q NEW feature.txt && exit 0; echo NEW > feature.txt; touch cache; {then}")

    assert ((await world.run()).status, world.agent.phases) == ("ready_for_merge", ["spec", "exec", "qa"])
    assert (world.project.git("show", f"{BRANCH}:feature.txt"), len(world.project.subjects(BRANCH))) == ("NEW", 2)
    assert "cache" not in world.project.files(BRANCH)


@pytest.mark.sweep
async def test_a_hook_that_changes_a_file_every_time_does_not_run_for_ever(world, either_way):
    world.project.hook("pre-commit", "echo stamp >> feature.txt")

    assert (await world.run()).status == "ready_for_merge"
    assert world.project.git("show", f"{BRANCH}:feature.txt").split() in (["new", *["stamp"] * n] for n in (2, 3))


@pytest.mark.parametrize("path", [".hooks", "./.hooks/", "../hooks", "{root}/hooks", "~/hooks"])
@pytest.mark.sweep
async def test_hooks_that_git_does_not_track_run_from_any_hooks_path_and_are_not_committed(world, path):
    project = world.project
    project.git("config", "core.hooksPath", path.format(root=project.root))
    executable(
        project.checkout / project.git("rev-parse", "--git-path", "hooks") / "pre-commit", "pwd > $HOME/shared/ran"
    )
    world.agent.does(
        exec=first(lambda job: project.git("clean", "-fdxq", cwd=job.worktree), writes({"feature.txt": "x"}))
    )

    assert (await world.run()).status == "ready_for_merge"
    assert (world.shared / "ran").read_text().strip() == str(world.worktree)
    assert project.files(BRANCH) - project.files("main") == {"feature.txt"}


@pytest.mark.sweep
async def test_pre_push_runs_once_with_the_arguments_and_input_that_git_gives_it(world, either_way):
    project = world.project
    project.git("config", "core.hooksPath", ".husky/_")
    executable(project.checkout / ".husky/_/pre-push", '{ echo "$1 $2"; cat; } >> $HOME/shared/pushes')

    assert (await world.run()).status == "ready_for_merge"
    ref = f"refs/heads/{BRANCH}"
    expected = [f"origin {project.remote}", f"{ref} {project.tip(BRANCH)} {ref} {'0' * 40}"]
    assert (world.shared / "pushes").read_text().splitlines() == expected


async def test_without_a_sandbox_post_commit_sees_the_signed_commit_that_is_pushed(world):
    world.without_sandbox()
    sign_with_ssh(world.project)
    world.project.hook("post-commit", "git rev-parse HEAD >> $HOME/shared/commits")

    assert (await world.run()).status == "ready_for_merge"
    assert (world.shared / "commits").read_text().split() == [world.project.tip(BRANCH)]
    assert signatures(world.project, BRANCH) == ["G"]


@pytest.mark.sweep
async def test_a_post_checkout_hook_that_needs_setup_first_stops_nothing(world, either_way):
    world.project.hook("post-checkout", "exit 1")
    assert (await world.run()).status == "ready_for_merge"


@pytest.mark.sweep
async def test_what_the_remote_refuses_does_not_go_to_loop(world, either_way):
    world.project.hook("pre-push", "true")
    executable(world.project.remote / "hooks/pre-receive", "echo protected; exit 1")

    assert ((await world.run()).error.category, world.events(ev.HookRejected)) == ("pr_creation", [])


def commits_itself(world):
    script = "echo x > own.txt; git add own.txt; git commit -qm Mine -m Why. --author 'Ågent <a@example.invalid>'"
    return world.runs(script, writes({"feature.txt": "x"}))


async def test_every_pushed_commit_is_signed_whoever_made_it_and_after_a_rebase_too(world):
    project = world.project
    sign_with_ssh(project)
    world.agent.does(exec=commits_itself(world))
    await world.run()
    assert signatures(project, BRANCH) == ["G", "G"]
    assert project.git("log", "-1", "--format=%an|%B", f"{BRANCH}~") == "Ågent|Mine\n\nWhy."

    write_files(world.worktree, {"hand.txt": "x"})
    project.git("add", "hand.txt", cwd=world.worktree)
    project.git("commit", "-qm", "By hand", "--no-gpg-sign", cwd=world.worktree)
    await world.retry()
    assert signatures(project, BRANCH) == ["G"] * 3

    project.push({"other.txt": "x"})
    assert (await world.retry()).status == "ready_for_merge"
    assert (signatures(project, BRANCH), "other.txt" in project.files(BRANCH)) == (["G"] * 3, True)


async def test_a_locked_key_blocks_before_any_token_until_a_client_brings_an_agent(world):
    key = sign_with_ssh(world.project, PASSPHRASE)
    view = await world.run()
    assert (view.status, view.error.category, world.agent.jobs) == ("blocked", "auth", [])
    assert "ssh-add" in view.next

    world.agent.does(exec=commits_itself(world))
    with ssh_agent(world.project, key) as socket:
        await world.ask(p.ResumeRequest, ssh_auth_sock=str(socket))
        world.boot()  # a restart does not forget it
        assert (await world.finish()).status == "ready_for_merge"
    assert signatures(world.project, BRANCH) == ["G", "G"]
    assert "SSH_AUTH_SOCK" not in world.agent.jobs[0].env


@pytest.mark.sweep
@pytest.mark.parametrize("phase", ["exec", "qa"])
async def test_a_key_that_locks_during_the_run_is_waited_for_and_nothing_is_pushed(world, phase):
    key = sign_with_ssh(world.project)

    def locks(job):
        world.project.push({"other.txt": "x"})
        key.rename(key.with_name("away"))

    world.agent.does(**{phase: first(locks, PASS if phase == "qa" else writes({"feature.txt": "x"}))})
    await world.enqueue()
    assert ("The signing key is locked" in await first_wait(world), world.project.tip(BRANCH)) == (True, None)

    key.with_name("away").rename(key)
    assert ((await world.finish()).status, world.agent.phases) == ("ready_for_merge", ["spec", "exec", "qa"])
    assert signatures(world.project, BRANCH) == ["G"]


@pytest.mark.parametrize("passphrase", ["", PASSPHRASE])
async def test_gpg_signs_or_blocks_but_never_asks(world, passphrase, tmp_path_factory):
    project, home = world.project, tmp_path_factory.mktemp("gpg")  # short, for its socket
    lend(project.root, "gpg", "gpgconf")
    executable(project.root / "pinentry", f"touch {project.root}/asked")
    write_files(home, {"gpg-agent.conf": f"pinentry-program {project.root}/pinentry\n"})
    project.environ["GNUPGHOME"] = str(home)
    world.boot(GNUPGHOME=str(home))
    make = ["gpg", "--batch", "--passphrase", passphrase, "--quick-gen-key", "Test <test@example.invalid>", "ed25519"]
    subprocess.run(make, env=project.environ, check=True, capture_output=True)
    subprocess.run(["gpgconf", "--kill", "gpg-agent"], env=project.environ, check=True)  # that of this GNUPGHOME
    project.git("config", "commit.gpgSign", "true")
    view = await world.run()

    assert not (project.root / "asked").exists()
    if passphrase:
        assert (view.status, view.error.category, world.agent.jobs) == ("blocked", "auth", [])
    else:
        assert signatures(project, BRANCH) == ["G"]


async def test_sign_off_is_on_every_commit_once(world):
    world.project.settings(conventions={"signOff": True})
    world.agent.does(exec=commits_itself(world))
    await world.run()

    trailers = world.project.git("log", "--format=%(trailers:separator=|)", f"origin/main..{BRANCH}")
    signed_off = "Signed-off-by: Test <test@example.invalid>"
    assert trailers.splitlines() == [f"Refs: #1|{signed_off}", signed_off]


@pytest.mark.sweep
async def test_a_commit_that_pre_push_makes_is_not_published(world, either_way):
    world.project.hook("pre-push", "echo unchecked >> feature.txt; git commit -qam hook")

    assert (await world.run()).status == "ready_for_merge"
    assert world.project.subjects(BRANCH)[:-1] == ["Add the feature"]
    assert world.project.git("show", f"{BRANCH}:feature.txt") == "new"


@pytest.mark.sweep
async def test_a_hook_that_undoes_the_whole_change_has_rejected_it(world, either_way):
    world.project.hook("pre-commit", "git rm -qf --ignore-unmatch feature.txt")
    world.agent.does(loop=ChangeReport("I cannot."))

    view = await world.run()
    assert (view.status, world.agent.phases) == ("blocked", ["spec", "exec", "loop"])
    assert "nothing to commit" in world.agent.prompts("loop")[0]
    assert world.project.git("rev-parse", "HEAD", cwd=world.worktree) == world.project.tip("main")


@pytest.mark.parametrize(("sandbox", "shown"), [(False, "file://git@localhost"), (True, "file://localhost")])
async def test_only_a_sandbox_hides_the_user_in_the_url_from_pre_push(world, sandbox, shown):
    project = world.project
    if not sandbox:
        world.without_sandbox()
    url = project.git("config", "remote.origin.url")
    project.git("config", f"url.file://git@localhost{project.remote}.pushInsteadOf", url)
    project.hook("pre-push", 'echo "$2" > $HOME/shared/url')

    assert (await world.run()).status == "ready_for_merge"
    assert (world.shared / "url").read_text().strip() == f"{shown}{project.remote}"
