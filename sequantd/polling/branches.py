"""News from git: someone's push to a branch of ours, a predecessor that has changed, and conflicts with the base."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from sequantd.forge.forge import Pull
from sequantd.git.remote_probe import RemoteProbe
from sequantd.model import events as ev
from sequantd.model.issue import Target
from sequantd.polling.poll import Poll
from sequantd.workflow.watch import Watch

RemoteProbes = Callable[[Target, bool], RemoteProbe]  # True: on the remote that is pushed to


class BranchReader:
    def __init__(self, probes: RemoteProbes) -> None:
        self._lookouts = probes
        self._clean: dict[str, tuple[str | None, str]] = {}  # by ref, the head and the base that merge well

    async def read(self, poll: Poll, pairs: Sequence[tuple[Watch, Pull]]) -> None:
        """Each remote is asked once. GitHub's word on a head only raises the question, since it lags behind a push."""
        asked: dict[tuple[str, bool], list[tuple[Watch, str]]] = defaultdict(list)
        for watch, pull in pairs:
            target = watch.target
            isolate_errors = target.push_remote != target.remote or target.has_push_url
            if watch.published and pull.head not in (watch.published, watch.theirs):
                asked[target.git_dir, isolate_errors].append((watch, target.branch))
            if watch.parent and "restacks" in watch.enabled_reactions:
                asked[target.git_dir, isolate_errors].append((watch, watch.parent.branch))
            elif watch.base_branch and "conflicts" in watch.enabled_reactions and not watch.parent:
                asked[target.git_dir, False].append((watch, watch.base_branch))
        for (_, pushed_to), questions in asked.items():
            with poll.isolate_errors(f"the branches of {poll.repo} could not be followed", outages_too=True):
                probe = self._lookouts(questions[0][0].target, pushed_to)
                tips = await probe.tips({branch for _, branch in questions})
                for watch, branch in (question for question in questions if question[1] in tips):
                    with poll.isolate_errors(f"{watch.ref} could not be tried against {branch}"):
                        poll.append(watch, *await self._news(probe, watch, branch, tips[branch]))
        self._clean = {watch.ref: self._clean[watch.ref] for watch, _ in pairs if watch.ref in self._clean}

    async def _news(self, probe: RemoteProbe, watch: Watch, branch: str, tip: str) -> list[ev.Event]:
        if branch == watch.target.branch:
            return [] if tip in (watch.published, watch.theirs) else [ev.PushNoticed(tip)]
        if tip in watch.bases or not watch.published or self._clean.get(watch.ref) == (watch.published, tip):
            return []
        if watch.parent:
            return [ev.BaseMoved(tip)]
        if conflicts := await probe.conflicts(watch.published, branch, tip):
            return [ev.BaseMoved(tip, conflicts[:20])]
        self._clean[watch.ref] = (watch.published, tip)
        return []
