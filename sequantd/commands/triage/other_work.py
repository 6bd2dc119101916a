"""Reads which files are being changed already: by the daemon's runs, and by open pull requests."""

import os
from collections.abc import Sequence
from contextlib import suppress

from sequantd.commands.triage.session import Triage, read_each
from sequantd.engine.context import Context
from sequantd.errors import HttpError, Outage, StepError
from sequantd.forge.forge import Proposal
from sequantd.model.refs import IssueRef
from sequantd.scheduler.groups import files_named
from sequantd.triage.facts import Work
from sequantd.workflow.reactions import PUBLISHED
from sequantd.workflow.state import State

MAX_PULLS = 100


async def read_other_work(triage: Triage) -> list[Work]:
    """Return the unmerged runs in this clone, in queue order, and then everybody else's open pull requests."""
    log = triage.runtime.log
    states = [log.known(view.ref) for view in log.views() if view.resolved is None]
    states = [state for state in states if _is_under_way(triage, state)]
    runs = [Work(state.ref, "run", await _files_of(triage, state), _can_be_built_on(triage, state)) for state in states]
    try:
        return runs + await _open_pulls(triage, states)
    except (HttpError, Outage, StepError) as error:
        await triage.note(
            f"the open {triage.target.forge.pull}s were skipped, so collisions with them are not shown: {error}"
        )
        return runs


def _is_under_way(triage: Triage, state: State) -> bool:
    if state.run.target.git_dir != triage.target.git_dir or state.status == "cancelled":
        return False
    return state.live or state.tip.files > 0 or state.implementation.pending is not None


def _can_be_built_on(triage: Triage, state: State) -> bool:
    """Return whether `enqueue --stacked` would leave the run alone, and build on its branch."""
    run = state.run
    base = state.base.branch or run.options.base or triage.base.branch
    if run.target.adopted or run.ends_before_exec or base != triage.base.branch:
        return False
    return state.live or state.status in PUBLISHED


async def _files_of(triage: Triage, state: State) -> frozenset[str]:
    """Return the files that a run has changed and, until exec is done, those that it is expected to."""
    ctx = Context(triage.runtime, state)
    files: set[str] = set()
    if state.tip.head:
        with suppress(KeyError):  # its commits went with an earlier clone
            files.update(await ctx.bare_branch.history.changed_paths(state.tip.base, state.tip.head))
    worktree = ctx.bare_branch.worktree
    if state.implementation.pending or state.scheduling.taken:
        with suppress(OSError, StepError):  # its worktree is gone
            files.update(map(os.fsdecode, await worktree.uncommitted() - worktree.left_out.paths))
    if not state.implementation.implemented:
        files.update(_expected_files(triage, ctx))
    return frozenset(files)


def _expected_files(triage: Triage, ctx: Context) -> Sequence[str]:
    """Return the best prediction that there is: spec's, triage's, or the base's files that the issue names."""
    state = ctx.state
    spec = state.implementation.spec
    if spec and spec.files:
        return triage.base.predicted(spec.files, ctx.worktree)
    triaged = triage.runtime.log.state(state.ref.for_triage())
    if triaged and triaged.run.triage_report:
        return triage.base.predicted(triaged.run.triage_report.files, triage.checkout)
    return [path for path in files_named(state.run.issue.body) if path in triage.base.files]


async def _open_pulls(triage: Triage, runs: Sequence[State]) -> list[Work]:
    repo = triage.repo
    if repo is None:
        return []
    words = triage.target.forge
    forge = triage.runtime.hosts.forge(repo)
    proposals = await forge.open_pulls(MAX_PULLS + 1)
    if len(proposals) > MAX_PULLS:
        await triage.note(f"only the {MAX_PULLS} open {words.pull}s that were last updated are compared")

    async def read(proposal: Proposal) -> Work:
        number = proposal.pull.number
        return Work(IssueRef.of_pull(repo, number, words), "pull", frozenset(await forge.changed_files(number)))

    ours = {state.publication.pr.number for state in runs if state.publication.pr}
    return await read_each([each for each in proposals[:MAX_PULLS] if each.pull.number not in ours], read)
