"""The errors that the daemon expects and handles. Any other exception is a bug."""

from typing import Literal

from sequantd.model.failures import Category, Failure
from sequantd.model.limits import LimitReached

Code = Literal["failed", "invalid", "no_daemon", "not_found", "timeout"]
# For a remedy that says to restart the daemon with a secret set. A service gets none from the shell.
UNDER_SYSTEMD = "(under systemd, save it as a credential: `sequantctl service install` prints how)"


class UserError(Exception):
    """A request cannot be carried out. The user is shown the cause and a remedy."""

    def __init__(self, message: str, remedy: str, code: Code = "invalid") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy
        self.code: Code = code


class IssueClosedError(UserError):
    """The issue is closed. A chain skips it instead of failing."""


class StepError(Exception):
    """A step has failed."""

    def __init__(self, category: Category, message: str, remedy: str = "", output: str = "") -> None:
        super().__init__(message)
        self.failure = Failure(category, message, remedy, output)

    def as_user_error(self, code: Code = "invalid") -> UserError:
        """Return the same error for a command that met it outside any run."""
        return UserError(self.failure.message.rstrip("."), f"{self.failure.remedy or 'Try again'}.", code)


class TransientError(StepError):
    """An agent failed for a passing reason, so another attempt may succeed."""


class CrashError(StepError):
    """An agent's program ended by itself, and the category is only a guess from what it printed."""


class CredentialsLockedError(StepError):
    """An ssh agent, a keyring or a signing key gives git nothing. If it has worked before, the step waits for it."""

    def __init__(self, message: str, remedy: str, output: str, *, for_signing: bool = False) -> None:
        super().__init__("auth", message, remedy, output)
        self.for_signing = for_signing


class LimitError(StepError):
    """A program failed at one of the sandbox's limits. That says nothing about the code, so a person has to decide."""

    def __init__(self, program: str, reached: LimitReached, output: str) -> None:
        super().__init__("environment", f"{program} {reached.outcome}.", reached.remedy, output)


class MissingBaseError(StepError):
    """The remote has no branch with the base's name. It may have been renamed."""

    def __init__(self, branch: str) -> None:
        super().__init__("environment", f"The base branch {branch} does not exist.", "Add --base BRANCH to the retry")
        self.branch = branch


class Outage(Exception):
    """The forge or the git remote does not answer for now. A write may have happened all the same."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class HttpError(Exception):
    """The forge answered with an error that trying again would not cure."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status


class DownloadError(Exception):
    """An attachment cannot be had. The message says why, and starts in lower case."""


class ServerError(Outage):
    """The forge answers, but fails at this request."""


class NoAnswer(ServerError):
    """The forge took a request, and did not answer it in time."""


class AwaitingPoll(Outage):
    """A step cannot go on until the next poll has said what became of a pull request. It waits as in an outage."""


class DiskFull(Outage):
    """A step ran out of disk space. It waits as in an outage."""

    def __init__(self, message: str = "the disk is full") -> None:
        super().__init__(message)


class HookFailed(Exception):
    """A git hook rejected `sha`: the tree of a commit, or the commit of a push."""

    def __init__(self, sha: str, output: str) -> None:
        super().__init__(output)
        self.sha = sha
        self.output = output


class LogUnwritable(Exception):
    """An append failed on a full disk or an I/O error, and stored nothing."""


class LogDamaged(UserError):
    """The log is corrupt, or is no log of ours. The daemon does not write to it."""

    def __init__(self, path: object, why: object) -> None:
        remedy = "Run `sequantctl repair`, which keeps this file and saves every event that can be read."
        super().__init__(f"the log {path} is damaged: {why}", remedy, "failed")
