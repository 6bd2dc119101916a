"""A run that an older daemon left unfinished is finished by this one."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from tests.support.world import BRANCH, now

FIXTURE = Path(__file__).parents[1] / "fixtures/killed-in-exec"
EXEC_SESSION = "e5a49c67-4cd4-4e20-8f51-fbd9109ecf66"
SOON_AFTER_THE_KILL = datetime(2026, 12, 31, 8, 30, tzinfo=UTC)


def restore_worktree(world):
    worktree = world.paths.state / "worktrees/widgets-1-f260a47"
    world.project.git("worktree", "add", "-q", "--no-track", "-b", BRANCH, worktree, "origin/main")
    shutil.copytree(FIXTURE / "worktree", worktree, dirs_exist_ok=True)
    # The old daemon's list of the untracked files that were there before the agent: none.
    (world.project.checkout / ".git/worktrees" / worktree.name / "sequantd-untracked").touch()
    return worktree


def restore_log(world):
    world.log.close()
    for file in world.paths.state.glob("events.db*"):
        file.unlink()
    script = (FIXTURE / "log.sql").read_text()
    script = script.replace("@ROOT@", str(world.project.root)).replace("@BASE@", world.project.tip("main"))
    with closing(sqlite3.connect(world.paths.log)) as db:
        db.executescript(script)
    world.later = SOON_AFTER_THE_KILL - now()
    world.log = Log(world.paths.log, world.now, Secrets(world.environ), after_crash=True)
    world.boot()


async def test_a_run_that_version_0_2_was_killed_in_resumes_its_session_and_keeps_its_files(world):
    worktree = restore_worktree(world)
    restore_log(world)
    assert (world.view().status, world.view().phase) == ("in_progress", "exec")

    view = await world.finish()

    assert view.status == "ready_for_merge"
    assert world.events(ev.RunInterrupted) == [ev.RunInterrupted("crash")]
    assert world.agent.phases == ["exec", "qa"]
    resumed = world.agent.jobs[0]
    assert (resumed.session, resumed.resume, resumed.worktree) == (EXEC_SESSION, True, worktree)
    published = {
        name: world.project.git("show", f"{BRANCH}:{name}", cwd=world.project.remote)
        for name in world.project.files(BRANCH)
    }
    assert published == {
        "README.md": "Widgets",
        "app.txt": "one\ntwo",
        "half.txt": "the first half",
        "staged.txt": "staged",
        "feature.txt": "new",
    }
    assert len(world.github.pulls) == 1
