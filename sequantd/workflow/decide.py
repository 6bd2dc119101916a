"""The workflow: from an issue's state to its next step.

    worktree → setup → spec → exec → checks → qa → rebase → push → pull request
                                      ▲ │ red   │ AC_NOT_MET
                                      └─┴─ loop ┘            (as does a hook that rejects a commit or a push)

Nothing here remembers where it was. Each rule asks whether something holds for the branch's present head,
so a new commit, a rebase, a restart and a retry all find their own way back to the first thing that does not.
"""

from sequantd.workflow.conventions import commit_subject
from sequantd.workflow.events import HookRejected, QaVerdict
from sequantd.workflow.failures import NEEDS_A_PERSON, Failure
from sequantd.workflow.phases import EXEC, LOOP, QA, SPEC
from sequantd.workflow.reports import Finding
from sequantd.workflow.results import CommandResult
from sequantd.workflow.state import Run, State, Writing
from sequantd.workflow.steps import (
    CheckBase,
    Commit,
    Discard,
    Finish,
    OnTheBase,
    OpenPr,
    PostComment,
    Prepare,
    Push,
    Recover,
    RunChecks,
    RunPhase,
    RunsTheProject,
    Setup,
    StandBy,
    StartService,
    Step,
    StopServices,
    UpdateBranch,
)
from sequantd.workflow.verdicts import fixable, questions, reservations

MAX_CRASHES = 4
REWORD = "If it objects to a commit's message, you may reword that commit yourself."


def next_step(state: State) -> Step:
    """Services start just before the first step that can use them, and stop before the slot is free for another."""
    run, step = state.run, wanted(state)
    leaving = isinstance(step, Finish | StandBy | OnTheBase) or not run.has_slot
    if run.services_begun and (leaving or run.service_lost):
        return StopServices()
    due = run.options.services[run.services_ready :]
    if due and isinstance(step, RunsTheProject) and (state.work.set_up or not due[0].after_setup):
        return StartService(due[0])
    return step


def wanted(state: State) -> Step:
    run, work = state.run, state.work
    if run.cancelled:
        return Finish("cancelled")
    if work.taken:
        return StandBy()
    if run.crashes >= MAX_CRASHES:  # at once, since even a comment could be what crashes it
        message = f"The daemon crashed {run.crashes} times in the same step of this issue."
        return Finish("blocked", Failure("internal", message, "Find the cause in the daemon's journal"))
    step = stop(run.failure) if run.failure else advance(state)
    if run.options.comments:
        for kind in work.comments_due:
            if work.spec if kind == "plan" else work.review:  # a later run may have dropped what was to be told
                return PostComment(kind)
        if isinstance(step, Finish) and (step.error or work.stop_on_issue) and not run.announced:
            return PostComment("stopped", step)
    return step


def advance(state: State) -> Step:
    step = prepare(state) or build(state) or check(state) or review(state) or publish(state)
    if isinstance(step, RunPhase) and state.budget_left is not None and state.budget_left <= 0:
        message = (
            f"The issue has cost ${state.work.cost_usd:.2f}, and its budget is ${state.run.options.max_cost_usd:.2f}."
        )
        return stop(Failure("budget", message, "Raise --max-cost"))
    return step


def prepare(state: State) -> Step | None:
    run, work = state.run, state.work
    if work.to_discard:
        return Discard()
    if run.interrupted:
        return Recover()
    if not run.prepared:
        return Prepare()
    if not work.set_up:
        return Setup()
    return finish_writing(state, work.writing) if work.writing else None


def finish_writing(state: State, writing: Writing) -> Step:
    if writing.report is None:
        return phase(state.run, writing.phase, max(state.run.iteration, 1), writing.findings)
    subject = commit_subject(state, writing.subject)
    if (rejection := state.work.rejection) and rejection.action == "commit":
        advice = f"Its subject was `{subject}`. None of it is committed yet, so give a subject for the whole change."
        return after_rejection(state.run, rejection, advice)
    return Commit(subject)


