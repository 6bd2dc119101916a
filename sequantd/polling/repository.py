"""The steps of one repository's poll, in their order."""

from functools import partial

from sequantd.admission.pipeline import Admission
from sequantd.engine.pull_status import find_pull, record_pull
from sequantd.engine.runtime import Runtime
from sequantd.forge.forge import Pull
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.polling.comment_commands import CommandReader
from sequantd.polling.comments import CommentPoster
from sequantd.polling.contain_failures import Isolation
from sequantd.polling.intake import Intake
from sequantd.polling.issues import IssueRotation, check_issue, follow_merges, release_dependents, withdraw_if_unwanted
from sequantd.polling.list_cache import IssueCache, PullCache
from sequantd.polling.news.branches import BranchReader, RemoteProbes
from sequantd.polling.news.ci import CiReader
from sequantd.polling.news.reviews import read_reviews
from sequantd.polling.poll import Poll
from sequantd.polling.react import RunOpener
from sequantd.polling.text_history import TextHistory
from sequantd.scheduler.daemon_state import intake_name
from sequantd.workflow.pull_status import is_ours
from sequantd.workflow.watch import Watch


class RepositoryPoller:
    """Polls one repository. What it remembers between polls only saves requests, and is safe to lose."""

    def __init__(self, runtime: Runtime, repo: Repo, admission: Admission, probes: RemoteProbes) -> None:
        tracker = runtime.hosts.tracker_of(repo)
        forge = runtime.hosts.forge(repo)
        self._log = runtime.log
        self._admission = admission
        self._issues = IssueCache(
            tracker.list_issues,
            tracker.summary,
            key_of=lambda issue: issue.ref,
            complete_until=tracker.lists_are_complete_until,
        )
        self._pulls = PullCache(lambda page, since: forge.list_pulls(page), forge.pull, key_of=lambda pull: pull.number)
        self._by_outsiders: set[PullNumber] = set()
        self._issue_rotation = IssueRotation()
        self._ci = CiReader()
        self._branches = BranchReader(probes)
        self._run_opener = RunOpener(admission)
        self._comments = CommentPoster()
        self._texts = TextHistory()
        self._commands = CommandReader(admission, self._texts)
        self._isolation = Isolation()
        self._intakes: dict[str, Intake] = {}

    async def poll(self, poll: Poll) -> None:
        with poll.isolate_errors(f"{poll.repo} could not be polled", outages_too=True):
            await self._refresh_lists(poll)
            await self._record_pull_statuses(poll)
            await self._record_closed_issues(poll)
            await self._run_intakes(poll)  # before anything that asks a git remote, which may hang for minutes
            await self._read_commands(poll)
            await self._post_delayed_comments(poll)
            await self._read_open_pulls(poll)
            follow_merges(self._log, poll.unfollowed)
            await self._open_reactions(poll)

    async def _refresh_lists(self, poll: Poll) -> None:
        active = [watch for watch in poll.watches if not watch.dormant]
        # The issues come first, so that the merge that has closed one is in the list of pull requests.
        for ref in await self._issues.refresh({watch.ref for watch in active} | poll.dependents.keys()):
            await self._isolation.run(poll, f"{ref} could not be looked for", partial(self._issues.reread, ref))
        if not poll.watches:
            return
        for number in await self._pulls.refresh({watch.pull.number for watch in active if watch.pull.number}):
            failure = f"the {poll.words.pull} {number} of {poll.repo} could not be read"
            await self._isolation.run(poll, failure, partial(self._pulls.reread, number))

    async def _record_pull_statuses(self, poll: Poll) -> None:
        for watch in poll.watches:
            if watch.pull.number and not watch.dormant and not self._pulls.knows(watch.pull.number):
                continue  # its request has failed
            pull = self._own_pull(watch)
            with poll.isolate_errors(f"the {poll.words.pull} of {watch.ref} could not be followed"):
                if watch.pull.number is None:
                    pull = await self._last_pull_from_branch(poll, watch)
                elif pull and pull.closed and not watch.pull.closed:
                    pull = await self._pulls.reread(pull.number)  # a list may not show which commit was its last
                if pull:
                    poll.unfollowed.add(watch.ref)  # it may be one that a person opened
                    await record_pull(poll.runtime, watch, pull)
                poll.unfollowed.discard(watch.ref)

    async def _check_issue(self, poll: Poll, ref: IssueRef) -> None:
        await self._isolation.run(poll, f"{ref} could not be looked for", partial(check_issue, poll, ref, self._issues))

    async def _record_closed_issues(self, poll: Poll) -> None:
        for ref in self._issue_rotation.due(poll):
            await self._check_issue(poll, ref)
        for watch in poll.watches:
            withdraw = partial(withdraw_if_unwanted, poll, watch, self._issues)
            await self._isolation.run(poll, f"{watch.ref} could not be read", withdraw)
        for ref, dependents in poll.dependents.items():
            release = partial(release_dependents, poll, ref, dependents, self._issues)
            await self._isolation.run(poll, f"{ref} could not be read", release)

    async def _read_commands(self, poll: Poll) -> None:
        failure = f"the comments of {poll.repo} could not be read"
        await self._isolation.run(poll, failure, partial(self._commands.read, poll))

    async def _post_delayed_comments(self, poll: Poll) -> None:
        for watch in poll.watches:
            if watch.has_delayed_comments:
                with poll.isolate_errors(f"the comments of {watch.ref} could not be posted"):
                    await self._comments.post(poll, watch)

    async def _read_open_pulls(self, poll: Poll) -> None:
        """Log the reviews, CI results and pushes of the open pull requests."""
        open_pulls = []
        for watch in poll.watches:
            # While a run is open, its own push might look like news.
            if not watch.ended or watch.pull.closed or watch.withdrawn:
                continue
            pull = self._own_pull(watch)
            if pull and not pull.closed:
                open_pulls.append((watch, pull))

        for watch, pull in open_pulls:
            read = partial(read_reviews, poll, watch, pull)
            await self._isolation.run(poll, f"the reviews of {watch.ref} could not be read", read)
        at_our_commit = [watch for watch, pull in open_pulls if pull.head == watch.branch.published]
        for watch in self._ci.due(poll, at_our_commit):
            read = partial(self._ci.read, poll, watch)
            await self._isolation.run(poll, f"the CI of {watch.ref} could not be read", read)
        await self._branches.read(poll, open_pulls)

    async def _open_reactions(self, poll: Poll) -> None:
        # The watches are read again, for what this poll has logged. A run that has opened or ended since is left out.
        runs = {(watch.ref, watch.run, watch.ended) for watch in poll.watches}
        for watch in self._log.watches():
            if self._log.daemon_state.paused or self._log.daemon_state.hold:
                return
            if (watch.ref, watch.run, watch.ended) not in runs or watch.ref in poll.unfollowed:
                continue
            if watch.pending_reactions:
                await self._check_issue(poll, watch.ref)
                if poll.current(watch) != watch:
                    continue
            if watch.pending_reactions or "answers" in watch.enabled_reactions:
                await self._run_opener.react(poll, watch, self._issues.items.get(watch.ref), self._own_pull(watch))

    async def _run_intakes(self, poll: Poll) -> None:
        previous = self._intakes
        self._intakes = {}
        for added in self._log.daemon_state.intakes:
            if str(added.repo) != str(poll.repo):
                continue
            intake = previous.get(intake_name(added))
            if intake is None or intake.added is not added:  # one that is added again starts afresh
                intake = Intake(added, self._admission, self._texts)
            self._intakes[intake_name(added)] = intake
        for intake in self._intakes.values():
            with poll.isolate_errors(f"the label {intake.added.label} of {poll.repo} could not be taken in"):
                await intake.enqueue_labelled(poll, self._issues)

    def _own_pull(self, watch: Watch) -> Pull | None:
        if watch.pull.number is None:
            return None
        return self._pulls.items.get(watch.pull.number)

    async def _last_pull_from_branch(self, poll: Poll, watch: Watch) -> Pull | None:
        """Return the pull request that a person has opened from the branch, if any.

        The list does not say who opened one, so the forge is asked before a closed one ends the issue.
        """
        from_branch = (pull for pull in self._pulls.items.values() if pull.is_from(watch.target))
        pull = max(from_branch, key=lambda pull: pull.number, default=None)
        if (
            pull is None
            or pull.closed is None
            or pull.closed.merged
            or watch.pull.closed
            or not is_ours(watch, pull.closed)
        ):
            return pull
        if pull.number in self._by_outsiders:
            return None
        counted = await find_pull(poll.runtime, watch)
        if counted is None or counted.number < pull.number:
            self._by_outsiders.add(pull.number)
        return counted
