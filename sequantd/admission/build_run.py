"""Making the event that opens one run: its text, its options, its branch and its base."""

import re

from msgspec.structs import replace

from sequantd.admission.base_branch import checked_base
from sequantd.admission.pending_runs import PendingRuns
from sequantd.admission.posted_plan import posted_plan
from sequantd.admission.preflight import preflight
from sequantd.admission.projects import Project
from sequantd.admission.read_issues import read
from sequantd.admission.trusted_text import trusted_text
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.issue import Issue, Target
from sequantd.model.options import Flags
from sequantd.model.phases import SPEC
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.relations import Relations
from sequantd.workflow import run_policy
from sequantd.workflow.conventions import VALID_BRANCH, branch_name
from sequantd.workflow.plan import Plan
from sequantd.workflow.state import Base, Implementation


class RunBuilder:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._log, self._tracker = runtime, runtime.log, runtime.tracker

    async def add(
        self,
        batch: PendingRuns,
        cause: ev.Cause,
        ref: IssueRef,
        repo: Repo | None,
        project: Project,
        flags: Flags,
        ties: Relations,
        only: Plan | None = None,
    ) -> None:
        """`only` takes the place of the flags' phases in this run, and in no later one."""
        target, issue, state = project.target(repo), await read(self._runtime, batch, ref, repo), self._log.state(ref)
        if repo and state:
            issue = await trusted_text(self._runtime, state, issue, cause, batch.notes)
        this_once = replace(flags, phases=only, testgen=None, security_review=None) if only else flags
        settled = await preflight(self._runtime, ref, project, this_once, issue.labels, has_forge=repo is not None)
        options, batch.run_files_by_ref[ref] = settled.options, settled.run_files
        work, base = (state.implementation, state.base) if state else (Implementation(), Base())
        batch.notes += settled.notes
        posted = None
        if repo and run_policy.wants_posted_plan(work, cause, options):
            posted = await posted_plan(self._tracker(repo), ref, state, options, batch.notes)
        if not (issue.criteria or (posted and posted.criteria)):
            instead = "spec will propose some" if SPEC in options.phases else "qa will go by its text"
            batch.notes.append(f"{ref.short_name} states no acceptance criteria; {instead}")
        if "plan" in options.approve and not (only or SPEC in options.phases or work.spec or posted):
            raise UserError("--approve plan needs a plan", "Add spec to --phases.")
        if repo and project.layers.settings.github.comments is None and not await self._may_write(batch, repo):
            batch.notes.append(f'you have no write access to {repo}, so no comments are posted; see "github.comments"')
            options = replace(options, comments=False)

        target = self._placed(batch, ref, project, target, issue)
        key = (target.checkout, options.base or base.branch, options.pr)
        if key not in batch.bases:
            batch.bases[key] = await checked_base(project.checkout, target, replace(options, base=key[1]))
        options = replace(options, base=batch.bases[key])
        batch.runs[ref] = ev.RunEnqueued(cause, issue, target, flags, options, posted=posted, relations=ties)

    def _placed(self, batch: PendingRuns, ref: IssueRef, project: Project, target: Target, issue: Issue) -> Target:
        branch = _branch(project, ref, replace(issue, title=self._log.secrets.mask(issue.title, ref)))
        if target.repo and issue.url and target.head_owner == target.repo.owner:
            target = replace(target, head_owner=_owner(issue.url) or target.repo.owner)  # it may have been renamed
        if (state := self._log.state(ref)) is None:
            return replace(target, branch=branch)
        before = state.run.target
        if project.layers.settings.conventions.branch and before.branch != branch:
            batch.notes.append(f"{ref.short_name} keeps its branch, {before.branch}, whatever conventions.branch says")
        return replace(target, branch=before.branch, worktree=before.worktree)

    async def _may_write(self, batch: PendingRuns, repo: Repo) -> bool:
        if repo not in batch.writable:
            batch.writable[repo] = await self._tracker(repo).may_write()
        return batch.writable[repo]


def _branch(project: Project, ref: IssueRef, issue: Issue) -> str:
    name = branch_name(ref, issue, project.layers.settings.conventions.branch)
    if not VALID_BRANCH.fullmatch(name):
        where = project.layers.source("conventions.branch")
        raise UserError(
            f"{where}: conventions.branch gives {name!r}", "It must give a name that git allows for a branch."
        )
    return name


def _owner(issue_url: str) -> str | None:
    match = re.search(r"/([\w-]+)/[\w.-]+/issues/\d+$", issue_url)
    return match[1] if match else None
