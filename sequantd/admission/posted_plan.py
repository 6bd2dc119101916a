"""A plan that is on the issue: someone else's, or ours as a person has edited it."""

from sequantd.forge.render import texts
from sequantd.forge.tracker import Tracker
from sequantd.model.options import Options
from sequantd.model.phases import AS_NEEDED, DEFAULT_PLAN, PHASES
from sequantd.model.refs import IssueRef
from sequantd.model.reports import SpecReport
from sequantd.text import one_line
from sequantd.workflow.state import State
from sequantd.workflow.steps import PostComment


async def posted_plan(
    tracker: Tracker, ref: IssueRef, state: State | None, options: Options, notes: list[str]
) -> SpecReport | None:
    posted = await tracker.posted_plan(ref.number or 0)
    if posted is None or (state and not _replaces_ours(posted, state)):
        return None
    unknown = [name for name in posted.phases if name not in (*PHASES, *options.order)]
    if unknown or not posted.phases:
        why = f"names the unknown phase {one_line(unknown[0], 40)!r}" if unknown else "cannot be read"
        notes.append(f"the plan posted on {ref.short_name} is not used: its SEQUANT_SPEC marker {why}")
        return None
    lacking = [name for name in posted.phases if name not in (*DEFAULT_PLAN, *AS_NEEDED, *options.phases)]
    more = f"; it recommends {', '.join(lacking)}, which --phases leaves out" if lacking and options.given else ""
    notes.append(f"using the plan posted on {ref.short_name}{more}")
    return posted


def _replaces_ours(posted: SpecReport, state: State) -> bool:
    if state.implementation.spec is None or state.implementation.spec_was_posted:
        return True
    on_the_issue = not state.implementation.spec.questions and "plan" not in (
        *state.comments.due,
        *state.comments.failed,
    )
    return on_the_issue and posted.plan != texts.plan_in(texts.comment(state, PostComment("plan")))
