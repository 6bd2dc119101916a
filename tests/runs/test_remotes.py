"""Forks, HTTPS, and the kinds of clone that people have."""

import pytest

from sequantctl.demo.model import serving
from sequantd.errors import UserError
from sequantd.git.checkout import Checkout
from sequantd.git.remote import Remote
from sequantd.model import events as ev
from tests.support.github import ME
from tests.support.https import GitOverHttps
from tests.support.repos import URL, executable, write_files
from tests.support.tools import lend
from tests.support.world import BRANCH, PASS, first, writes

READY = "ready_for_merge"


@pytest.mark.parametrize("layout", ["upstream", "pushDefault", "pushurl"])
@pytest.mark.sweep
async def test_from_a_fork_the_branch_goes_there_and_the_pull_request_upstream(world, layout):
    project = world.project
    fork = project.fork("origin" if layout == "upstream" else "mine")
    if layout == "pushDefault":
        project.git("config", "remote.pushDefault", "mine")
    if layout == "pushurl":
        project.git("config", "remote.origin.pushurl", "git@github.com:me/widgets.git")
    project.push({"newer.txt": "than the fork"})
    assert (await world.run()).status == READY

    project.push({"newest.txt": "x"})
    assert (await world.retry()).status == READY
    assert ([pull["head"] for pull in world.github.pulls], project.tip(BRANCH)) == ([f"me:{BRANCH}"], None)
    assert project.git("rev-parse", f"{BRANCH}~", cwd=fork) == project.tip("main")


async def test_a_push_default_that_is_no_remote_is_refused(world):
    world.project.git("config", "remote.pushDefault", "gone")
    with pytest.raises(UserError, match="pushDefault names 'gone'"):
        await world.enqueue()


@pytest.mark.parametrize(("settings", "comments"), [({}, 0), ({"comments": True}, 2)])
async def test_without_write_access_comments_are_posted_only_if_the_settings_say_so(world, settings, comments):
    world.github.permissions[ME] = "read"
    world.github.add_comment(1, ME, "My own answer")
    world.project.settings(github=settings)

    assert ((await world.run()).status, len(world.github.comments) - 1) == (READY, comments)
    assert "My own answer" in world.agent.prompts("spec")[0]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("says", "category", "remedy"),
    [
        ("ERROR: Permission to acme/widgets.git denied to me.", "auth", "fork"),
        ("git@github.com: Permission denied (publickey).", "auth", "github.useHttps"),
        ("fatal: 'x' does not appear to be a git repository", "environment", "to reproduce it"),
    ],
)
async def test_that_we_cannot_push_is_known_before_spec_runs(world, says, category, remedy):
    executable(refuses := world.project.root / "refuses", f'echo "{says}" >&2; exit 1')
    world.project.git("config", "remote.origin.receivepack", refuses)
    view = await world.run()

    assert (view.status, view.error.category, world.agent.jobs) == ("blocked", category, [])
    assert remedy in view.next
    assert (await world.retry(pr=False)).status == READY


@pytest.mark.parametrize(
    "url", ["git@github.com:acme/widgets.git", "ssh://git@ssh.github.com:443/acme/widgets.git", URL]
)
@pytest.mark.sweep
async def test_a_setting_fetches_and_pushes_over_https_with_the_token(world, url):
    project, server = world.project, GitOverHttps(world.project)
    project.git("config", "--remove-section", f"url.{project.remote}")
    project.git("remote", "set-url", "origin", url)
    project.git("config", "url.git@github.com:.pushInsteadOf", "https://github.com/")
    project.git("config", "credential.helper", f"store --file {project.root}/stored")
    project.settings(github={"useHttps": True})
    server.trust()
    before = project.fingerprint()
    with serving(server):
        assert (await world.run(base="main")).status == READY

    assert "feature.txt" in project.files(BRANCH)
    assert (project.fingerprint(), (project.root / "stored").exists()) == (before, False)


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0", "--sparse"])
@pytest.mark.sweep
async def test_a_clone_that_lacks_something_works_through_a_rebase(world, option):
    project = world.project
    for setting in ("uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"):
        project.git("config", setting, "true", cwd=project.remote)
    project.push({"CLAUDE.md": "House rules."})
    project.clone_again(option)
    project.push({"app.txt": "two\n"})
    world.agent.does(qa=first(lambda job: project.push({"other.txt": "x"}), PASS))

    assert (await world.run()).status == READY
    assert project.git("rev-parse", f"{BRANCH}~", cwd=project.remote) == project.tip("main")
    assert "House rules." in world.agent.standing("qa")[0]


