"""The workflow: from an issue's state to its next step. What is in brackets is not in every run.

    worktree → setup → spec → [security-review] → [testgen] → exec
    → checks → [test] → [verify] → [new tests on the old source] → qa → [ready gate] → rebase → push → pull request

A red check, an artifact, a hook's rejection and a finding go to loop, and a conflict with the base to merger. Both lead
back to the checks, as do red CI, a review of the pull request and a change that the user asks for. Nothing here
remembers where it was. Each rule asks whether something holds for the branch's present head, so a new commit, a rebase,
a restart and a retry all find their own way back to the first thing that does not.
"""

from sequantd.model.artifacts import Artifact, artifact_failure, artifact_finding
from sequantd.model.events import HookRejected, PlanFixed, PlanSource, QaVerdict
from sequantd.model.failures import Failure
from sequantd.model.phases import EXEC, LOOP, QA, SPEC
from sequantd.model.reports import Finding
from sequantd.model.results import CheckEdit, CommandResult
from sequantd.workflow import messages, reactions, steps
from sequantd.workflow.conventions import commit_subject
from sequantd.workflow.overrides import (
    called_off,
    failed,
    through_the_gate,
    with_comments,
    with_services,
    within_budget,
)
from sequantd.workflow.plan import choose
from sequantd.workflow.recourse import advice, ask, at_the_bound, judge_again, listing, phase, request_fix, stop
from sequantd.workflow.review import ready_gate
from sequantd.workflow.review.findings import to_ask, to_fix
from sequantd.workflow.review.verdicts import fixable, reservations
from sequantd.workflow.state import Inspection, PendingChange, State
from sequantd.workflow.steps import Finish, Step

REWORD = "If it objects to a commit's message, you may reword that commit yourself."


def next_step(state: State) -> Step:
    step = called_off(state) or with_comments(state, through_the_gate(state, failed(state) or advance(state)))
    return with_services(state, step)


def advance(state: State) -> Step:
    step = (
        fix_plan(state)
        or prepare(state)
        or build(state)
        or respond(state)
        or check(state)
        or inspect(state)
        or try_tests(state)
        or review(state)
        or pass_the_gate(state)
        or publish(state)
    )
    return within_budget(state, step)


def fix_plan(state: State) -> Step | None:
    run, work, options = state.run, state.work, state.run.options
    if run.plan:
        for name in run.phases:
            if fault := options.setup_of(name).fault:
                return stop(
                    Failure(
                        "environment", f"The plan has {name}, which cannot run.", f"Mend this: {fault.splitlines()[0]}"
                    )
                )
        return None
    if options.given:
        return steps.Note(PlanFixed(options.phases, "flag", dict.fromkeys(options.phases, "flag")))
    if options.detect and (spec_to_come(state) or (work.spec and work.spec.questions)):
        return None
    why = choose(options, run.issue.labels, work.spec.phases if work.spec else ())
    source: PlanSource = "labels" if any(reason.startswith("label") for reason in why.values()) else "default"
    if "spec" in why.values():
        source = "posted" if work.spec_was_posted else "spec"
    return steps.Note(PlanFixed(tuple(why), source, why))


def prepare(state: State) -> Step | None:
    run, work = state.run, state.work
    if work.to_discard:
        return steps.Discard()
    if run.interrupted:
        return steps.Recover()
    if run.options.ready_gate and work.gate and not run.gate_open:
        return steps.OpenGate()
    if state.gate and state.gate.empty:
        how = "Commit what the worktree holds" if state.gate.empty == "UNCOMMITTED_ONLY" else ""
        return stop(Failure("no_changes", "The branch has no commits to review.", how))
    if work.merging and not work.writing:
        return steps.UndoMerge()
    if not run.prepared:
        return steps.Prepare()
    if not work.set_up:
        return steps.Setup()
    return finish_writing(state, work.writing) if work.writing else None


def finish_writing(state: State, writing: PendingChange) -> Step:
    if writing.report is None:
        return phase(state.run, writing.phase, state.run.next_pass(writing.phase), writing.findings)
    if state.work.artifacts:
        return after_artifacts(state, writing, state.work.artifacts.artifacts)
    subject = commit_subject(state, writing)
    if (rejection := state.work.rejection) and rejection.action == "commit":
        hint = f"Its subject was `{subject}`. None of it is committed yet, so give a subject for the whole change."
        return after_rejection(state, rejection, hint)
    return steps.Commit(subject)


def after_artifacts(state: State, writing: PendingChange, found: tuple[Artifact, ...]) -> Step:
    """An agent gets one chance to remove them. It gets none if they may be a person's."""
    limits = state.run.options.commit
    failure = artifact_failure("Nothing was committed, since these do not belong in a commit", found, limits)
    if writing.by_hand or state.run.artifact_rounds > 1:
        return stop(failure)
    step = request_fix(state, failure, (artifact_finding(found, limits),))
    return step if isinstance(step, steps.RunPhase) else stop(failure)


def spec_to_come(state: State) -> bool:
    skipped = state.work.needs_no_plan and not state.run.stops_early
    return SPEC in state.run.phases and state.work.spec is None and not skipped


