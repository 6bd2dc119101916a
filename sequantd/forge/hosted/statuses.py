"""Reading a commit status, which any CI service can set."""

import re

from sequantd.model.results import CiJob, CiOutcome
from sequantd.text import one_line

OUTCOMES: dict[str, CiOutcome] = {"success": "passed", "failure": "failed", "error": "failed", "pending": "pending"}
CANCELLED = re.compile(r"\bcancell?ed\b|\baborted\b", re.I)


def job_of_status(id: int, name: str, state: str, *, description: str, url: str) -> CiJob:
    """Return the status as a job. Only its description tells a cancelled job from a failed one."""
    outcome = OUTCOMES.get(state, "not_run")
    description = one_line(description)
    if outcome == "failed" and CANCELLED.search(description):
        outcome = "not_run"
    return CiJob(f"status-{id}", one_line(name), outcome, url=url, output=description)
