"""What shows people that the work is there: labels, requests for a review, and the issue's status label."""

from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.status_labels import StatusLabel
from sequantd.model.value import Identifier, Value

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Visibility(Value):
    """Each label and reviewer is asked for once, so one that a person removes stays removed."""

    labels: tuple[Identifier, ...] = ()  # that the pull request was given
    reviewers: tuple[Identifier, ...] = ()  # who were asked
    refused: tuple[str, ...] = ()  # the labels and reviewers that the forge did not take, with why
    title: str = ""  # the last that the daemon proposed for it
    reviewed: bool = False  # a person has reviewed the pull request

    status_label: StatusLabel | None = None  # the last that the issue was to get
    status_label_error: str = ""

    def apply(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.PrOpened():
                return replace(
                    self,
                    labels=event.labels,
                    reviewers=event.reviewers,
                    refused=event.refused,
                    title=event.title,
                    reviewed=False,
                )
            case ev.PrUpdated():
                labels = (*self.labels, *event.labels)
                reviewers = (*self.reviewers, *event.reviewers)
                return replace(self, labels=labels, reviewers=reviewers, refused=event.refused, title=event.title)
            case ev.PrSeen(reviewed=True):
                return replace(self, reviewed=True)
            case ev.ReviewReceived() if not all(comment.by_bot for comment in event.comments):
                return replace(self, reviewed=True)
            case ev.PromptSent(kind="change") if event.commenter and before.publication.pr:
                return replace(self, reviewed=True)
            case ev.StatusLabelSet():
                return replace(self, status_label=event.label, status_label_error=event.error)
        return self