def build(state: State) -> Step | None:
    """The phases that run once."""
    run, work = state.run, state.work
    if spec_to_come(state):
        return phase(run, SPEC, run.next_pass(SPEC))
    if work.spec and work.spec.questions and SPEC in run.phases and not work.needs_no_plan:
        return ask("The issue cannot be planned without answers", work.spec.questions)
    if work.spec and state.next_approval == "plan":
        return stop(Failure("approval", "The plan waits for approval.", "Read the plan", work.spec.plan))
    for name in (name for name in run.phases if name not in (SPEC, QA, *run.judges)):
        if not (work.implemented if name == EXEC else name in work.done):
            return phase(run, name, run.next_pass(name), advice(state) if state.exec_to_come else ())
        seen = next((each for each in state.inspections if each.phase == name and not each.answered), None)
        if seen and (step := after_inspection(state, seen)):
            return step
    if run.stops_early:
        return Finish("planned")
    if work.tip.files == 0:
        return stop(Failure("no_changes", "The branch does not differ from its base."))
    return None


def respond(state: State) -> Step | None:
    """These have their own settings and bounds, so loop gets them even if the quality loop is off."""
    run = state.run
    asked = messages.requested(state, "change")
    if not (findings := (*reactions.open_feedback(state), *asked)):
        return None
    if run.iteration >= run.last_pass and not asked:
        return at_the_bound(run, Failure("checks", findings[0].description))
    return phase(run, LOOP, run.iteration + 1, findings)


def check(state: State) -> Step | None:
    if state.checks is None:
        return steps.RunChecks()
    if not (state.red or state.check_edits):
        return None
    if state.red_on_base is None:
        return steps.CheckBase()
    broken = [result for result in state.red if result.command not in state.red_on_base]
    findings = (*map(as_finding, broken), *map(edit_as_finding, state.check_edits))
    if not findings:
        return None  # red before we came: qa compares the outputs
    message = " ".join(finding.description for finding in findings)
    return request_fix(state, Failure("checks", message, output=findings[0].evidence), findings)


def inspect(state: State) -> Step | None:
    for name in state.run.judges:
        seen = next((each for each in state.inspections if each.phase == name), None)
        if step := after_inspection(state, seen) if seen else judge_again(state.run, name):
            return step
    return None


def after_inspection(state: State, seen: Inspection) -> Step | None:
    if asked := to_ask(seen.findings):
        return ask(f"{seen.phase} needs a decision", asked)
    if not (findings := to_fix(seen.findings)) or state.exec_to_come or state.run.stops_early:
        return None  # they are exec's
    message = listing(f"{seen.phase} did not pass", tuple(finding.description for finding in findings))
    return request_fix(state, Failure("ac_not_met", message), findings)


def try_tests(state: State) -> Step | None:
    tip, green = state.work.tip, len(state.checks or ()) - len(state.red)
    due = state.run.options.try_tests and tip.tests and tip.sources and green
    return steps.TryTests() if due and state.tried is None else None


def review(state: State) -> Step | None:
    if state.review:
        return after_review(state, state.review)
    return judge_again(state.run, QA) if QA in state.run.phases or state.gate else None


def after_review(state: State, review: QaVerdict) -> Step | None:
    if ready_gate.accepts(state, review):
        return None
    if asked := to_ask(review.findings):
        return ask("The review needs a decision", asked)
    if not (findings := (*fixable(review), *ready_gate.polish(state, review))):
        left = reservations(state) + tuple(finding.description for finding in review.findings)
        message = listing(f"The review says {review.verdict}, and names nothing that an agent may fix", left)
        return stop(Failure("question", message, "Look at the change yourself, and say on the issue what you found"))
    message = listing("The review did not pass", tuple(finding.description for finding in findings))
    return request_fix(state, Failure("ac_not_met", message), findings)


def pass_the_gate(state: State) -> Step | None:
    if state.gate:
        return None if state.gate.report else steps.Note(ready_gate.report(state, state.gate, None))
    return steps.OpenGate() if state.run.options.ready_gate else None


def publish(state: State) -> Step:
    run, head = state.run, state.work.tip.head
    if not run.up_to_date:
        return steps.UpdateBranch()
    if directives := messages.requested(state, "directive"):  # no other agent is left to read them
        return phase(run, LOOP, run.iteration + 1, directives)
    if "publish" in run.options.approve and state.work.approved_commit != head:
        return stop(Failure("approval", "The change waits for approval to be published.", "Read `sequantctl diff`"))
    if run.options.pr and run.pushed != head:
        rejection = state.work.rejection
        return after_rejection(state, rejection, REWORD) if rejection and rejection.what == head else steps.Push()
    if run.options.pr and run.described != head:
        return steps.OpenPr()
    if run.options.pr and state.work.care.answered > state.work.care.replied:
        return steps.PostComment("reply")
    if doubts := reservations(state):
        return Finish("awaiting_verification", reservations=doubts)
    return Finish("waiting_for_human_merge" if state.gate else "ready_for_merge")


def after_rejection(state: State, rejection: HookRejected, hint: str) -> Step:
    message = f"A git hook rejected the {rejection.action}."
    finding = Finding("execution_gap", f"{message} {hint}", rejection.output, "fix_now")
    return request_fix(state, Failure("hook_failure", message, "Mend the worktree", rejection.output), (finding,))


def as_finding(result: CommandResult) -> Finding:
    return Finding("execution_gap", f"The check `{result.command}` {result.outcome}.", result.output, "fix_now")


def edit_as_finding(edit: CheckEdit) -> Finding:
    description = (
        f"The check `{edit.command}` changes tracked files, so it has not passed on the commit. "
        "Its changes were undone: make them part of the change."
    )
    return Finding("execution_gap", description, edit.patch, "fix_now")
