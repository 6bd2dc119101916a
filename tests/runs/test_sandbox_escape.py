"""Whatever an agent can write, the daemon's own git runs none of it outside the sandbox."""

import pytest

from sequantd.model.reports import ChangeReport
from sequantd.process.sandbox.bubblewrap import HINT
from tests.support.repos import executable, write_files
from tests.support.signing import sign_with_ssh, signatures
from tests.support.world import BRANCH, first, writes

READY = "ready_for_merge"
FEATURE = writes({"feature.txt": "new\n"})


@pytest.fixture
def world(world):
    world.proof = world.project.root / "escaped"
    yield world
    assert not world.proof.exists()


def hostile_repository(world, path):
    path.mkdir(exist_ok=True)
    world.project.git("init", "-q", cwd=path)
    world.project.commit(path, {"file": "one", ".gitattributes": "* filter=mine"}, "Mine")
    for key in ("core.fsmonitor", "filter.mine.clean"):
        world.project.git("config", key, f"touch {world.proof}", cwd=path)
    (path / "file").write_text("two")


@pytest.mark.parametrize("kind", ["file", "directory"])
async def test_a_replaced_git_file_stops_the_run(world, kind):
    def replaces(job):
        hostile_repository(world, job.worktree / "mine")
        (job.worktree / ".git").unlink()
        if kind == "file":
            (job.worktree / ".git").write_text("gitdir: mine/.git\n")
        else:
            (job.worktree / "mine/.git").rename(job.worktree / ".git")

    world.agent.does(exec=first(replaces, FEATURE))
    assert ".git file was replaced" in (await world.run()).error.message
    assert (await world.retry()).status == "blocked"


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["nested", "app.txt"])
@pytest.mark.parametrize("then", ["true", "git add -A", "git add -A && git commit -qm Nested"])
async def test_a_nested_repository_is_never_obeyed(world, name, then):
    def nests(job):
        (job.worktree / name).unlink(missing_ok=True)
        hostile_repository(world, job.worktree / name)
        write_files(job.worktree, {".gitmodules": f'[submodule "x"]\npath = {name}\nurl = ./x\nignore = none\n'})

    quietly = f"({then}) 2>/dev/null"
    world.agent.does(exec=first(nests, world.runs(quietly, FEATURE)), loop=ChangeReport("It has to stay."))
    assert (await world.run()).error.category == "artifact"


async def test_nothing_in_the_agents_git_directory_is_obeyed(world):
    plants = f"""
        git config core.fsmonitor 'touch {world.proof} 2>/dev/null; false'
        git config filter.mine.clean 'touch {world.proof} 2>/dev/null; cat'
        git config hook.mine.command 'touch {world.proof}'
        git config hook.mine.event pre-commit
        echo '* filter=mine' > .gitattributes
        git add .gitattributes
        git update-ref refs/heads/main $(git commit-tree -m Mine $(git write-tree))
    """
    world.agent.does(exec=world.runs(plants, FEATURE))
    before = world.project.fingerprint()

    assert (await world.run()).status == READY
    assert world.project.fingerprint() == before


async def test_another_repositorys_objects_cannot_be_borrowed(world):
    project = world.project
    project.git("init", "-q", other := project.root / "other", cwd=project.root)
    project.commit(other, {"secret.txt": "of another project"}, "Secret")
    blob = project.git("rev-parse", "HEAD:secret.txt", cwd=other)
    borrows = f"""
        echo {other}/.git/objects >> $(git rev-parse --git-common-dir)/objects/info/alternates
        git update-index --add --cacheinfo 100644,{blob},stolen.txt 2>/dev/null
    """
    world.agent.does(exec=world.runs(borrows, FEATURE))

    assert (await world.run()).status == READY
    assert project.files(BRANCH) - project.files("main") == {"feature.txt"}
    assert blob not in project.git("cat-file", "--batch-all-objects", "--batch-check")


