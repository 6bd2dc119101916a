"""The steps that follow when something has not passed: another phase, a question, or the end."""

from sequantd.model.failures import NEEDS_A_PERSON, Failure
from sequantd.model.phases import EXEC, LOOP
from sequantd.model.reports import Finding
from sequantd.workflow.review.findings import to_fix
from sequantd.workflow.state import Run, State
from sequantd.workflow.steps import Finish, RunPhase, Step


def phase(run: Run, name: str, iteration: int, findings: tuple[Finding, ...] = ()) -> RunPhase:
    last = run.attempt
    if last and (last.phase, last.iteration) == (name, iteration):
        return RunPhase(name, iteration, findings, last.number + 1, resume=last.session)
    # After a release, another phase may have come between this one's attempts.
    return RunPhase(name, iteration, findings, run.begun.count((name, iteration)) + 1)


def judge_again(run: Run, name: str) -> Step:
    if run.next_pass(name) > run.last_pass:
        return at_the_bound(run, Failure("ac_not_met", "The branch or its checks changed after the review."))
    return phase(run, name, run.next_pass(name))


def request_fix(state: State, failure: Failure, findings: tuple[Finding, ...]) -> Step:
    run = state.run
    if state.exec_to_come:
        return phase(run, EXEC, run.next_pass(EXEC), (*advice(state), *findings))
    if not (run.options.quality_loop or run.gate_open) or run.stops_early:
        return stop(failure)
    if run.iteration >= run.last_pass:
        return at_the_bound(run, failure)
    return phase(run, LOOP, run.iteration + 1, findings)


def advice(state: State) -> tuple[Finding, ...]:
    """What the phases before exec want of it."""
    return to_fix(finding for each in state.inspections if not each.answered for finding in each.findings)


def stop(failure: Failure) -> Finish:
    return Finish("blocked" if failure.category in NEEDS_A_PERSON else "failed", failure)


def ask(why: str, asked: tuple[str, ...]) -> Finish:
    return stop(Failure("question", listing(why, asked), "Answer on the issue or in the task file"))


def at_the_bound(run: Run, last: Failure) -> Finish:
    bound = run.options.max_iterations
    message = f"Stopped after {bound} {'pass' if bound == 1 else 'passes'}, the limit. {last.message}"
    return stop(Failure("max_iterations", message, "Clarify the issue or commit a fix", last.output))


def listing(heading: str, items: tuple[str, ...]) -> str:
    return "\n- ".join([f"{heading}:", *items]) if items else f"{heading}."
