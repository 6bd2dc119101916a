"""The workflow: from an issue's state to its next step. What is in brackets is not in every run.

    duplicates → worktree → setup → spec → [security-review] → [testgen] → exec
    → checks → [evidence commands] → [test] → [verify] → [experiments] → qa → [ready gate]
    → rebase → duplicates → push → pull request

The experiments run the base's tests on the new source, run the new tests on the old source, and revert each hunk in
turn. They send nothing to loop themselves: what they show goes to qa, and into the pull request.

A failed check, an artifact, a hook's rejection and a finding go to the loop phase, and a conflict with the base goes
to the merger phase. Both lead back to the checks. So do failed CI, a review of the pull request, and a change that the
user asks for. A criterion that fails twice running for the same reason ends that: see `review/repeats.py`.

Nothing here remembers where it was. Each stage asks whether something holds for the branch's present head, and returns
None if it does. So after a new commit, a rebase, a restart or a retry, the run finds its own way back to the first
thing that does not hold.

Loop is the phase in which an agent fixes findings. An artifact is a file that does not belong in a commit, such as a
build's output. A reservation is something that nobody has verified, so that a person has to.

A judge is a phase that inspects the finished change before qa does, such as test or verify. The ready gate is an
optional, stricter round of qa and loop after the other phases have passed.

The file reads from top to bottom: `next_step`, the stages in their order, and then the helpers that they share.
"""

from msgspec.structs import astuple

from sequantd.model import events as ev
from sequantd.model.artifacts import Artifact, artifact_failure, artifact_finding
from sequantd.model.failures import NEEDS_A_PERSON, Failure, bullet_list
from sequantd.model.phases import EXEC, LOOP, QA, SPEC, TRIAGE
from sequantd.model.reports import Finding
from sequantd.model.results import CommandResult
from sequantd.workflow import duplicates, messages, reactions, steps
from sequantd.workflow.conventions import commit_body, commit_subject
from sequantd.workflow.evidence import checks, commands
from sequantd.workflow.evidence.command_kinds import checks_with_tests
from sequantd.workflow.phase_list import choose_phase_list
from sequantd.workflow.review import ready_gate, repeats
from sequantd.workflow.review.findings import findings_to_fix, questions_for_human
from sequantd.workflow.review.verdicts import fixable, reservations
from sequantd.workflow.state import Inspection, PendingChange, State
from sequantd.workflow.steps import Finish, Step

MAX_CRASHES = 4
MERGER_GIVES_UP = ("conflict", "impossible", "not_needed")


def next_step(state: State) -> Step:
    """Return what the issue's actor is to do now."""
    if state.needs_cleanup:
        return steps.CleanUp()
    step = stop_at_once(state)
    if step is None:
        step = advance(state)
        step = enforce_budgets(state, step)
        step = run_commands_on_base_first(state, step)
        step = fetch_attachments_first(state, step)
        step = report_stop_to_gate(state, step)
        step = post_comments_first(state, step)
    return start_or_stop_services_first(state, step)


def advance(state: State) -> Step:
    """Return the step of the first stage that is not done."""
    stages = (
        stop_on_failure,
        run_triage,
        stop_at_duplicate,
        choose_phases,
        prepare_worktree,
        commit_pending_change,
        run_spec,
        run_phases_before_checks,
        address_feedback,
        fix_failed_setup,
        run_checks,
        run_evidence_commands,
        run_judges,
        run_tests_on_old_source,
        run_base_tests,
        revert_hunks,
        run_qa,
        pass_ready_gate,
    )
    for stage in stages:
        step = stage(state)
        if step is not None:
            return step
    return publish(state)


# Reasons to stop


def stop_at_once(state: State) -> Step | None:
    """End the run or give up its slot. No comment is posted, since even that could be what crashes the daemon."""
    scheduling = state.scheduling
    if state.publication.closed:
        return Finish(state.publication.closed.outcome)
    if scheduling.cancelled:
        return Finish("cancelled")
    if scheduling.taken:
        return steps.StandBy()
    if scheduling.crashes >= MAX_CRASHES:
        message = f"The daemon crashed {scheduling.crashes} times in the same step of this issue."
        return Finish(
            "blocked",
            Failure("internal", message, "Find the cause with `journalctl --user -u sequantd`, or in daemon.log"),
        )
    merger_gave_up = scheduling.failure is not None and scheduling.failure.category in MERGER_GIVES_UP
    if merger_gave_up and has_abandoned_merge(state):
        return steps.UndoMerge()
    return None


