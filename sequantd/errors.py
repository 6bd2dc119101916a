"""The three ways that things go wrong on purpose. Any other exception is a bug."""

from typing import Literal

from sequantd.workflow.failures import Category, Failure

Code = Literal["failed", "invalid", "no_daemon", "not_found", "timeout"]


class Refusal(Exception):
    """A request that will not be carried out: its cause, and the way out."""

    def __init__(self, message: str, remedy: str, code: Code = "invalid") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy
        self.code: Code = code


class StepError(Exception):
    """A step cannot succeed, and trying it again unchanged would not help."""

    def __init__(self, category: Category, message: str, remedy: str = "", output: str = "") -> None:
        super().__init__(message)
        self.failure = Failure(category, message, remedy, output)


class Outage(Exception):
    """GitHub or the git remote does not answer for now. A write may have happened all the same."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
