"""The news that comes from git: someone else's push, a parent that has moved, a renamed base, and a conflict."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sequantd.forge.forge import Pull
from sequantd.git.remote_probe import RemoteProbe
from sequantd.model import events as ev
from sequantd.model.issue import Target
from sequantd.model.refs import IssueRef
from sequantd.polling.poll import Poll
from sequantd.workflow.watch import Watch

# Makes a probe of the remote that branches are pushed to (True), or of the one that holds the base (False).
RemoteProbes = Callable[[Target, bool], RemoteProbe]
MAX_LOGGED_CONFLICTS = 20


@dataclass(frozen=True)
class Lookup:
    """A remote branch whose tip matters to an issue."""

    watch: Watch
    branch: str
    on_push_remote: bool
    successor: str | None = None  # the branch that takes its place if it is gone


class BranchReader:
    """Logs what has happened to the remote branches of one repository's issues."""

    def __init__(self, probes: RemoteProbes) -> None:
        self._probes = probes
        self._no_conflict: dict[IssueRef, tuple[str, str]] = {}  # the last head and base that merged cleanly

    async def read(self, poll: Poll, pulls: Sequence[tuple[Watch, Pull]]) -> None:
        """Log the news of these pull requests' branches, asking each remote once."""
        by_remote: dict[tuple[str, bool], list[Lookup]] = defaultdict(list)
        for watch, pull in pulls:
            for lookup in _lookups(watch, pull):
                by_remote[watch.target.git_dir, lookup.on_push_remote].append(lookup)
        for lookups in by_remote.values():
            with poll.isolate_errors(f"the branches of {poll.repo} could not be followed", outages_too=True):
                await self._read_remote(poll, lookups)
        watched = {watch.ref for watch, _ in pulls}
        self._no_conflict = {ref: commits for ref, commits in self._no_conflict.items() if ref in watched}

    async def _read_remote(self, poll: Poll, lookups: list[Lookup]) -> None:
        probe = self._probes(lookups[0].watch.target, lookups[0].on_push_remote)
        successors = {lookup.successor for lookup in lookups if lookup.successor}
        tips = await probe.tips({lookup.branch for lookup in lookups} | successors)
        for lookup in lookups:
            branch = lookup.branch
            if branch not in tips and lookup.successor and lookup.successor in tips:
                poll.append(lookup.watch, ev.BaseRenamed(branch, lookup.successor))
                branch = lookup.successor
            if branch not in tips:
                continue
            with poll.isolate_errors(f"{lookup.watch.ref} could not be tried against {branch}"):
                event = await self._news(probe, lookup.watch, branch, tips[branch])
                if event:
                    poll.append(lookup.watch, event)

    async def _news(self, probe: RemoteProbe, watch: Watch, branch: str, tip: str) -> ev.Event | None:
        if branch == watch.target.remote_branch:
            if _is_known_head(watch, tip):
                return None
            return ev.PushNoticed(tip)

        head = watch.branch.published
        if not head or tip in watch.branch.known_base_commits or self._no_conflict.get(watch.ref) == (head, tip):
            return None
        if watch.branch.parent:
            return ev.BaseMoved(tip)
        if "conflicts" not in watch.enabled_reactions:
            return None
        conflicts = await probe.conflicts(head, branch, tip)
        if conflicts:
            return ev.BaseMoved(tip, conflicts[:MAX_LOGGED_CONFLICTS])
        self._no_conflict[watch.ref] = (head, tip)
        return None


def _lookups(watch: Watch, pull: Pull) -> Iterator[Lookup]:
    target = watch.target
    pushes_elsewhere = target.push_remote != target.remote or target.has_push_url
    # The head that the forge shows lags behind a push, so it is only a reason to ask git.
    if watch.branch.published and not _is_known_head(watch, pull.head):
        yield Lookup(watch, target.remote_branch, on_push_remote=pushes_elsewhere)
    if watch.branch.parent:
        if "restacks" in watch.enabled_reactions:
            yield Lookup(watch, watch.branch.parent.branch, on_push_remote=pushes_elsewhere)
    elif watch.branch.base and pull.base != watch.branch.base and not watch.pull.stacked_on:
        # The forge points a pull request at its base's new name.
        yield Lookup(watch, watch.branch.base, on_push_remote=False, successor=pull.base)
    elif watch.branch.base and "conflicts" in watch.enabled_reactions:
        yield Lookup(watch, watch.branch.base, on_push_remote=False)


def _is_known_head(watch: Watch, commit: str) -> bool:
    return commit in (watch.branch.published, watch.branch.last_outside_push)
