"""Turning the pure core's refusals into errors for the user."""

from sequantd.errors import UserError
from sequantd.workflow.command_rules import Refusal, Skip


def as_error(refusal: Refusal) -> UserError:
    return UserError(refusal.message, refusal.remedy, refusal.code)


def raise_if_refused(answer: Refusal | Skip | None) -> None:
    if isinstance(answer, Refusal):
        raise as_error(answer)
