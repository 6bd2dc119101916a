"""What is known about one issue.

`State` is made of sub-states, one in each file. A sub-state has two methods: `apply` takes in one event, and
`in_new_run` gives the value that it has when a run opens. Both only record facts. Where they need another sub-state,
they read it from `before`, the whole state as it was before the event, so the order of applying does not matter.
`Run` has no `in_new_run`, since `opened_by` makes it anew.
"""

from sequantd.workflow.state.attempts import Attempt, Attempts
from sequantd.workflow.state.base import Base
from sequantd.workflow.state.comments import Comments
from sequantd.workflow.state.evidence import Evidence, Inspection
from sequantd.workflow.state.feedback import Feedback
from sequantd.workflow.state.gate import Gate, GateProgress
from sequantd.workflow.state.implementation import BY_HAND, Implementation, PendingChange
from sequantd.workflow.state.inbox import Inbox
from sequantd.workflow.state.publication import Publication
from sequantd.workflow.state.run import CarryOver, Droppable, Run
from sequantd.workflow.state.scheduling import Scheduling
from sequantd.workflow.state.services import Services
from sequantd.workflow.state.state import State
from sequantd.workflow.state.workspace import Workspace

__all__ = [
    "BY_HAND",
    "Attempt",
    "Attempts",
    "Base",
    "CarryOver",
    "Comments",
    "Droppable",
    "Evidence",
    "Feedback",
    "Gate",
    "GateProgress",
    "Implementation",
    "Inbox",
    "Inspection",
    "PendingChange",
    "Publication",
    "Run",
    "Scheduling",
    "Services",
    "State",
    "Workspace",
]
