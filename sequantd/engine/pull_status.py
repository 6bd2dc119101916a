"""Finding out that an issue's pull request was merged, closed or reopened, and logging that.

The poller, admission and the publishing steps all come here. The rule is in `workflow/pull_status.py`.
"""

from sequantd.engine.runtime import Runtime
from sequantd.forge.forge import Pull
from sequantd.model.events import PrClosed
from sequantd.model.refs import IssueRef
from sequantd.model.relations import StackParent
from sequantd.workflow import stacks
from sequantd.workflow.pull_status import StackFacts, parent_to_check, status_event
from sequantd.workflow.watch import Watch


async def refresh_pull(runtime: Runtime, ref: IssueRef) -> None:
    """Ask the forge about the issue's pull request, and log any change in its status."""
    watch = current_watch(runtime, ref)
    if watch is None or watch.target.repo is None:
        return
    if watch.pull.closed and watch.pull.closed.merged:
        return
    pull = await find_pull(runtime, watch)
    if pull:
        await record_pull(runtime, watch, pull)


async def find_pull(runtime: Runtime, watch: Watch) -> Pull | None:
    """Return the pull request that the daemon opened, or else the newest that a trusted person opened."""
    assert watch.target.repo
    if watch.pull.number:
        return await runtime.hosts.forge(watch.target.repo).pull(watch.pull.number)
    trust = runtime.log.known(watch.ref).run.options.trust
    return await runtime.hosts.forge(watch.target.repo, trust).last_pull(watch.target)


async def record_pull(runtime: Runtime, watch: Watch, pull: Pull) -> None:
    """Log any change in a pull request's status. `watch` must be from before the forge was asked for `pull`."""
    stack = None
    parent = parent_to_check(watch, pull.closed)
    if parent and pull.closed:
        stack = await _stack_facts(runtime, watch, pull.closed, parent)
    event = status_event(watch, pull.closed, pull.updated, stack)
    if event and _is_current(runtime, watch):
        runtime.log.append(watch.ref, event)


def leave_merged_parents(runtime: Runtime, ref: IssueRef) -> None:
    """Log that the issue's parent was merged, if it was, without waiting for a poll to do so."""
    log = runtime.log
    log.append(ref, *stacks.parent_merges(log.state, log.known(ref).base.parent))


def current_watch(runtime: Runtime, ref: IssueRef) -> Watch | None:
    return next(iter(runtime.log.watches(ref)), None)


async def _stack_facts(runtime: Runtime, watch: Watch, closed: PrClosed, parent: StackParent) -> StackFacts:
    assert watch.target.repo
    await refresh_pull(runtime, parent.ref)  # its merge may be what closed this one, and not be in the log yet
    parent_state = runtime.log.state(parent.ref)
    restacks = "restacks" in runtime.log.known(watch.ref).run.options.reactions
    branch_exists = True
    if restacks and stacks.may_be_closed_by_forge(closed, parent_state):
        branch_exists = await runtime.hosts.forge(watch.target.repo).has_branch(parent.branch)
    return StackFacts(restacks=restacks, parent=parent_state, parent_branch_exists=branch_exists)


def _is_current(runtime: Runtime, watch: Watch) -> bool:
    """Return False if another run has opened, or someone else has logged news of the pull request, meanwhile."""
    now = current_watch(runtime, watch.ref)
    if now is None or now.run != watch.run:
        return False
    return now.pull.number == watch.pull.number and now.pull.closed == watch.pull.closed