def interrupts(step: steps.Action, state: State) -> bool:
    """Return whether a step that is under way has to be cancelled."""
    if state.scheduling.cancelled or state.publication.closed:
        return True
    # A person who takes over waits for git to finish, and so finds no commit or rebase half done.
    return state.scheduling.taken and isinstance(step, steps.MayTakeLong)


def stop_on_failure(state: State) -> Step | None:
    """End the run if a step has failed, a dependency was dropped, or a reaction has run too often."""
    if state.scheduling.failure:
        return stop(state.scheduling.failure)
    dependency = state.scheduling.dropped_dependency
    if dependency:
        message = f"This depends on {dependency.name_beside(state.ref)}, which was closed without being done."
        return stop(
            Failure("question", message, "Reopen it, remove the dependency, or add --ignore-dependencies to the retry")
        )
    failure = reactions.over_the_limit(state)
    if failure:
        return stop(failure)
    return None


def stop_at_duplicate(state: State) -> Step | None:
    """Look for someone else's pull request that closes the issue, and end the run if one is in the way."""
    if duplicates.must_search_first(state):
        return steps.SearchDuplicates()
    failure = duplicates.why_to_stop(state)
    if failure:
        return stop(failure)
    return None


# Planning and writing


def run_triage(state: State) -> Step | None:
    """Take a run of `sequantctl triage` through its one phase, and end it."""
    if state.run.triage is None:
        return None
    if state.run.triage_report:
        return Finish("planned")
    return steps.Triage(*astuple(run_phase(state, TRIAGE)))


def choose_phases(state: State) -> Step | None:
    """Record which phases the run has, and stop if one of them cannot run."""
    run = state.run
    options = run.options
    spec = state.implementation.spec
    if run.chosen is None:
        spec_will_advise = spec_to_come(state) or (spec is not None and bool(spec.questions))
        if spec_will_advise and options.detect_phases and not options.phases_given:
            return None  # wait for spec, which may add phases
        posted = state.implementation.spec_was_posted
        return steps.RecordDecision(choose_phase_list(options, run.issue.labels, spec, spec_was_posted=posted))
    for name in run.phases:
        why_unusable = options.config_of(name).why_unusable
        if why_unusable:
            message = f"The phase {name} cannot run: {why_unusable}"
            return stop(Failure("environment", message, f"Fix run.phases.{name} in the settings"))
    return None


def prepare_worktree(state: State) -> Step | None:
    """Make the worktree usable: recovered, fetched and set up."""
    workspace = state.workspace
    if workspace.to_discard:
        return steps.Discard()
    if workspace.interrupted:
        return steps.Recover()
    # The gate opens before anything is committed or set up, since it refuses a branch without commits.
    step = reopen_ready_gate(state)
    if step is not None:
        return step
    if has_abandoned_merge(state):
        return steps.UndoMerge()
    if not workspace.prepared:
        return steps.PrepareWorktree()
    if not workspace.set_up:
        return steps.Setup()
    return None


def reopen_ready_gate(state: State) -> Step | None:
    """Open the ready gate at the start of a run, if an earlier run reached it or `sequantctl ready` asked for it."""
    if state.run.options.ready_gate and state.gate.progress and not state.gate.is_open:
        return steps.OpenGate()
    gate = state.active_gate
    if gate is None or gate.empty_reason is None:
        return None
    remedy = ""
    if gate.empty_reason == "UNCOMMITTED_ONLY":
        remedy = "Commit what the worktree holds"
    return stop(Failure("no_changes", "The branch has no commits to review.", remedy))


def commit_pending_change(state: State) -> Step | None:
    """Let an unfinished phase finish, and commit what it wrote."""
    implementation = state.implementation
    pending = implementation.pending
    if pending is None:
        return None
    if pending.report is None:
        return run_phase(state, pending.phase, pending.findings)
    if implementation.artifacts:
        return after_artifacts(state, pending, implementation.artifacts.artifacts)
    subject = commit_subject(state, pending)
    hook_failure = implementation.hook_failure
    if hook_failure and hook_failure.action == "commit":
        hint = f"Its subject was `{subject}`. None of it is committed yet, so give a subject for the whole change."
        return after_hook_failure(state, hook_failure, hint)
    return steps.Commit(subject, commit_body(pending))