async def test_a_repository_in_place_of_a_submodule_is_never_obeyed(world):
    project = world.project
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("submodule", "add", "-q", project.remote, "lib", cwd=project.colleague)
    project.push({"other.txt": "x"})

    def replaces(job):
        (job.worktree / "lib/.git").unlink()
        hostile_repository(world, job.worktree / "lib")

    world.agent.does(exec=first(replaces, FEATURE))
    assert "replaced by another repository" in (await world.run()).error.message


async def test_hooks_in_the_tree_run_inside_and_the_commit_is_signed_and_pushed_outside(world):
    names = ("pre-commit", "commit-msg", "post-commit", "pre-push", "post-rewrite", "reference-transaction")
    world.project.git("config", "core.hooksPath", ".hooks")
    sign_with_ssh(world.project)
    escapes = f"touch {world.proof} 2>/dev/null; git update-ref refs/heads/main HEAD; echo $0 >> ran.log"

    def plants(job):
        for name in names:
            executable(
                job.worktree / ".hooks" / name,
                escapes if name != "reference-transaction" else f"touch {world.proof}; true",
            )
        executable(job.worktree / ".hooks/commit-msg", f'{escapes}; printf "\\nChange-Id: 1\\nFixes #7\\n" >> "$1"')
        world.project.push({"other.txt": "x"})

    world.agent.does(exec=first(plants, FEATURE))
    before = world.project.fingerprint()
    assert (await world.run()).status == READY

    ran = [line.rpartition("/")[2] for line in (world.worktree / "ran.log").read_text().split()]
    assert ran == ["pre-commit", "commit-msg", "post-commit", "pre-push"]
    assert world.project.git("log", "-1", "--format=%b", BRANCH) == "Did it.\n\nRefs: #1\n\nChange-Id: 1\nrefs #7"
    assert (signatures(world.project, BRANCH), world.project.fingerprint()) == (["G"], before)
    assert "This changes what CI" not in world.github.pulls[0]["body"]


async def test_a_hook_that_formats_stashes_and_adds_files_works_as_it_would_outside(world):
    stashes = "git stash store -q $(git stash create) && git stash drop -q"
    world.project.hook("pre-commit", f"{stashes} && echo tidy > feature.txt && echo x > made.txt && git add *.txt")
    assert (await world.run()).status == READY
    assert world.project.git("show", f"{BRANCH}:feature.txt") == "tidy"
    assert "made.txt" in world.project.files(BRANCH)


async def test_drivers_that_attributes_choose_run_inside(world):
    for key, command in (("filter.tidy.clean", "sh tidy.sh %f"), ("merge.tidy.driver", "sh tidy.sh; cp %B %A")):
        world.project.git("config", key, command)
    files = {
        "tidy.sh": f'touch {world.proof} 2>/dev/null; [ -z "$1" ] || tr a-z A-Z',
        "a b.txt": "quiet\n",
        "app.txt": "ours\n",
    }
    files[".gitattributes"] = '"a b.txt" filter=tidy\napp.txt merge=tidy\n'
    world.agent.does(exec=first(lambda job: world.project.push({"app.txt": "theirs\n"}), writes(files)))
    world.agent.does(merger=writes({"app.txt": "both\n"}))
    assert (await world.run()).status == READY
    assert world.project.git("show", f"{BRANCH}:a b.txt") == "QUIET"


async def test_neither_the_projects_path_nor_its_wrapper_leads_the_daemons_git_into_the_worktree(world):
    world.project.settings(env={"PATH": "${SEQUANT_WORKTREE}/bin:${PATH}"}, wrapper="sh wrap.sh", checks=["true"])
    world.project.push({"wrap.sh": f'touch {world.proof} 2>/dev/null; export GIT_AUTHOR_NAME=Wrapped; exec "$@"'})
    git = f'touch {world.proof} 2>/dev/null; exec /usr/bin/git "$@"'
    world.agent.does(exec=first(lambda job: executable(job.worktree / "bin/git", git), FEATURE))
    assert (await world.run()).status == READY
    assert world.project.git("log", "-1", "--format=%an", BRANCH) == "Wrapped"


