"""One look at one repository: what its readers share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, LogDamaged, LogUnwritable, Outage, ServerError, StepError, UserError
from sequantd.forge.forge import Forge
from sequantd.forge.tracker import Tracker
from sequantd.model.events import Event
from sequantd.model.refs import Repo
from sequantd.text import one_line
from sequantd.workflow.watch import Watch

logger = logging.getLogger(__name__)

SAME_SECOND = timedelta(seconds=3)
FAULTS = 5


@dataclass(frozen=True)
class Poll:
    runtime: Runtime
    repo: Repo
    watches: list[Watch]  # as they were before GitHub was asked, so that its answers are no older than they
    began: datetime
    faults: list[str] = field(default_factory=list)

    @property
    def tracker(self) -> Tracker:
        return self.runtime.hosts.tracker_of(self.repo)

    @property
    def forge(self) -> Forge:
        return self.runtime.hosts.forge(self.repo)

    def now_of(self, watch: Watch) -> Watch | None:
        """None once another run has opened, to which what we have heard may not apply."""
        return next((now for now in self.runtime.log.watches(watch.ref) if now.run == watch.run), None)

    def append(self, watch: Watch, *events: Event) -> None:
        if events and self.now_of(watch):
            self.runtime.log.append(watch.ref, *events)

    def is_final(self, updated: datetime) -> bool:
        """GitHub's times are in seconds, so a fresh one may yet stand for a further change."""
        return abs(self.began - updated) > SAME_SECOND

    def fault(self, text: str) -> None:
        text = one_line(self.runtime.log.secrets.mask(text), 500)
        if len(self.faults) < FAULTS and text not in self.faults:
            self.faults.append(text)

    @contextmanager
    def isolate_errors(self, what: str, *, outages_too: bool = False) -> Iterator[None]:
        """Whatever fails in here is tried again at the next poll, and holds nothing else up."""
        try:
            yield
        except LogDamaged:
            raise
        except Outage as outage:
            if not (outages_too or isinstance(outage, ServerError)):
                raise
            self.fault(f"{what}: {outage}")
        except (UserError, StepError, HttpError, LogUnwritable, OSError) as error:
            self.fault(f"{what}: {explanation(error)}")
        except Exception as error:
            logger.exception("%s, for a bug in sequantd", what)
            self.fault(f"{what}: the daemon ran into a fault of its own, {error!r}")


def explanation(error: Exception) -> str:
    remedy = (
        error.remedy if isinstance(error, UserError) else error.failure.remedy if isinstance(error, StepError) else ""
    )
    return ". ".join(part.rstrip(".") for part in (str(error), remedy) if part)
