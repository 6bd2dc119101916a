"""Chooses the branches that `merge-check` tries together."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sequantd.admission.project import Project
from sequantd.admission.projects import Projects
from sequantd.admission.refresh import catch_up
from sequantd.engine.context import Context
from sequantd.engine.remote_branch import head_to_merge
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress
from sequantd.errors import Outage, UserError
from sequantd.model.refs import IssueRef
from sequantd.model.results import CiOutcome
from sequantd.protocol import MergeCheckRequest
from sequantd.workflow.reactions import PUBLISHED
from sequantd.workflow.state import State


@dataclass
class Candidate:
    """An issue's branch, and what has been found out about it so far."""

    state: State
    commit: str | None  # the one that would be merged. None if the issue has no branch
    merged: bool = False  # into the scratch worktree
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)  # paths
    ci: CiOutcome | None = None
    ci_error: str = ""  # why the last attempt to read its CI failed

    @property
    def name(self) -> str:
        return self.state.ref.short_name


async def choose_issues(
    request: MergeCheckRequest, runtime: Runtime, projects: Projects, progress: SendProgress
) -> tuple[Project, list[State]]:
    """Return the issues that the request names or, if it names none, the finished ones of the current clone.

    They are all for one base, and the first knows which that is if any does.
    """
    cwd = Path(request.cwd)
    refs = await projects.logged_refs(request.issues, cwd)
    if not refs:
        refs = tuple(view.ref for view in runtime.log.views() if view.status in PUBLISHED)
    states = []
    for ref in refs:
        state = await _current_state(runtime, ref)
        if state:
            states.append(state)

    if request.issues:
        project = await projects.open(Path(states[0].run.target.checkout))
    else:
        project = await projects.open(cwd)
    in_clone = [state for state in states if state.run.target.git_dir == str(project.checkout.common_dir)]
    if request.issues and len(in_clone) < len(states):
        raise UserError("these issues are not all from one clone", "Run merge-check once for each repository.")

    unmerged = []
    for state in in_clone:
        if state.status == "merged":
            await progress(f"note: {state.ref.short_name} is merged already, and is left out")
        else:
            unmerged.append(state)
    if not unmerged:
        raise UserError("there is no finished branch to check", "Name some issues that are not merged yet.")

    bases = sorted({state.base.branch for state in unmerged if state.base.branch})
    if len(bases) > 1:
        raise UserError(
            f"these issues are for different bases, {' and '.join(bases)}", "Run merge-check once for each base."
        )
    return project, sorted(unmerged, key=lambda state: state.base.branch is None)


async def candidate_for(runtime: Runtime, state: State) -> Candidate:
    """Return an issue as a candidate, with what is already known against it."""
    candidate = Candidate(state, await head_to_merge(Context(runtime, state)))
    if candidate.commit is None:
        candidate.failures.append("it has no branch")
    elif state.status not in ("ready_for_merge", "waiting_for_human_merge"):
        candidate.warnings.append(f"its status is {state.status}")
    elif candidate.commit != state.tip.head:
        candidate.warnings.append("it has commits that qa has not seen")
    return candidate


async def _current_state(runtime: Runtime, ref: IssueRef) -> State | None:
    """Return an issue's state, after asking the forge whether its pull request has been merged or closed."""
    with suppress(Outage):  # the fetch that follows will say so, if it matters
        await catch_up(runtime, ref)
    return runtime.log.state(ref)
