"""Reads from the base commit what the repository tells an agent, for the paths that an issue's work touches."""

from dataclasses import dataclass, field
from functools import partial

from sequantd.agents.knowledge import Knowledge, read_knowledge
from sequantd.engine.context import Context
from sequantd.git.history import History
from sequantd.workflow.state import State


async def knowledge_for(ctx: Context) -> Knowledge:
    history = ctx.branch.history
    tip = ctx.state.tip
    return await read_knowledge(
        partial(history.file, tip.base),
        await history.paths(tip.base),
        changed=await history.changed_paths(tip.base, tip.head),
        about=_about_the_work(ctx.state),
        template=await _template_path(ctx),
    )


def _about_the_work(state: State) -> str:
    """Return the texts that may say where the work is. The plan is first, since it knows best."""
    issue = state.run.issue
    texts = [issue.title, issue.body, *(comment.body for comment in issue.comments)]
    if state.implementation.spec:
        texts.insert(0, state.implementation.spec.plan)
    return "\n".join(texts)


async def _template_path(ctx: Context) -> str | None:
    """Return the path of the file that the forge takes for the pull request template."""
    if ctx.state.run.target.repo is None:
        return None
    files = _BaseFiles(ctx.branch.history, ctx.state.tip.base)
    template = await ctx.forge.pull_template(files)
    return files.paths.get(template)


@dataclass(frozen=True)
class _BaseFiles:
    """A commit's files for the forge to look through. It keeps the real path of each text that it has given."""

    history: History
    commit: str
    paths: dict[str, str] = field(default_factory=dict)

    async def names(self, directory: str) -> list[str]:
        return await self.history.names(self.commit, directory)

    async def text(self, path: str) -> str | None:
        file = await self.history.file(self.commit, path)
        if file is None:
            return None
        real_path, text = file
        self.paths[text] = real_path
        return text