async def test_a_shallow_clone_can_push_to_a_fork_that_is_behind(world):
    project = world.project
    fork = project.fork()
    project.push({"second.txt": "x"})
    project.push({"third.txt": "x"})
    project.clone_again("--depth=1")
    project.git("remote", "rename", "origin", "upstream")
    project.git("remote", "add", "origin", url := "git@github.com:me/widgets.git")
    project.git("config", f"url.{fork}.insteadOf", url)

    assert (await world.run()).status == READY
    assert project.git("rev-parse", f"{BRANCH}~", cwd=fork) == project.tip("main")


async def test_two_issues_may_both_ask_to_unshallow_one_clone(world):
    project = world.project
    project.push({"second.txt": "x"})
    project.clone_again("--depth=1")
    remote = Remote(await Checkout.find(world.git, project.checkout), "origin")

    await remote.deepen("main")
    await remote.deepen("main")

    assert project.git("rev-list", "--count", "origin/main") == "2"


@pytest.fixture
def library(world):
    """A submodule by a relative URL, which has one of its own. Returns what moves it on, in the base too."""
    project = world.project
    project.git("config", "--global", "protocol.file.allow", "always")
    for name in ("inner", "library"):
        project.git("init", "-q", project.root / name)
        project.commit(project.root / name, {"version": "1"}, "First")
    project.git("submodule", "add", "-q", project.root / "inner", cwd=project.root / "library")
    project.git("commit", "-qm", "Nest", cwd=project.root / "library")
    project.git("submodule", "add", "-q", "../library", cwd=project.colleague)
    project.push({"uses.txt": "x"})
    project.clone_again()
    project.git("config", "--global", f"url.{project.root}/library.insteadOf", "https://github.com/acme/library")

    def moves(job):
        project.commit(project.root / "library", {"version": "2"}, "Second")
        project.git("pull", "-q", cwd=project.colleague / "library")
        project.git("add", "library", cwd=project.colleague)
        project.push({"uses.txt": "2"})

    return moves


@pytest.mark.parametrize("initialised", [False, True])
@pytest.mark.usefixtures("either_way")
@pytest.mark.sweep
async def test_submodules_are_checked_out_and_follow_a_rebase(world, library, initialised):
    project = world.project
    if initialised:
        project.git("submodule", "update", "-q", "--init")
    project.settings(checks=["cat library/version library/inner/version"])
    world.agent.does(qa=first(library, PASS))
    before = project.fingerprint()

    assert (await world.run()).status == READY
    assert [event.results[0].output for event in world.events(ev.ChecksCompleted)] == ["11", "11", "21"]
    assert project.git("diff", "--name-only", "main", BRANCH, cwd=project.remote) == "feature.txt"
    assert project.fingerprint() == before


@pytest.mark.usefixtures("either_way")
async def test_an_edit_inside_a_submodule_is_not_passed_off_as_published(world, library):
    world.agent.does(exec=writes({"feature.txt": "x", "library/version": "mine"}))
    view = await world.run()

    assert (view.status, world.project.tip(BRANCH)) == ("blocked", None)
    assert "submodule library" in view.error.message


@pytest.mark.sweep
@pytest.mark.usefixtures("either_way")
async def test_lfs_files_are_fetched_and_pushed(world):
    project = world.project
    lend(project.root, "git-lfs")
    project.git("lfs", "install")
    project.git("lfs", "install", cwd=project.colleague)
    write_files(project.colleague, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    project.push({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old bytes"})
    project.git("config", "lfs.url", f"file://{project.remote}")
    project.settings(checks=["grep -q 'old bytes' old.bin"])
    world.agent.does(exec=writes({"new.bin": "new bytes"}))

    assert (await world.run()).status == READY
    assert project.git("show", f"{BRANCH}:new.bin", cwd=project.remote).startswith("version https://git-lfs")
    assert {file.read_text() for file in project.remote.glob("lfs/objects/*/*/*")} == {"old bytes", "new bytes"}
