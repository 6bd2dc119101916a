"""git as people have really configured it."""

import pytest
import trio

from sequantd.errors import UserError
from sequantd.model.reports import ChangeReport
from tests.support.github import ME, Fault
from tests.support.repos import URL, executable, write_files
from tests.support.signing import sign_with_ssh, signatures
from tests.support.world import BRANCH, first

READY = "ready_for_merge"


@pytest.mark.parametrize("path", [".git/hooks", "./.git/hooks", "link", ".husky/_"])
@pytest.mark.usefixtures("either_way")
@pytest.mark.sweep
async def test_a_hook_that_rejects_in_the_checkout_rejects_in_the_worktree_until_it_is_mended(world, path):
    project = world.project
    real = {"link": project.root / "shared", ".husky/_": project.checkout / ".husky"}.get(path, project.checkout / path)
    executable(real / "pre-commit", "exit 1")
    (project.checkout / "link").symlink_to(project.root / "shared")
    executable(project.checkout / ".husky/_/pre-commit", "s=.husky/pre-commit; test ! -f $s || sh $s")
    project.git("config", "core.hooksPath", path)

    assert (await world.run(quality_loop=False)).error.category == "hook_failure"
    executable(real / "pre-commit", "true")
    assert (await world.retry()).status == READY
    assert project.files(BRANCH) - project.files("main") == {"feature.txt"}


async def test_pre_push_is_told_the_branchs_name_and_loop_can_reword_a_commit_for_it(world):
    project = world.project
    project.hook("pre-push", f'read name _; test "$name" = refs/heads/{BRANCH} && git log -1 --format=%s | grep ^feat:')
    reword = lambda job: project.git("commit", "--amend", "-qm", "feat: add", cwd=job.worktree)  # noqa: E731
    world.agent.does(loop=first(reword, ChangeReport("Reworded.")))

    assert ((await world.run()).status, project.subjects(BRANCH)[0]) == (READY, "feat: add")


async def test_commit_msg_does_not_stop_the_daemons_own_merge(world):
    project = world.project
    project.hook("commit-msg", 'grep -q "^#1 " "$1"')
    project.git("config", "commit.cleanup", "strip")
    project.settings(conventions={"commitSubject": "#{issue} {subject}"})
    await world.run()
    project.push({"theirs.txt": "x"}, branch=BRANCH)
    project.push({"other.txt": "x"})

    assert (await world.retry()).status == READY
    assert "#1 Add the feature" in project.subjects(BRANCH)


@pytest.mark.sweep
async def test_what_a_hook_leaves_behind_when_it_is_cut_short_is_not_committed(world, either_way):
    once = world.shared / "once"
    world.project.hook("pre-commit", f"test -f {once} || {{ touch cache {once}; sleep 600; }}")
    await world.enqueue()
    async with world.running():
        while not once.exists():
            await trio.sleep(0.02)

    assert (await world.finish()).status == READY
    assert "cache" not in world.project.files(BRANCH)


async def test_show_signature_does_not_hide_a_committed_secret(world):
    project = world.project
    sign_with_ssh(project)
    project.git("config", "log.showSignature", "true")
    write_files(project.checkout, {".env.local": "secret"})

    def commits_all(job):
        write_files(job.worktree, {"feature.txt": "x"})
        project.git("add", "-A", cwd=job.worktree)
        project.git("commit", "-qm", "All", cwd=job.worktree)

    world.agent.does(exec=first(commits_all, ChangeReport("Done.")))
    await world.run()
    assert project.git("log", "--name-only", "--format=", f"main..{BRANCH}", cwd=project.remote) == "feature.txt"


