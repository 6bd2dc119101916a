"""What the user should do next about an issue: the `next` field of its view."""

from sequantd.model.phases import SPEC
from sequantd.model.refs import IssueRef
from sequantd.model.results import TAKEN, Wait
from sequantd.model.statuses import Status
from sequantd.model.value import Value
from sequantd.workflow.phase_list import detect_phase_list
from sequantd.workflow.reactions import PARTIAL_CI, bots_wait_for_a_person
from sequantd.workflow.remedies import command_to_continue
from sequantd.workflow.state import State

MAY_NEVER_GO_ON = ("cancelled", "abandoned", "blocked")  # the last, for example, if its work is not needed
CI_WARNINGS = {"pending": "CI is running", "failed": "CI is red", "not_run": "CI did not run"}


class Advice(Value, omit_defaults=True):
    """The advice that follows from an issue's own state.

    An issue may wait behind another that has stopped, its blocker. The blocker's status is no part of this issue's
    state, so the text that depends on it is kept apart until the advice is read.
    """

    text: str
    if_blocker_given_up: str = ""

    def message(self, blocker_status: Status | None) -> str:
        if blocker_status in MAY_NEVER_GO_ON:
            return self.text + self.if_blocker_given_up
        return self.text


def advise(state: State, *, full_refs: bool = False) -> Advice:
    """Return what to do next. With `full_refs`, its commands name an issue as `owner/name#123`, and not as `123`."""
    argument = _argument(state.ref, full_refs)
    if state.ref.purpose and not state.live:
        return Advice(_after_side_run(state, full_refs))
    match state.status:
        case "ready_for_merge" | "waiting_for_human_merge":
            return Advice(f"review {_result(state)}{_merge_warnings(state)}")
        case "awaiting_verification":
            return Advice(f"verify {_result(state)}{_merge_warnings(state)}")
        case "merged" | "abandoned":
            return Advice(_after_resolution(state))
        case "planned":
            return Advice(f"sequantctl enqueue {argument} --phases {','.join(_remaining_phases(state))}")
        case "blocked" | "failed" | "cancelled":
            return Advice(_how_to_go_on(state, argument))

    scheduling = state.scheduling
    if scheduling.taken:
        return Advice(f"{TAKEN.detail} {argument}")
    if state.must_stop:
        return Advice("stopping")
    if scheduling.wait:
        return _while_waiting(state, scheduling.wait, full_refs)
    if scheduling.has_slot:
        return Advice(scheduling.activity or "working")
    if state.run.reactions:
        return Advice(f"queued, to respond to {' and '.join(state.run.reactions)}")
    return Advice("queued")


def _argument(ref: IssueRef, full_refs: bool) -> str:
    """Return what names the issue on a command line."""
    if full_refs and ref.repo:
        return ref.shell_name
    return ref.shell_argument


def _after_side_run(state: State, full_refs: bool) -> str:
    """A side run cannot be retried. The command that opened it goes on with it, or shows its result."""
    if state.run.triage:
        return f"sequantctl triage {_argument(state.ref.subject, full_refs)}"
    return "nothing; `sequantctl backtest` scores it"


def _result(state: State) -> str:
    pr = state.publication.pr
    if pr and state.run.options.pr:
        return state.run.target.forge.pull_name(pr.number)
    return f"branch {state.run.target.branch}"


def _merge_warnings(state: State) -> str:
    """Return what someone who is about to merge should know, in parentheses, or nothing."""
    warnings = []
    if state.implementation.imported:
        warnings.append("as recorded by sequant")
    ci = state.current_ci
    if ci and ci.outcome in CI_WARNINGS:
        warnings.append(CI_WARNINGS[ci.outcome])
    if ci and ci.partial:
        warnings.append(PARTIAL_CI)
    if "pushes" in state.feedback.noticed:
        warnings.append("someone has pushed since")
    if "conflicts" in state.feedback.noticed:
        warnings.append("it has conflicts")
    if bots_wait_for_a_person(state):
        warnings.append("a bot's new comments wait for a person's review")
    if state.base.parent:
        warnings.append(f"after {state.base.parent.ref.short_name}")
    if state.feedback.withdrawn:
        warnings.append(state.feedback.withdrawn)
    if not warnings:
        return ""
    return f" ({'; '.join(warnings)})"


def _after_resolution(state: State) -> str:
    if state.workspace.path and state.publication.closed_while_taken:
        return "nothing; the worktree stays, as it was taken"
    if state.workspace.path and state.publication.kept_because:
        return f"nothing; the worktree stays, as {state.publication.kept_because}"
    return "nothing"


def _remaining_phases(state: State) -> list[str]:
    """Return the phases that a whole run would have had besides those of this one."""
    run = state.run
    all_phases = detect_phase_list(run.options, run.issue.labels, state.implementation.spec).phases
    return [phase for phase in all_phases if phase != SPEC and phase not in run.phases]


def _how_to_go_on(state: State, argument: str) -> str:
    """Return the advice for a run that has stopped short."""
    error = state.error
    command = command_to_continue(state, error, argument)
    if state.feedback.withdrawn:
        return f"{state.feedback.withdrawn}; to continue: {command}"
    if error and error.category == "question" and state.scheduling.started:
        if state.inbox.unread:
            return f"no agent has read your message yet: {command}"
        return f'sequantctl prompt {argument} "YOUR ANSWER"'
    if error and error.remedy:
        return f"{error.remedy}, then: {command}"
    return command


def _while_waiting(state: State, wait: Wait, full_refs: bool) -> Advice:
    if wait.behind is None:
        return Advice(wait.detail)
    command = f"enqueue {_argument(state.ref, full_refs)} --force"
    if any(dependency.until == "merged" for dependency in state.run.relations.dependencies):
        command += " --ignore-dependencies"
    return Advice(
        f"{wait.detail}; sequantctl status {_argument(wait.behind, full_refs)}",
        if_blocker_given_up=f", or continue without it: {command}",
    )
