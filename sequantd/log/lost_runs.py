"""A stand-in for a `run_enqueued` that is lost. Without one, the run's other events could not be folded.

It has only to say where the work is, since `retry` reads the issue and the settings again.
"""

from pathlib import Path

from msgspec.structs import replace

from sequantd.log.remains import StoredView
from sequantd.model import events as ev
from sequantd.model.issue import Issue, Target
from sequantd.model.options import Flags, Options
from sequantd.model.refs import IssueRef

BRANCH_PREFIX = "ref: refs/heads/"
NO_BRANCH = ".invalid"  # what HEAD names in a clone with a reftable


def like(other: ev.RunEnqueued, run: int) -> ev.RunEnqueued:
    """Return a stand-in that is modelled on another run of the issue. It discards nothing, and starts no reaction."""
    event = replace(
        other, cause="retry", start=None, posted=None, reactions=(), options=replace(other.options, reactions={})
    )
    if run == 1:
        return replace(event, cause="enqueue")
    return event


def from_remains(ref: IssueRef, view: StoredView | None, worktree: Path) -> ev.RunEnqueued | None:
    """Return a stand-in from the issue's last status and its worktree, or None if they do not say where the work is."""
    imported = None
    if view and view.worktree and Path(view.worktree) != worktree:
        imported = view.worktree
        worktree = Path(imported)
    git_dir, branch = _read_worktree(worktree)

    checkout = None
    if git_dir and git_dir.name == ".git":
        checkout = git_dir.parent
    title = ref.short_name
    if view:
        title = view.title
        branch = view.branch
        if view.checkout:
            checkout = Path(view.checkout)
    if checkout is None or branch is None:
        return None

    target = Target(str(checkout), str(git_dir or checkout / ".git"), branch, worktree=imported)
    if ref.repo:
        target = replace(
            target,
            repo=ref.repo,
            project=str(ref.repo),
            remote="origin",
            push_remote="origin",
            head_owner=ref.repo.owner,
        )
    if view:
        target = replace(target, forge=view.forge)
    return ev.RunEnqueued("enqueue", Issue(title, body=""), target, Flags(), Options())


def _read_worktree(worktree: Path) -> tuple[Path | None, str | None]:
    """Return the git directory of a worktree's clone, and the branch that the worktree is on."""
    try:
        pointer = (worktree / ".git").read_text().removeprefix("gitdir: ").strip()
        own_dir = (worktree / pointer).resolve()
        head = (own_dir / "HEAD").read_text().strip()
    except (OSError, ValueError):
        return None, None
    if own_dir.is_relative_to(worktree):  # an agent could have made that
        return None, None
    git_dir = own_dir.parent.parent
    if not head.startswith(BRANCH_PREFIX) or head.endswith(NO_BRANCH):
        return git_dir, None
    return git_dir, head.removeprefix(BRANCH_PREFIX)
