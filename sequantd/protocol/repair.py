"""What `sequantd --repair` prints for `sequantctl repair`. It never goes over the socket."""

from sequantd.model.refs import IssueRef
from sequantd.model.statuses import Status
from sequantd.model.value import Value
from sequantd.protocol.replies import Reply


class IssueLoss(Value):
    """An issue that has lost events, or may have."""

    ref: IssueRef
    lost: int  # 0 if that cannot be told
    status: Status | None  # None if too little is left of it to stay in the log
    worktree: str | None
    flags_lost: bool  # those of its latest run
    next: str


class RepairReport(Value):
    """What was saved, and what was lost."""

    damage: str | None  # None if there was none, and so nothing was changed
    kept: str | None = None  # the directory that holds the damaged files
    events: int = 0  # that were saved
    lost: int = 0
    lost_unattributed: int = 0  # those of them whose stream is not known
    end_is_known: bool = True  # otherwise the newest events may be lost too, and are not counted
    issues: tuple[IssueLoss, ...] = ()
    notes: tuple[str, ...] = ()


class RepairedReply(Reply, tag="repaired"):
    """The log has been repaired, or needed no repair."""

    report: RepairReport