def after_artifacts(state: State, pending: PendingChange, artifacts: tuple[Artifact, ...]) -> Step:
    """Give an agent one chance to remove the artifacts. It gets none if they may be a person's."""
    limits = state.run.options.commit
    failure = artifact_failure("Nothing was committed, since these do not belong in a commit", artifacts, limits)
    if pending.by_hand or state.implementation.artifact_rounds > 1:
        return stop(failure)
    step = request_fix(state, failure, (artifact_finding(artifacts, limits),))
    if isinstance(step, steps.RunPhase):
        return step
    return stop(failure)  # no agent may run, and the artifacts are a better reason to give than the iteration limit


def run_spec(state: State) -> Step | None:
    """Get a plan that has no open questions and, if the user wants to approve it, is approved."""
    if spec_to_come(state):
        return run_phase(state, SPEC)
    spec = state.implementation.spec
    if spec is None:
        return None
    if spec.questions and SPEC in state.run.phases and not state.implementation.skips_spec:
        return ask_user("The issue cannot be planned without answers", spec.questions)
    if state.next_approval == "plan":
        return stop(Failure("approval", "The plan waits for approval.", "Read the plan", spec.plan))
    return None


def run_phases_before_checks(state: State) -> Step | None:
    """Run exec, and the phases that prepare for it or add to it. Each runs once."""
    run = state.run
    for name in run.phases:
        if name in (SPEC, QA, *run.judges):
            continue
        if not is_done(state, name):
            return run_phase(state, name, findings_for_exec(state))
        inspection = current_inspection(state, name)
        if inspection and not inspection.worked_on_since:
            step = after_inspection(state, inspection)
            if step is not None:
                return step
    if run.ends_before_exec:
        return Finish("planned")
    if state.tip.files == 0:
        return stop(Failure("no_changes", "The branch does not differ from its base."))
    return None


def address_feedback(state: State) -> Step | None:
    """Give the loop phase the failed CI jobs, the review comments, and the changes that the user has asked for.

    These have settings and limits of their own, so loop gets them even if the quality loop is off.
    """
    requested = messages.unread_as_findings(state, "change")
    findings = reactions.open_feedback(state) + requested
    if not findings:
        return None
    if out_of_iterations(state) and not requested:
        return stop_at_iteration_limit(state, Failure("checks", findings[0].description))
    return run_loop(state, findings)


# Judging the change


def fix_failed_setup(state: State) -> Step | None:
    """Have loop fix a setup that works on the base, and fails in a clean checkout of the head."""
    failed = state.current_setup_failure
    if failed is None:
        return None
    on_base = state.current_base_checks
    if on_base is None:
        return steps.RunChecksOnBase()
    if on_base.setup_failure:
        return stop(clean_setup_failure(on_base.setup_failure))
    return fix_failed_commands(state, (checks.setup_finding(failed),))


def clean_setup_failure(result: CommandResult) -> Failure:
    message = f"`{result.command}` {result.outcome} in the clean checkout, even on the base."
    remedy = "Fix it and test that with `sequantctl check`, or set evidence.cleanCheckout to false"
    return Failure("environment", message, remedy, result.output)


def run_checks(state: State) -> Step | None:
    """Run the checks, and have loop fix what the change broke. qa compares what fails on the base too."""
    base_is_checked = state.current_base_checks is not None
    if state.current_checks is None:
        if base_tests_to_come(state) and not base_is_checked:
            return steps.RunChecksOnBase()  # first, since going back to it may take another setup
        return steps.RunChecks()
    if (state.failed_checks or state.check_edits) and not base_is_checked:
        return steps.RunChecksOnBase()
    if checks.needs_comparison(state):
        return steps.CompareFailures()
    return fix_failed_commands(state, checks.check_findings(state))


def run_evidence_commands(state: State) -> Step | None:
    """Run the commands that the criteria give as evidence, and have loop fix what makes one fail."""
    if not commands.evidence_commands(state):
        return None
    if state.current_commands is None:
        return steps.RunEvidenceCommands()
    findings = commands.command_findings(state.current_commands)
    if not findings and commands.needs_base_results(state):
        return steps.RunEvidenceCommandsOnBase()
    return unless_repeated(fix_failed_commands(state, findings), repeats.repeated_in_commands(state))


def run_judges(state: State) -> Step | None:
    """Run the phases that inspect the finished change before qa does, such as test and verify."""
    for name in state.run.judges:
        inspection = current_inspection(state, name)
        if inspection is None:
            return run_reviewing_phase(state, name)
        step = after_inspection(state, inspection)
        if step is not None:
            return step
    return None


