"""What comes before, or in the place of, the step that the workflow would take next."""

from sequantd.model.failures import Failure
from sequantd.workflow import reactions, steps
from sequantd.workflow.recourse import stop
from sequantd.workflow.review import ready_gate
from sequantd.workflow.state import State
from sequantd.workflow.steps import Finish, Step

MAX_CRASHES = 4


def called_off(state: State) -> Step | None:
    """These post no comment, since even that could be what crashes the daemon."""
    run, work = state.run, state.work
    if work.care.closed:
        return Finish("merged" if work.care.closed.merged else "abandoned")
    if run.cancelled:
        return Finish("cancelled")
    if work.taken:
        return steps.StandBy()
    if run.crashes >= MAX_CRASHES:
        message = f"The daemon crashed {run.crashes} times in the same step of this issue."
        return Finish("blocked", Failure("internal", message, "Find the cause in the daemon's journal"))
    if run.failure and run.failure.category == "conflict" and work.merging and not work.writing:
        return steps.UndoMerge()
    return None


def cuts_short(step: steps.Action, state: State) -> bool:
    """A person who takes over waits for git to finish, and so finds no commit or rebase half done."""
    return (
        state.run.cancelled
        or bool(state.work.care.closed)
        or (state.work.taken and isinstance(step, steps.MayTakeLong))
    )


def failed(state: State) -> Step | None:
    return stop(failure) if (failure := state.run.failure or reactions.over_the_bound(state)) else None


def within_budget(state: State, step: Step) -> Step:
    if not isinstance(step, steps.RunPhase):
        return step
    if state.budget_left is not None and state.budget_left <= 0:
        budget = state.run.options.max_cost_usd
        message = f"The issue has cost ${state.work.cost_usd:.2f}, and its budget is ${budget:.2f}."
        return stop(Failure("budget", message, "Raise --max-cost"))
    return stop(failure) if (failure := ready_gate.out_of_tokens(state)) else step


def through_the_gate(state: State, step: Step) -> Step:
    """Whatever stops an open ready gate goes into its report, and is for a person to look at."""
    if not (state.gate and isinstance(step, Finish) and step.error):
        return step
    if state.gate.report is None:
        return steps.Note(ready_gate.report(state, state.gate, step.error))
    return step if state.gate.report.ready else Finish("blocked", step.error)


def with_comments(state: State, step: Step) -> Step:
    run, work = state.run, state.work
    if not run.options.comments or isinstance(step, steps.Note):
        return step
    subjects = {"plan": work.spec, "verdict": work.review, "gate": work.gate and work.gate.report}
    for kind in work.comments_due:
        if subjects[kind]:  # a later run may have dropped what was to be told
            return steps.PostComment(kind)
    if isinstance(step, Finish) and (step.error or work.stop_on_issue) and not run.announced:
        return steps.PostComment("stopped", step)
    return step


def with_services(state: State, step: Step) -> Step:
    """Services start just before the first step that can use them, and stop before the slot is free for another."""
    run = state.run
    leaving = isinstance(step, Finish | steps.StandBy | steps.OnTheBase) or not run.has_slot
    if run.services_begun and (leaving or run.service_lost):
        return steps.StopServices()
    due = run.options.services[run.services_ready :]
    if due and isinstance(step, steps.RunsTheProject) and (state.work.set_up or not due[0].after_setup):
        return steps.StartService(due[0])
    return step
