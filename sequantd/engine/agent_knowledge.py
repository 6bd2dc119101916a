"""Reads from the base commit what the repository tells an agent, for the paths that an issue's work touches."""

from functools import partial

from sequantd.agents.knowledge import Knowledge, read_knowledge
from sequantd.engine.context import Context
from sequantd.engine.pull_template import PullTemplate
from sequantd.workflow.state import State


async def knowledge_for(ctx: Context, template: PullTemplate) -> Knowledge:
    history = ctx.branch.history
    tip = ctx.state.tip
    return await read_knowledge(
        partial(history.file, tip.base),
        await history.paths(tip.base),
        changed=await history.changed_paths(tip.base, tip.head),
        about=_about_the_work(ctx.state),
        template=template.path,
        forge=ctx.state.run.target.forge,
    )


def _about_the_work(state: State) -> str:
    """Return the texts that may say where the work is. The plan is first, since it knows best."""
    issue = state.run.issue
    texts = [issue.title, issue.body, *(comment.body for comment in issue.comments)]
    if state.implementation.spec:
        texts.insert(0, state.implementation.spec.plan)
    return "\n".join(texts)
