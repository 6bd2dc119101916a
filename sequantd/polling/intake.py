"""Queueing the issues that carry an intake's label."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sequantd.admission.pipeline import Admission
from sequantd.errors import HttpError, LogDamaged, StepError, UserError
from sequantd.forge.tracker import IssueSummary
from sequantd.model.events import IntakeAdded
from sequantd.model.refs import IssueRef
from sequantd.polling.list_cache import ListCache
from sequantd.polling.poll import Poll, explanation
from sequantd.scheduler.daemon_state import intake_name

TRY_AGAIN = timedelta(minutes=15)
SAME_CHANGE = timedelta(seconds=1)
EVENTS_LAG = timedelta(minutes=2)


@dataclass(frozen=True)
class PassedOver:
    why: str
    updated: datetime | None  # it is looked at again when the issue changes
    until: datetime | None = None  # or then, if the cause is on this machine


@dataclass
class Intake:
    added: IntakeAdded
    admission: Admission
    listed: bool = False
    passed_over: dict[IssueRef, PassedOver] = field(default_factory=dict)
    texts: dict[IssueRef, IssueSummary] = field(
        default_factory=dict
    )  # each open issue, when it was first seen with its text

    async def take_in(self, poll: Poll, issues: ListCache[IssueRef, IssueSummary]) -> None:
        log, label = poll.runtime.log, self.added.label
        if not self.listed:  # from then on, the mirror hears of every label
            issues.learn(await poll.tracker.labelled(label))
            self.listed = True
        for number, issue in issues.items.items():
            if number not in self.texts or self.texts[number].digest != issue.digest:
                self.texts[number] = issue
        labelled = {
            number: issue
            for number, issue in sorted(issues.items.items(), key=lambda item: item[0].number or 0)
            if issue.state == "open" and issue.has_label(label) and not issue.is_pull
        }
        known = log.statuses(labelled)
        self.passed_over = {ref: each for ref, each in self.passed_over.items() if ref in labelled and ref not in known}
        for ref, issue in labelled.items():
            last = self.passed_over.get(ref)
            is_news = last is None or last.updated != issue.updated or (last.until and last.until <= poll.began)
            if ref not in known and is_news and self.added in log.daemon_state.intakes:
                self.passed_over.pop(ref, None)
                if passed := await self._enqueue(poll, ref, issue):
                    self.passed_over[ref] = passed
        poll.runtime.passed_over[intake_name(self.added)] = {ref: each.why for ref, each in self.passed_over.items()}

    async def _enqueue(self, poll: Poll, ref: IssueRef, issue: IssueSummary) -> PassedOver | None:
        added, updated = self.added, issue.updated if poll.is_final(issue.updated) else None
        try:
            if (by := await poll.tracker.last_labelling(ref, added.label)) is None:
                early = abs(poll.began - issue.updated) < EVENTS_LAG
                return PassedOver("GitHub does not say who put the label there", None if early else updated)
            if not by.trusted:
                return PassedOver(f"the label was put there by {by.by}, who has no write access", updated)
            # GitHub does not say when a text was edited, only when anything at all last changed.
            vouched = self.texts[ref].updated <= by.at + SAME_CHANGE
            if not vouched and await poll.tracker.outsider_can_edit(ref):
                return PassedOver("its author may have edited it since it was labelled; label it again", updated)
            if not poll.runtime.log.statuses([ref]):
                await self.admission.enqueue_from_intake(ref, added, issue.digest)
        except LogDamaged:
            raise
        except (UserError, StepError, HttpError) as error:
            return PassedOver(explanation(error), updated, poll.began + TRY_AGAIN)
        return None
