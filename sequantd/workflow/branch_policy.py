"""The rules for an issue's branch: its name, where it starts, when it is rebased or merged, and when a push may force.

Each rule is a function of the state and of facts that the engine has read from git. These words recur:

- `head` is the local branch's commit.
- `remote_tip` is the commit of the same branch on the remote, or None if the remote has no such branch.
- `base` is the commit that the branch belongs on today: the base branch's, or in a chain the parent's.
- `fork` is the commit at which the branch's own commits begin.
- A branch is shared once someone else has pushed to it. A shared branch is never rewritten.
"""

import itertools
from collections.abc import Collection
from typing import Literal

from sequantd.workflow.state import State

# The name


def colliding_branch(name: str, others: Collection[str]) -> str | None:
    """Return a branch beside which git cannot have one of this name, as `feature` is for `feature/1-login`."""
    colliding = [other for other in others if name.startswith(f"{other}/") or other.startswith(f"{name}/")]
    return min(colliding, default=None)


def usable_name(wanted: str, others: Collection[str]) -> str:
    """Return the wanted name unless it collides. A branch that has that very name is built on."""
    if colliding_branch(wanted, others) is None:
        return wanted
    return unused_name(wanted, others)


def unused_name(wanted: str, others: Collection[str]) -> str:
    """Return the wanted name, or one like it, that no branch has or collides with."""
    flat = wanted.replace("/", "-")
    candidates = itertools.chain([wanted, flat], (f"{flat}-{number}" for number in itertools.count(2)))
    return next(name for name in candidates if name not in others and colliding_branch(name, others) is None)


def may_rename(state: State) -> bool:
    """Return whether the branch may get another name. It may not once the remote has had it, nor if it was imported."""
    publication = state.publication
    published = publication.last_pushed or publication.pr or publication.shared
    return not (published or state.run.target.worktree or state.implementation.imported)


def needs_new_name(state: State, *, collides: bool, breaks_rules: bool) -> bool:
    """Return whether a branch that may be renamed is named afresh.

    It also is if the last run was blocked after trying a push, which a rule that the forge hides may have refused.
    """
    if collides or breaks_rules:
        return True
    tried_to_push = bool(state.publication.our_pushes)
    return tried_to_push and state.error is not None and state.error.category == "environment"


# The base


def base_branch_name(state: State) -> str | None:
    """Return the base branch for this run. None stands for the remote's default branch."""
    if state.run.options.base:
        return state.run.options.base
    return state.base.branch


def waits_for_missing_parent(state: State) -> bool:
    """Return whether to wait when the parent's branch is not on the remote.

    In a stack it has most likely been merged, which the next poll will report.
    """
    parent = state.base.parent
    return parent is not None and parent.stacked and state.run.options.pr


def drops_old_base(state: State, base_branch: str, *, shared: bool) -> bool:
    """Return whether a rebase is going to drop the commits of a base that was rewritten or exchanged."""
    if shared:
        return False
    exchanged = base_branch != state.base.branch and not state.implementation.pending
    return state.rebases or exchanged


# Other people's commits


def reads_remote_branch(state: State) -> bool:
    """Return whether the branch on the remote matters to this run."""
    return state.run.options.pr or bool(state.publication.our_pushes)


def was_on_remote(state: State) -> bool:
    """Return whether the remote has had the branch, by our push or by someone else's."""
    return bool(state.publication.our_pushes) or state.publication.shared


def pushed_by_others(state: State, remote_tip: str | None) -> bool:
    """Return whether the remote branch is at a commit that we did not push."""
    return remote_tip is not None and remote_tip not in state.publication.our_pushes


def is_shared(state: State, remote_tip: str | None) -> bool:
    """Return whether someone else has pushed to the branch, now or earlier."""
    return state.publication.shared or pushed_by_others(state, remote_tip)


def how_to_take_in(
    state: State, *, remote_has_last_push: bool, head_has_last_push: bool, head_has_remote_tip: bool
) -> Literal["nothing", "rebase", "merge", "refuse"]:
    """Return how to get other people's commits from the remote branch into ours.

    Someone who rewrote or dropped what we had published meant to, and a merge would bring it back. So "rebase" moves
    only our commits since the last push onto theirs.
    """
    they_rewrote = state.publication.last_pushed is not None and not remote_has_last_push
    if they_rewrote and head_has_last_push:
        return "rebase"
    if head_has_remote_tip:
        return "nothing"
    if they_rewrote and not state.publication.shared:
        return "refuse"  # we have rewritten the branch too
    return "merge"


# Preparing the worktree


def start_commit(state: State, base: str, remote_tip: str | None) -> str:
    """Return where the local branch starts, if it has to be created."""
    if remote_tip is None:
        return base
    if state.workspace.starts_over and not is_shared(state, remote_tip):
        return base
    return remote_tip


def may_move_branch(state: State) -> bool:
    """Return whether preparing may merge, rebase or sign. It may not under a change that is still to be committed."""
    return state.implementation.pending is None


def refuses_local_commits(state: State, head: str, remote_tip: str | None) -> bool:
    """Return whether the run must stop if a person, and not the daemon, has moved the local branch to `head`.

    A run that the daemon opened by itself must not publish commits that nobody has asked it to.
    """
    reactions = state.run.reactions
    if not reactions or "answers" in reactions or state.implementation.pending:
        return False
    return head not in (state.tip.head, remote_tip)


def rebases_before_work(state: State, base_branch: str, *, head: str, fork: str, base: str, shared: bool) -> bool:
    """Return whether the branch is rebased before any phase runs, and not only before it is published."""
    if fork == base or state.run.target.adopted or not may_move_branch(state):
        return False
    if head == fork:
        return True  # it has no commits of its own yet
    if shared:
        return False
    if state.base.branch not in (None, base_branch):
        return True  # the user has chosen another base
    builds_on_other_issue = state.base.parent is not None or state.base.dependency_merged
    return state.exec_to_come and builds_on_other_issue


# Committing


def allows_operation(state: State, operation: str) -> bool:
    """Return whether a git operation may be under way in the worktree. Only the merge that merger resolves may."""
    return operation == "merge" and state.workspace.conflict is not None


def agents_commits_since(state: State, head: str) -> str | None:
    """Return the commit after which an agent has made commits of its own, or None if it has made none."""
    pending = state.implementation.pending
    if pending is None or pending.by_hand or head == pending.since:
        return None
    return pending.since


# Updating and publishing


def how_to_update(*, base_moved: bool, shared: bool, has_merges: bool) -> Literal["none", "rebase", "merge"]:
    """Return how to bring the branch up to date with its base. A rebase that conflicts is redone as a merge."""
    if not base_moved:
        return "none"
    if shared:
        return "merge"  # a rebase would rewrite other people's commits
    if has_merges:
        return "merge"  # a rebase would drop a merge, and with it the conflicts that it resolved
    return "rebase"


def merger_gets_a_turn(state: State) -> bool:
    """Return whether a conflict with the base goes to the merger phase. It has one turn in a run."""
    return not state.workspace.merger_used


def how_to_push(
    state: State, remote_tip: str | None, *, head_has_remote_tip: bool
) -> Literal["nothing", "push", "force", "refuse"]:
    """Return how to publish the head. A push may force only over our own push to a branch that is not shared."""
    if remote_tip == state.tip.head:
        return "nothing"
    if remote_tip is None or head_has_remote_tip:
        return "push"
    if is_shared(state, remote_tip):
        return "refuse"
    return "force"
