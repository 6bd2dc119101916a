"""The agent phases. Each has a prompt of its name in `agents/prompts/`."""

from sequantd.workflow.reports import ChangeReport, QaReport, Report, SpecReport
from sequantd.workflow.value import Value

SPEC, EXEC, QA, LOOP = "spec", "exec", "qa", "loop"
DEFAULT_PLAN = (SPEC, EXEC, QA)


class Phase(Value):
    writes: bool
    report: type[Report]


PHASES = {
    SPEC: Phase(writes=False, report=SpecReport),
    EXEC: Phase(writes=True, report=ChangeReport),
    QA: Phase(writes=False, report=QaReport),
    LOOP: Phase(writes=True, report=ChangeReport),
}