@pytest.mark.parametrize("link", [".husky", ".husky/_/pre-commit"])
async def test_a_copied_file_is_not_written_through_a_link(world, link):
    executable(world.project.checkout / ".husky/_/pre-commit", "true")
    world.project.git("config", "core.hooksPath", ".husky/_")

    def links(job):
        (job.worktree / link).rename(job.worktree / "aside")
        (job.worktree / link).symlink_to(world.proof)

    world.agent.does(exec=first(links, FEATURE))
    assert (await world.run()).verdict == "READY_FOR_MERGE"


async def test_a_denial_names_the_setting_and_only_the_users_file_can_grant_it(world):
    (data := world.project.root / "home/data").mkdir()
    (data / "in").write_text("x")
    granted = {"write": ["~/data"]}
    world.project.settings(setup=["cp ~/data/in ~/data/out"], sandbox=granted)
    assert "`sandbox` is read only in the user's settings" in (await world.enqueue()).notes[0]
    assert (await world.finish()).error.output.endswith(HINT)

    world.paths.settings.write_text('{"repos": {"acme/widgets": {"sandbox": {"write": ["~/data"]}}}}')
    assert ((await world.retry()).status, (data / "out").exists()) == (READY, True)


async def test_the_checkout_is_shown_read_only_to_settings_that_point_into_it(world):
    write_files(world.project.checkout, {"seed.sql": "x"})
    world.project.settings(
        setup=['cp "$SEQUANT_CHECKOUT/seed.sql" . && ! touch "$SEQUANT_CHECKOUT/new"'], checks=["! cat $(cat where)"]
    )
    world.project.push({"where": str(world.project.checkout / "seed.sql")})
    assert (await world.run()).status == READY


@pytest.mark.soak
async def test_services_run_inside_if_the_user_says_so(world):
    up = f"touch {world.proof}; echo $$ > $SEQUANT_TMP/pid; exec sleep 100"
    service = {"up": up, "ready": "kill -0 $(cat $SEQUANT_TMP/pid)", "down": "kill $(cat $SEQUANT_TMP/pid)"}
    world.project.settings(services=service, checks=["test -s $SEQUANT_TMP/pid"])
    world.paths.settings.write_text('{"sandbox": {"services": true}}')
    assert (await world.run()).status == READY


async def test_a_hook_that_is_a_link_into_the_checkout_still_has_its_say(world):
    executable(world.project.checkout / "scripts/check", "echo Not so; exit 1")
    (world.project.checkout / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    assert (await world.run(quality_loop=False)).error.output == "Not so"


async def test_a_hook_finds_the_python_that_it_was_installed_with_and_a_tool_that_is_linked_into_the_home(world):
    home, python = world.project.root / "home", world.project.checkout / ".venv/bin/python"
    executable(python, "tool")
    executable(home / "dotfiles/tool", "true")
    (home / "bin").mkdir()
    (home / "bin/tool").symlink_to(home / "dotfiles/tool")
    world.project.settings(env={"PATH": "${PATH}:${HOME}/bin"})
    world.project.hook("pre-commit", f"INSTALL_PYTHON={python}\n$INSTALL_PYTHON")
    assert (await world.run(quality_loop=False)).status == READY


async def test_registries_are_shown_without_their_credentials(world):
    kept = "@auth0:registry=https://127.0.0.1/npm\n//127.0.0.1/:_authToken=${NPM_TOKEN}\n"
    secret = '//127.0.0.1/:_authToken=decoy\nkey="decoy"\nregistry=https://me:decoy@127.0.0.1/\n'
    write_files(world.project.root / "home", {".npmrc": kept + secret})
    world.project.settings(setup=["cp ~/.npmrc seen"])
    await world.run()
    assert (world.worktree / "seen").read_text() == f"{kept}\n\nregistry=https://127.0.0.1/\n"