def after_inspection(state: State, inspection: Inspection) -> Step | None:
    """Put an inspection's questions to the user, or have its findings fixed."""
    questions = questions_for_human(inspection.findings)
    if questions:
        return ask_user(f"{inspection.phase} needs a decision", questions)
    if state.exec_to_come or state.run.ends_before_exec:
        return None  # exec will be given the findings
    findings = findings_to_fix(inspection.findings)
    if not findings:
        return None
    message = bullet_list(f"{inspection.phase} did not pass", [finding.description for finding in findings])
    return request_fix(state, Failure("ac_not_met", message), findings)


def run_base_tests(state: State) -> Step | None:
    """Find out whether the change breaks a test of the base, which it may have edited or dropped."""
    if not base_tests_to_come(state):
        return None
    if state.current_base_checks is None:
        return steps.RunChecksOnBase()
    return steps.RunBaseTests()


def run_tests_on_old_source(state: State) -> Step | None:
    """Find out whether the change's tests fail without the change."""
    if not state.run.options.tests_on_old_source or state.current_old_source_tests:
        return None
    changes_tests_and_source = state.tip.tests > 0 and state.tip.sources > 0
    if not changes_tests_and_source or not checks_with_tests(state.current_checks or ()):
        return None
    if state.current_base_checks is None:
        return steps.RunChecksOnBase()
    return steps.RunTestsOnOldSource()


def revert_hunks(state: State) -> Step | None:
    """Find the parts of the change that no test needs."""
    if not state.run.options.evidence.revert_seconds or state.current_reverts:
        return None
    if state.tip.sources > 0 and checks_with_tests(state.current_checks or ()):
        return steps.RevertHunks()
    return None


def run_qa(state: State) -> Step | None:
    """Have qa review the head, and have loop fix what it finds."""
    review = state.current_review
    if review is None:
        if QA in state.run.phases or state.active_gate:
            return run_reviewing_phase(state, QA)
        return None
    if ready_gate.review_passes(state, review):
        return None

    questions = questions_for_human(review.findings)
    if questions:
        return ask_user("The review needs a decision", questions)
    findings = fixable(review) + ready_gate.suggestions_to_fix(state, review)
    if findings:
        message = bullet_list("The review did not pass", [finding.description for finding in findings])
        fix = request_fix(state, Failure("ac_not_met", message), findings)
        return unless_repeated(fix, repeats.repeated_in_review(state))

    objections = [*reservations(state), *(finding.description for finding in review.findings)]
    message = bullet_list(f"The review says {review.verdict}, and names nothing that an agent may fix", objections)
    return stop(Failure("question", message, "Look at the change yourself, and say on the issue what you found"))


def pass_ready_gate(state: State) -> Step | None:
    """Open the ready gate, which asks for a stricter review, and record its report once that review has passed."""
    gate = state.active_gate
    if gate is None and state.run.options.ready_gate:
        return steps.OpenGate()
    if gate and gate.report is None:
        return steps.RecordDecision(ready_gate.report(state, gate, failure=None))
    return None


# Publishing


def publish(state: State) -> Step:
    """Rebase, push, open the pull request, and end the run."""
    options = state.run.options
    if not state.base.up_to_date:
        return steps.UpdateBranch()
    directives = messages.unread_as_findings(state, "directive")
    if directives:
        return run_loop(state, directives)  # no other agent is left to read them
    if "publish" in options.approve and state.evidence.approved_commit != state.tip.head:
        remedy = f"Read `sequantctl diff {state.ref.shell_argument}`"
        return stop(Failure("approval", "The change waits for approval to be published.", remedy))
    if options.pr:
        step = update_pull_request(state)
        if step is not None:
            return step

    unverified = reservations(state)
    if unverified:
        return Finish("awaiting_verification", reservations=unverified)
    if state.active_gate:
        return Finish("waiting_for_human_merge")
    return Finish("ready_for_merge")


def update_pull_request(state: State) -> Step | None:
    """Push the head, describe it in the pull request, and reply to the comments that it answers."""
    head = state.tip.head
    if state.publication.pushed_this_run != head:
        hook_failure = state.implementation.hook_failure
        if hook_failure and hook_failure.sha == head:
            hint = "If it objects to a commit's message, you may reword that commit yourself."
            return after_hook_failure(state, hook_failure, hint)
        if duplicates.must_search_before_push(state):
            return steps.SearchDuplicates(before_pushing=head)
        return steps.Push()
    if state.publication.described_this_run != head:
        return steps.OpenPr()
    if state.feedback.replies_are_due:
        return steps.PostComment("reply")
    if state.inbox.answers_to_post:
        return steps.PostComment("answer")
    return None


