"""One poll of one repository, and what its parts share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sequantd.engine.pull_status import current_watch
from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, LogDamaged, LogUnwritable, Outage, ServerError, StepError, UserError
from sequantd.forge.forge import Forge
from sequantd.forge.tracker import Tracker
from sequantd.model.events import Event
from sequantd.model.forge_words import ForgeWords
from sequantd.model.refs import IssueRef, Repo
from sequantd.text import one_line
from sequantd.workflow.watch import Watch

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=15)  # for a run that could not be opened, and a request that got no answer
TIMESTAMP_MARGIN = timedelta(seconds=3)
MAX_ERRORS = 5


@dataclass(frozen=True)
class Poll:
    """A poll in progress. Its watches were read before the forge was asked, so no answer is older than they are."""

    runtime: Runtime
    repo: Repo
    began: datetime
    # The issues, of any repository, whose pull request's status this poll has not logged.
    unfollowed: set[IssueRef] = field(default_factory=set)
    watches: list[Watch] = field(default_factory=list)  # the repository's own issues
    dependents: dict[IssueRef, list[Watch]] = field(default_factory=dict)  # who waits for each of its issues
    errors: list[str] = field(default_factory=list)

    @property
    def tracker(self) -> Tracker:
        return self.runtime.hosts.tracker_of(self.repo)

    @property
    def forge(self) -> Forge:
        return self.runtime.hosts.forge(self.repo)

    @property
    def words(self) -> ForgeWords:
        return self.runtime.hosts.words(self.repo)

    def current(self, watch: Watch) -> Watch | None:
        """Return the watch as it is now. None once another run has opened, to which this poll's news may not apply."""
        now = current_watch(self.runtime, watch.ref)
        if now and now.run == watch.run:
            return now
        return None

    def append(self, watch: Watch, *events: Event) -> None:
        """Log news of an issue, unless another run has opened since the poll began."""
        if events and self.current(watch):
            self.runtime.log.append(watch.ref, *events)

    def is_final(self, updated: datetime) -> bool:
        """Return whether any further change will get a later time than `updated`. The forge counts whole seconds."""
        return abs(self.began - updated) > TIMESTAMP_MARGIN

    def report(self, error: str) -> None:
        """Keep an error for `sequantctl status` to show."""
        error = one_line(self.runtime.log.secrets.mask(error), 500)
        if len(self.errors) < MAX_ERRORS and error not in self.errors:
            self.errors.append(error)

    @contextmanager
    def isolate_errors(self, what: str, *, outages_too: bool = False) -> Iterator[None]:
        """Report an error in the block, and let the poll go on. The next poll tries again.

        Without `outages_too`, an unreachable forge still ends the poll, since every other request would fail too.
        """
        try:
            yield
        except LogDamaged:
            raise
        except Outage as outage:
            if not (outages_too or isinstance(outage, ServerError)):
                raise
            self.report(f"{what}: {outage}")
        except (UserError, StepError, HttpError, LogUnwritable, OSError) as error:
            self.report(f"{what}: {with_remedy(error)}")
        except Exception as error:
            logger.exception("%s, for a bug in sequantd", what)
            self.report(f"{what}: sequantd hit an internal error, {error!r}")


def with_remedy(error: Exception) -> str:
    """Return an error's message, followed by its remedy if it has one."""
    parts = [str(error)]
    if isinstance(error, UserError):
        parts.append(error.remedy)
    elif isinstance(error, StepError):
        parts.append(error.failure.remedy)
    return ". ".join(part.rstrip(".") for part in parts if part)
