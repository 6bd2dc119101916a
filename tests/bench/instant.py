"""The daemon, with an agent that answers at once."""

from sequantd import main
from sequantd.agents.driver import Answer
from sequantd.model.reports import Assessment, ChangeReport, QaReport, SpecReport


class Instant:
    async def check(self, *args):
        pass

    async def run(self, job, observer):
        observer.progress("thinking")
        if job.phase.writes:
            (job.worktree / "feature.txt").write_text(job.session)
            return Answer(ChangeReport("Did it."))
        passed = QaReport("READY_FOR_MERGE", "Fine.", (Assessment("AC-1", "met", "seen"),))
        return Answer(SpecReport("The plan.") if job.phase.report is SpecReport else passed)


if __name__ == "__main__":
    main.create_drivers = lambda *args: {"claude-code": Instant()}
    main.main()