# What may come before, or in place of, the step that `advance` chose


def enforce_budgets(state: State, step: Step) -> Step:
    """Stop instead of starting an agent, if the issue's dollars or the ready gate's tokens are spent."""
    if not isinstance(step, steps.RunPhase):
        return step
    if state.budget_left is not None and state.budget_left <= 0:
        budget = state.run.options.max_cost_usd
        message = f"The issue has cost ${state.attempts.cost_usd:.2f}, and its budget is ${budget:.2f}."
        return stop(Failure("budget", message, "Choose a higher limit"))
    failure = ready_gate.out_of_tokens(state)
    if failure:
        return stop(failure)
    return step


def run_commands_on_base_first(state: State, step: Step) -> Step:
    """Find out whether the criteria are met already, before an agent starts on a branch that has no change yet."""
    if isinstance(step, steps.RunPhase) and commands.must_run_before_work(state):
        return steps.RunEvidenceCommandsBeforeWork()
    return step


def fetch_attachments_first(state: State, step: Step) -> Step:
    """Download the issue's attachments before the run's first agent starts."""
    if isinstance(step, steps.RunPhase) and state.run.issue.background.attachments and not state.run.downloads:
        return steps.FetchAttachments()
    return step


def report_stop_to_gate(state: State, step: Step) -> Step:
    """Put whatever stops a run at the ready gate into the gate's report, and block the run for a person to look."""
    gate = state.active_gate
    if gate is None or not isinstance(step, Finish) or step.error is None:
        return step
    if gate.report is None:
        return steps.RecordDecision(ready_gate.report(state, gate, step.error))
    if gate.report.ready:
        return step  # the gate had passed, and something after it failed
    return Finish("blocked", step.error)


def post_comments_first(state: State, step: Step) -> Step:
    """Post the comments that are due before going on."""
    if not state.run.options.comments or isinstance(step, steps.RecordDecision):
        return step
    comments = state.comments
    for kind in comments.due:
        if has_content(state, kind):
            return steps.PostComment(kind)
    if isinstance(step, Finish) and not comments.ending_reported:
        # A success is reported only to correct the comment about an earlier run that stopped.
        worth_reporting = step.error is not None or comments.stop_posted
        if worth_reporting:
            return steps.PostComment("stopped", ending=step)
    return step


def has_content(state: State, kind: ev.CommentKind) -> bool:
    """Return whether a comment has anything to say. A later run may have dropped what it was due for."""
    if kind == "plan":
        return state.implementation.spec is not None
    if kind == "verdict":
        # The report on an adopted pull request holds the verdict.
        return state.evidence.review is not None and not state.run.target.adopted
    assert kind == "gate"
    progress = state.gate.progress
    return progress is not None and progress.report is not None


def start_or_stop_services_first(state: State, step: Step) -> Step:
    """Start the services just before the first step that can use them, and stop them before the slot is given up."""
    services = state.services
    gives_up_slot = isinstance(step, Finish | steps.StandBy) or not state.scheduling.has_slot
    has_own_services = runs_in_clean_checkout(state, step)
    if services.started_count and (gives_up_slot or services.must_restart or has_own_services):
        return steps.StopServices()

    not_started = state.run.options.services[services.ready_count :]
    if not_started and isinstance(step, steps.NeedsServices) and not has_own_services:
        service = not_started[0]
        if state.workspace.set_up or not service.after_setup:
            return steps.StartService(service)
    return step


# Starting an agent


def run_phase(state: State, name: str, findings: tuple[Finding, ...] = ()) -> steps.RunPhase:
    return next_attempt(state, name, state.attempts.next_iteration(name), findings)


def run_loop(state: State, findings: tuple[Finding, ...]) -> steps.RunPhase:
    """Begin the next iteration, in which loop fixes the findings."""
    return next_attempt(state, LOOP, state.attempts.iteration + 1, findings)


def run_reviewing_phase(state: State, name: str) -> Step:
    if state.attempts.next_iteration(name) > state.last_allowed_iteration:
        failure = Failure("ac_not_met", "The branch or its checks changed after the review.")
        return stop_at_iteration_limit(state, failure)
    return run_phase(state, name)