def build(state: State) -> Step | None:
    run, work = state.run, state.work
    if run.options.allows(SPEC) and not (work.needs_no_plan and run.options.phases != (SPEC,)):
        if work.spec is None:
            return phase(run, SPEC, 1)
        if work.spec.questions:
            return ask("The issue cannot be planned without answers", work.spec.questions)
    if work.spec and state.gate == "plan":
        return stop(Failure("approval", "The plan waits for approval.", "Read the plan", work.spec.plan))
    if run.options.allows(EXEC) and not work.implemented:
        return phase(run, EXEC, 1)
    if run.options.phases == (SPEC,):
        return Finish("planned")
    if work.tip.files == 0:
        return stop(Failure("no_changes", "The branch does not differ from its base."))
    return None


def check(state: State) -> Step | None:
    if state.checks is None:
        return RunChecks()
    if not state.red:
        return None
    if state.red_on_base is None:
        return CheckBase()
    broken = [result for result in state.red if result.command not in state.red_on_base]
    if not broken:
        return None  # red before we came: qa compares the outputs
    message = " ".join(f"The check `{result.command}` {result.outcome}." for result in broken)
    failure = Failure("checks", message, output=broken[0].output)
    return mend(state.run, failure, tuple(as_finding(result) for result in broken))


def review(state: State) -> Step | None:
    run = state.run
    if state.review:
        return after_review(state.review, run)
    if not run.options.allows(QA):
        return None
    iteration = max(run.iteration, run.reviewed_in + 1)
    if iteration > run.last_pass:
        return at_the_bound(run, Failure("ac_not_met", "The branch or its checks changed after the review."))
    return phase(run, QA, iteration)


def after_review(review: QaVerdict, run: Run) -> Step | None:
    if review.verdict != "AC_NOT_MET":
        return None
    if asked := questions(review):
        return ask("The review needs a decision", asked)
    findings = fixable(review)
    message = listing("The review did not pass", tuple(finding.description for finding in findings))
    return mend(run, Failure("ac_not_met", message), findings)


def after_rejection(run: Run, rejection: HookRejected, advice: str) -> Step:
    message = f"A git hook rejected the {rejection.action}."
    finding = Finding("execution_gap", f"{message} {advice}", rejection.output, "fix_now")
    return mend(run, Failure("hook_failure", message, "Mend the worktree", rejection.output), (finding,))


def mend(run: Run, failure: Failure, findings: tuple[Finding, ...]) -> Step:
    if not run.options.quality_loop:
        return stop(failure)
    if run.iteration >= run.last_pass:
        return at_the_bound(run, failure)
    return phase(run, LOOP, run.iteration + 1, findings)


def publish(state: State) -> Step:
    run, head = state.run, state.work.tip.head
    if not run.up_to_date:
        return UpdateBranch()
    if "publish" in run.options.approve and state.work.approved_commit != head:
        return stop(Failure("approval", "The change waits for approval to be published.", "Read `sequantctl diff`"))
    if run.options.pr and run.pushed != head:
        rejection = state.work.rejection
        return after_rejection(run, rejection, REWORD) if rejection and rejection.what == head else Push()
    if run.options.pr and run.described != head:
        return OpenPr()
    doubts = reservations(state)
    return Finish("awaiting_verification" if doubts else "ready_for_merge", reservations=doubts)


def phase(run: Run, name: str, iteration: int, findings: tuple[Finding, ...] = ()) -> RunPhase:
    last = run.attempt
    if last and (last.phase, last.iteration) == (name, iteration):
        return RunPhase(name, iteration, findings, last.number + 1, resume=last.session)
    return RunPhase(name, iteration, findings)


def stop(failure: Failure) -> Finish:
    return Finish("blocked" if failure.category in NEEDS_A_PERSON else "failed", failure)


def ask(why: str, asked: tuple[str, ...]) -> Finish:
    return stop(Failure("question", listing(why, asked), "Answer on the issue or in the task file"))


def at_the_bound(run: Run, last: Failure) -> Finish:
    bound = run.options.max_iterations
    message = f"Stopped after {bound} {'pass' if bound == 1 else 'passes'}, the limit. {last.message}"
    return stop(Failure("max_iterations", message, "Clarify the issue or commit a fix", last.output))


def as_finding(result: CommandResult) -> Finding:
    return Finding("execution_gap", f"The check `{result.command}` {result.outcome}.", result.output, "fix_now")


def listing(heading: str, items: tuple[str, ...]) -> str:
    return "\n- ".join([f"{heading}:", *items])
