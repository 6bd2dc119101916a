"""A repository that git-crypt has unlocked, and other filters that need a git directory."""

import shutil
import subprocess

import pytest

from tests.support.tools import require
from tests.support.world import BRANCH, NO_EXPERIMENTS, PASS, first, writes

READY = "ready_for_merge"


@pytest.fixture
def unlocked(world):
    require(shutil.which("git-crypt"), "git-crypt is not installed")
    project = world.project
    key = project.root / "key"
    project.git("crypt", "init", cwd=project.colleague)
    project.git("crypt", "export-key", key, cwd=project.colleague)
    files = {"vault/old.txt": "first plain line\n", "vault/theirs.txt": "theirs\n"}
    project.push({".gitattributes": "vault/** filter=git-crypt diff=git-crypt\n"} | files)
    project.git("pull", "-q")
    project.git("crypt", "unlock", key)


def pushed(project, path):
    command = ["git", "cat-file", "blob", f"{BRANCH}:{path}"]
    return subprocess.run(command, cwd=project.remote, env=project.environ, capture_output=True, check=True).stdout


@pytest.mark.sweep
@pytest.mark.parametrize("sandboxed", [True, False])
async def test_files_are_plain_for_agents_and_checks_and_encrypted_when_pushed(world, unlocked, sandboxed):
    project = world.project
    if not sandboxed:
        world.without_sandbox()
    check = 'grep -q "first plain" vault/old.txt && test -z "$(git status --porcelain vault)"'
    project.settings(checks=[check], evidence=NO_EXPERIMENTS)
    script = """echo second plain line >> vault/old.txt; git diff | grep -q '^+second plain'
    git stash -q; git stash pop -q; git commit -qam 'Add a line'; echo new plain file > vault/new.txt"""
    base_moves = first(lambda job: project.push({"vault/theirs.txt": "their new line\n"}), PASS)
    world.agent.does(exec=world.runs(script), qa=[base_moves, PASS])
    before = project.fingerprint()

    assert (await world.run()).status == READY
    assert [pushed(project, f"vault/{name}.txt")[:10] for name in ("old", "new")] == [b"\0GITCRYPT\0"] * 2
    assert project.git("cat-file", "--filters", f"{BRANCH}:vault/new.txt") == "new plain file"
    assert (world.worktree / "vault/theirs.txt").read_text() == "their new line\n"
    review = world.agent.prompts("qa")[0]
    assert " first plain line\n+second plain line\n" in review
    assert "+new plain file" in review
    assert "plain line" not in world.github.pulls[0]["body"]
    assert project.fingerprint() == before


@pytest.mark.soak
async def test_an_encrypted_file_may_have_a_secrets_name(world, unlocked):
    world.agent.does(exec=writes({"vault/prod.key": "a plain key\n"}))

    assert (await world.run()).status == READY
    assert pushed(world.project, "vault/prod.key").startswith(b"\0GITCRYPT\0")


@pytest.mark.soak
async def test_a_filter_can_ask_git_and_gets_no_agents_cache_in_the_clean_checkout(world):
    project = world.project
    smudge = "git config filter.stamp.word; cat ~/.cache/planted 2>/dev/null; cat"
    for key, value in {"smudge": smudge, "clean": "tail -n 1", "word": "stamped", "required": "true"}.items():
        project.git("config", f"filter.stamp.{key}", value)
    project.push({".gitattributes": "*.stamp filter=stamp\n", "a.stamp": "text\n"})
    project.settings(checks=[f"cat a.stamp > {world.shared}/seen"], evidence=NO_EXPERIMENTS)
    world.agent.does(exec=world.runs("echo planted > ~/.cache/planted; echo new > a.stamp"))

    assert (await world.run()).status == READY
    assert (world.shared / "seen").read_text() == "stamped\nnew\n"