def next_attempt(state: State, name: str, iteration: int, findings: tuple[Finding, ...]) -> steps.RunPhase:
    """Return an attempt at a phase, which resumes the last attempt's session if that was of the same phase."""
    last = state.attempts.unfinished
    if last and last.phase == name and last.iteration == iteration:
        return steps.RunPhase(name, iteration, findings, attempt=last.number + 1, resume=last.session)
    # After `sequantctl release`, another phase may have come between this one's attempts.
    earlier_attempts = state.attempts.started.count((name, iteration))
    return steps.RunPhase(name, iteration, findings, attempt=earlier_attempts + 1)


def request_fix(state: State, failure: Failure, findings: tuple[Finding, ...]) -> Step:
    """Give the findings to exec or to loop. If neither may run, stop with `failure`."""
    if state.exec_to_come:
        return run_phase(state, EXEC, findings_for_exec(state) + findings)
    loop_is_on = state.run.options.quality_loop or state.gate.is_open
    if not loop_is_on or state.run.ends_before_exec:
        return stop(failure)
    if out_of_iterations(state):
        return stop_at_iteration_limit(state, failure)
    return run_loop(state, findings)


def fix_failed_commands(state: State, findings: tuple[Finding, ...]) -> Step | None:
    """Have what the daemon's own commands have found fixed, if there is anything."""
    if not findings:
        return None
    message = " ".join(finding.description for finding in findings)
    return request_fix(state, Failure("checks", message, output=findings[0].evidence), findings)


def unless_repeated(fix: Step | None, repeated: Failure | None) -> Step | None:
    """Stop instead of starting another fix, if the last one has changed nothing about a criterion's failure."""
    if repeated and isinstance(fix, steps.RunPhase):
        return stop(repeated)
    return fix


def after_hook_failure(state: State, hook_failure: ev.HookRejected, hint: str) -> Step:
    message = f"A git hook rejected the {hook_failure.action}."
    finding = Finding("execution_gap", f"{message} {hint}", hook_failure.output, "fix_now")
    return request_fix(state, Failure("hook_failure", message, "Fix the worktree", hook_failure.output), (finding,))


# Ending the run


def stop(failure: Failure) -> Finish:
    """End the run: as blocked if a person has to act, and otherwise as failed."""
    if failure.category in NEEDS_A_PERSON:
        return Finish("blocked", failure)
    return Finish("failed", failure)


def ask_user(heading: str, questions: tuple[str, ...]) -> Finish:
    return stop(Failure("question", bullet_list(heading, questions), "Answer on the issue or in the task file"))


def stop_at_iteration_limit(state: State, last_failure: Failure) -> Finish:
    limit = state.run.options.max_iterations
    unit = "iterations"
    if limit == 1:
        unit = "iteration"
    message = f"Stopped after {limit} {unit}, the limit. {last_failure.message}"
    remedy = "Commit a fix in its worktree, or add -m HINT to the retry"
    return stop(Failure("max_iterations", message, remedy, last_failure.output))


# Questions about the state


def spec_to_come(state: State) -> bool:
    implementation = state.implementation
    if SPEC not in state.run.phases or implementation.spec:
        return False
    return state.run.ends_before_exec or not implementation.skips_spec


def is_done(state: State, phase: str) -> bool:
    if phase == EXEC:
        return state.implementation.implemented
    return phase in state.implementation.phases_done


def findings_for_exec(state: State) -> tuple[Finding, ...]:
    """Return what the inspections before exec want fixed. Once exec has run there is nothing."""
    if not state.exec_to_come:
        return ()
    findings: list[Finding] = []
    for inspection in state.current_inspections:
        if not inspection.worked_on_since:
            findings += inspection.findings
    return findings_to_fix(findings)


def current_inspection(state: State, phase: str) -> Inspection | None:
    for inspection in state.current_inspections:
        if inspection.phase == phase:
            return inspection
    return None


def has_abandoned_merge(state: State) -> bool:
    """Return whether the worktree is in the middle of a merge that no phase is going to finish."""
    return state.workspace.conflict is not None and state.implementation.pending is None


def base_tests_to_come(state: State) -> bool:
    options = state.run.options
    changes_more_than_documents = state.tip.files > state.tip.documents
    if not (options.evidence.base_tests and options.checks and changes_more_than_documents):
        return False
    return state.current_base_tests is None


def runs_in_clean_checkout(state: State, step: Step) -> bool:
    if isinstance(step, steps.RunsOnHead):
        return state.run.options.evidence.clean_checkout
    return isinstance(step, steps.RunsInCleanCheckout)


def out_of_iterations(state: State) -> bool:
    return state.attempts.iteration >= state.last_allowed_iteration
