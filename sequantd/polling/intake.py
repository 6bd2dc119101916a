"""Queueing the issues that have an intake's label."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sequantd.admission.pipeline import Admission
from sequantd.errors import HttpError, LogDamaged, NoAnswer, ServerError, StepError, UserError
from sequantd.forge.tracker import IssueSummary
from sequantd.model.delay import Delay
from sequantd.model.events import IntakeAdded
from sequantd.model.refs import IssueRef
from sequantd.polling.list_cache import IssueCache
from sequantd.polling.poll import RETRY_AFTER, Poll, with_remedy
from sequantd.polling.text_history import TextHistory
from sequantd.scheduler.daemon_state import intake_name

LABEL_EVENT_LAG = timedelta(minutes=2)  # how long the tracker may take to show who added a label


@dataclass(frozen=True)
class Skipped:
    """A labelled issue that was not queued."""

    why: str
    updated: datetime | None  # it is tried again when the issue has another time than this
    delay: Delay | None = None  # or after this, if the cause may be elsewhere than in the issue

    def is_due(self, issue: IssueSummary, now: datetime) -> bool:
        """Return whether to try the issue again."""
        if self.updated != issue.updated:
            return True
        return self.delay is not None and self.delay.is_over(now)


class Intake:
    """Queues the issues of one repository that a trusted person has given one label."""

    def __init__(self, added: IntakeAdded, admission: Admission, texts: TextHistory) -> None:
        self.added = added
        self._admission = admission
        self._has_listed = False
        self._skipped: dict[IssueRef, Skipped] = {}
        self._texts = texts

    async def enqueue_labelled(self, poll: Poll, issues: IssueCache) -> None:
        """Queue each labelled issue that is not in the log, and record why any was skipped."""
        log = poll.runtime.log
        if not self._has_listed:  # from then on, the cache sees every label that is added
            issues.add(await poll.tracker.labelled(self.added.label))
            self._has_listed = True
        for issue in issues.items.values():
            self._texts.note(issue)

        labelled = {ref: issue for ref, issue in issues.items.items() if self._is_wanted(issue)}
        in_log = log.statuses(labelled)
        new = {ref: issue for ref, issue in labelled.items() if ref not in in_log}
        self._skipped = {ref: skipped for ref, skipped in self._skipped.items() if ref in new}
        for ref in sorted(new, key=lambda ref: ref.number or 0):
            if self.added not in log.daemon_state.intakes:  # it was removed meanwhile
                break
            if ref in self._skipped and not self._skipped[ref].is_due(new[ref], poll.began):
                continue
            self._skipped.pop(ref, None)
            skipped = await self._enqueue(poll, ref, new[ref])
            if skipped:
                self._skipped[ref] = skipped
        poll.runtime.health.skipped_issues[intake_name(self.added)] = {
            ref: each.why for ref, each in self._skipped.items()
        }

    def _is_wanted(self, issue: IssueSummary) -> bool:
        return issue.state == "open" and issue.has_label(self.added.label) and not issue.is_pull

    async def _enqueue(self, poll: Poll, ref: IssueRef, issue: IssueSummary) -> Skipped | None:
        updated = None
        if poll.is_final(issue.updated):
            updated = issue.updated
        try:
            tracker = poll.runtime.hosts.tracker(ref, await self._admission.trust_in(self.added.checkout))
            labelling = await tracker.last_labelling(ref, self.added.label)
            if labelling is None:
                if abs(poll.began - issue.updated) < LABEL_EVENT_LAG:
                    updated = None
                return Skipped(f"{poll.words.name} does not say who put the label there", updated)
            if not labelling.trusted:
                limitations = await tracker.limitations()
                why = "; ".join(["who is not trusted", *limitations]) if limitations else "who has no write access"
                return Skipped(f"the label was put there by {labelling.by}, {why}", updated)
            if not self._texts.is_older_than(issue, labelling.at) and await tracker.outsider_can_edit(ref):
                return Skipped("its author may have edited it since it was labelled; label it again", updated)
            if not poll.runtime.log.statuses([ref]):  # a person may have queued it meanwhile
                await self._admission.enqueue_from_intake(ref, self.added, issue.digest, labelled_at=labelling.at)
        except LogDamaged:
            raise
        except NoAnswer as error:
            return Skipped(str(error), issue.updated, Delay.of(RETRY_AFTER, poll.began))
        except ServerError as error:
            return Skipped(str(error), updated=None)
        except (UserError, StepError, HttpError) as error:
            return Skipped(with_remedy(error), updated, Delay.of(RETRY_AFTER, poll.began))
        return None