@pytest.mark.sweep
@pytest.mark.usefixtures("either_way")
async def test_commits_that_are_published_anew_are_signed_and_signed_off_by_who_commits(world):
    project = world.project
    await world.run()
    project.git("update-ref", "-d", f"refs/heads/{BRANCH}", cwd=project.remote)
    sign_with_ssh(project)
    await world.retry()
    assert signatures(project, BRANCH) == ["G"]

    project.settings(conventions={"signOff": True}, wrapper="echo Hello; env GIT_COMMITTER_EMAIL=work@example.invalid")
    project.push({"other.txt": "x"})
    await world.retry()
    shown = project.git("log", "-1", "--format=%ce %(trailers)", BRANCH, cwd=project.remote)
    assert shown == "work@example.invalid Refs: #1\nSigned-off-by: Test <work@example.invalid>"


async def test_with_only_read_access_the_maintainers_comments_are_still_read(world):
    world.project.fork()
    world.github.permissions[ME] = "read"
    for login, association in (("boss", "OWNER"), ("stranger", "CONTRIBUTOR")):
        world.github.add_comment(1, login, f"Words of {login}")["author_association"] = association
    await world.run(phases=("spec",))

    assert [f"Words of {login}" in world.agent.prompts("spec")[0] for login in ("boss", "stranger")] == [True, False]


async def test_a_fork_without_its_upstream_is_not_taken_for_the_base(world):
    world.project.fork()
    world.project.git("remote", "remove", "upstream")
    world.project.settings(github={"repo": "acme/widgets"})
    with pytest.raises(UserError, match="the base would come from me/widgets"):
        await world.enqueue()


async def test_a_fork_of_the_same_organisation_is_named_in_the_pull_request(world):
    project, url = world.project, "git@github.com:acme/widgets-team.git"
    project.git("config", f"url.{project.fork()}.insteadOf", url)
    project.git("remote", "set-url", "origin", url)
    world.github.faults.append(Fault("POST", "/pulls", 422, "fork_collab Fork collab can't be granted"))

    assert (await world.run()).status == READY
    (pull,) = world.github.pulls
    assert (pull["head"], pull["head_repo"], pull["maintainer_can_modify"]) == (f"acme:{BRANCH}", "widgets-team", False)


async def test_a_mirror_that_is_pushed_to_as_well_is_not_the_head(world):
    project, mirror = world.project, "https://mirror.invalid/backup/widgets.git"
    project.git("clone", "-q", "--bare", project.remote, project.root / "mirror.git")
    project.git("config", f"url.{project.root}/mirror.git.insteadOf", mirror)
    for url in (URL, mirror):
        project.git("remote", "set-url", "--add", "--push", "origin", url)
    await world.run()

    assert [pull["head"] for pull in world.github.pulls] == [f"acme:{BRANCH}"]


@pytest.mark.sweep
@pytest.mark.usefixtures("either_way")
async def test_a_submodule_that_is_marked_as_optional_is_left_out(world):
    project, private = world.project, world.project.root / "private"
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("init", "-q", private)
    project.commit(private, {"a": "1"}, "First")
    project.git("submodule", "add", "-q", private, cwd=project.colleague)
    project.git("config", "-f", ".gitmodules", "submodule.private.update", "none", cwd=project.colleague)
    project.git("add", ".gitmodules", cwd=project.colleague)
    project.push({"other.txt": "x"})
    private.rename(project.root / "gone")

    assert (await world.run()).status == READY


async def test_a_shallow_clone_builds_on_a_branch_that_is_older_than_its_history(world):
    project = world.project
    project.push({"begun.txt": "x"}, branch=BRANCH)
    project.push({"a": "1"})
    project.push({"b": "1"})
    project.clone_again("--depth=1")

    assert (await world.run()).status == READY
    assert {"begun.txt", "b", "feature.txt"} <= project.files(BRANCH)


@pytest.mark.sweep
@pytest.mark.usefixtures("either_way")
async def test_a_sparse_blobless_clone_keeps_the_template(world):
    project = world.project
    for setting in ("uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"):
        project.git("config", setting, "true", cwd=project.remote)
    project.push({".github/pull_request_template.md": "The template"})
    project.clone_again("--filter=blob:none", "--sparse")
    await world.run()

    assert "The template" in world.github.pulls[0]["body"]
