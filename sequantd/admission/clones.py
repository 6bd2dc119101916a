"""Choosing the clone that an issue goes on in. People move their clones, and make them anew."""

from pathlib import Path

from sequantd.admission.project import Project
from sequantd.admission.projects import Projects
from sequantd.errors import UserError
from sequantd.git.attachment import find_record
from sequantd.workflow.state import State


async def clone_for_next_run(projects: Projects, state: State, cwd: Path | None) -> Project:
    """Return the clone of the issue's last run, unless the one at `cwd` has taken its place."""
    target = state.run.target
    same_place = await _open(projects, Path(target.checkout))
    if same_place and str(same_place.checkout.root) != target.checkout:
        same_place = None  # what is left there is inside some other repository
    if same_place and not _has_lost_worktree(state, same_place):
        return same_place

    here = None
    if cwd:
        here = await _open(projects, cwd)
    if here and _is_clone_for(state, here) and (same_place is None or not _has_lost_worktree(state, here)):
        return here
    if same_place:
        return same_place
    name = state.ref.short_name
    remedy = f"Move it back, or run `sequantctl retry {state.ref.shell_argument}` in its new place or in a new clone."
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


async def _open(projects: Projects, directory: Path) -> Project | None:
    """Return the project that a directory is in, or None if it is in none. Broken settings are an error."""
    try:
        project = await projects.open(directory, strict=False)
    except UserError:
        return None
    project.require_valid_settings()
    return project


def _has_lost_worktree(state: State, project: Project) -> bool:
    """Return whether the issue has a worktree that this clone does not know."""
    path = state.workspace.path
    if path is None or not Path(path, ".git").exists():
        return False
    return find_record(project.checkout.common_dir, Path(path)) is None


def _is_clone_for(state: State, project: Project) -> bool:
    """Return whether a clone knows the issue's worktree, or is of the issue's repository."""
    path = state.workspace.path
    if path and find_record(project.checkout.common_dir, Path(path)):
        return True
    before = state.run.target
    try:
        target = project.target(before.repo)  # refuses a clone of another repository
    except UserError:
        return False
    return before.repo is not None or target.project == before.project
