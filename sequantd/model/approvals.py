"""What a person is asked to approve."""

from sequantd.model.options import ApprovalPoint
from sequantd.model.value import Value


class Approval(Value):
    """A plan or a commit that is to be approved."""

    point: ApprovalPoint
    id: str  # the plan's id, or the commit's SHA

    @property
    def subject(self) -> str:
        """`plan` or `commit`."""
        if self.point == "plan":
            return "plan"
        return "commit"
