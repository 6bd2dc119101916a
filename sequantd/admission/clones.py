"""Choosing the clone that an issue goes on in. People move their clones, and make them anew."""

from pathlib import Path

from sequantd.admission.projects import Project, Projects
from sequantd.errors import UserError
from sequantd.git.attachment import find_record
from sequantd.workflow.state import State


async def clone_for_next_run(projects: Projects, state: State, cwd: Path | None) -> Project:
    """Return the clone of the issue's last run, unless the one at `cwd` has taken its place."""
    target = state.run.target
    is_there = Path(target.checkout, ".git").exists()
    if is_there and not _has_lost_worktree(state, Path(target.git_dir)):
        return await projects.open(Path(target.checkout))

    here = await _clone_at(projects, state, cwd)
    if here and (not is_there or not _has_lost_worktree(state, here.checkout.common_dir)):
        return here
    if is_there:
        return await projects.open(Path(target.checkout))
    name = state.ref.short_name
    remedy = f"Move it back, or run `sequantctl retry {state.ref.argument}` in its new place or in a new clone."
    raise UserError(f"the clone that {name} was enqueued from is no longer at {target.checkout}", remedy)


def require_same_clone(state: State, project: Project) -> None:
    """Refuse to enqueue from one clone an issue whose worktree belongs to another."""
    before = state.run.target
    if before.git_dir == str(project.checkout.common_dir) or state.workspace.path is None:
        return
    worktree = Path(state.workspace.path)
    if worktree.exists() and find_record(Path(before.git_dir), worktree):
        message = f"the work on {state.ref.short_name} is in another clone, {before.checkout}"
        raise UserError(message, "Enqueue it from there.")


def _has_lost_worktree(state: State, git_dir: Path) -> bool:
    """Return whether the issue has a worktree that this clone does not know."""
    path = state.workspace.path
    return path is not None and Path(path).exists() and find_record(git_dir, Path(path)) is None


async def _clone_at(projects: Projects, state: State, cwd: Path | None) -> Project | None:
    """Return the project at `cwd`, if it is a clone of the issue's repository."""
    if cwd is None:
        return None
    before = state.run.target
    try:
        project = await projects.open(cwd, strict=False)
    except UserError:
        return None
    project.require_valid_settings()
    if before.repo:
        project.target(before.repo)  # refuses a clone of another repository
        return project
    knows_worktree = state.workspace.path and find_record(project.checkout.common_dir, Path(state.workspace.path))
    if knows_worktree or project.target(None).project == before.project:
        return project
    return None
